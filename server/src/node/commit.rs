//! Moving the committed offset on, and giving up on the replies that wait for it in vain.

use super::parts::Parts;
use russet_quorum::cluster::OwnLog;

/// What a replica allows for an election, beyond the timeout.
const ELECTION_MILLIS: u64 = 2000;

/// Once a turn, after the AOF is written.
#[inline]
pub fn advance(cx: &mut Parts) {
    if !cx.core.committed.holds_replies() {
        return;
    }
    if cx.node.role.leads() {
        advance_as_primary(cx);
    } else {
        watch_link(cx);
    }
}

fn advance_as_primary(cx: &mut Parts) {
    cx.core.clock.tick();
    let own = own_log(cx);
    let Some(cluster) = &mut cx.node.cluster else { return };
    let lacks_copies = cluster.members.lacks_copies();
    // A script that began with enough copies must end first, so that its client is among those that are closed.
    if lacks_copies && cx.core.request.is_interleaved() {
        return;
    }
    if cluster.commits.note_copies(lacks_copies) || cluster.routes.is_cut_off() {
        give_up(cx);
    }

    let Some(cluster) = &mut cx.node.cluster else { return };
    let members = cluster.members_at(cx.core);
    let mut has_news = false;
    for acknowledgement in cx.node.followers.acknowledgements(&cx.sessions.clients) {
        has_news |= members.note_acknowledgement(acknowledgement, own.end);
    }
    cx.core.committed.raise_to(members.advance_commit(own));
    cluster.commits.time(cx.core);
    if has_news {
        cluster.hurry();
    }
}

fn own_log(cx: &Parts) -> OwnLog {
    let end = cx.core.log.end();
    // An AOF that is only being switched on promises nothing yet, and writes do not wait for its first rewrite.
    let synced = match cx.persistence.aof() {
        Some(aof) if aof.fault().is_some() => aof.fsynced().unwrap_or(0),
        _ => cx.persistence.fsynced().unwrap_or(end),
    };
    OwnLog { end, synced }
}

fn watch_link(cx: &mut Parts) {
    let is_in_doubt = cx.core.has_writes_in_flight() && cx.node.upstream().is_none_or(|link| !link.is_up());
    let Some(cluster) = &mut cx.node.cluster else { return };
    let patience = cluster.members.rules.timeout + ELECTION_MILLIS;
    if cluster.commits.note_doubt(is_in_doubt, cx.core.clock.millis(), patience) {
        give_up(cx);
    }
}

/// Closes the clients that wait for writes whose fate this node cannot know. No reply would be sure to be true.
pub(super) fn give_up(cx: &mut Parts) {
    if cx.core.committed.holds_replies() {
        cx.sessions.clients.close_held(cx.core, cx.persistence.acknowledgeable_offset());
    }
}

/// After the membership has settled.
pub(super) fn follow_claim(cx: &mut Parts) {
    let Some(members) = cx.node.cluster.as_ref().map(|cluster| &cluster.members) else { return };
    let holds_replies = match members.leader() {
        _ if members.me.witness => false,
        Some(primary) if primary.id != members.me.id => primary.in_sync().is_some(),
        _ => members.rules.synchronous,
    };
    cx.core.committed.set_holding(holds_replies);
    cx.core.committed.set_needs_fsync(members.needs_fsync());
}
