//! Pub/Sub.

use crate::{
    args::{Args, owned},
    cluster::LONGEST_PUBLICATION,
    engine::Engine,
    error::{Outcome, require},
    glob,
    messaging::Scope,
    table::{bad_subcommand, commands, container, help},
};

commands! {
    "psubscribe", -2, [DENYOOM PUBSUB NOSCRIPT LOADING STALE SUBSCRIBER], []
        => |cx, args| subscribe(cx, args, Scope::Pattern);
    "publish", 3, [PUBSUB LOADING STALE FAST MAY_REPLICATE], [] => |cx, args| publish(cx, args, Scope::Channel);
    "pubsub", -2, [], [] => container;
    "pubsub|channels", -2, [PUBSUB LOADING STALE], [] => |cx, args| channels(cx, args, Scope::Channel);
    "pubsub|help", 2, [LOADING STALE], [] => help;
    "pubsub|numpat", 2, [PUBSUB LOADING STALE], [] => |cx, _| Ok(cx.reply.count(cx.channels.of(Scope::Pattern).len()));
    "pubsub|numsub", -2, [PUBSUB LOADING STALE], [] => |cx, args| subscribers(cx, args, Scope::Channel);
    "pubsub|shardchannels", -2, [PUBSUB LOADING STALE], [] => |cx, args| channels(cx, args, Scope::Shard);
    "pubsub|shardnumsub", -2, [PUBSUB LOADING STALE], [] => |cx, args| subscribers(cx, args, Scope::Shard);
    "punsubscribe", -1, [PUBSUB NOSCRIPT LOADING STALE SUBSCRIBER], []
        => |cx, args| unsubscribe(cx, args, Scope::Pattern);
    "spublish", 3, [PUBSUB LOADING STALE FAST MAY_REPLICATE], [key(1, NOT_KEY)]
        => |cx, args| publish(cx, args, Scope::Shard);
    "ssubscribe", -2, [DENYOOM PUBSUB NOSCRIPT LOADING STALE SUBSCRIBER], [keys(1, -1, 1, NOT_KEY)]
        => |cx, args| subscribe(cx, args, Scope::Shard);
    "subscribe", -2, [DENYOOM PUBSUB NOSCRIPT LOADING STALE SUBSCRIBER], []
        => |cx, args| subscribe(cx, args, Scope::Channel);
    "sunsubscribe", -1, [PUBSUB NOSCRIPT LOADING STALE SUBSCRIBER], [keys(1, -1, 1, NOT_KEY)]
        => |cx, args| unsubscribe(cx, args, Scope::Shard);
    "unsubscribe", -1, [PUBSUB NOSCRIPT LOADING STALE SUBSCRIBER], []
        => |cx, args| unsubscribe(cx, args, Scope::Channel);
}

fn confirm(cx: &mut Engine, scope: Scope, verb: &str, name: Option<&[u8]>) {
    let counted = Scope::ALL.into_iter().filter(|other| (*other == Scope::Shard) == (scope == Scope::Shard));
    let count = counted.map(|scope| cx.client().subscriptions.as_ref().map_or(0, |own| own.of(scope).len())).sum();
    cx.reply.push(3);
    cx.reply.bulk(format!("{}{verb}", scope.prefix()));
    cx.reply.bulk_or_null(name);
    cx.reply.count(count);
}

fn subscribe(cx: &mut Engine, args: &Args, scope: Scope) -> Outcome {
    args[1..].iter().filter(|_| scope == Scope::Pattern).try_for_each(|pattern| glob::check_cost(pattern))?;
    for name in &args[1..] {
        cx.subscribe(scope, name);
        confirm(cx, scope, "subscribe", Some(name));
    }
    Ok(())
}

fn unsubscribe(cx: &mut Engine, args: &Args, scope: Scope) -> Outcome {
    let names = if args.len() > 1 { owned(&args[1..]) } else { cx.subscriptions_of(cx.current, scope) };
    for name in &names {
        cx.unsubscribe(cx.current, scope, name);
        confirm(cx, scope, "unsubscribe", Some(name));
    }
    if names.is_empty() {
        confirm(cx, scope, "unsubscribe", None);
    }
    Ok(())
}

fn publish(cx: &mut Engine, args: &Args, scope: Scope) -> Outcome {
    if cx.sentinel.is_some() {
        return cx.receive_hello(args);
    }
    let goes_by_bus = cx.settings.cluster_enabled && scope == Scope::Channel;
    require!(
        !goes_by_bus || cx.applying || args[1].len() + args[2].len() <= LONGEST_PUBLICATION,
        "ERR A message to a whole cluster must be under 32 MiB; use SPUBLISH for a longer one"
    );
    let count = cx.publish(scope, args[1], args[2]);
    if goes_by_bus {
        if !cx.applying {
            cx.publish_to_cluster(args[1], args[2]);
        }
    } else if cx.replicas().next().is_some() {
        // Only replicas' subscribers need it, so without them it stays out of the AOF and the archive.
        cx.effects.log(args);
    }
    Ok(cx.reply.count(count))
}

fn channels(cx: &mut Engine, args: &Args, scope: Scope) -> Outcome {
    let pattern = match args[2..] {
        [] => b"*",
        [pattern] => glob::check_cost(pattern).map(|()| pattern)?,
        _ => return Err(bad_subcommand(args)),
    };
    let names: Vec<_> = cx.channels.of(scope).keys().filter(|name| glob::matches(pattern, name)).collect();
    Ok(cx.reply.bulks(names))
}

fn subscribers(cx: &mut Engine, args: &Args, scope: Scope) -> Outcome {
    cx.reply.array((args.len() - 2) * 2);
    for name in &args[2..] {
        cx.reply.bulk(name);
        cx.reply.count(cx.channels.of(scope).get(*name).map_or(0, |subscribers| subscribers.len()));
    }
    Ok(())
}
