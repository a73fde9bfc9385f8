//! Getting data back out of an archive. A server does every replay.

mod checkpoint;
mod child;
mod files;
mod find;
mod fingerprint;
mod foreign;
mod hold;
mod keys;
mod live;
mod migration;
mod needs;
mod nodes;
mod partial;
mod probe;
mod replay;
mod send_files;
mod shard_files;
mod siblings;
mod source;
mod stage;
mod tail;
mod target;
mod verify;

use std::{
    collections::BTreeMap,
    fmt, io,
    path::PathBuf,
    process::Command,
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering::Relaxed},
    },
};

pub(crate) use child::{ChildServer, ChildSettings};
pub use files::FileForm;
pub use find::{find_history, find_plan};
pub use foreign::plan_files;
pub use live::Live;
pub use migration::check_no_key_is_in_transit;
pub(crate) use needs::take_field_expiry;
pub(crate) use probe::Probe;
pub(crate) use replay::{Part, Replay};
use russet_protocol::ReplayEnd;
pub use russet_protocol::Side;
use serde::{Deserialize, Serialize};
pub use siblings::check_whole_flush;
pub(crate) use target::Target as LiveTarget;
pub use verify::Verified;

use crate::{Archive, Error, Plan, Result, Time, count, scratch::Scratch};

/// Starts a Russet server once it is given settings, for replays that need one of their own.
pub type ServerCommand = fn() -> io::Result<Command>;

/// Conflicts past this many are only counted.
const MAX_LISTED: usize = 1000;

#[derive(Clone)]
pub struct Restorer {
    pub archive: Archive,
    pub plan: Plan,
    pub server_command: ServerCommand,
    /// Only keys that match one are restored. With none, all are.
    pub patterns: Vec<String>,
    /// Each key gets the time that it had left at the target, in place of its absolute expiry.
    pub keeps_remaining: bool,
    /// The server then shows the data as of the plan's time, and takes no writes.
    pub(crate) freezes: bool,
    /// Files get Valkey's form of hash field expiry, in place of Redis's.
    pub for_valkey: bool,
    /// What a module keeps beside the keys, such as an index definition, is left out and not refused.
    pub drops_module_data: bool,
    /// The bytes replayed so far, for a progress bar.
    pub replayed_bytes: Arc<AtomicU64>,
    /// With none, such a key stops the restore.
    pub side: Option<Side>,
    /// By shard, more log that follows the plan's.
    tails: BTreeMap<String, Arc<Scratch>>,
    /// By shard, what stands for the snapshot and the start of the log.
    checkpoints: BTreeMap<String, Arc<checkpoint::Checkpoint>>,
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
    /// The time of the data, where the target's own log took it past the plan's.
    #[serde(skip)]
    pub caught_up_to: Option<Time>,
}

/// A key whose value is in doubt after a skip, or that the target already has and keeps.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Conflict {
    pub key: String,
    pub db: u32,
    pub command: String,
    pub reason: String,
}

impl Restorer {
    pub fn new(archive: Archive, plan: Plan, server_command: ServerCommand) -> Self {
        Self {
            archive,
            plan,
            server_command,
            patterns: Vec::new(),
            keeps_remaining: false,
            freezes: false,
            for_valkey: false,
            drops_module_data: false,
            replayed_bytes: Arc::default(),
            side: None,
            tails: BTreeMap::new(),
            checkpoints: BTreeMap::new(),
        }
    }

    /// Fails if the replays left keys in doubt, unless a side was chosen.
    fn check_conflicts(&self, replayed: &Restored) -> Result<()> {
        if replayed.conflict_count == 0 || self.side.is_some() {
            return Ok(());
        }
        let keys = count(replayed.conflict_count, "key");
        let listed: String = replayed.conflicts.iter().map(|conflict| format!("\n  {conflict}")).collect();
        let more = if replayed.conflict_count > replayed.conflicts.len() as u64 { "\n  ..." } else { "" };
        Err(Error::Usage(format!(
            "without the skipped writes, the true value of {keys} cannot be computed, so nothing is restored. Choose \
             with --on-conflict (onConflict in a resource): earlier is a key's value just before the write that is \
             named here, and later is the value that it really got{listed}{more}"
        )))
    }

    fn advance(&self, bytes: usize) {
        self.replayed_bytes.fetch_add(bytes as u64, Relaxed);
    }

    /// The options of REPLAY END. Data may pass through two servers, of which only the last moves its times.
    fn finish(&self, is_last: bool) -> ReplayEnd<'_> {
        let age = Time::now().since(self.plan.time()).as_millis() as u64;
        ReplayEnd {
            patterns: self.patterns.iter().map(String::as_bytes).collect(),
            shift: if is_last && self.keeps_remaining { Some(age) } else { None },
            tells_db: false,
            frozen_at: (is_last && self.freezes).then_some(self.plan.time().0),
        }
    }
}

impl fmt::Display for Conflict {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { key, db, command, reason } = self;
        write!(f, "{key} (db {db}): {command}: {reason}")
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
