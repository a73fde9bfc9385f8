//! Starting, watching and cancelling moves: by Valkey's commands, and by the operator's.

use super::{
    guards::{cluster, node, unmanaged},
    slots::listed,
};
use crate::{
    base::random_id,
    node::{
        cluster::Inbound,
        membership,
        moves::trim_slots,
        parts::{Handler, Parts},
    },
    session::clients::State,
};
use russet_commands::{
    Error, Outcome,
    args::{Args, excerpt, is},
    commands, error, require,
};
use russet_protocol::MoveState;
use russet_quorum::{
    cluster::Record,
    moves::{Direction, ImportTerms, Move, MoveRefusal},
};
use russet_resp::SlotSet;

commands! {
    Handler:
    "cluster|cancelslotmigrations", 2, [ADMIN NOSCRIPT STALE], [] => |cx, _| cancel(cx, false);
    "cluster|getslotmigrations", 2, [ADMIN STALE], [] => list;
    "cluster|migrateslots", -7, [ADMIN NOSCRIPT STALE], [] => migrate_slots;
}

/// `SLOTSRANGE first last... NODE id`.
fn migrate_slots(cx: &mut Parts, args: &Args) -> Outcome {
    let [_, _, word, ranges @ .., node_word, id] = args else { return Err(Error::SYNTAX) };
    require!(is(word, "slotsrange") && is(node_word, "node"), "{}", Error::SYNTAX);
    require!(!ranges.iter().any(|arg| is(arg, "node")), "ERR A node moves slots to one target at a time");
    let target = node(unmanaged(cx)?, id)?.clone();
    start(cx, listed(ranges, 2, "cluster|migrateslots")?, &target)
}

pub fn move_to_shard(cx: &mut Parts, slots: SlotSet, shard: &str) -> Outcome {
    let cluster = cluster(cx)?;
    let target = cluster.members.leader_of(shard);
    let target = target.ok_or_else(|| error!("ERR Shard {} has no primary", excerpt(shard.as_bytes())))?.clone();
    if cluster.moves.is_repeat(&cluster.members, &target, &slots) {
        return Ok(cx.core.reply.ok());
    }
    start(cx, slots, &target)
}

fn start(cx: &mut Parts, slots: SlotSet, target: &Record) -> Outcome {
    let cluster = cluster(cx)?;
    cx.sessions.pause.check_not_held()?;
    let planned =
        cluster.moves.plan_export(&cluster.members, target, slots, cluster.routes.shard()).map_err(Error::new)?;
    tracing::info!("Moving slots {} to shard {}", planned.slots(), planned.peer_shard());
    if let Some(cluster) = &mut cx.node.cluster {
        cluster.moves.begin(planned.labelled(random_id(), cx.core.clock.unix_seconds()));
    }
    Ok(cx.core.reply.ok())
}

/// From the source, whose connection then carries the slots.
pub fn import(cx: &mut Parts, source: &str, slots: SlotSet) -> Outcome {
    let cluster = cluster(cx)?;
    let source = node(cluster, source.as_bytes())?;
    cx.sessions.pause.check_not_held()?;
    let terms = ImportTerms {
        writes_are_paused: !cx.can_wait() || cx.sessions.pause.holds_writes(),
        has_lease: !cx.lacks_lease(),
    };
    let planned = cluster.moves.plan_import(&cluster.members, source, slots, terms).map_err(Error::new)?;
    cx.persistence.check_disk(&cx.core.settings)?;
    cx.core.log.activate();
    let stale: SlotSet = planned.slots().iter().filter(|slot| cx.core.db.slot_size(*slot) > 0).collect();
    if !stale.is_empty() {
        trim_slots(cx, &stale);
    }
    cx.core.db.hide_slots(planned.slots());
    cx.client_mut().state.insert(State::IMPORT);
    let inbound = Inbound::from_client(cx.client().id);
    if let Some(cluster) = &mut cx.node.cluster {
        cluster.moves.begin(planned.labelled(random_id(), cx.core.clock.unix_seconds()));
        cluster.inbound = inbound;
        cluster.leftovers.forget();
    }
    // Every heartbeat from now on must say so, or the source would take its offer for refused.
    membership::settle(cx);
    Ok(cx.core.reply.ok())
}

pub fn cancel(cx: &mut Parts, tolerates_none: bool) -> Outcome {
    cluster(cx)?;
    if let Some(cluster) = &mut cx.node.cluster {
        match cluster.moves.cancel_export() {
            Err(MoveRefusal::NothingToCancel) if tolerates_none => {}
            outcome => outcome.map_err(Error::new)?,
        }
    }
    Ok(cx.core.reply.ok())
}

fn list(cx: &mut Parts, _: &Args) -> Outcome {
    let cluster = cluster(cx)?;
    let moves: Vec<Move> = cluster.moves.all().cloned().collect();
    let me = cluster.members.me.id.clone();
    cx.core.reply.array(moves.len());
    for listed in moves {
        let ranges: Vec<_> = listed.slots().ranges().iter().map(|it| format!("{}-{}", it.start(), it.end())).collect();
        let (operation, source, target) = match listed.direction() {
            Direction::Export => ("EXPORT", me.as_str(), listed.peer_node()),
            Direction::Import => ("IMPORT", listed.peer_node(), me.as_str()),
        };
        // Valkey has its own word for this state.
        let state = if listed.state() == MoveState::Done { "success" } else { listed.state().name() };
        cx.core.reply.map(8);
        cx.core.reply.field("name").bulk(listed.name());
        cx.core.reply.field("operation").bulk(operation);
        cx.core.reply.field("slot_ranges").bulk(ranges.join(" "));
        cx.core.reply.field("target_node").bulk(target);
        cx.core.reply.field("source_node").bulk(source);
        cx.core.reply.field("create_time").integer(listed.began() as i64);
        cx.core.reply.field("state").bulk(state);
        cx.core.reply.field("message").bulk(listed.error());
    }
    Ok(())
}
