//! When a primary may take writes.
//!
//! A voter that confirms a primary votes for no other within the timeout. An election needs more than half of the
//! voters, so confirmations from half of them rule one out, and carry the primary's claim to any later winner.

use super::{Holdings, Membership, Record, message::Stance};
use russet_resp::SlotSet;

impl Membership {
    pub(super) fn stance(&self, node: &Record) -> Stance {
        let vote = self.votes.get(&node.shard);
        let voted_in = vote.map_or(0, |vote| vote.epoch);
        let leads =
            self.leader_of(&node.shard).is_some_and(|leader| leader.id == node.id) && self.knows_of_no_successor(node);
        Stance {
            version: node.version(),
            confirms: Some(node.epoch()).filter(|epoch| leads && voted_in <= *epoch),
            voted_in,
            voted_for_you: vote.is_some_and(|vote| vote.node == node.id),
        }
    }

    /// The latest time by which enough voters had confirmed this primary, counting only stances that `fit`.
    fn confirmed_at(&self, fit: impl Fn(&Stance) -> bool) -> Option<u64> {
        let is_forced = self.campaign.forced_at.is_some();
        self.confirmed_among(|id| !is_forced || self.is_up(id), fit)
    }

    /// The usual rule holds again once it would have given a lease.
    pub(super) fn end_forced_office(&mut self) {
        if self.campaign.forced_at.is_some() && self.confirmed_among(|_| true, |_| true) >= self.campaign.forced_at {
            self.campaign.forced_at = None;
        }
    }

    fn confirmed_among(&self, counts: impl Fn(&str) -> bool, fit: impl Fn(&Stance) -> bool) -> Option<u64> {
        self.stance(&self.me).confirms?;
        let time_of = |id: &String| match self.peers.get(id) {
            None => Some(u64::MAX),
            Some(peer) => {
                let answer = peer.answer.filter(|it| it.stance.confirms == Some(self.me.epoch()) && fit(&it.stance));
                answer.map(|answer| answer.sent_at)
            }
        };
        let by_half_of = |ids: Vec<&String>| {
            let mut times: Vec<Option<u64>> = ids.into_iter().filter(|id| counts(id)).map(time_of).collect();
            times.sort_unstable();
            times.get(times.len() / 2).copied().unwrap_or(Some(u64::MAX))
        };
        let by_half = self.voters_over(&self.me).into_iter().map(by_half_of).min().flatten();
        // Only a replica could succeed it, so with all of them in touch it outlives the loss of every Sentinel.
        let by_replicas = self.shard(&self.me.shard).map(|record| time_of(&record.id)).min().flatten();
        by_half.max(by_replicas.filter(|_| !self.rules.sharded))
    }

    /// The time until which this node may take writes.
    pub fn lease(&self) -> u64 {
        if self.status.yields_to.is_none() { self.read_lease() } else { 0 }
    }

    /// The time until which its data is the shard's newest. In a handover, that is until it votes for its heir.
    pub fn read_lease(&self) -> u64 {
        let is_fit = self.status.has_data && !self.is_recovering();
        let Some(time) = self.confirmed_at(|_| true).filter(|_| is_fit) else { return 0 };
        let (changed_at, former) = self.former_timeout;
        let known_to_voters = if time > changed_at { self.rules.timeout } else { former.min(self.rules.timeout) };
        time.saturating_add(known_to_voters)
    }

    pub(super) fn announce_timeout(&mut self) {
        if self.status.timeout != self.rules.timeout {
            self.former_timeout = (self.now, self.status.timeout.min(self.former_timeout.1));
            self.status.timeout = self.rules.timeout;
        }
    }

    pub(super) fn note_stored_claim(&mut self) {
        let version = self.me.version();
        if !self.me.is_primary() {
            if self.status.committed.take().is_some() {
                self.committed_slots = SlotSet::default();
                self.committed_holdings = None;
            }
        } else if self.status.committed != version && self.confirmed_at(|stance| stance.version == version).is_some() {
            self.status.committed = version;
            self.committed_holdings = self.me.claim.as_ref().map(|claim| claim.slots.clone());
            let held = self.committed_holdings.iter().map(Holdings::slots);
            self.committed_slots = held.map(|slots| slots.difference(&self.offered())).next().unwrap_or_default();
        }
    }

    pub fn is_committed(&self, node: &Record) -> bool {
        node.claim.is_some() && self.status_of(&node.id).committed == node.version()
    }

    /// These include [`Self::open_slots`].
    pub fn committed_holdings(&self) -> Option<&Holdings> {
        self.committed_holdings.as_ref()
    }

    pub fn offered(&self) -> SlotSet {
        self.me.offer().map(|offer| offer.slots.slots()).unwrap_or_default()
    }

    /// The slots in which this primary may take writes while it has a lease. Its others are changing hands.
    pub fn open_slots(&self) -> SlotSet {
        let owned = self.ownership.get(&self.me.id);
        owned.map(|owned| owned.intersection(&self.committed_slots).difference(&self.offered())).unwrap_or_default()
    }
}
