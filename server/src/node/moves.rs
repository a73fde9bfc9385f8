//! Driving slot moves, and removing the keys that they leave behind.

use super::{cluster::Cluster, export, import, parts::Parts};
use russet_protocol::MoveState;
use russet_quorum::moves::{Direction, Move};
use russet_resp::{SlotSet, encode_command};

#[inline]
pub fn advance(cx: &mut Parts) {
    let ended = match cx.node.cluster.as_ref().and_then(|cluster| cluster.moves.running()).map(Move::direction) {
        Some(Direction::Export) => export::advance(cx),
        Some(Direction::Import) => import::advance(cx),
        None => None,
    };
    if let Some(ended) = ended {
        log_outcome(&ended);
    }
}

fn log_outcome(ended: &Move) {
    let way = match ended.direction() {
        Direction::Export => "to",
        Direction::Import => "from",
    };
    let subject = format!("The move of slots {} {way} shard {}", ended.slots(), ended.peer_shard());
    match ended.state() {
        MoveState::Failed => tracing::warn!("{subject} failed: {}", ended.error()),
        state => tracing::info!("{subject} is {state}"),
    }
}

/// When the membership, a move or the keys that one has left next need attention.
pub fn cluster_deadline(cx: &Parts) -> Option<u64> {
    let cluster = cx.node.cluster.as_ref()?;
    let can_start_copy = cluster.moves.awaits_snapshot() && !cx.persistence.is_snapshotting();
    let can_trim = !cluster.leftovers.is_empty() && may_trim(cx);
    Some(if can_start_copy || cluster.outbound.can_copy() || can_trim { 0 } else { cluster.deadline() })
}

/// Only a primary that no other can have replaced knows for sure which slots its shard has.
fn may_trim(cx: &Parts) -> bool {
    let is_sure = |Cluster { members, .. }: &Cluster| members.me.is_primary() && members.is_committed(&members.me);
    cx.node.cluster.as_ref().is_some_and(is_sure)
        && cx.node.role.is_serving()
        && !cx.sessions.pause.holds_writes()
        && !cx.lacks_lease()
}

/// Removes some of the keys of slots that another shard owns.
pub fn trim_leftovers(cx: &mut Parts) {
    if !cx.core.settings.cluster_enabled {
        return;
    }
    let may_trim = may_trim(cx);
    let Some(Cluster { members, leftovers, moves, .. }) = &mut cx.node.cluster else { return };
    leftovers.find(&mut cx.core.db, members, moves.importing().map(Move::slots), may_trim);
    if may_trim && let Some(slots) = leftovers.take_some(&cx.core.db) {
        trim_slots(cx, &slots);
    }
}

/// Removes the keys of these slots, here and on every follower.
pub(super) fn trim_slots(cx: &mut Parts, slots: &SlotSet) {
    let ranges = slots.ranges();
    let mut command = vec!["TRIMSLOTS".into(), "RANGES".into(), ranges.len().to_string()];
    command.extend(ranges.iter().flat_map(|range| [range.start().to_string(), range.end().to_string()]));
    let mut bytes = Vec::new();
    encode_command(&mut bytes, &command);
    cx.core.log.append_own_writes(cx.core.clock.unix_millis(), 0, &bytes);
    cx.sessions.observe_changes(cx.core);
    cx.core.db.drop_slots(slots);
    cx.sessions.report_changes(cx.core);
}
