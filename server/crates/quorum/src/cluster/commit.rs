//! How far a primary's log is committed, and which replicas join and leave its in-sync set.
//!
//! A write is committed once every member has it. A primary that is alone in its set commits by an fsync.

use super::{InSync, Membership};
use std::collections::{BTreeMap, BTreeSet};

/// What a replica has said over its link to this primary.
#[derive(Clone, Copy, Debug)]
pub struct Acknowledgement<'a> {
    pub id: &'a str,
    pub run: u64,
    /// How much of the log it has. `None` while it needs a snapshot.
    pub offset: Option<u64>,
}

/// The primary's own log.
#[derive(Clone, Copy, Debug)]
pub struct OwnLog {
    pub end: u64,
    /// How much would outlive a power cut. A node that keeps no AOF has nothing to wait for, and gives the end.
    pub synced: u64,
}

/// It holds for one time in office, as offsets mean nothing in another.
#[derive(Default)]
pub(super) struct Commit {
    /// When the office began.
    since: Option<u64>,
    offset: u64,
    /// The replicas, by id and run, that are in any set which a candidate may know, or are about to be. It is unknown
    /// until a claim is committed.
    awaited: Option<BTreeSet<(String, u64)>>,
    replicas: BTreeMap<String, Progress>,
    synced: u64,
    /// Until when no other node can have been elected.
    lease: u64,
    /// Whether its set has no replica that will stay in it.
    is_alone: bool,
    /// Whether fewer nodes keep up than `min_copies` asks for.
    is_short: bool,
}

/// A replica is timed on its way to where the log ended at some moment, and then to where it ends by then.
struct Progress {
    run: u64,
    offset: Option<u64>,
    goal: u64,
    goal_set_at: u64,
    /// Whether it reached its last goal quickly.
    is_prompt: bool,
}

impl Progress {
    fn has_reached_goal(&self) -> bool {
        self.offset >= Some(self.goal)
    }

    fn set_goal(&mut self, end: u64, now: u64) {
        self.goal = end;
        self.goal_set_at = now;
    }
}

impl Commit {
    pub(super) fn offset_of(&self, id: &str, run: u64) -> Option<u64> {
        self.replicas.get(id).filter(|replica| replica.run == run)?.offset
    }
}

impl Membership {
    /// Whether this is a primary that holds replies until their writes are committed.
    pub fn is_committing(&self) -> bool {
        self.commit.since.is_some()
    }

    pub fn committed_offset(&self) -> u64 {
        self.commit.offset
    }

    /// Whether no write may be acknowledged, as too few nodes would have it.
    pub fn lacks_copies(&self) -> bool {
        self.commit.is_short
    }

    /// Whether the commit waits for this primary's own disk.
    pub fn needs_fsync(&self) -> bool {
        self.commit.is_alone
    }

    /// Returns whether the set may have to change, so that [`Self::settle`] should run now.
    pub fn note_acknowledgement(&mut self, acknowledgement: Acknowledgement, end: u64) -> bool {
        let Acknowledgement { id, run, offset } = acknowledgement;
        let now = self.now;
        if !self.is_committing() || !self.is_sibling(id) || self.run_of(id) != Some(run) {
            return false;
        }
        if self.commit.replicas.get(id).is_none_or(|replica| replica.run != run) {
            let newcomer = Progress { run, offset, goal: end, goal_set_at: now, is_prompt: false };
            self.commit.replicas.insert(id.into(), newcomer);
        }
        let Some(replica) = self.commit.replicas.get_mut(id) else { return false };
        let before = (replica.is_prompt, replica.offset.is_some());
        // A link that is made again starts from nought, and the replica still has what it had.
        replica.offset = offset.map(|offset| offset.max(replica.offset.unwrap_or(0)));
        if replica.has_reached_goal() {
            replica.is_prompt = now - replica.goal_set_at <= self.rules.timeout / 4;
            replica.set_goal(end, now);
        }
        replica.is_prompt &= offset.is_some();
        before != (replica.is_prompt, replica.offset.is_some())
    }

    /// Returns the offset up to which the log is committed.
    pub fn advance_commit(&mut self, own: OwnLog) -> u64 {
        let now = self.now;
        let commit = &mut self.commit;
        commit.synced = own.synced;
        for replica in commit.replicas.values_mut().filter(|replica| replica.has_reached_goal()) {
            replica.set_goal(own.end, now);
        }
        if let Some(awaited) = &commit.awaited
            && now < commit.lease
        {
            let copies = awaited.iter().map(|(id, run)| commit.offset_of(id, *run).unwrap_or(0));
            let reached = copies.fold(if commit.is_alone { own.synced } else { own.end }, u64::min);
            commit.offset = commit.offset.max(reached);
        }
        commit.offset
    }

