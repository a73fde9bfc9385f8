//! SENTINEL.

use super::{HELLO_CHANNEL, Watch, config::Parsed, listing::Listing};
use crate::{
    args::{Args, excerpt, integer, text},
    cluster::Order,
    engine::Engine,
    error::{Error, Outcome, error, fail, require},
    glob,
    table::{bad_subcommand, commands, help, unknown_command},
};
use russet_quorum::sentinel::{Address, Response};

commands! {
    "sentinel", -2, [], [] => crate::table::container;
    "sentinel|ckquorum", 3, [ADMIN], [] => check_quorum;
    "sentinel|config", -4, [ADMIN SKIP_SLOWLOG], [] => config;
    "sentinel|failover", 3, [ADMIN], [] => failover;
    "sentinel|flushconfig", 2, [ADMIN], [] => |cx, args| change(cx, args, |_| Ok(())).map(|()| cx.reply.ok());
    "sentinel|get-master-addr-by-name", 3, [ADMIN], [] => primary_address;
    "sentinel|help", 2, [LOADING STALE], [] => help;
    "sentinel|is-master-down-by-addr", 6, [ADMIN], [] => opinion;
    "sentinel|master", 3, [ADMIN], [] => |cx, args| Ok(named(cx, args)?.write(&mut cx.reply));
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

fn watch<'a>(cx: &'a mut Engine, args: &Args) -> Outcome<&'a mut Watch> {
    let watch = cx.sentinel.as_deref_mut().ok_or_else(|| unknown_command(args))?;
    watch.machine.set_time(cx.clock.millis());
    Ok(watch)
}

fn named(cx: &mut Engine, args: &Args) -> Outcome<Listing> {
    watch(cx, args)?;
    let found = cx.sentinel_listings().into_iter().find(|listing| listing.name.as_bytes() == args[2]);
    found.ok_or(Error::fixed("ERR No such master with that name"))
}

/// Changes what is watched, and stores that.
fn change<R>(cx: &mut Engine, args: &Args, work: impl FnOnce(&mut Watch) -> Parsed<R>) -> Outcome<R> {
    let is_managed = cx.settings.is_managed();
    let watch = watch(cx, args)?;
    require!(!is_managed, "ERR The operator shapes a managed Sentinel; change its RedisSentinel instead");
    watch.machine.context.is_unsaved = true;
    let result = work(watch).map_err(|fault| error!("ERR {fault}"))?;
    cx.store_sentinel().map(|()| result).map_err(|fault| error!("ERR {fault:#}"))
}

fn primaries(cx: &mut Engine, args: &Args) -> Outcome {
    let listings = watch(cx, args).map(drop).map(|()| cx.sentinel_listings())?;
    cx.reply.array(listings.len());
    Ok(listings.iter().for_each(|listing| listing.write(&mut cx.reply)))
}

fn primary_address(cx: &mut Engine, args: &Args) -> Outcome {
    watch(cx, args)?;
    Ok(match named(cx, args) {
        Ok(Listing { primary, .. }) => cx.reply.bulks([primary.address.host, primary.address.port.to_string()]),
        Err(_) => cx.reply.null_array(),
    })
}

fn replicas(cx: &mut Engine, args: &Args) -> Outcome {
    let replicas = named(cx, args)?.replicas;
    cx.reply.array(replicas.len());
    Ok(replicas.iter().for_each(|replica| replica.write(&mut cx.reply, &replica.address.to_string())))
}

fn sentinels(cx: &mut Engine, args: &Args) -> Outcome {
    let sentinels = named(cx, args)?.sentinels;
    cx.reply.array(sentinels.len());
    Ok(sentinels.iter().for_each(|sentinel| sentinel.write(&mut cx.reply, &sentinel.run_id)))
}

fn own_id(cx: &mut Engine, args: &Args) -> Outcome {
    let id = watch(cx, args)?.machine.context.id.clone();
    Ok(cx.reply.bulk(cx.cluster.as_ref().map_or(&id, |cluster| &cluster.members.me.id)))
}

fn check_quorum(cx: &mut Engine, args: &Args) -> Outcome {
    let Listing { quorum, majority, usable, .. } = named(cx, args)?;
    require!(
        usable >= quorum,
        "NOQUORUM {usable} usable Sentinels. Not enough available Sentinels to reach the specified quorum for this master"
    );
    require!(
        usable >= majority,
        "NOQUORUM {usable} usable Sentinels. Not enough available Sentinels to reach the majority and authorize a failover"
    );
    Ok(cx.reply.status(format!("OK {usable} usable Sentinels. Quorum and failover authorization can be reached")))
}

