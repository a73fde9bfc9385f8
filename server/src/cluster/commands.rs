//! The commands that shape a cluster, and RUSSET, with which the operator does.

use super::{Cluster, PeerAddress, Phase};
use crate::{
    args::{Args, at_least, excerpt, integer, integer_between, text},
    clients::State,
    engine::Engine,
    error::{Error, Outcome, error, fail, require},
    table::{commands, container, help},
};
use russet_resp::{SLOT_COUNT, SlotSet, key_slot};

commands! {
    "asking", 1, [FAST CONNECTION], [] => |cx, _| cluster(cx).map(drop).map(|()| cx.reply.ok());
    "cluster", -2, [], [] => container;
    "cluster|addslots", -3, [ADMIN STALE], [] => |cx, args| add_slots(cx, args, 1);
    "cluster|addslotsrange", -4, [ADMIN STALE], [] => |cx, args| add_slots(cx, args, 2);
    "cluster|countkeysinslot", 3, [STALE], [] => count_keys;
    "cluster|forget", 3, [ADMIN STALE LOADING], [] => forget;
    "cluster|getkeysinslot", 4, [STALE], [] => list_keys;
    "cluster|help", 2, [LOADING STALE], [] => help;
    "cluster|keyslot", 3, [LOADING STALE], []
        => |cx, args| cluster(cx).map(drop).map(|()| cx.reply.integer(key_slot(args[2]).into()));
    "cluster|meet", -4, [ADMIN STALE], [] => meet;
    "cluster|replicate", 3, [ADMIN STALE], [] => replicate;
    "cluster|set-config-epoch", 3, [ADMIN STALE], [] => set_epoch;
    "readonly", 1, [LOADING STALE FAST CONNECTION], [] => |cx, _| read_from_replica(cx, true);
    "readwrite", 1, [LOADING STALE FAST CONNECTION], [] => |cx, _| read_from_replica(cx, false);
    "russet", -2, [], [] => container;
    "russet|accept-loss", 2, [ADMIN NOSCRIPT NO_MULTI LOADING STALE], [] => accept_loss;
    "russet|bootstrap", -2, [ADMIN NOSCRIPT NO_MULTI LOADING STALE], [] => bootstrap;
    "russet|help", 2, [LOADING STALE], [] => help;
}

pub(super) fn cluster(cx: &Engine) -> Outcome<&Cluster> {
    let cluster = cx.cluster.as_ref().filter(|_| cx.settings.cluster_enabled);
    cluster.ok_or(Error::fixed("ERR This instance has cluster support disabled"))
}

fn unmanaged(cx: &Engine) -> Outcome<&Cluster> {
    require!(!cx.settings.is_managed(), "ERR The operator shapes a managed cluster; change its RedisCluster instead");
    cluster(cx)
}

fn slot(arg: &[u8]) -> Outcome<u16> {
    integer_between(arg, 0, SLOT_COUNT as i64 - 1)
        .map(|slot| slot as u16)
        .map_err(|_| error!("ERR Invalid or out of range slot"))
}

fn read_from_replica(cx: &mut Engine, allowed: bool) -> Outcome {
    cluster(cx)?;
    cx.client_mut().state.set(State::READ_ONLY, allowed);
    Ok(cx.reply.ok())
}

fn count_keys(cx: &mut Engine, args: &Args) -> Outcome {
    cluster(cx)?;
    Ok(cx.reply.count(cx.db.slot_size(slot(args[2])?)))
}

fn list_keys(cx: &mut Engine, args: &Args) -> Outcome {
    cluster(cx)?;
    let keys: Vec<_> =
        cx.db.slot_keys(slot(args[2])?).take(at_least(args[3], 0, "Invalid slot or number of keys")?).collect();
    Ok(cx.reply.bulks(keys))
}

fn meet(cx: &mut Engine, args: &Args) -> Outcome {
    unmanaged(cx)?;
    let bus_port = args.get(4).map(|port| format!("@{}", text(port))).unwrap_or_default();
    let address = format!("{}:{}{bus_port}", text(args[2]), text(args[3])).parse::<PeerAddress>();
    let address =
        address.map_err(|_| error!("ERR Invalid node address specified: {}:{}", excerpt(args[2]), excerpt(args[3])))?;
    let deadline = cx.clock.millis() + cx.settings.node_timeout.max(1000);
    cx.cluster.iter_mut().for_each(|cluster| cluster.meetings.push((address.clone(), deadline)));
    Ok(cx.reply.ok())
}

fn forget(cx: &mut Engine, args: &Args) -> Outcome {
    let (members, id) = (&cluster(cx)?.members, text(args[2]));
    require!(id != members.me.id, "ERR I tried hard but I can't forget myself...");
    require!(members.me.follows() != Some(&id), "ERR Can't forget my master!");
    require!(members.record(&id).is_some(), "ERR Unknown node {}", excerpt(args[2]));
    require!(cx.persistence.loading.is_none(), "LOADING Redis is loading the dataset in memory");
    cx.forget_peer(&id);
    Ok(cx.reply.ok())
}

