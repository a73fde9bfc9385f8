//! Subscribing, and asking who has.

use crate::{
    core::Core,
    session::{clients::Scope, host::Handler, sessions::Sessions},
};
use russet_commands::{
    Outcome,
    args::{Args, owned},
    commands, glob,
    table::bad_subcommand,
};

commands! {
    Handler:
    "psubscribe", -2, [DENYOOM PUBSUB NOSCRIPT LOADING STALE SUBSCRIBER], []
        => |sessions, core, args| subscribe(sessions, core, args, Scope::Pattern);
    "pubsub", -2, [], [];
    "pubsub|channels", -2, [PUBSUB LOADING STALE], []
        => |sessions, core, args| channels(sessions, core, args, Scope::Channel);
    "pubsub|help", 2, [LOADING STALE], [];
    "pubsub|numpat", 2, [PUBSUB LOADING STALE], [] => pattern_count;
    "pubsub|numsub", -2, [PUBSUB LOADING STALE], []
        => |sessions, core, args| subscribers(sessions, core, args, Scope::Channel);
    "pubsub|shardchannels", -2, [PUBSUB LOADING STALE], []
        => |sessions, core, args| channels(sessions, core, args, Scope::Shard);
    "pubsub|shardnumsub", -2, [PUBSUB LOADING STALE], []
        => |sessions, core, args| subscribers(sessions, core, args, Scope::Shard);
    "punsubscribe", -1, [PUBSUB NOSCRIPT LOADING STALE SUBSCRIBER], []
        => |sessions, core, args| unsubscribe(sessions, core, args, Scope::Pattern);
    "ssubscribe", -2, [DENYOOM PUBSUB NOSCRIPT LOADING STALE SUBSCRIBER], [keys(1, -1, 1, NOT_KEY)]
        => |sessions, core, args| subscribe(sessions, core, args, Scope::Shard);
    "subscribe", -2, [DENYOOM PUBSUB NOSCRIPT LOADING STALE SUBSCRIBER], []
        => |sessions, core, args| subscribe(sessions, core, args, Scope::Channel);
    "sunsubscribe", -1, [PUBSUB NOSCRIPT LOADING STALE SUBSCRIBER], [keys(1, -1, 1, NOT_KEY)]
        => |sessions, core, args| unsubscribe(sessions, core, args, Scope::Shard);
    "unsubscribe", -1, [PUBSUB NOSCRIPT LOADING STALE SUBSCRIBER], []
        => |sessions, core, args| unsubscribe(sessions, core, args, Scope::Channel);
}

fn confirm(sessions: &Sessions, core: &mut Core, scope: Scope, verb: &str, name: Option<&[u8]>) {
    let client = sessions.clients.current();
    let count = match scope {
        Scope::Shard => client.subscription_count(Scope::Shard),
        _ => client.subscription_count(Scope::Channel) + client.subscription_count(Scope::Pattern),
    };
    core.reply.push(3);
    core.reply.bulk(format!("{}{verb}", scope.prefix()));
    core.reply.bulk_or_null(name);
    core.reply.count(count);
}

fn subscribe(sessions: &mut Sessions, core: &mut Core, args: &Args, scope: Scope) -> Outcome {
    if scope == Scope::Pattern {
        args[1..].iter().try_for_each(|pattern| glob::check_cost(pattern))?;
    }
    for name in &args[1..] {
        sessions.channels.subscribe(&mut sessions.clients, scope, name);
        confirm(sessions, core, scope, "subscribe", Some(name));
    }
    Ok(())
}

fn unsubscribe(sessions: &mut Sessions, core: &mut Core, args: &Args, scope: Scope) -> Outcome {
    let current = sessions.clients.current_key();
    let names = if args.len() > 1 { owned(&args[1..]) } else { sessions.clients[current].subscriptions_in(scope) };
    for name in &names {
        sessions.channels.unsubscribe(&mut sessions.clients, current, scope, name);
        confirm(sessions, core, scope, "unsubscribe", Some(name));
    }
    if names.is_empty() {
        confirm(sessions, core, scope, "unsubscribe", None);
    }
    Ok(())
}

fn pattern_count(sessions: &mut Sessions, core: &mut Core, _: &Args) -> Outcome {
    Ok(core.reply.count(sessions.channels.of(Scope::Pattern).len()))
}

fn channels(sessions: &mut Sessions, core: &mut Core, args: &Args, scope: Scope) -> Outcome {
    let pattern = match args[2..] {
        [] => b"*",
        [pattern] => glob::check_cost(pattern).map(|()| pattern)?,
        _ => return Err(bad_subcommand(args)),
    };
    let names: Vec<_> = sessions.channels.of(scope).keys().filter(|name| glob::matches(pattern, name)).collect();
    Ok(core.reply.bulks(names))
}

fn subscribers(sessions: &mut Sessions, core: &mut Core, args: &Args, scope: Scope) -> Outcome {
    core.reply.array((args.len() - 2) * 2);
    for name in &args[2..] {
        core.reply.bulk(name);
        core.reply.count(sessions.channels.of(scope).get(*name).map_or(0, |subscribers| subscribers.len()));
    }
    Ok(())
}