    /// Whether a handover would leave no client in doubt of its write.
    pub(super) fn has_nothing_in_flight(&self) -> bool {
        !self.is_committing() || self.commit.offset >= self.status.offset
    }

    pub(super) fn update_commit(&mut self) {
        if !self.is_in_office() || !self.rules.synchronous {
            self.commit = Commit::default();
            if self.is_in_office() && self.me.in_sync().is_some() {
                self.amend_claim(|claim| claim.in_sync = None);
            }
            return;
        }
        self.commit.since.get_or_insert(self.now);
        self.commit.lease = self.read_lease();
        let replicas = self.replicas_in_sync();
        self.commit.is_alone = replicas.is_empty();
        self.commit.is_short = 1 + replicas.len() < self.rules.min_copies;
        let wanted = self.set_with(replicas);
        if self.me.in_sync() != Some(&wanted) {
            self.amend_claim(|claim| claim.in_sync = Some(wanted));
            self.note_stored_claim();
        }
        self.update_awaited();
    }

    /// The members that may stay, and the replicas that may join.
    fn replicas_in_sync(&self) -> InSync {
        let mut wanted = self.me.in_sync().cloned().unwrap_or_default();
        wanted.retain(|id, _| *id != self.me.id && !self.must_leave(id));
        let is_awaited = |member: &(String, u64)| self.commit.awaited.iter().any(|awaited| awaited.contains(member));
        let has_all = |(id, run): &(String, u64)| self.commit.offset_of(id, *run) >= Some(self.commit.offset);
        wanted.extend(self.prompt_replicas().filter(is_awaited).filter(has_all));
        wanted
    }

    /// The last member stays until what only that one would keep through a power cut here is on this node's disk.
    fn set_with(&self, replicas: InSync) -> InSync {
        let keeps_last_member = replicas.is_empty() && self.commit.synced < self.commit.offset;
        let mut set = if keeps_last_member { self.me.in_sync().cloned().unwrap_or_default() } else { replicas };
        set.insert(self.me.id.clone(), self.run);
        set
    }

    /// One that joins is waited for first, so that it cannot miss a write while the voters store the new set.
    fn update_awaited(&mut self) {
        let listed = self.me.in_sync().into_iter().flatten().filter(|(id, _)| **id != self.me.id);
        let present = listed.map(|(id, run)| (id.clone(), *run)).chain(self.prompt_replicas()).collect();
        if self.is_committed(&self.me) {
            self.commit.awaited = Some(present);
        } else if let Some(awaited) = &mut self.commit.awaited {
            awaited.extend(present);
        }
    }

    fn prompt_replicas(&self) -> impl Iterator<Item = (String, u64)> {
        let is_ready = |(id, replica): &(&String, &Progress)| {
            replica.is_prompt && self.is_up(id) && self.status_of(id).has_data && self.keeps_up(id, replica.run)
        };
        self.commit.replicas.iter().filter(is_ready).map(|(id, replica)| (id.clone(), replica.run))
    }

    fn is_sibling(&self, id: &str) -> bool {
        self.record(id).is_some_and(|record| record.shard == self.me.shard)
    }

    fn must_leave(&self, id: &str) -> bool {
        self.me.in_sync().and_then(|set| set.get(id)).is_none_or(|run| !self.keeps_up(id, *run))
    }

    /// A replica that is merely out of reach has the whole timeout, so that a short outage leaves no write on one node.
    fn keeps_up(&self, id: &str, run: u64) -> bool {
        let is_same_node = self.is_sibling(id) && !self.has_restarted(id, run);
        let waited_since = match self.commit.replicas.get(id).filter(|replica| replica.run == run) {
            Some(Progress { offset: None, .. }) => return false,
            Some(replica) if replica.has_reached_goal() => self.now,
            Some(replica) => replica.goal_set_at,
            None => self.commit.since.unwrap_or(self.now),
        };
        let is_slow = self.now - waited_since > self.rules.timeout && self.has_listened();
        is_same_node && !is_slow && !self.is_suspect(id) && !self.status_of(id).is_unfit
    }
}
