//! Starting, watching and cancelling moves: by Valkey's commands, and by the operator's.

use super::Inbound;
use crate::{
    args::{Args, excerpt, is, text},
    clients::State,
    cluster::{
        commands::{cluster, node, unmanaged},
        slots::listed,
    },
    engine::{Engine, random_id},
    error::{Error, Outcome, error, require},
    table::commands,
};
use russet_protocol::MoveState;
use russet_quorum::{
    cluster::Record,
    moves::{Direction, ImportTerms, Move, MoveRefusal},
};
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
    let cluster = cluster(cx)?;
    let slots = slot_set(args[2])?;
    let target = cluster.members.leader_of(&text(args[3]));
    let target = target.ok_or_else(|| error!("ERR Shard {} has no primary", excerpt(args[3])))?.clone();
    if cluster.moves.is_repeat(&cluster.members, &target, &slots) {
        return Ok(cx.reply.ok());
    }
    start(cx, slots, &target)
}

fn start(cx: &mut Engine, slots: SlotSet, target: &Record) -> Outcome {
    let cluster = cluster(cx)?;
    cx.check_not_held()?;
    let planned = cluster.moves.plan_export(&cluster.members, target, slots, &cluster.routes.shard)?;
    log::info!("Moving slots {} to shard {}", planned.slots(), planned.peer_shard());
    if let Some(cluster) = &mut cx.cluster {
        cluster.moves.begin(planned.labelled(random_id(), cx.clock.unix_seconds()));
    }
    Ok(cx.reply.ok())
}

/// From the source, whose connection then carries the slots.
fn import(cx: &mut Engine, args: &Args) -> Outcome {
    let cluster = cluster(cx)?;
    let slots = slot_set(args[3])?;
    let source = node(cluster, args[2])?;
    cx.check_not_held()?;
    let terms =
        ImportTerms { writes_are_paused: !cx.can_block() || cx.pause.holds_writes(), has_lease: !cx.lacks_lease() };
    let planned = cluster.moves.plan_import(&cluster.members, source, slots, terms)?;
    cx.check_disk()?;
    cx.activate_log();
    let stale: SlotSet = planned.slots().iter().filter(|slot| cx.db.slot_size(*slot) > 0).collect();
    if !stale.is_empty() {
        cx.trim_slots(&stale);
    }
    cx.db.hide_slots(planned.slots());
    cx.client_mut().state.insert(State::IMPORT);
    let inbound = Inbound::from_client(cx.client().id);
    if let Some(cluster) = &mut cx.cluster {
        cluster.moves.begin(planned.labelled(random_id(), cx.clock.unix_seconds()));
        cluster.inbound = inbound;
        cluster.leftovers.forget();
    }
    // Every heartbeat from now on must say so, or the source would take its offer for refused.
    cx.tend_cluster();
    Ok(cx.reply.ok())
}

fn cancel(cx: &mut Engine, tolerates_none: bool) -> Outcome {
    cluster(cx)?;
    if let Some(cluster) = &mut cx.cluster {
        match cluster.moves.cancel_export() {
            Err(MoveRefusal::NothingToCancel) if tolerates_none => {}
            outcome => outcome?,
        }
    }
    Ok(cx.reply.ok())
}

fn list(cx: &mut Engine, _: &Args) -> Outcome {
    let cluster = cluster(cx)?;
    let moves: Vec<Move> = cluster.moves.all().cloned().collect();
    let me = cluster.members.me.id.clone();
    cx.reply.array(moves.len());
    for listed in moves {
        let ranges: Vec<_> = listed.slots().ranges().iter().map(|it| format!("{}-{}", it.start(), it.end())).collect();
        let (operation, source, target) = match listed.direction() {
            Direction::Export => ("EXPORT", me.as_str(), listed.peer_node()),
            Direction::Import => ("IMPORT", listed.peer_node(), me.as_str()),
        };
        // Valkey has its own word for this state.
        let state = if listed.state() == MoveState::Done { "success" } else { listed.state().name() };
        cx.reply.map(8);
        cx.reply.field("name").bulk(listed.name());
        cx.reply.field("operation").bulk(operation);
        cx.reply.field("slot_ranges").bulk(ranges.join(" "));
        cx.reply.field("target_node").bulk(target);
        cx.reply.field("source_node").bulk(source);
        cx.reply.field("create_time").integer(listed.began() as i64);
        cx.reply.field("state").bulk(state);
        cx.reply.field("message").bulk(listed.error());
    }
    Ok(())
}
