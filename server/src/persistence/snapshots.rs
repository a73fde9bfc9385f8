//! Driving snapshots. One walk of the keyspace serves every purpose that is waiting when it starts.

use super::{
    job::Job,
    snapshot::{Finished, Snapshot, SnapshotFiles},
    state::Persistence,
};
use crate::{
    base::{
        Spool,
        files::{self, temporary_file},
    },
    core::Core,
    log::Position,
};
use std::{fs::File, io, path::Path, sync::Arc};
use tempfile::TempPath;

impl Persistence {
    #[inline]
    pub fn is_snapshotting(&self) -> bool {
        self.snapshot.is_some()
    }

    /// Whether a snapshot is running for a follower.
    pub fn is_transferring(&self) -> bool {
        self.snapshot.as_ref().is_some_and(Snapshot::has_followers)
    }

    /// The weight of the batches that a running snapshot's encoder has yet to write.
    #[inline]
    pub fn snapshot_in_flight(&self) -> Option<usize> {
        self.snapshot.as_ref().map(Snapshot::in_flight)
    }

    pub fn spool_memory(&self) -> usize {
        self.snapshot.as_ref().map_or(0, Snapshot::spool_memory)
    }

    pub fn wants_snapshot(&self) -> bool {
        self.save.is_wanted() || self.rewrite.is_wanted()
    }

    /// `is_wanted` says that a file or a follower waits for the next snapshot.
    pub fn snapshot_can_advance(&self, is_wanted: bool) -> bool {
        self.snapshot.as_ref().map_or(is_wanted, |snapshot| snapshot.can_advance(is_wanted))
    }

    /// Opens the files that are wanted, for [`Self::start_snapshot`] at this same place in the log.
    pub fn open_snapshot_files(&mut self, core: &mut Core) -> SnapshotFiles {
        let now = core.clock.millis();
        let rdb = self.save.take_wanted().then(|| temporary_file(Path::new(".")));
        let aof_base = self.rewrite.take_wanted().then(|| self.begin_rewrite(core));
        SnapshotFiles {
            rdb: begin_job(&mut self.save, rdb, now),
            aof_base: begin_job(&mut self.rewrite, aof_base, now),
        }
    }

    pub fn start_snapshot(&mut self, core: &mut Core, files: SnapshotFiles, spools: &[Arc<Spool>], header: Vec<u8>) {
        self.snapshot = Some(Snapshot::start(core, files, spools, header));
    }

    pub fn advance_snapshot(&mut self, core: &mut Core, is_another_wanted: bool) {
        let Some(snapshot) = &mut self.snapshot else { return };
        if !snapshot.has_files() && !snapshot.has_followers() {
            return self.cancel_snapshot(core);
        }
        snapshot.advance(&mut core.db, is_another_wanted);
        if let Some(finished) = snapshot.take_if_finished() {
            self.snapshot = None;
            core.db.end_snapshot();
            self.install(core, finished);
        }
    }

    fn install(&mut self, core: &Core, finished: Finished) {
        let now = core.clock.millis();
        if let Some(rdb) = finished.rdb {
            // A power cut must not leave the RDB file ahead of the AOF, which the next start would refuse.
            if self.fsynced().is_some_and(|synced| synced < finished.offset) {
                _ = self.sync_aof(core);
            }
            let outcome = rdb.and_then(|path| self.install_rdb(core, path, finished.dirty));
            self.save.end(outcome, now);
        }
        if let Some(base) = finished.aof_base {
            let outcome = base.and_then(|path| self.finish_rewrite(core, path));
            self.rewrite.end(outcome, now);
        }
    }

    fn install_rdb(&mut self, core: &Core, file: TempPath, dirty: u64) -> io::Result<()> {
        let path = Path::new(&core.settings.rdb_name);
        // Freeing a large file's blocks is slow, and happens at its last close.
        let old = File::open(path);
        files::install(file, path)?;
        core.background.runtime().spawn_blocking(move || drop(old));
        self.saved_dirty = dirty;
        self.last_save = core.clock.unix_seconds();
        Ok(())
    }

    /// Keeps a primary's snapshot, which has just been loaded, as this node's own file.
    pub fn keep_snapshot(&mut self, core: &mut Core, file: TempPath) {
        let kept = if core.settings.append_only {
            self.begin_rewrite(core).map(drop).and_then(|()| self.finish_rewrite(core, file))
        } else if !core.settings.save_rules.is_empty() {
            self.install_rdb(core, file, core.db.dirty)
        } else {
            Ok(())
        };
        if let Err(error) = kept {
            tracing::warn!("Cannot keep the primary's snapshot on disk, so a new one will be written: {error}");
            self.want_own_files(&core.settings);
        }
    }

    /// The data in memory is no longer that of the files, or of any place in the log.
    pub fn leave_history(&mut self, core: &mut Core, offset: u64) {
        self.cancel_snapshot(core);
        self.has_loaded_aof = false;
        self.abandon_aof();
        core.log.restart_at(Position::fresh(offset));
    }

    /// [`Self::leave_history`], for data that is about to be dropped, and so must not be saved.
    pub fn forget_data(&mut self, core: &mut Core) {
        self.leave_history(core, 0);
        self.save.set_wanted(false);
    }

    pub fn cancel_snapshot(&mut self, core: &mut Core) {
        core.db.end_snapshot();
        self.snapshot = None;
        self.save.cancel();
        self.rewrite.cancel();
    }
}

fn begin_job<T>(job: &mut Job, opened: Option<io::Result<T>>, now: u64) -> Option<T> {
    match opened? {
        Ok(file) => {
            job.begin(now);
            Some(file)
        }
        Err(error) => {
            job.end(Err(error), now);
            None
        }
    }
}
