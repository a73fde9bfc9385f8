//! Starting, replacing and letting go of the AOF's files.

use super::{
    aof::{Aof, INCOMPLETE},
    aof_files::AofFiles,
    state::Persistence,
};
use crate::{base::files::temporary_file, core::Core};
use std::{fs::File, io};
use tempfile::TempPath;

impl Persistence {
    /// Writes the log's new bytes. They are synced at once if that `is_awaited`.
    #[inline]
    pub fn write_aof(&mut self, core: &Core, is_awaited: bool) {
        if let Some(aof) = &mut self.aof {
            aof.flush(core, is_awaited);
        }
    }

    /// Fails unless the whole log is then safely in the AOF.
    pub fn sync_aof(&mut self, core: &Core) -> io::Result<()> {
        self.aof.as_mut().ok_or_else(|| io::Error::other(INCOMPLETE))?.flush_and_sync(core)
    }

    pub fn note_log_position(&mut self, core: &mut Core) {
        if let Some(aof) = &mut self.aof {
            aof.note_position(&mut core.log);
        }
    }

    /// Goes on with the AOF that the data came from. Returns whether there is one that can be appended to.
    pub fn continue_aof(&mut self, core: &mut Core) -> io::Result<bool> {
        if !std::mem::take(&mut self.has_loaded_aof) {
            return Ok(false);
        }
        let mut files = AofFiles::read(&core.settings)?;
        let increment = match files.manifest.increments.last() {
            Some(last) => (last.clone(), File::options().append(true).open(files.path(last))?),
            None => files.create_increment()?,
        };
        if files.manifest.increments.is_empty() {
            files.list_increment(increment.0.clone())?;
        }
        self.aof = Some(Aof::begin(core, files, increment, true, None));
        // On a full disk it still starts, and serves reads.
        _ = self.sync_aof(core);
        Ok(true)
    }

    /// Starts the incremental file that will follow a snapshot of this instant, and opens a file for that snapshot.
    pub(super) fn begin_rewrite(&mut self, core: &mut Core) -> io::Result<(File, TempPath)> {
        let mut files = AofFiles::read(&core.settings)?;
        files.create_directory()?;
        let base = temporary_file(&files.directory)?;
        if core.settings.append_only {
            // Only the last file may have a torn end, so the old one must be whole before a new one is listed.
            let is_listed = self.sync_aof(core).is_ok();
            let increment = files.create_increment()?;
            if is_listed {
                files.list_increment(increment.0.clone())?;
            }
            self.aof = Some(Aof::begin(core, files, increment, is_listed, self.aof.take()));
            // The first note must be safe before any write is, or a hole in its place would pass for damage.
            _ = self.sync_aof(core);
        }
        Ok(base)
    }

    pub(super) fn finish_rewrite(&mut self, core: &Core, base: TempPath) -> io::Result<()> {
        let old = match &mut self.aof {
            Some(aof) => aof.replace_base(base, core.clock.millis())?,
            None => AofFiles::read(&core.settings)?.replace(base, None)?,
        };
        // Their names go now, since they may be used again; their blocks are freed at the last close, which is slow.
        let open: Vec<_> = old.iter().map(File::open).collect();
        for path in &old {
            _ = std::fs::remove_file(path);
        }
        core.background.runtime().spawn_blocking(move || drop(open));
        Ok(())
    }

    /// Lets go of an AOF that no longer leads to the data in memory. A rewrite follows.
    pub fn abandon_aof(&mut self) {
        if let Some(snapshot) = &mut self.snapshot {
            snapshot.drop_aof_base();
        }
        self.rewrite.set_wanted(false);
        self.rewrite.cancel();
        self.aof = None;
    }
}
