//! Getting data back out of an archive. A server does every replay.

mod child;
mod files;
mod find;
mod foreign;
mod keys;
mod nodes;
mod replay;
mod source;
mod verify;

use std::{
    io,
    path::PathBuf,
    process::Command,
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering::Relaxed},
    },
};

pub use files::FileForm;
pub use find::{find_history, find_plan};
pub use foreign::plan_files;
use serde::Serialize;
pub use verify::Verified;

use crate::{Archive, Plan, Time};

/// Starts a Russet server once it is given settings, for replays that need one of their own.
pub type ServerCommand = fn() -> io::Result<Command>;

/// Conflicts past this many are only counted.
const MAX_LISTED: usize = 1000;

pub struct Restorer {
    pub archive: Archive,
    pub plan: Plan,
    pub server_command: ServerCommand,
    /// Only keys that match one are restored. With none, all are.
    pub patterns: Vec<String>,
    /// Each key gets the time that it had left at the target, in place of its absolute expiry.
    pub keeps_remaining: bool,
    /// Files get Valkey's form of hash field expiry, in place of Redis's.
    pub for_valkey: bool,
    /// The bytes replayed so far, for a progress bar.
    pub replayed_bytes: Arc<AtomicU64>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Restored {
    pub keys: u64,
    /// Those of `keys` whose time had run out when the restore ran.
    pub expired: u64,
    #[serde(skip)]
    pub bloom_filters: u64,
    pub conflict_count: u64,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub conflicts: Vec<Conflict>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub files: Vec<PathBuf>,
    /// The arguments of the restore that brings back what this one overwrote.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub safety_backup: Option<String>,
}

/// A write that did not take effect: one after a skipped position, or that of a key which the target already has.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Conflict {
    pub key: String,
    pub db: u32,
    pub command: String,
    pub reason: String,
}

impl Restorer {
    pub fn new(archive: Archive, plan: Plan, server_command: ServerCommand) -> Self {
        let (patterns, replayed_bytes) = Default::default();
        Self { archive, plan, server_command, patterns, keeps_remaining: false, for_valkey: false, replayed_bytes }
    }

    fn advance(&self, bytes: usize) {
        self.replayed_bytes.fetch_add(bytes as u64, Relaxed);
    }

    /// The options of REPLAY END. Data may pass through two servers, of which only the last moves its times.
    fn finish(&self, is_last: bool) -> Vec<String> {
        let shift = Time::now().since(self.plan.time()).as_millis().to_string();
        let shift = (is_last && self.keeps_remaining).then(|| ["SHIFT".into(), shift]);
        self.patterns.iter().map(|pattern| ["MATCH".into(), pattern.clone()]).chain(shift).flatten().collect()
    }
}

impl Restored {
    fn add(&mut self, other: Self) {
        self.keys += other.keys;
        self.expired += other.expired;
        self.bloom_filters += other.bloom_filters;
        self.conflict_count += other.conflict_count;
        self.conflicts.extend(other.conflicts.into_iter().take(MAX_LISTED - self.conflicts.len()));
    }
}
