//! SENTINEL.

use crate::{
    node::{
        membership::change_members,
        orders::{await_order, check_can_await_order, check_election_is_possible, order_on_bus},
        parts::{Handler, Parts},
        sentinel::{Config, HELLO_CHANNEL, Listing, Parsed, announce},
    },
    session::clients::Order,
};
use russet_commands::{
    Error, Outcome,
    args::{Args, excerpt, integer, keyword, text},
    commands, error, fail, glob, require,
    table::{bad_subcommand, unknown_command},
};
use russet_quorum::sentinel::{Address, Response};

commands! {
    Handler:
    "sentinel", -2, [], [];
    "sentinel|ckquorum", 3, [ADMIN], [] => check_quorum;
    "sentinel|config", -4, [ADMIN SKIP_SLOWLOG], [] => config;
    "sentinel|failover", 3, [ADMIN], [] => failover;
    "sentinel|flushconfig", 2, [ADMIN], [] => |cx, args| change(cx, args, |_| Ok(())).map(|()| cx.core.reply.ok());
    "sentinel|get-master-addr-by-name", 3, [ADMIN], [] => primary_address;
    "sentinel|help", 2, [LOADING STALE], [];
    "sentinel|is-master-down-by-addr", 6, [ADMIN], [] => opinion;
    "sentinel|master", 3, [ADMIN], [] => |cx, args| Ok(named(cx, args)?.write(&mut cx.core.reply));
    "sentinel|masters", 2, [ADMIN], [] => primaries;
    "sentinel|monitor", 6, [ADMIN], [] => monitor;
    "sentinel|myid", 2, [ADMIN], [] => own_id;
    "sentinel|remove", 3, [ADMIN], [] => remove;
    "sentinel|replicas", 3, [ADMIN], [] => replicas;
    "sentinel|reset", 3, [ADMIN], [] => reset;
    "sentinel|sentinels", 3, [ADMIN], [] => sentinels;
    "sentinel|set", -5, [ADMIN SKIP_SLOWLOG], [] => set;
    "sentinel|slaves", 3, [ADMIN], [] => replicas;
}

fn watch<'a>(cx: &'a mut Parts, args: &Args) -> Outcome<&'a mut Config> {
    let watch = &mut cx.node.sentinel.as_deref_mut().ok_or_else(|| unknown_command(args))?.config;
    watch.machine.set_time(cx.core.clock.millis());
    Ok(watch)
}

fn named(cx: &mut Parts, args: &Args) -> Outcome<Listing> {
    watch(cx, args)?;
    let found = cx.sentinel_listings().into_iter().find(|listing| listing.name.as_bytes() == args[2]);
    found.ok_or(Error::fixed("ERR No such master with that name"))
}

/// Changes what is watched, and stores that.
fn change<R>(cx: &mut Parts, args: &Args, work: impl FnOnce(&mut Config) -> Parsed<R>) -> Outcome<R> {
    let is_managed = cx.core.settings.is_managed();
    let watch = watch(cx, args)?;
    require!(!is_managed, "ERR The operator shapes a managed Sentinel; change its RedisSentinel instead");
    watch.machine.context.is_unsaved = true;
    let result = work(watch).map_err(|fault| error!("ERR {fault}"))?;
    watch.store().map(|()| result).map_err(|fault| error!("ERR {fault:#}"))
}

fn primaries(cx: &mut Parts, args: &Args) -> Outcome {
    let listings = watch(cx, args).map(drop).map(|()| cx.sentinel_listings())?;
    cx.core.reply.array(listings.len());
    Ok(listings.iter().for_each(|listing| listing.write(&mut cx.core.reply)))
}

fn primary_address(cx: &mut Parts, args: &Args) -> Outcome {
    watch(cx, args)?;
    Ok(match named(cx, args) {
        Ok(Listing { primary, .. }) => cx.core.reply.bulks([primary.address.host, primary.address.port.to_string()]),
        Err(_) => cx.core.reply.null_array(),
    })
}

fn replicas(cx: &mut Parts, args: &Args) -> Outcome {
    let replicas = named(cx, args)?.replicas;
    cx.core.reply.array(replicas.len());
    Ok(replicas.iter().for_each(|replica| replica.write(&mut cx.core.reply, &replica.address.to_string())))
}

fn sentinels(cx: &mut Parts, args: &Args) -> Outcome {
    let sentinels = named(cx, args)?.sentinels;
    cx.core.reply.array(sentinels.len());
    Ok(sentinels.iter().for_each(|sentinel| sentinel.write(&mut cx.core.reply, &sentinel.run_id)))
}

fn own_id(cx: &mut Parts, args: &Args) -> Outcome {
    let id = watch(cx, args)?.machine.context.id.clone();
    Ok(cx.core.reply.bulk(cx.node.cluster.as_ref().map_or(&id, |cluster| &cluster.members.me.id)))
}

fn check_quorum(cx: &mut Parts, args: &Args) -> Outcome {
    let Listing { quorum, majority, usable, .. } = named(cx, args)?;
    require!(
        usable >= quorum,
        "NOQUORUM {usable} usable Sentinels. Not enough available Sentinels to reach the specified quorum for this master"
    );
    require!(
        usable >= majority,
        "NOQUORUM {usable} usable Sentinels. Not enough available Sentinels to reach the majority and authorize a failover"
    );
    Ok(cx.core.reply.status(format!("OK {usable} usable Sentinels. Quorum and failover authorization can be reached")))
}

