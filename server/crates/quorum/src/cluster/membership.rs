//! One node's view of its deployment, and what follows from the records in it.

use super::{
    Claim, Record, Status,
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
}

#[derive(Clone, Copy, Debug)]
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
    pub(super) now: u64,
    pub(super) unix_millis: u64,
    pub(super) run: u64,
    pub(super) sequence: u64,
    pub(super) random: fastrand::Rng,
    pub(super) votes: BTreeMap<String, Vote>,
    pub(super) campaign: Campaign,
    /// Each shard's nodes that hold data, and its primary.
    pub(super) shards: BTreeMap<String, (Vec<String>, Option<String>)>,
    pub(super) voters: BTreeSet<String>,
    pub(super) suspects: Vec<String>,
    /// The slots of this primary's last committed claim, less those that it had on offer.
    pub(super) committed_slots: SlotSet,
    /// A version of its claim that differs from a committed one only in who votes.
    pub(super) settled_version: Option<u64>,
    /// Strangers that answered a MEET, and forgotten nodes, each until a time.
    pub(super) invited: BTreeMap<String, u64>,
    pub(super) banned: BTreeMap<String, u64>,
}

impl Membership {
    /// `run` is a random number.
    pub fn new(Stored { me, peers, votes, is_informed }: Stored, rules: Rules, run: u64, now: u64) -> Self {
        let peer = |record: Record| (record.id.clone(), Peer { record, known_since: now, ..Peer::default() });
        let mut members = Self {
            campaign: Campaign::at_start(me.is_primary(), now),
            is_informed,
            me,
            status: Status::default(),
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
            voters: BTreeSet::new(),
            suspects: Vec::new(),
            committed_slots: SlotSet::default(),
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
        }
    }

    pub fn set_time(&mut self, now: u64, unix_millis: u64) {
        (self.now, self.unix_millis) = (now, unix_millis);
    }

    /// Changes this node's role where its view calls for that. Without `local` the server cannot act just now, so it
    /// only votes.
    pub fn settle(&mut self, local: Option<Local>) {
        let before = self.status.clone();
        self.update_suspects();
        self.note_being_informed();
        if let Some(local) = local {
            (self.status.has_data, self.status.offset) = (local.has_data, local.offset);
            (self.status.importing, self.status.may_stand) = (local.importing, self.rules.may_stand);
            self.follow_leader();
            self.note_link(local.linked_to.as_deref());
            self.campaign();
            self.end_forced_office();
            self.note_commit();
            self.resolve_transfers();
            self.update_electorate();
            // Other primaries may be waiting for this before they let go of slots.
            self.note_commit();
        }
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
        let is_recent = |time: u64| self.now.saturating_sub(time) <= self.rules.timeout;
        id == self.me.id || self.peers.get(id).and_then(|peer| peer.heard_at).is_some_and(is_recent)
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

    pub(super) fn derive(&mut self) {
        let mut by_shard: BTreeMap<&str, Vec<&Record>> = BTreeMap::new();
        self.records().filter(|it| !it.witness).for_each(|it| by_shard.entry(&it.shard).or_default().push(it));
        let leaders: Vec<Option<&Record>> = by_shard.values().map(|records| leader_among(records)).collect();
        let ownership = ownership_among(&leaders.iter().flatten().copied().collect::<Vec<_>>());
        let (mut shards, mut voters) = (BTreeMap::new(), BTreeSet::new());
        for ((shard, records), leader) in by_shard.into_iter().zip(leaders) {
            let ids: Vec<String> = records.iter().map(|record| record.id.clone()).collect();
            if leader.is_some_and(|leader| ownership.get(&leader.id).is_some_and(|slots| !slots.is_empty())) {
                voters.extend(ids.iter().cloned());
            }
            shards.insert(shard.to_owned(), (ids, leader.map(|leader| leader.id.clone())));
        }
        if !self.rules.sharded {
            voters = self.records().map(|record| record.id.clone()).collect();
        }
        (self.shards, self.voters, self.ownership) = (shards, voters, ownership);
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
