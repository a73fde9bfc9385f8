//! Data on disk and back: snapshots, the AOF, loading, and replay.

mod aof;
mod aof_files;
pub mod check;
pub mod commands;
pub mod digest;
mod encoder;
mod files;
mod fresh_pages;
mod intake;
mod load;
mod loader;
mod log_file;
pub mod replay;
mod replay_end;
mod rival_files;
mod snapshot;
mod spool;
mod undo;
pub mod values;

pub use files::{PacedFile, replace_file, temporary_file};
pub use intake::Intake;
pub use replay::Replay;
pub use spool::{Piece, Spool};

use crate::{
    cluster::Phase,
    engine::Engine,
    error::{Outcome, fail},
};

/// How long after a failure a snapshot is tried again.
const RETRY_MILLIS: u64 = 5000;
/// How much longer a rewrite waits when it would only save space. On a disk that is too small each try fills it.
const OPTIONAL_RETRY_MILLIS: u64 = 55_000;

#[derive(Default)]
pub struct Persistence {
    pub loading: Option<Loading>,
    pub aof: Option<aof::Aof>,
    running: Option<snapshot::Running>,
    /// Writing the RDB file.
    pub save: Job,
    /// Writing a new base for the AOF.
    pub rewrite: Job,
    /// `Keyspace::dirty` when the RDB file was begun.
    pub saved_dirty: u64,
    /// In Unix seconds.
    pub last_save: u64,
    pub keys_loaded: usize,
    /// Whether the data came from a multi-part AOF that can be appended to.
    loaded_aof: bool,
}

pub struct Loading {
    pub started: u64,
    pub total_bytes: u64,
    pub loaded_bytes: u64,
    pages: Option<fresh_pages::FreshPages>,
}

/// One purpose of snapshots. Times are [`crate::engine::Clock::millis`].
#[derive(Default)]
pub struct Job {
    pub wanted: bool,
    pub running_since: Option<u64>,
    pub error: Option<String>,
    pub last_seconds: Option<u64>,
    pub count: u64,
    retry_at: u64,
}

impl Job {
    fn end(&mut self, outcome: std::io::Result<()>, what: &str, now: u64) {
        self.last_seconds = self.running_since.take().map(|since| (now - since) / 1000);
        self.error = outcome.err().map(|error| error.to_string());
        match &self.error {
            Some(error) => log::warn!("Cannot write {what}: {error}"),
            None => log::info!("Wrote {what}"),
        }
        self.retry_at = if self.error.is_some() { now + RETRY_MILLIS } else { 0 };
    }

    fn want(&mut self, now: u64) {
        self.wanted |= self.running_since.is_none() && now >= self.retry_at;
    }
}

impl Persistence {
    pub fn new(unix_seconds: u64) -> Self {
        Self { last_save: unix_seconds, ..Self::default() }
    }

    /// Whether a snapshot is running for a follower.
    pub fn is_transferring(&self) -> bool {
        self.running.as_ref().is_some_and(|running| running.has_followers())
    }

    pub fn is_busy(&self) -> bool {
        self.running.is_some()
    }
}

impl Engine {
    /// Refuses writes that could not be kept.
    #[inline]
    pub fn check_disk(&self) -> Outcome {
        if let Some(error) = self.persistence.aof.as_ref().and_then(|aof| aof.fault()) {
            fail!("MISCONF Errors writing to the AOF file: {error}");
        }
        match &self.persistence.save.error {
            Some(error) if self.settings.stop_writes_on_save_error && !self.settings.save_rules.is_empty() => {
                fail!(
                    "MISCONF Redis is configured to save RDB snapshots, but it's currently unable to persist to disk: {error}. Writes are refused until a save succeeds, because stop-writes-on-bgsave-error is set."
                )
            }
            _ => Ok(()),
        }
    }

    pub fn unsaved_changes(&self) -> u64 {
        self.db.dirty - self.persistence.saved_dirty
    }

    /// Asks for the snapshots that the settings call for.
    pub fn tend_persistence(&mut self) {
        if !matches!(self.lifecycle.phase(), Phase::Serving | Phase::Bootstrapping) {
            return;
        }
        let (now, settings, changes) = (self.clock.millis(), &self.settings, self.unsaved_changes());
        let age = self.clock.unix_seconds().saturating_sub(self.persistence.last_save);
        let failed = self.persistence.save.error.is_some();
        if settings.save_rules.iter().any(|[seconds, least]| failed || (age >= *seconds && changes >= *least)) {
            self.persistence.save.want(now);
        }
        let Persistence { aof, rewrite, .. } = &mut self.persistence;
        let is_rested = rewrite.error.is_none() || now >= rewrite.retry_at + OPTIONAL_RETRY_MILLIS;
        let is_due = |aof: &aof::Aof| aof.is_incomplete() || (is_rested && aof.has_grown(settings));
        if settings.append_only && aof.as_ref().is_none_or(is_due) {
            rewrite.want(now);
        }
    }

    /// Leaves on disk everything that the settings promise, before the server stops.
    pub fn write_final_files(&mut self, save: bool) -> anyhow::Result<()> {
        // Half of a script's writes must not be saved.
        anyhow::ensure!(!(save && self.reentered), "a script is running");
        self.cancel_snapshot();
        let rewrite = self.settings.append_only && self.sync_aof().is_err();
        anyhow::ensure!(!(rewrite && self.reentered), "a script is running");
        self.snapshot_now(save, rewrite)?;
        if self.settings.append_only {
            self.sync_aof()?;
        }
        Ok(())
    }
}
