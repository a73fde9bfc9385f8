//! One node's view of its deployment, and what follows from the records in it.

use super::{
    Claim, Holdings, Record, Status,
    commit::Commit,
    election::{Campaign, Vote},
    message::{Answer, Stance},
};
use russet_resp::{SLOT_COUNT, SlotSet};
use std::{
    cmp::Reverse,
    collections::{BTreeMap, BTreeSet},
};

/// What must be on disk before any heartbeat leaves, and before the node acts on its claim.
#[derive(Clone, Debug, Default)]
pub struct Stored {
    pub me: Record,
    pub peers: Vec<Record>,
    /// Its last vote in each shard.
    pub votes: BTreeMap<String, Vote>,
    /// Whether it has heard from every peer since it last started with no state. Until then, it may have forgotten a
    /// claim that it helped to commit.
    pub is_informed: bool,
    /// Where its log ended, if it stopped in good order with all of that on its disk.
    pub stopped_at: Option<u64>,
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Rules {
    /// The bus has authenticated a managed node's peers, so it needs no MEET to trust them.
    pub managed: bool,
    /// Cluster mode.
    pub sharded: bool,
    /// How long a peer may be silent and still count as up.
    pub timeout: u64,
    /// How long after its link broke a replica is still in step.
    pub validity: u64,
    pub may_stand: bool,
    /// As a primary, it acknowledges a write only once that is committed.
    pub synchronous: bool,
    /// On how many nodes at least, itself among them.
    pub min_copies: usize,
    /// It has an AOF.
    pub keeps_log: bool,
    /// How many shards on each side of its own vote on it.
    pub council_reach: usize,
}

/// What the server knows of its own data.
#[derive(Clone, Debug, Default)]
pub struct Local {
    pub has_data: bool,
    pub offset: u64,
    /// The node whose log it is reading.
    pub linked_to: Option<String>,
    /// The shard whose slots it is copying.
    pub importing: Option<String>,
    pub is_stopping: bool,
    pub has_disk_fault: bool,
}

#[derive(Clone, Default)]
pub struct Peer {
    pub record: Record,
    pub status: Status,
    /// When it was last heard from, if it has been since this node started.
    pub heard_at: Option<u64>,
    pub(super) known_since: u64,
    pub(super) suspects: Vec<String>,
    pub(super) peer_count: usize,
    /// The run, sequence and time of its last heartbeat.
    pub(super) last: (u64, u64, u64),
    pub(super) answer: Option<Answer>,
    /// What it was last told.
    pub(super) told: Stance,
    pub(super) next_beat: u64,
    /// It has said that it needs no frequent heartbeats from this node.
    pub(super) is_distant: bool,
}

/// Times are milliseconds on a clock that never jumps.
pub struct Membership {
    pub me: Record,
    pub status: Status,
    pub peers: BTreeMap<String, Peer>,
    pub rules: Rules,
    /// Whether [`Self::stored`] has changed since the caller last cleared this.
    pub is_unsaved: bool,
    /// Whether this primary is in the middle of work that a planned handover would spoil.
    pub keeps_office: bool,
    /// The slots that each shard's primary owns, by its id.
    pub ownership: BTreeMap<String, SlotSet>,
    pub(super) is_informed: bool,
    pub(super) stopped_at: Option<u64>,
    pub(super) now: u64,
    /// When it last went on after a time in which it could not hear its peers.
    pub(super) resumed_at: u64,
    /// When it last announced another timeout, and the one before.
    pub(super) former_timeout: (u64, u64),
    pub(super) unix_millis: u64,
    pub(super) run: u64,
    pub(super) sequence: u64,
    pub(super) random: fastrand::Rng,
    pub(super) votes: BTreeMap<String, Vote>,
    pub(super) campaign: Campaign,
    pub(super) commit: Commit,
    /// Each shard's nodes that hold data, and its primary.
    pub(super) shards: BTreeMap<String, (Vec<String>, Option<String>)>,
    pub(super) witnesses: Vec<String>,
    /// The shards that own slots, in order.
    pub(super) owners: Vec<String>,
    /// Those who should vote on this node's shard.
    pub(super) voters: BTreeSet<String>,
    /// The peers from which it needs frequent heartbeats. `None` for all of them.
    pub(super) close: Option<BTreeSet<String>>,
    pub(super) suspects: Vec<String>,
    /// The slots of this primary's last committed claim, less those that it had on offer.
    pub(super) committed_slots: SlotSet,
    /// All that that claim held. A later claim may be waiting for the voters by now.
    pub(super) committed_holdings: Option<Holdings>,
    /// A version of its claim that differs from a committed one only in who votes, or in who is in sync.
    pub(super) settled_version: Option<u64>,
    /// Strangers that answered a MEET, and forgotten nodes, each until a time.
    pub(super) invited: BTreeMap<String, u64>,
    pub(super) banned: BTreeMap<String, u64>,
}

impl Membership {
    /// `run` is a random number.
    pub fn new(stored: Stored, rules: Rules, run: u64, now: u64) -> Self {
        let Stored { me, peers, votes, is_informed, stopped_at } = stored;
        let peer = |record: Record| (record.id.clone(), Peer { record, known_since: now, ..Peer::default() });
        let mut members = Self {
            campaign: Campaign::at_start(me.is_primary(), now),
            commit: Commit::default(),
            is_informed,
            stopped_at,
            resumed_at: now,
            former_timeout: (now, rules.timeout),
            me,
            status: Status { timeout: rules.timeout, ..Status::default() },
            peers: peers.into_iter().map(peer).collect(),
            rules,
            is_unsaved: true,
            keeps_office: false,
            ownership: BTreeMap::new(),
            now,
            unix_millis: 0,
            run,
            sequence: 0,
            random: fastrand::Rng::with_seed(run),
            votes,
            shards: BTreeMap::new(),
            witnesses: Vec::new(),
            owners: Vec::new(),
            voters: BTreeSet::new(),
            close: None,
            suspects: Vec::new(),
            committed_slots: SlotSet::default(),
            committed_holdings: None,
            settled_version: None,
            invited: BTreeMap::new(),
            banned: BTreeMap::new(),
        };
        members.derive();
        members
    }

