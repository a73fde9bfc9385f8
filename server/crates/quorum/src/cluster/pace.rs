//! How often a node beats to each peer.
//!
//! Leases and elections need frequent beats only within a shard, and between it and its voters. Other peers are
//! *distant*. They hear of each change at once, and otherwise seldom. A heartbeat says how long its sender may be
//! silent, and the recipient waits at least that long, so the pace has no say in what is safe.

use super::{Membership, Peer};
use russet_protocol::council_size;
use std::collections::BTreeSet;

const DISTANT_TIMEOUT: u64 = 30_000;
/// Up to this many nodes beat at the shortest interval. Beyond it, each node's rate of messages stays level.
pub(super) const SMALL_CLUSTER: u64 = 25;
const SHORTEST_BEAT: u64 = 250;

#[derive(Clone, Copy)]
pub(super) struct Pace {
    /// The longest time between two beats.
    pub interval: u64,
    /// How long the recipient is asked to put up with silence.
    pub timeout: u64,
}

impl Membership {
    /// How many peers this node is known to have to beat to often.
    pub fn close_peer_count(&self) -> usize {
        let has_asked = |peer: &Peer| peer.heard_at.is_some() && !peer.is_distant;
        self.peers.iter().filter(|(id, peer)| self.needs_beats_from(id) || has_asked(peer)).count()
    }

    pub(super) fn needs_beats_from(&self, id: &str) -> bool {
        self.close.as_ref().is_none_or(|close| close.contains(id))
    }

    /// Whether neither of the two needs frequent beats from the other.
    pub(super) fn is_distant(&self, id: &str) -> bool {
        !self.needs_beats_from(id) && self.peers.get(id).is_some_and(|peer| peer.is_distant)
    }

    pub(super) fn close_pace(&self) -> Pace {
        let spread = SHORTEST_BEAT * (self.close_peer_count() as u64).max(SMALL_CLUSTER) / SMALL_CLUSTER;
        Pace { interval: spread.min(self.rules.timeout / 4).max(1), timeout: self.status.timeout }
    }

    pub(super) fn distant_pace(&self) -> Pace {
        let timeout = DISTANT_TIMEOUT.max(self.status.timeout);
        Pace { interval: timeout / 4, timeout }
    }

    pub(super) fn update_close(&mut self) {
        let is_one_council = !self.rules.sharded || self.shards.len() <= council_size(self.rules.council_reach);
        let close = (!is_one_council).then(|| self.siblings_and_voters());
        let before = std::mem::replace(&mut self.close, close);
        let Some(before) = before else { return };
        let is_new = |id: &&String| self.needs_beats_from(id) && !before.contains(*id);
        for id in self.peers.keys().filter(is_new).cloned().collect::<Vec<_>>() {
            self.tell(&id);
        }
    }

    fn siblings_and_voters(&self) -> BTreeSet<String> {
        let siblings = self.shard(&self.me.shard);
        let primaries = siblings.clone().filter(|sibling| sibling.is_primary());
        let voters = primaries.flat_map(|primary| self.voters_over(primary)).flatten();
        siblings.map(|sibling| &sibling.id).chain(voters).chain(&self.voters).cloned().collect()
    }
}
