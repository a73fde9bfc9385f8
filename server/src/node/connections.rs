//! The end of a turn: the log goes to the disk, and only then do replies and the log go to the sockets.

use super::{parts::Parts, transitions::abandon_replay};
use crate::{
    persistence::{Aof, Replay},
    session::clients::State,
};

/// Replicas say at once how far they are, if anything waits for them.
pub fn request_acknowledgements(cx: &mut Parts) {
    let may_append = cx.writes_log() && !cx.sessions.pause.is_for_handover();
    cx.node.followers.request_acknowledgements(&cx.sessions.clients, &mut cx.core.log, may_append);
}

pub fn write_aof(cx: &mut Parts) {
    let import_waits = cx.node.cluster.as_ref().is_some_and(|cluster| cluster.moves.awaited_offset().is_some());
    cx.persistence.write_aof(cx.core, import_waits || !cx.sessions.blocking.polled().is_empty());
}

pub fn send_output(cx: &mut Parts) {
    cx.node.followers.queue_output(&mut cx.sessions.clients, cx.core);
    let has_held_replies = cx.sessions.clients.update_holds(cx.core);
    if let Some(upstream) = &mut cx.node.upstream {
        upstream.acknowledge_if_due(&mut cx.sessions.clients, cx.core, cx.persistence.aof());
        if has_held_replies {
            upstream.ask_for_commit(&mut cx.sessions.clients, cx.core);
        }
    }
    cx.sessions.clients.send_output(cx.core, cx.persistence.acknowledgeable_offset());
    remove_closed_clients(cx);
}

fn remove_closed_clients(cx: &mut Parts) {
    let replayer = cx.node.replay.as_ref().and_then(Replay::client);
    // Long work that has let other clients in may still hold these.
    let is_interleaved = cx.core.request.is_interleaved();
    let closed = cx.sessions.clients.take_closed(|key, client| {
        is_interleaved && (client.is(State::EXECUTING | State::PRIMARY) || replayer == Some(key))
    });
    for key in closed {
        cx.node.followers.forget(key);
        if let Some(upstream) = &mut cx.node.upstream
            && upstream.client() == Some(key)
        {
            upstream.note_lost_link(cx.core.clock.millis());
        }
        cx.sessions.remove_client(cx.core, key);
        if replayer == Some(key) && !cx.node.replay.as_mut().is_some_and(Replay::lose_client) {
            abandon_replay(cx);
        }
    }
}

/// Keeps of the log only the backlog, and what a follower or the AOF has yet to read.
pub fn trim_log(cx: &mut Parts) {
    let backlog_start = cx.core.log.end().saturating_sub(cx.core.settings.backlog_size as u64);
    let readers = [cx.node.followers.oldest_needed(&cx.sessions.clients), cx.persistence.aof().map(Aof::written)];
    cx.core.log.forget_before(readers.into_iter().flatten().fold(backlog_start, u64::min));
}

/// Says where the connections to `primary-port` go.
#[inline]
pub fn aim_forwarding(cx: &mut Parts) {
    if cx.core.settings.primary_port == 0 {
        return;
    }
    let upstream = cx.node.upstream().filter(|upstream| !upstream.target().is_outside);
    let primary = upstream.map(|upstream| upstream.target().node.as_deref().unwrap_or(&upstream.target().host));
    let addresses = upstream.and_then(|upstream| cx.sessions.clients[upstream.client()?].addresses);
    cx.sessions.network.forwarding.aim_at(primary, addresses.map(|(far, _)| far));
}