    pub fn stored(&self) -> Stored {
        Stored {
            me: self.me.clone(),
            peers: self.records().skip(1).cloned().collect(),
            votes: self.votes.clone(),
            is_informed: self.is_informed,
            stopped_at: self.stopped_at,
        }
    }

    pub fn set_time(&mut self, now: u64, unix_millis: u64) {
        if now.saturating_sub(self.now) > self.rules.timeout / 2 {
            self.resumed_at = now;
        }
        self.now = now;
        self.unix_millis = unix_millis;
    }

    /// After a stall of its own, what peers have sent meanwhile may be unread. So it blames nobody for a while.
    pub(super) fn has_listened(&self) -> bool {
        self.now - self.resumed_at >= self.rules.timeout / 4
    }

    /// Whether this is a primary that has its shard's data, and is sure of that.
    pub(super) fn is_in_office(&self) -> bool {
        self.me.is_primary() && self.status.has_data && !self.is_recovering()
    }

    /// For the last state that it stores, once its whole log is on its disk.
    pub fn note_clean_stop(&mut self, end: u64) {
        if self.is_in_office() {
            self.stopped_at = Some(end);
        }
    }

    /// Changes this node's role where its view calls for that. Without `local` the server cannot act just now, so it
    /// only votes.
    pub fn settle(&mut self, local: Option<Local>) {
        let before = self.status.clone();
        self.update_suspects();
        self.note_being_informed();
        self.announce_timeout();
        if let Some(local) = local {
            self.status.has_data = local.has_data;
            self.status.offset = if local.has_data { local.offset } else { 0 };
            self.status.importing = local.importing;
            self.status.is_unfit = local.is_stopping || local.has_disk_fault;
            self.status.may_stand = self.rules.may_stand && !self.status.is_unfit;
            if local.has_disk_fault && self.is_committing() {
                self.hand_over(None);
            }
            self.follow_leader();
            self.note_link(local.linked_to.as_deref());
            self.campaign();
            self.end_forced_office();
            self.note_stored_claim();
            self.resolve_transfers();
            self.update_electorate();
        }
        if self.status.has_data && !self.is_recovering() && self.stopped_at.take().is_some() {
            self.is_unsaved = true;
        }
        // Other primaries may be waiting for this before they let go of slots.
        self.note_stored_claim();
        self.update_commit();
        if (Status { offset: self.status.offset, ..before }) != self.status {
            self.tell_everyone();
        }
    }

    /// This node, and then the others.
    pub fn records(&self) -> impl Iterator<Item = &Record> + Clone {
        std::iter::once(&self.me).chain(self.peers.values().map(|peer| &peer.record))
    }

    pub fn record(&self, id: &str) -> Option<&Record> {
        if id == self.me.id { Some(&self.me) } else { self.peers.get(id).map(|peer| &peer.record) }
    }

    pub fn status_of(&self, id: &str) -> &Status {
        self.peers.get(id).map_or(&self.status, |peer| &peer.status)
    }

    pub fn is_up(&self, id: &str) -> bool {
        let is_recent = |peer: &Peer| peer.heard_at.is_some_and(|time| !self.is_overdue(peer, time));
        id == self.me.id || self.peers.get(id).is_some_and(is_recent)
    }