/// Each slot or range takes `step` arguments.
fn add_slots(cx: &mut Engine, args: &Args, step: usize) -> Outcome {
    let cluster = unmanaged(cx)?;
    require!(args.len().is_multiple_of(step), "{}", Error::arity("cluster|addslotsrange"));
    require!(cluster.members.me.is_primary(), "ERR A replica cannot own slots");
    let mut added = SlotSet::default();
    for range in args[2..].chunks(step) {
        let (first, last) = (slot(range[0])?, slot(range[step - 1])?);
        require!(first <= last, "ERR start slot number {first} is greater than end slot number {last}");
        for slot in first..=last {
            require!(!cluster.ownership.values().any(|slots| slots.contains(slot)), "ERR Slot {slot} is already busy");
            require!(!added.contains(slot), "ERR Slot {slot} specified multiple times");
            added.insert(slot);
        }
    }
    cx.change_claim(None, cluster.members.me.epoch(), added.union(&cluster.shard_slots));
    Ok(cx.reply.ok())
}

fn set_epoch(cx: &mut Engine, args: &Args) -> Outcome {
    let (cluster, epoch) = (unmanaged(cx)?, integer(args[2])?);
    require!(epoch >= 0, "ERR Invalid config epoch specified: {epoch}");
    require!(
        cluster.members.peers.is_empty(),
        "ERR The user can assign a config epoch only when the node does not know any other node."
    );
    require!(cluster.members.me.epoch() == 0, "ERR Node config epoch is already non-zero");
    cx.change_claim(None, epoch as u64, cluster.shard_slots.clone());
    Ok(cx.reply.ok())
}

fn replicate(cx: &mut Engine, args: &Args) -> Outcome {
    let cluster = unmanaged(cx)?;
    let primary =
        cluster.members.record(&text(args[2])).ok_or_else(|| error!("ERR Unknown node {}", excerpt(args[2])))?;
    require!(primary.id != cluster.members.me.id, "ERR Can't replicate myself");
    require!(primary.is_primary(), "ERR I can only replicate a master, not a replica.");
    let is_empty = cluster.shard_slots.is_empty() && cx.db.key_count() == 0;
    require!(
        is_empty || !cluster.members.me.is_primary(),
        "ERR To set a master the node must be empty and without assigned slots."
    );
    cx.change_claim(Some(primary.id.clone()), 0, SlotSet::default());
    Ok(cx.reply.ok())
}

fn managed(cx: &Engine) -> Outcome<&Cluster> {
    require!(cx.persistence.loading.is_none(), "LOADING Redis is loading the dataset in memory");
    cx.cluster
        .as_ref()
        .filter(|_| cx.settings.is_managed())
        .ok_or(Error::fixed("ERR This node is not managed: it has no deployment-id"))
}

fn bootstrap(cx: &mut Engine, args: &Args) -> Outcome {
    let Cluster { members, ownership, bootstrap, .. } = managed(cx)?;
    let slots: SlotSet = match (&args[2..], cx.settings.cluster_enabled) {
        ([], false) => SlotSet::default(),
        ([slots], true) => text(slots).parse().map_err(|fault| error!("ERR {fault}"))?,
        _ => fail!("ERR RUSSET BOOTSTRAP takes the slots, as one argument, in cluster mode and only there"),
    };
    let is_done = cx.phase == Phase::Serving && ownership.get(&members.me.id) == Some(&slots);
    if !is_done && bootstrap.as_ref() != Some(&slots) {
        require!(
            matches!(cx.phase, Phase::Fenced | Phase::Replayed),
            "ERR This node is {}, so it cannot be bootstrapped",
            cx.phase.name()
        );
        let has_history = members.records().any(|node| node.shard == members.me.shard && node.claim.is_some());
        require!(!has_history, "ERR Shard {} already has a primary", members.me.shard);
        require!(
            ownership.values().all(|owned| owned.intersection(&slots).is_empty()),
            "ERR Another shard owns some of those slots"
        );
        cx.begin_bootstrap(slots);
    }
    Ok(cx.reply.ok())
}

fn accept_loss(cx: &mut Engine, _: &Args) -> Outcome {
    let members = &managed(cx)?.members;
    require!(cx.phase == Phase::Lost, "ERR This node is {}, not lost", cx.phase.name());
    let slots = members.me.claim.as_ref().map(|claim| claim.slots.clone());
    log::warn!("Serving shard {} empty, as asked", members.me.shard);
    cx.begin_bootstrap(slots.unwrap_or_default());
    Ok(cx.reply.ok())
}