fn failover(cx: &mut Engine, args: &Args) -> Outcome {
    require!(!named(cx, args)?.primary.has("failover_in_progress"), "INPROG Failover already in progress");
    cx.check_can_await_order()?;
    let order = if cx.settings.is_managed() {
        cx.check_election_is_possible()?;
        let order = cx.order_on_bus();
        cx.ask_for_handover().then_some(order)
    } else {
        change(cx, args, |Watch { machine, .. }| {
            let Some(group) = machine.groups.get_mut(&*text(args[2])) else { return Ok(None) };
            let order = Order::Watched(group.name.clone(), group.config_epoch);
            Ok(group.order_failover(&mut machine.context).then_some(order))
        })?
    };
    let Some(order) = order else { fail!("NOGOODSLAVE No suitable replica to promote") };
    cx.await_order(order, args)
}

fn opinion(cx: &mut Engine, args: &Args) -> Outcome {
    let (primary, epoch) =
        (Address::new(&text(args[2]), &text(args[3])).unwrap_or_default(), integer(args[4])?.max(0) as u64);
    let is_id = args[5].len() == 40 && args[5].iter().all(u8::is_ascii_alphanumeric);
    let answer = watch(cx, args)?.machine.give_opinion(&primary, epoch, Some(&*text(args[5])).filter(|_| is_id));
    cx.store_sentinel().map_err(|fault| error!("ERR {fault:#}"))?;
    let Response::Opinion { is_down, vote } = answer else { return Err(Error::SYNTAX) };
    let (leader, epoch) = vote.unwrap_or(("*".into(), 0));
    cx.reply.array(3);
    cx.reply.flag(is_down);
    Ok(cx.reply.field(&leader).integer(epoch as i64))
}

fn monitor(cx: &mut Engine, args: &Args) -> Outcome {
    change(cx, args, |watch| watch.monitor(args[2], args[3], args[4], args[5]))?;
    let listing = named(cx, args)?;
    cx.announce(
        "+monitor",
        &format!("master {} {} quorum {}", listing.name, listing.primary.address.words(), listing.quorum),
    );
    Ok(cx.reply.ok())
}

fn remove(cx: &mut Engine, args: &Args) -> Outcome {
    let Listing { name, primary, .. } = named(cx, args)?;
    change(cx, args, |watch| Ok((watch.machine.groups.remove(&name), watch.options.logins.remove(&name))))?;
    cx.announce("-monitor", &format!("master {name} {}", primary.address.words()));
    Ok(cx.reply.ok())
}

fn reset(cx: &mut Engine, args: &Args) -> Outcome {
    glob::check_cost(args[2])?;
    let count = change(cx, args, |Watch { machine, .. }| {
        let groups = machine.groups.values_mut().filter(|group| glob::matches(args[2], group.name.as_bytes()));
        let mut count = 0;
        for group in groups {
            group.reset();
            machine.context.announce("+reset-master", group.subject(&group.primary));
            count += 1;
        }
        Ok(count)
    })?;
    Ok(cx.reply.count(count))
}

fn set(cx: &mut Engine, args: &Args) -> Outcome {
    named(cx, args)?;
    require!(args.len() % 2 == 1, "{}", Error::arity("sentinel|set"));
    change(cx, args, |watch| args[3..].chunks(2).try_for_each(|pair| watch.set(args[2], pair[0], pair[1])))?;
    Ok(cx.reply.ok())
}

fn config(cx: &mut Engine, args: &Args) -> Outcome {
    match &crate::args::keyword(args[2])[..] {
        b"set" if args.len() % 2 == 1 => {
            change(cx, args, |watch| {
                let mut options = watch.options.clone();
                args[3..].chunks(2).try_for_each(|pair| options.set(pair[0], pair[1]))?;
                Ok(watch.options = options)
            })?;
            Ok(cx.reply.ok())
        }
        b"get" => {
            args[3..].iter().try_for_each(|pattern| glob::check_cost(pattern))?;
            let is_asked = |name: &str| {
                args[3..].iter().any(|pattern| glob::matches(&pattern.to_ascii_lowercase(), name.as_bytes()))
            };
            let values: Vec<_> =
                watch(cx, args)?.options.values().into_iter().filter(|(name, _)| is_asked(name)).collect();
            cx.reply.map(values.len());
            Ok(values.into_iter().for_each(|(name, value)| cx.reply.field(name).bulk(value)))
        }
        _ => Err(bad_subcommand(args)),
    }
}

impl Engine {
    /// Whether a group has a primary of a later epoch than this, and whether it is failing over.
    pub fn progress_of_watched_failover(&self, name: &str, epoch: u64) -> (bool, bool) {
        let group = self.sentinel.as_ref().and_then(|watch| watch.machine.groups.get(name));
        group.map_or((false, false), |group| (group.config_epoch > epoch, group.is_failing_over()))
    }

    /// PUBLISH, which on a Sentinel is how the others say hello.
    pub fn receive_hello(&mut self, args: &Args) -> Outcome {
        require!(args[1] == HELLO_CHANNEL.as_bytes(), "ERR Only HELLO messages are accepted by Sentinel instances.");
        let Ok(hello) = text(args[2]).parse() else { fail!("ERR '{}' is no hello", excerpt(args[2])) };
        watch(self, args)?.machine.receive_hello(hello);
        Ok(self.reply.count(1))
    }
}