    pub(super) fn is_overdue(&self, peer: &Peer, heard_at: u64) -> bool {
        self.now.saturating_sub(heard_at) > self.rules.timeout.max(peer.status.timeout)
    }

    /// The nodes of a shard that hold data, or will.
    pub fn shard<'a>(&'a self, shard: &str) -> impl Iterator<Item = &'a Record> + Clone + use<'a> {
        self.shards.get(shard).into_iter().flat_map(|(ids, _)| ids).filter_map(|id| self.record(id))
    }

    /// The other nodes of a primary's shard that have a role.
    pub fn replicas_of<'a>(&'a self, primary: &'a Record) -> impl Iterator<Item = &'a Record> + Clone {
        self.shard(&primary.shard).filter(|record| record.id != primary.id && record.claim.is_some())
    }

    pub fn leader_of(&self, shard: &str) -> Option<&Record> {
        self.record(self.shards.get(shard)?.1.as_ref()?)
    }

    pub fn leader(&self) -> Option<&Record> {
        self.leader_of(&self.me.shard)
    }

    pub fn owner_of(&self, slot: u16) -> Option<&Record> {
        self.record(self.ownership.iter().find(|(_, slots)| slots.contains(slot))?.0)
    }

    pub fn current_epoch(&self) -> u64 {
        self.records().map(Record::epoch).chain(self.votes.values().map(|vote| vote.epoch)).max().unwrap_or(0)
    }

    /// Changes this node's claim. A version is at least the time, so that it rises even past a loss of state.
    pub fn change_claim(&mut self, change: impl FnOnce(&mut Claim)) {
        let claim = self.me.claim.get_or_insert_default();
        let version = claim.version.saturating_add(1).max(self.unix_millis);
        change(claim);
        claim.version = version;
        self.is_unsaved = true;
        self.derive();
        self.tell_everyone();
    }

    /// [`Self::change_claim`], for what changes nothing about its slots.
    pub(super) fn amend_claim(&mut self, change: impl FnOnce(&mut Claim)) {
        let was_settled = self.is_settled();
        self.change_claim(change);
        self.settled_version = self.me.version().filter(|_| was_settled);
    }

    pub(super) fn derive(&mut self) {
        let mut by_shard: BTreeMap<&str, Vec<&Record>> = BTreeMap::new();
        self.records().filter(|it| !it.witness).for_each(|it| by_shard.entry(&it.shard).or_default().push(it));
        let leaders: Vec<Option<&Record>> = by_shard.values().map(|records| leader_among(records)).collect();
        let ownership = ownership_among(&leaders.iter().flatten().copied().collect::<Vec<_>>());
        let mut shards = BTreeMap::new();
        let mut owners = Vec::new();
        for ((shard, records), leader) in by_shard.into_iter().zip(leaders) {
            let ids: Vec<String> = records.iter().map(|record| record.id.clone()).collect();
            if leader.is_some_and(|leader| ownership.get(&leader.id).is_some_and(|slots| !slots.is_empty())) {
                owners.push(shard.to_owned());
            }
            shards.insert(shard.to_owned(), (ids, leader.map(|leader| leader.id.clone())));
        }
        self.witnesses = self.records().filter(|it| it.witness).map(|it| it.id.clone()).collect();
        self.shards = shards;
        self.owners = owners;
        self.ownership = ownership;
        self.voters = self.rightful_voters(&self.me.shard).into_iter().cloned().collect();
        self.update_close();
    }
}

/// The primary with the highest epoch, unless some node's data shows that there has been a later one.
fn leader_among<'a>(shard: &[&'a Record]) -> Option<&'a Record> {
    let latest = shard.iter().map(|record| record.epoch()).max()?;
    shard.iter().copied().filter(|it| it.is_primary() && it.epoch() == latest).min_by_key(|record| &record.id)
}

/// Of two shards that hold a slot, the one that got it in the higher epoch owns it.
fn ownership_among(leaders: &[&Record]) -> BTreeMap<String, SlotSet> {
    let mut best: Vec<Option<(u64, Reverse<usize>)>> = Vec::new();
    for (index, leader) in leaders.iter().enumerate() {
        for (slot, epoch) in leader.claim.iter().flat_map(|claim| claim.slots.iter()) {
            let slot = usize::from(slot).min(SLOT_COUNT - 1);
            best.resize(best.len().max(slot + 1), None);
            best[slot] = best[slot].max(Some((epoch, Reverse(index))));
        }
    }
    let mut owned = vec![SlotSet::default(); leaders.len()];
    for (slot, holder) in (0..).zip(best) {
        holder.into_iter().for_each(|(_, Reverse(index))| owned[index].insert(slot));
    }
    leaders.iter().map(|leader| leader.id.clone()).zip(owned).collect()
}
