//! Whose votes count for a shard.
//!
//! Slots move, so nodes can disagree on which shards own some. A lease and an election that counted different voters
//! could then both succeed. So a primary's claim names the shards that vote on it, and changes them as Raft changes its
//! members: the old and the new must both agree until that claim is committed.

use super::{Membership, Peer, Record};
use russet_protocol::council;
use std::{collections::BTreeSet, sync::Arc};

/// Shards, by the ends of their names. A record is copied into many heartbeats, which share this part of it.
pub type Electorate = Arc<BTreeSet<String>>;

/// Stands in an electorate for the nodes that hold no data, as a shard's name does for its own.
const WITNESSES: &str = "";

/// Every heartbeat carries these, so they are short. Shards whose names end alike merely vote together.
fn short_name(shard: &str) -> &str {
    &shard[shard.floor_char_boundary(shard.len().saturating_sub(6))..]
}

impl Membership {
    /// Whether that node should vote on this node's shard, as far as is known here.
    pub fn is_voter(&self, id: &str) -> bool {
        self.voters.contains(id)
    }

    pub fn voters(&self) -> impl Iterator<Item = &str> {
        self.voters.iter().map(String::as_str)
    }

    pub fn is_majority(&self, count: usize) -> bool {
        count * 2 > self.voters.len() || self.voters.is_empty()
    }

    /// Whether this node hears from more than half of the voters.
    pub fn has_majority(&self) -> bool {
        self.is_majority(self.voters().filter(|id| self.is_up(id)).count())
    }

    /// Whether half of the voters or more have been silent for the whole timeout.
    pub fn is_cut_off(&self) -> bool {
        !self.is_majority(self.voters().filter(|id| !self.is_suspect(id)).count())
    }

    /// The ids in each group that has a say over this primary.
    pub(super) fn voters_over(&self, primary: &Record) -> Vec<Vec<&String>> {
        let members = |electorate: &Electorate| {
            let shards = self.shards.iter().filter(|(name, _)| electorate.contains(short_name(name)));
            let witnesses = self.witnesses.iter().filter(|_| electorate.contains(WITNESSES));
            shards.flat_map(|(_, (ids, _))| ids).chain(witnesses).collect()
        };
        match primary.claim.as_ref().filter(|claim| !claim.electorates.is_empty()) {
            Some(claim) => claim.electorates.iter().map(members).collect(),
            None => vec![self.rightful_voters(&primary.shard)],
        }
    }

    /// Who should vote on a shard, as far as is known here. Its primary's claim follows that.
    pub(super) fn rightful_voters(&self, shard: &str) -> Vec<&String> {
        if !self.rules.sharded {
            return self.records().map(|record| &record.id).collect();
        }
        let shards = council(shard, &self.owners, self.rules.council_reach).filter_map(|name| self.shards.get(name));
        let witnesses = self.witnesses.iter().filter(|_| !self.owners.is_empty());
        shards.flat_map(|(ids, _)| ids).chain(witnesses).collect()
    }

    /// Whether such nodes are enough to elect this primary's successor.
    pub(super) fn can_replace(&self, primary: &Record, agrees: impl Fn(&str) -> bool) -> bool {
        let has_majority =
            |ids: &Vec<&String>| ids.is_empty() || ids.iter().filter(|id| agrees(id)).count() * 2 > ids.len();
        self.voters_over(primary).iter().all(has_majority)
    }

    /// Whether this node is sure to know of the primary's last committed claim, if it ever stored that. A successor
    /// that was elected with an older one would leave the shard's newest slots with no owner, or lack writes.
    pub(super) fn remembers(&self, primary: &Record) -> bool {
        let is_first_hand = self.peers.get(&primary.id).map_or(self.status.has_data, |peer| peer.heard_at.is_some());
        let has_nothing_to_forget = !self.rules.sharded && !self.rules.synchronous;
        self.is_informed || has_nothing_to_forget || is_first_hand || self.has_heard_enough_about(primary)
    }

    /// Whether this node is sure that it has not been, or helped to elect, a successor to this primary, and forgotten.
    pub(super) fn knows_of_no_successor(&self, primary: &Record) -> bool {
        if self.is_informed || !self.rules.synchronous || primary.id == self.me.id {
            return true;
        }
        let committed_set = primary.in_sync().filter(|_| self.is_committed(primary));
        let could_have_won = |replica: &&Record| committed_set.is_none_or(|set| set.contains_key(&replica.id));
        let mut rivals = self.replicas_of(primary).filter(could_have_won);
        !rivals.any(|rival| rival.id == self.me.id || self.is_unheard(&rival.id))
            || self.has_heard_enough_about(primary)
    }

    /// Whether the voters that have not answered are too few to have committed a claim, together with this node.
    fn has_heard_enough_about(&self, primary: &Record) -> bool {
        self.voters_over(primary).iter().all(|ids| {
            let unheard = ids.iter().filter(|id| self.is_unheard(id)).count();
            unheard == 0 || (unheard + 1) * 2 < ids.len()
        })
    }

    fn is_unheard(&self, id: &str) -> bool {
        self.peers.get(id).is_some_and(|peer| peer.answer.is_none())
    }

    /// Whether this node is sure to know which slots it held before it lost its disk.
    pub fn remembers_own_claim(&self) -> bool {
        !self.rules.sharded || self.remembers(&self.me)
    }

    pub(super) fn note_being_informed(&mut self) {
        let has_told_all = |peer: &Peer| peer.answer.is_some() && peer.peer_count <= self.peers.len();
        if !self.is_informed && !self.peers.is_empty() && self.peers.values().all(has_told_all) {
            self.is_informed = true;
            self.is_unsaved = true;
        }
    }

    /// The shards of this one's rightful voters, and any witnesses.
    fn electorate(&self) -> Electorate {
        let shards = council(&self.me.shard, &self.owners, self.rules.council_reach);
        let witnesses = self.witnesses.first().map(|_| WITNESSES);
        Arc::new(shards.map(|name| short_name(name)).chain(witnesses).map(Into::into).collect())
    }

    pub(super) fn update_electorate(&mut self) {
        let Some(claim) = self.me.claim.as_ref().filter(|_| self.rules.sharded && self.me.is_primary()) else { return };
        // Without its data, it may have been told of an older claim than its last.
        if !self.status.has_data || self.voters.is_empty() {
            return;
        }
        let electorates = match (&claim.electorates[..], self.electorate()) {
            ([], current) => vec![current],
            ([old], current) if *old != current => vec![old.clone(), current],
            ([_, new], _) if self.is_committed(&self.me) => vec![new.clone()],
            _ => return,
        };
        self.amend_claim(|claim| claim.electorates = electorates);
    }

    /// Whether this primary's claim is committed, but for a change of voters or of its in-sync set.
    pub fn is_settled(&self) -> bool {
        self.is_committed(&self.me) || self.settled_version.is_some_and(|version| Some(version) == self.me.version())
    }
}
