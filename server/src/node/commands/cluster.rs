//! The commands that shape a cluster's nodes and roles.

use super::guards::{change, cluster, node, store, unmanaged};
use crate::{
    base::random_id,
    node::{
        orders::{await_order, check_can_await_order, check_election_is_possible, order_on_bus},
        parts::{Handler, Parts},
        transitions::{flush, follow},
    },
    session::clients::State,
};
use russet_commands::{
    Error, Outcome,
    args::{Args, excerpt, integer, keyword, text},
    commands, error, fail, require,
    table::bad_subcommand,
};
use russet_quorum::cluster::{PeerAddress, Urgency};

commands! {
    Handler:
    "asking", 1, [FAST CONNECTION], [] => |cx, _| set_flag(cx, State::ASKING, true);
    "cluster", -2, [], [];
    "cluster|bumpepoch", 2, [ADMIN STALE], [] => bump_epoch;
    "cluster|failover", -2, [ADMIN STALE], [] => failover;
    "cluster|forget", 3, [ADMIN STALE LOADING], [] => forget;
    "cluster|help", 2, [LOADING STALE], [];
    "cluster|meet", -4, [ADMIN STALE], [] => meet;
    "cluster|replicate", 3, [ADMIN STALE], [] => replicate;
    "cluster|reset", -2, [ADMIN NOSCRIPT STALE], [] => reset;
    "cluster|saveconfig", 2, [ADMIN STALE], []
        => |cx, _| cluster(cx).map(drop).and_then(|()| change(cx, |members| members.is_unsaved = true));
    "cluster|set-config-epoch", 3, [ADMIN STALE], [] => set_epoch;
    "readonly", 1, [LOADING STALE FAST CONNECTION], [] => |cx, _| set_flag(cx, State::READ_ONLY, true);
    "readwrite", 1, [LOADING STALE FAST CONNECTION], [] => |cx, _| set_flag(cx, State::READ_ONLY, false);
}

fn set_flag(cx: &mut Parts, flag: State, value: bool) -> Outcome {
    cluster(cx)?;
    cx.client_mut().state.set(flag, value);
    Ok(cx.core.reply.ok())
}

fn meet(cx: &mut Parts, args: &Args) -> Outcome {
    unmanaged(cx)?;
    require!(args.len() <= 5, "{}", bad_subcommand(args));
    let bus_port = args.get(4).map(|port| format!("@{}", text(port))).unwrap_or_default();
    let address = format!("{}:{}{bus_port}", text(args[2]), text(args[3])).parse::<PeerAddress>();
    let address =
        address.map_err(|_| error!("ERR Invalid node address specified: {}:{}", excerpt(args[2]), excerpt(args[3])))?;
    let deadline = cx.core.clock.millis() + cx.core.settings.node_timeout.max(1000);
    if let Some(cluster) = &mut cx.node.cluster {
        cluster.meet(&address, deadline);
    }
    Ok(cx.core.reply.ok())
}

fn forget(cx: &mut Parts, args: &Args) -> Outcome {
    let cluster = cluster(cx)?;
    let id = node(cluster, args[2])?.id.clone();
    require!(id != cluster.members.me.id, "ERR I tried hard but I can't forget myself...");
    require!(cluster.members.me.follows() != Some(&id), "ERR Can't forget my master!");
    change(cx, |members| members.forget(&id))
}

fn set_epoch(cx: &mut Parts, args: &Args) -> Outcome {
    let members = &unmanaged(cx)?.members;
    let epoch = integer(args[2])?;
    require!(epoch >= 0, "ERR Invalid config epoch specified: {epoch}");
    require!(
        members.peers.is_empty(),
        "ERR The user can assign a config epoch only when the node does not know any other node."
    );
    // Taking slots gives a node epoch 1.
    require!(members.me.epoch() <= 1, "ERR Node config epoch is already non-zero");
    change(cx, |members| members.change_claim(|claim| claim.epoch = claim.epoch.max(epoch as u64)))
}

fn bump_epoch(cx: &mut Parts, _: &Args) -> Outcome {
    let members = &unmanaged(cx)?.members;
    let is_highest = members.records().skip(1).all(|it| it.epoch() < members.me.epoch()) && members.me.epoch() > 0;
    let is_bumped = !is_highest && members.me.is_primary();
    let epoch = if is_bumped { members.current_epoch().saturating_add(1) } else { members.me.epoch() };
    if is_bumped {
        store(cx, |members| members.change_claim(|claim| claim.epoch = epoch))?;
    }
    Ok(cx.core.reply.status(format!("{} {epoch}", if is_bumped { "BUMPED" } else { "STILL" })))
}

fn replicate(cx: &mut Parts, args: &Args) -> Outcome {
    let cluster = unmanaged(cx)?;
    let primary = node(cluster, args[2])?;
    let me = &cluster.members.me;
    require!(primary.id != me.id, "ERR Can't replicate myself");
    require!(primary.is_primary(), "ERR I can only replicate a master, not a replica.");
    let is_empty = cluster.routes.shard().is_empty() && cx.core.db.key_count() == 0;
    require!(is_empty || !me.is_primary(), "ERR To set a master the node must be empty and without assigned slots.");
    require!(!me.is_primary() || primary.shard != me.shard, "ERR That node is of this node's own shard");
    let id = primary.id.clone();
    change(cx, |members| members.replicate(&id))
}

fn failover(cx: &mut Parts, args: &Args) -> Outcome {
    let members = &cluster(cx)?.members;
    let urgency = match args[2..] {
        [] => Urgency::Planned,
        [option] if &keyword(option)[..] == b"force" => Urgency::Force,
        [option] if &keyword(option)[..] == b"takeover" => Urgency::Takeover,
        _ => return Err(Error::SYNTAX),
    };
    let Some(primary) = members.me.follows() else { fail!("ERR You should send CLUSTER FAILOVER to a replica") };
    require!(members.record(primary).is_some(), "ERR I'm a replica but my master is unknown to me");
    require!(
        urgency != Urgency::Planned || members.is_up(primary),
        "ERR Master is down or failed, please use CLUSTER FAILOVER FORCE"
    );
    require!(members.status.has_data || urgency == Urgency::Takeover, "ERR This replica has no data yet");
    if urgency == Urgency::Takeover {
        return change(cx, |members| members.order_failover(urgency));
    }
    check_election_is_possible(cx.node)?;
    check_can_await_order(cx)?;
    let order = order_on_bus(cx.node);
    store(cx, |members| members.order_failover(urgency))?;
    await_order(cx, order, args)
}

fn reset(cx: &mut Parts, args: &Args) -> Outcome {
    let me = unmanaged(cx)?.members.me.clone();
    let id = match args[2..] {
        [] => me.id.clone(),
        [mode] if &keyword(mode)[..] == b"soft" => me.id.clone(),
        [mode] if &keyword(mode)[..] == b"hard" => random_id(),
        _ => return Err(Error::SYNTAX),
    };
    require!(
        !me.is_primary() || cx.core.db.key_count() == 0,
        "ERR CLUSTER RESET can't be called with master nodes containing keys"
    );
    follow(cx, None);
    if !me.is_primary() {
        flush(cx, None);
        cx.core.log.append_own_writes(cx.core.clock.unix_millis(), 0, b"*1\r\n$8\r\nFLUSHALL\r\n");
    }
    if let Some(cluster) = &mut cx.node.cluster {
        cluster.reset(cx.core, id);
    }
    change(cx, |_| {})
}
