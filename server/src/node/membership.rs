//! Telling the membership how this node is, and acting on what it decides.

use super::{
    commit,
    parts::Parts,
    role::RoleEvent,
    transitions::{carry_out, change_phase},
    waits::end_waits_on_lost_slots,
};
use russet_quorum::{
    cluster::{Local, Membership},
    lifecycle::{ClaimFacts, Phase, PhaseEvent},
};

/// Takes in what has come over the bus, and settles the membership if that or the time calls for it.
pub fn poll(cx: &mut Parts) {
    let Some(cluster) = &mut cx.node.cluster else { return };
    cluster.receive(cx.sessions, cx.core);
    let has_caught_up = cluster.members.is_hurried() && cluster.members.status.offset != cx.core.log.end();
    let is_due = cx.core.clock.millis() >= cluster.deadline();
    if is_due || has_caught_up || cx.node.role.phase() == Phase::Bootstrapping {
        settle(cx);
    }
}

/// Lets the membership decide, and acts on that once it is stored.
/// In the middle of a load or a script, the node only votes and keeps its lease.
pub(super) fn settle(cx: &mut Parts) {
    if !cx.node.cluster.as_ref().is_some_and(|cluster| cluster.bus.is_started()) {
        return;
    }
    let is_busy = cx.core.request.is_interleaved();
    if !is_busy && cx.persistence.has_written_files() {
        change_phase(cx, PhaseEvent::FilesWritten);
    }
    let local = if is_busy { None } else { local_state(cx) };
    let Some(cluster) = &mut cx.node.cluster else { return };
    if is_busy && cluster.members.status.has_data && !cx.persistence.is_loading() {
        cluster.members.status.offset = cx.core.log.end();
    }
    let is_stored = cluster.settle(cx.sessions, cx.core, local);
    // Stepping down is safe even on a full disk, and sends the clients on.
    let is_deposed = cx.node.role.leads() && cluster.members.me.follows().is_some();
    if !is_stored && !is_deposed {
        return cx.sessions.clients.release_postponed();
    }
    cx.sessions.pause.set_for_handover(cluster.members.status.yields_to.is_some());
    commit::follow_claim(cx);
    if !is_busy {
        act_on_claim(cx);
        note_holdings(cx);
        cx.sessions.clients.release_postponed();
    }
}

fn local_state(cx: &Parts) -> Option<Local> {
    let lifecycle = cx.node.role.lifecycle();
    if !lifecycle.can_change_role() {
        return None;
    }
    let link = cx.node.upstream().filter(|upstream| upstream.is_up());
    Some(Local {
        has_data: lifecycle.has_data() && !cx.core.settings.sentinel_mode,
        offset: cx.core.log.end(),
        linked_to: link.and_then(|upstream| upstream.target().node.clone()),
        importing: cx.node.cluster.as_ref()?.moves.importing().map(|import| import.peer_shard().into()),
        is_stopping: cx.node.is_stopping(),
        has_disk_fault: cx.persistence.has_disk_fault(cx.core),
    })
}

fn act_on_claim(cx: &mut Parts) {
    let Some(cluster) = &cx.node.cluster else { return };
    let settings = &cx.core.settings;
    let phase = cx.node.role.phase();
    let facts = ClaimFacts {
        has_outside_primary: settings.outside_primary.is_some() || settings.is_standby(),
        is_persistent: settings.append_only || !settings.save_rules.is_empty(),
        is_following: cx.node.role.is_replica(),
    };
    let actions = cx.node.role.on(RoleEvent::Phase(PhaseEvent::ClaimStored { members: &cluster.members, facts }));
    carry_out(cx, actions);
    let has_changed = phase != cx.node.role.phase() || facts.is_following != cx.node.role.is_replica();
    if has_changed && let Some(cluster) = &mut cx.node.cluster {
        cluster.hurry();
    }
}

/// Tells the write log which slots the shard holds, and clients which it has lost. No client's write to a new slot
/// may come before this, as readers of the log take what does for part of the import.
fn note_holdings(cx: &mut Parts) {
    if !cx.core.settings.cluster_enabled {
        return;
    }
    let may_append = cx.writes_log() && !cx.sessions.pause.is_for_handover();
    let Some(cluster) = &mut cx.node.cluster else { return };
    if may_append && let Some(holdings) = cluster.members.committed_holdings() {
        cx.core.log.note_holdings(cx.core.clock.unix_millis(), holdings);
    }
    if cluster.routes.take_loss() {
        end_waits_on_lost_slots(cx);
    }
}

/// Changes the membership at a command's request. `None` on a node with no bus.
pub(super) fn change_members<R>(cx: &mut Parts, change: impl FnOnce(&mut Membership) -> R) -> Option<R> {
    let members = cx.node.cluster.as_mut()?.members_at(cx.core);
    members.keeps_office = cx.sessions.pause.is_held();
    let result = change(members);
    cx.core.commit();
    settle(cx);
    Some(result)
}
