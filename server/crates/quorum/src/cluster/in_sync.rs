//! The in-sync set: the nodes of a shard that have every acknowledged write, and so may be elected.
//!
//! The set is a part of the primary's claim. A candidate hears from a majority before it wins, and so knows the last
//! set that was committed, or a later one. The primary waits for every node in any of those.

use super::{Membership, Record};
use std::{cmp::Reverse, collections::BTreeMap};

/// Each member's id and run. A node that has started again may have lost the end of its log, and must join anew.
pub type InSync = BTreeMap<String, u64>;

impl Record {
    /// `None` from a replica, and from a primary that acknowledges writes at once.
    pub fn in_sync(&self) -> Option<&InSync> {
        self.claim.as_ref()?.in_sync.as_ref()
    }
}

impl Membership {
    /// The number by which this process differs from the node's earlier ones.
    pub fn run(&self) -> u64 {
        self.run
    }

    pub(super) fn run_of(&self, id: &str) -> Option<u64> {
        if id == self.me.id {
            return Some(self.run);
        }
        self.peers.get(id).filter(|peer| peer.heard_at.is_some()).map(|peer| peer.last.0)
    }

    /// Whether a node is known to have started again since that run.
    pub(super) fn has_restarted(&self, id: &str, run: u64) -> bool {
        self.run_of(id).is_some_and(|latest| latest != run)
    }

    /// Whether a node is in this primary's set, and has not started again since it joined.
    pub fn is_in_sync(&self, primary: &Record, id: &str) -> bool {
        let joined_as = primary.in_sync().and_then(|set| set.get(id));
        joined_as.is_some_and(|run| self.run_of(id) == Some(*run))
    }

    /// The members of this primary's set, but for those that are known to have started again.
    pub fn in_sync_with<'a>(&'a self, primary: &'a Record) -> impl Iterator<Item = &'a Record> {
        let members = primary.in_sync().into_iter().flatten();
        let intact = members.filter(|(id, run)| !self.has_restarted(id, **run));
        intact.filter_map(|(id, _)| self.record(id))
    }

    /// The primary, and the nodes that can succeed it and lose no write. One that has lost its data hands over to any
    /// member of its set, in whatever run that is now.
    pub fn trusted_with<'a>(&'a self, primary: &'a Record) -> impl Iterator<Item = &'a Record> {
        let lacks_data = self.is_up(&primary.id) && !self.status_of(&primary.id).has_data;
        let members = primary.in_sync().into_iter().flatten();
        let trusted =
            members.filter(move |(id, run)| lacks_data || **id == primary.id || !self.has_restarted(id, **run));
        trusted.filter_map(|(id, _)| self.record(id))
    }

    /// Whether a replica may succeed this primary without its help.
    pub(super) fn may_succeed(&self, primary: &Record, id: &str) -> bool {
        primary.in_sync().is_none() || self.is_in_sync(primary, id)
    }

    /// The replicas in this node's own set, also those that have started again.
    pub(super) fn other_members(&self) -> impl Iterator<Item = &String> + Clone {
        self.me.in_sync().into_iter().flat_map(InSync::keys).filter(|id| **id != self.me.id)
    }

    /// Whether a primary that has started again has heard from a node with every acknowledged write, or from all that
    /// may have one. Its own log may end too soon, as a write that replicas have is acknowledged before an fsync.
    pub(super) fn has_heard_from_members(&self) -> bool {
        let has_answered = |id: &String| self.peers.get(id).is_none_or(|peer| peer.answer.is_some() && self.is_up(id));
        let vouches = |id: &String| has_answered(id) && self.is_in_sync(&self.me, id) && self.status_of(id).has_data;
        let has_whole_log = self.status.has_data && self.stopped_at.is_some_and(|end| self.status.offset >= end);
        has_whole_log || self.other_members().any(vouches) || self.other_members().all(has_answered)
    }

    /// Whether a primary that has started again may hand over to this replica. One outside the set may be further on
    /// in a history that was given up. Without an AOF, any copy is better than what the primary has.
    pub(super) fn may_inherit(&self, id: &str) -> bool {
        let is_listed = self.me.in_sync().is_none_or(|set| set.contains_key(id));
        let gives_up = self.campaign.accepts_loss && !self.status.has_data;
        is_listed || gives_up || !self.rules.keeps_log
    }

    /// Epochs do not count here. A member that has not yet linked to this primary has held up all its commits.
    pub(super) fn fullest_member(&self) -> Option<&Record> {
        let members = self.heirs().into_iter().filter(|heir| self.other_members().any(|id| *id == heir.id));
        members.min_by_key(|member| Reverse(self.status_of(&member.id).offset))
    }

    /// The set with which this node takes office.
    pub(super) fn inherited_set(&self) -> Option<InSync> {
        if !self.rules.synchronous {
            return None;
        }
        let mut set = self.leader().and_then(Record::in_sync).cloned().unwrap_or_default();
        // Leaving out one that is gone spares the first writes a wait for it.
        set.retain(|id, run| self.is_up(id) && self.run_of(id) == Some(*run) && !self.status_of(id).is_unfit);
        set.insert(self.me.id.clone(), self.run);
        Some(set)
    }
}