fn failover(cx: &mut Parts, args: &Args) -> Outcome {
    require!(!named(cx, args)?.primary.has("failover_in_progress"), "INPROG Failover already in progress");
    check_can_await_order(cx)?;
    let order = if cx.core.settings.is_managed() {
        check_election_is_possible(cx.node)?;
        let order = order_on_bus(cx.node);
        ask_for_handover(cx).then_some(order)
    } else {
        change(cx, args, |Config { machine, .. }| {
            let Some(group) = machine.groups.get_mut(&*text(args[2])) else { return Ok(None) };
            let order = Order::Watched(group.name.clone(), group.config_epoch);
            Ok(group.order_failover(&mut machine.context).then_some(order))
        })?
    };
    let Some(order) = order else { fail!("NOGOODSLAVE No suitable replica to promote") };
    await_order(cx, order, args)
}

fn opinion(cx: &mut Parts, args: &Args) -> Outcome {
    let primary = Address::new(&text(args[2]), &text(args[3])).unwrap_or_default();
    let epoch = integer(args[4])?.max(0) as u64;
    let is_id = args[5].len() == 40 && args[5].iter().all(u8::is_ascii_alphanumeric);
    let answer = watch(cx, args)?.machine.give_opinion(&primary, epoch, is_id.then_some(&*text(args[5])));
    watch(cx, args)?.store().map_err(|fault| error!("ERR {fault:#}"))?;
    let Response::Opinion { is_down, vote } = answer else { return Err(Error::SYNTAX) };
    let (leader, epoch) = vote.unwrap_or(("*".into(), 0));
    cx.core.reply.array(3);
    cx.core.reply.flag(is_down);
    Ok(cx.core.reply.field(&leader).integer(epoch as i64))
}

fn monitor(cx: &mut Parts, args: &Args) -> Outcome {
    change(cx, args, |watch| watch.monitor(args[2], args[3], args[4], args[5]))?;
    let listing = named(cx, args)?;
    announce(
        cx.sessions,
        cx.core,
        "+monitor",
        &format!("master {} {} quorum {}", listing.name, listing.primary.address.words(), listing.quorum),
    );
    Ok(cx.core.reply.ok())
}

fn remove(cx: &mut Parts, args: &Args) -> Outcome {
    let Listing { name, primary, .. } = named(cx, args)?;
    change(cx, args, |watch| Ok((watch.machine.groups.remove(&name), watch.options.logins.remove(&name))))?;
    announce(cx.sessions, cx.core, "-monitor", &format!("master {name} {}", primary.address.words()));
    Ok(cx.core.reply.ok())
}

fn reset(cx: &mut Parts, args: &Args) -> Outcome {
    glob::check_cost(args[2])?;
    let count = change(cx, args, |Config { machine, .. }| {
        let groups = machine.groups.values_mut().filter(|group| glob::matches(args[2], group.name.as_bytes()));
        let mut count = 0;
        for group in groups {
            group.reset();
            machine.context.announce("+reset-master", group.subject(&group.primary));
            count += 1;
        }
        Ok(count)
    })?;
    Ok(cx.core.reply.count(count))
}

fn set(cx: &mut Parts, args: &Args) -> Outcome {
    named(cx, args)?;
    require!(args.len() % 2 == 1, "{}", Error::arity("sentinel|set"));
    change(cx, args, |watch| args[3..].chunks(2).try_for_each(|pair| watch.set(args[2], pair[0], pair[1])))?;
    Ok(cx.core.reply.ok())
}

fn config(cx: &mut Parts, args: &Args) -> Outcome {
    match &keyword(args[2])[..] {
        b"set" if args.len() % 2 == 1 => {
            change(cx, args, |watch| {
                let mut options = watch.options.clone();
                args[3..].chunks(2).try_for_each(|pair| options.set(pair[0], pair[1]))?;
                Ok(watch.options = options)
            })?;
            Ok(cx.core.reply.ok())
        }
        b"get" => {
            args[3..].iter().try_for_each(|pattern| glob::check_cost(pattern))?;
            let is_asked = |name: &str| {
                args[3..].iter().any(|pattern| glob::matches(&pattern.to_ascii_lowercase(), name.as_bytes()))
            };
            let values: Vec<_> =
                watch(cx, args)?.options.values().into_iter().filter(|(name, _)| is_asked(name)).collect();
            cx.core.reply.map(values.len());
            Ok(values.into_iter().for_each(|(name, value)| cx.core.reply.field(name).bulk(value)))
        }
        _ => Err(bad_subcommand(args)),
    }
}

/// Returns whether the primary on the bus has a replica to hand over to.
fn ask_for_handover(cx: &mut Parts) -> bool {
    let Some(primary) = cx.node.cluster.as_ref().and_then(|cluster| cluster.primary()) else { return false };
    let primary = primary.id.clone();
    change_members(cx, |members| members.ask_for_handover(&primary)) == Some(true)
}

/// PUBLISH, which on a Sentinel is how the others say hello.
pub fn receive_hello(cx: &mut Parts, args: &Args) -> Outcome {
    require!(args[1] == HELLO_CHANNEL.as_bytes(), "ERR Only HELLO messages are accepted by Sentinel instances.");
    let Ok(hello) = text(args[2]).parse() else { fail!("ERR '{}' is no hello", excerpt(args[2])) };
    watch(cx, args)?.machine.receive_hello(hello);
    Ok(cx.core.reply.count(1))
}
