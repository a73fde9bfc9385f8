//! Carrying out FAILOVER.

use super::{
    connections::request_acknowledgements,
    parts::Parts,
    replication::{Failover, FailoverStep, replica_address},
    target::Target,
    transitions::follow,
};

pub(super) fn begin(cx: &mut Parts, failover: Failover) {
    cx.core.commit();
    cx.node.followers.want_acknowledgements();
    request_acknowledgements(cx);
    cx.node.failover = Some(failover);
    cx.sessions.pause.set_for_handover(true);
}

pub fn advance(cx: &mut Parts) {
    let Some(failover) = &mut cx.node.failover else { return };
    let replicas = cx.node.followers.streaming_replicas(&cx.sessions.clients);
    let caught_up = replicas.filter(|(_, follower)| follower.acknowledged >= cx.core.log.end());
    match failover.advance(caught_up.map(|(client, it)| replica_address(client, it)), cx.core.clock.millis()) {
        FailoverStep::Wait => {}
        FailoverStep::Follow(successor) => set_primary(cx, Some(successor)),
        FailoverStep::GiveUp => abort(cx, "no replica caught up in time"),
    }
}

/// Follows a server that no bus has chosen, and has `replicaof` say so.
pub(super) fn set_primary(cx: &mut Parts, address: Option<(String, u16)>) {
    cx.core.settings.replica_of.clone_from(&address);
    follow(cx, address.map(Target::at));
}

pub(super) fn abort(cx: &mut Parts, reason: &str) {
    tracing::warn!("The failover is off: {reason}");
    set_primary(cx, None);
    end(cx);
}

pub(super) fn end(cx: &mut Parts) {
    if cx.node.failover.take().is_some() {
        cx.sessions.pause.set_for_handover(false);
        cx.sessions.clients.release_postponed();
    }
}
