//! One node: what is on its disk, and its process.

use super::log::{Log, Write};
use russet_quorum::{
    cluster::{Membership, Record, Stored},
    lifecycle::{Lifecycle, Phase},
    moves::Moves,
};
use std::collections::BTreeSet;

pub struct Node {
    /// Its record when it has no state.
    pub blank: Record,
    pub stored: Option<Stored>,
    pub log: Log,
    /// Since when its log has been a whole copy of its shard's data.
    pub has_copy_since: Option<u64>,
    /// The numbers of the clients' writes that have been in its log.
    pub ever_had: BTreeSet<u64>,
    pub process: Option<Process>,
    /// No connection outlives a process, so each names this count.
    pub starts: u64,
    pub frozen_until: u64,
    pub unix_skew: u64,
}

pub struct Process {
    pub members: Membership,
    pub lifecycle: Lifecycle,
    pub moves: Moves,
    pub started_at: u64,
    /// The writes whose replies wait, each with its end in the log.
    pub held: Vec<(u64, Write)>,
    pub upstream: Option<Upstream>,
    /// A primary's snapshot that it is loading. Meanwhile it only votes.
    pub loading: Option<Log>,
    pub is_writing_first_files: bool,
    /// The places in `World::streams` of its move's connection.
    pub outbound: Option<usize>,
    pub inbound: Option<usize>,
    /// Whether a turn for its move is in the queue of events.
    pub has_move_turn: bool,
}

pub struct Upstream {
    pub primary: usize,
    /// The primary's count of starts and its log's id, while the link is up.
    pub link: Option<(u64, u64)>,
}

pub fn id_of(index: usize) -> String {
    format!("{index:040}")
}

pub fn index_of(id: &str) -> usize {
    id.parse().unwrap()
}

impl Node {
    pub fn new(blank: Record) -> Self {
        Self {
            blank,
            stored: None,
            log: Log::default(),
            has_copy_since: None,
            ever_had: BTreeSet::new(),
            process: None,
            starts: 0,
            frozen_until: 0,
            unix_skew: 1 << 40,
        }
    }

    pub fn members(&self) -> Option<&Membership> {
        self.process.as_ref().map(|process| &process.members)
    }

    pub fn phase(&self) -> Option<Phase> {
        self.process.as_ref().map(|process| process.lifecycle.phase())
    }

    /// The primary whose log it is reading.
    pub fn linked_to(&self) -> Option<usize> {
        let upstream = self.process.as_ref()?.upstream.as_ref()?;
        upstream.link.map(|_| upstream.primary)
    }

    /// Whether the server would take a write, a PSYNC or an import, as far as its role goes.
    pub fn acts_as_primary(&self) -> bool {
        let leads = |process: &Process| process.upstream.is_none() && !process.members.me.witness;
        self.phase() == Some(Phase::Serving) && self.process.as_ref().is_some_and(leads)
    }

    pub fn drop_data(&mut self) {
        self.log = Log::default();
        self.has_copy_since = None;
    }
}

impl Process {
    pub fn new(members: Membership, now: u64) -> Self {
        Self {
            members,
            lifecycle: Lifecycle::default(),
            moves: Moves::default(),
            started_at: now,
            held: Vec::new(),
            upstream: None,
            loading: None,
            is_writing_first_files: false,
            outbound: None,
            inbound: None,
            has_move_turn: false,
        }
    }
}
