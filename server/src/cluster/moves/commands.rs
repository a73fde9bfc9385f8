//! Starting, watching and cancelling moves: by Valkey's commands, and by the operator's.

use super::{Export, Import, Progress, Report};
use crate::{
    args::{Args, excerpt, is, text},
    clients::State,
    cluster::{
        commands::{cluster, node, unmanaged},
        slots::listed,
    },
    engine::{Engine, random_id},
    error::{Error, Outcome, error, fail, require},
    table::commands,
};
use russet_quorum::cluster::{Mark, Record};
use russet_resp::SlotSet;

commands! {
    "cluster|cancelslotmigrations", 2, [ADMIN NOSCRIPT STALE], [] => |cx, _| cancel(cx, false);
    "cluster|getslotmigrations", 2, [ADMIN STALE], [] => list;
    "cluster|migrateslots", -7, [ADMIN NOSCRIPT STALE], [] => migrate_slots;
    "russet|cancel-move", 2, [ADMIN NOSCRIPT NO_MULTI STALE], [] => |cx, _| cancel(cx, true);
    "russet|import", 4, [ADMIN NOSCRIPT NO_MULTI], [] => import;
    "russet|move", 4, [ADMIN NOSCRIPT NO_MULTI], [] => move_to_shard;
}

fn slot_set(arg: &[u8]) -> Outcome<SlotSet> {
    text(arg).parse().map_err(|fault| error!("ERR {fault}"))
}

/// `SLOTSRANGE first last... NODE id`.
fn migrate_slots(cx: &mut Engine, args: &Args) -> Outcome {
    let [_, _, word, ranges @ .., node_word, id] = args else { return Err(Error::SYNTAX) };
    require!(is(word, "slotsrange") && is(node_word, "node"), "{}", Error::SYNTAX);
    require!(!ranges.iter().any(|arg| is(arg, "node")), "ERR A node moves slots to one target at a time");
    let target = node(unmanaged(cx)?, id)?.clone();
    start(cx, listed(ranges, 2, "cluster|migrateslots")?, &target)
}

fn move_to_shard(cx: &mut Engine, args: &Args) -> Outcome {
    let (cluster, slots) = (cluster(cx)?, slot_set(args[2])?);
    let target = cluster.members.leader_of(&text(args[3]));
    let target = target.ok_or_else(|| error!("ERR Shard {} has no primary", excerpt(args[3])))?.clone();
    let is_running =
        cluster.moves.running().is_some_and(|it| it.is_export && it.slots == slots && it.node == target.id);
    let is_done = cluster.members.ownership.get(&target.id).is_some_and(|owned| slots.difference(owned).is_empty());
    if is_running || is_done { Ok(cx.reply.ok()) } else { start(cx, slots, &target) }
}

/// What both sides need before a move.
fn report(cx: &Engine, slots: SlotSet, other: &Record, is_export: bool) -> Outcome<Report> {
    let cluster = cluster(cx)?;
    let (members, me) = (&cluster.members, &cluster.members.me);
    require!(me.is_primary(), "ERR Slots move between primaries, and this node is a replica");
    cx.check_not_held()?;
    let leads = members.leader_of(&other.shard).is_some_and(|leader| leader.id == other.id);
    require!(leads && other.shard != me.shard, "ERR Node {} is not another shard's primary", other.id);
    require!(cluster.moves.running().is_none() && me.offer().is_none(), "ERR This node is already in a move");
    let is_open = |slot: &u16| me.mark(*slot).is_some_and(|mark| *mark != Mark::Stranded);
    if let Some(slot) = slots.iter().find(is_open) {
        fail!("ERR Slot {slot} is moving key by key");
    }
    let (shard, node, began) = (other.shard.clone(), other.id.clone(), cx.clock.unix_seconds());
    let progress = if is_export { Progress::Sending } else { Progress::Receiving };
    Ok(Report { name: random_id(), is_export, slots, shard, node, began, progress, error: String::new() })
}

fn start(cx: &mut Engine, slots: SlotSet, target: &Record) -> Outcome {
    let report = report(cx, slots, target, true)?;
    if let Some(slot) = report.slots.difference(&cluster(cx)?.routes.shard).iter().next() {
        fail!("ERR Slot {slot} is not served by this node");
    }
    log::info!("Moving slots {} to shard {}", report.slots, report.shard);
    cx.moves_mut().into_iter().for_each(|moves| moves.export = Some(Export::new(report.clone())));
    Ok(cx.reply.ok())
}

/// From the source, whose connection then carries the slots.
fn import(cx: &mut Engine, args: &Args) -> Outcome {
    let cluster = cluster(cx)?;
    let report = report(cx, slot_set(args[3])?, node(cluster, args[2])?, false)?;
    let held = cluster.members.me.claim.as_ref().map(|claim| claim.slots.slots()).unwrap_or_default();
    require!(held.intersection(&report.slots).is_empty(), "ERR The target still holds some of those slots");
    require!(cx.can_block() && !cx.pause.holds_writes(), "ERR The target's writes are paused");
    require!(!cx.lacks_lease() && cluster.members.is_settled(), "ERR The target is not settled");
    cx.check_disk()?;
    cx.activate_log();
    let stale: SlotSet = report.slots.iter().filter(|slot| cx.db.slot_size(*slot) > 0).collect();
    if !stale.is_empty() {
        cx.trim_slots(&stale);
    }
    cx.db.hide_slots(&report.slots);
    cx.client_mut().state.insert(State::IMPORT);
    let import = Import::new(report, cx.client().id);
    if let Some(cluster) = &mut cx.cluster {
        cluster.moves.import = Some(import);
        cluster.leftovers.forget();
    }
    // Every heartbeat from now on must say so, or the source would take its offer for refused.
    cx.tend_cluster();
    Ok(cx.reply.ok())
}

fn cancel(cx: &mut Engine, tolerates_none: bool) -> Outcome {
    cluster(cx)?;
    match cx.moves_mut().and_then(|moves| moves.export.as_mut()) {
        Some(export) if export.can_stop() => (export.is_cancelled, export.fault) = (true, Some(String::new())),
        Some(_) => fail!("ERR The slots are already changing their owner"),
        None => require!(tolerates_none, "ERR No migrations ongoing"),
    }
    Ok(cx.reply.ok())
}

fn list(cx: &mut Engine, _: &Args) -> Outcome {
    let cluster = cluster(cx)?;
    let reports: Vec<Report> = cluster.moves.running().into_iter().chain(&cluster.moves.history).cloned().collect();
    let me = cluster.members.me.id.clone();
    cx.reply.array(reports.len());
    for report in reports {
        let ranges: Vec<_> = report.slots.ranges().iter().map(|it| format!("{}-{}", it.start(), it.end())).collect();
        let (source, target) = if report.is_export { (&me, &report.node) } else { (&report.node, &me) };
        cx.reply.map(8);
        cx.reply.field("name").bulk(&report.name);
        cx.reply.field("operation").bulk(if report.is_export { "EXPORT" } else { "IMPORT" });
        cx.reply.field("slot_ranges").bulk(ranges.join(" "));
        cx.reply.field("target_node").bulk(target);
        cx.reply.field("source_node").bulk(source);
        cx.reply.field("create_time").integer(report.began as i64);
        cx.reply.field("state").bulk(if report.progress == Progress::Done {
            "success".into()
        } else {
            report.progress.name()
        });
        cx.reply.field("message").bulk(&report.error);
    }
    Ok(())
}
