//! What is on disk, what is being written, and what the settings call for next.

use super::{aof::Aof, fresh_pages::FreshPages, job::Job, snapshot::Snapshot};
use crate::{core::Core, settings::Settings};
use russet_commands::{Outcome, fail};

/// How much longer a rewrite waits after a failure when it would only save space. On a disk that is too small each
/// try fills it.
const OPTIONAL_REST_MILLIS: u64 = 55_000;

pub struct Persistence {
    pub(super) loading: Option<Loading>,
    pub(super) aof: Option<Aof>,
    pub(super) snapshot: Option<Snapshot>,
    pub(super) save: Job,
    pub(super) rewrite: Job,
    /// `Keyspace::dirty` when the RDB file was begun.
    pub(super) saved_dirty: u64,
    pub(super) last_save: u64,
    pub(super) keys_loaded: usize,
    /// Whether the data came from a multi-part AOF that can be appended to.
    pub(super) has_loaded_aof: bool,
}

pub struct Loading {
    /// In Unix seconds.
    pub started: u64,
    pub total_bytes: u64,
    pub loaded_bytes: u64,
    pub(super) pages: Option<FreshPages>,
}

impl Persistence {
    pub fn new(unix_seconds: u64) -> Self {
        Self {
            loading: None,
            aof: None,
            snapshot: None,
            save: Job::new("the RDB file"),
            rewrite: Job::new("a new AOF"),
            saved_dirty: 0,
            last_save: unix_seconds,
            keys_loaded: 0,
            has_loaded_aof: false,
        }
    }

    pub fn loading(&self) -> Option<&Loading> {
        self.loading.as_ref()
    }

    #[inline]
    pub fn is_loading(&self) -> bool {
        self.loading.is_some()
    }

    #[inline]
    pub fn aof(&self) -> Option<&Aof> {
        self.aof.as_ref()
    }

    /// A write past this offset may not yet be acknowledged.
    #[inline]
    pub fn acknowledgeable_offset(&self) -> u64 {
        self.aof().map_or(u64::MAX, Aof::acknowledgeable_offset)
    }

    /// How much of the log would survive a power cut.
    pub fn fsynced(&self) -> Option<u64> {
        self.aof()?.fsynced()
    }

    pub fn save(&self) -> &Job {
        &self.save
    }

    pub fn rewrite(&self) -> &Job {
        &self.rewrite
    }

    /// In Unix seconds.
    pub fn last_save(&self) -> u64 {
        self.last_save
    }

    pub fn keys_loaded(&self) -> usize {
        self.keys_loaded
    }

    pub fn unsaved_changes(&self, core: &Core) -> u64 {
        core.db.dirty - self.saved_dirty
    }

    /// Whether no file is wanted, being written, or has failed.
    pub fn has_written_files(&self) -> bool {
        [&self.save, &self.rewrite].iter().all(|job| !job.is_open() && job.error().is_none())
    }

    pub fn reset_statistics(&mut self) {
        self.save.reset_count();
        self.rewrite.reset_count();
    }

    /// Refuses writes that could not be kept.
    #[inline]
    pub fn check_disk(&self, settings: &Settings) -> Outcome {
        if let Some(error) = self.aof().and_then(Aof::fault) {
            fail!("MISCONF Errors writing to the AOF file: {error}");
        }
        if let Some(error) = self.save.error()
            && settings.stop_writes_on_save_error
            && !settings.save_rules.is_empty()
        {
            fail!(
                "MISCONF Redis is configured to save RDB snapshots, but it's currently unable to persist to disk: \
                 {error}. Writes are refused until a save succeeds, because stop-writes-on-bgsave-error is set."
            );
        }
        Ok(())
    }

    /// Whether writes are refused for the disk's sake, or have long been waiting for it.
    pub fn has_disk_fault(&self, core: &Core) -> bool {
        self.check_disk(&core.settings).is_err() || self.aof().is_some_and(|aof| aof.is_hung(core.clock.millis()))
    }

    pub fn want_save(&mut self) {
        self.save.set_wanted(true);
    }

    pub fn want_rewrite(&mut self) {
        self.rewrite.set_wanted(true);
    }

    /// Asks for the snapshot from which the next start would load.
    pub fn want_own_files(&mut self, settings: &Settings) {
        self.rewrite.set_wanted(settings.append_only);
        self.save.set_wanted(!settings.append_only && !settings.save_rules.is_empty());
    }

    /// Asks for the snapshots that the settings call for.
    pub fn want_what_is_due(&mut self, core: &Core) {
        let now = core.clock.millis();
        let changes = self.unsaved_changes(core);
        let age = core.clock.unix_seconds().saturating_sub(self.last_save);
        let has_failed = self.save.error().is_some();
        if core.settings.save_rules.iter().any(|[seconds, least]| has_failed || (age >= *seconds && changes >= *least))
        {
            self.save.want_when_rested(now, 0);
        }
        if !core.settings.append_only {
            return;
        }
        if self.aof().is_none_or(Aof::is_incomplete) {
            self.rewrite.want_when_rested(now, 0);
        } else if self.aof().is_some_and(|aof| aof.has_grown(&core.settings)) {
            self.rewrite.want_when_rested(now, OPTIONAL_REST_MILLIS);
        }
    }
}
