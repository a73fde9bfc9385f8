//! The AOF: the write log's bytes as they are, with a note wherever a restart could not tell their position.

use super::{aof_files::AofFiles, temporary_file};
use crate::{
    engine::Engine,
    replication::WriteLog,
    settings::{Fsync, Settings},
};
use russet_format::aof::AofFile;
use std::{
    collections::VecDeque,
    fs::File,
    io::{self, Write},
    sync::{Arc, mpsc},
};
use tempfile::TempPath;

pub const POSITION_NOTE: &str = "#russet-position ";
const SYNC_MILLIS: u64 = 1000;

pub struct Aof {
    files: AofFiles,
    increment: AofFile,
    file: Arc<File>,
    /// Whether the manifest leads to `file`. Until it does, a restart would not find these writes.
    listed: bool,
    /// Offsets in the log.
    pub written: u64,
    synced: u64,
    /// Notes to write, each when the log is written up to its offset.
    notes: VecDeque<(u64, Vec<u8>)>,
    syncing: Option<mpsc::Receiver<(u64, io::Result<()>)>>,
    last_sync: u64,
    write_error: Option<String>,
    /// After a failed fsync the file may have holes that a later fsync would not report, so only a rewrite clears this.
    sync_error: Option<String>,
    pub size: u64,
    pub size_after_rewrite: u64,
}

impl Aof {
    #[inline]
    pub fn fault(&self) -> Option<&String> {
        self.write_error.as_ref().or(self.sync_error.as_ref())
    }

    /// How much of the log would survive a power cut.
    pub fn fsynced(&self) -> Option<u64> {
        self.listed.then_some(self.synced)
    }

    pub fn needs_rewrite(&self, settings: &Settings) -> bool {
        let growth = (u128::from(self.size) * 100 / u128::from(self.size_after_rewrite.max(1))).saturating_sub(100);
        let has_grown =
            (1..=growth).contains(&settings.rewrite_percentage.into()) && self.size > settings.rewrite_min_size as u64;
        !self.listed || self.sync_error.is_some() || (has_grown && self.write_error.is_none())
    }

    /// A write that stops partway goes on from there next time.
    fn write(&mut self, log: &WriteLog) -> io::Result<()> {
        loop {
            let count = match self.notes.front_mut() {
                Some((offset, note)) if *offset <= self.written => {
                    let count = (&*self.file).write(note)?;
                    note.drain(..count);
                    self.notes.pop_front_if(|(_, note)| note.is_empty());
                    count
                }
                next => {
                    let bytes = log.read(self.written);
                    let room =
                        next.map_or(bytes.len(), |(offset, _)| bytes.len().min((*offset - self.written) as usize));
                    if room == 0 {
                        return Ok(());
                    }
                    let count = (&*self.file).write(&bytes[..room])?;
                    self.written += count as u64;
                    count
                }
            };
            self.size += count as u64;
        }
    }

    fn record_sync(&mut self, offset: u64, outcome: io::Result<()>) {
        match outcome {
            Ok(()) if self.sync_error.is_none() => self.synced = offset.max(self.synced),
            Ok(()) => {}
            Err(error) => {
                log::warn!("Cannot sync the AOF, so writes are refused until it is rewritten: {error}");
                (self.sync_error, self.listed) = (Some(error.to_string()), false);
            }
        }
    }
}

impl Engine {
    /// Writes the log's new bytes, and syncs them as `appendfsync` says.
    pub fn write_aof(&mut self) {
        let (now, Some(aof)) = (self.clock.millis(), &mut self.persistence.aof) else { return };
        let error = aof.write(&self.log).err().map(|error| error.to_string());
        match (&aof.write_error, &error) {
            (None, Some(error)) => log::warn!("Cannot write the AOF, so writes are refused: {error}"),
            (Some(_), None) => log::warn!("The AOF can be written again"),
            _ => {}
        }
        aof.write_error = error;
        if let Some((offset, outcome)) = aof.syncing.as_ref().and_then(|syncing| syncing.try_recv().ok()) {
            aof.syncing = None;
            aof.record_sync(offset, outcome);
        }
        if aof.synced >= aof.written || aof.sync_error.is_some() {
            return;
        }
        let awaited = !self.blocking.polled.is_empty();
        match self.settings.fsync {
            Fsync::Always => aof.record_sync(aof.written, aof.file.sync_data()),
            Fsync::EverySecond if aof.syncing.is_none() && (awaited || now >= aof.last_sync + SYNC_MILLIS) => {
                let ((report, outcome), file, offset) = (mpsc::channel(), aof.file.clone(), aof.written);
                (aof.syncing, aof.last_sync) = (Some(outcome), now);
                let wake = self.background.wake.clone();
                self.background.runtime.spawn_blocking(move || {
                    _ = report.send((offset, file.sync_data()));
                    wake.wake();
                });
            }
            _ => {}
        }
    }

    /// Fails unless the whole log is then safely in the AOF.
    pub fn sync_aof(&mut self) -> io::Result<()> {
        self.write_aof();
        let aof = self.persistence.aof.as_mut().filter(|aof| aof.listed);
        let aof = aof.ok_or_else(|| io::Error::other("the AOF is not yet complete"))?;
        // An error is reported to one fsync only, which may be the one under way.
        if let Some((offset, outcome)) = aof.syncing.take().and_then(|syncing| syncing.recv().ok()) {
            aof.record_sync(offset, outcome);
        }
        aof.record_sync(aof.written, aof.file.sync_data());
        aof.fault().map_or(Ok(()), |fault| Err(io::Error::other(fault.clone())))
    }

    /// A write past this offset may not yet be acknowledged.
    #[inline]
    pub fn acknowledgeable_offset(&self) -> u64 {
        match &self.persistence.aof {
            Some(aof) if aof.fault().is_some() && self.settings.fsync == Fsync::Always => aof.synced,
            Some(aof) if aof.write_error.is_some() => aof.written,
            _ => u64::MAX,
        }
    }

    pub fn aof_is_stalled(&self) -> bool {
        self.persistence.aof.as_ref().is_some_and(|aof| aof.write_error.is_some())
    }

    /// Makes the log's present position, and its database, known to whoever loads the AOF.
    pub fn note_position_in_aof(&mut self) {
        let Some(aof) = &mut self.persistence.aof else { return };
        let mut note = Vec::new();
        russet_resp::encode_command(&mut note, &["SELECT", &self.replication.stream_db.to_string()]);
        note.extend(format!("{POSITION_NOTE}{}\r\n", self.log.position).bytes());
        aof.notes.push_back((self.log.end(), note));
        self.effects.selected = None;
    }

    /// Sends the log to this file from now on.
    fn use_increment(&mut self, files: AofFiles, (increment, file): (AofFile, File), listed: bool) {
        let (old, end) = (self.persistence.aof.take(), self.log.end());
        let (size, size_after_rewrite) = (files.size_of(files.manifest.files()), files.size_of(&files.manifest.base));
        let (synced, sync_error) =
            old.filter(|_| !listed).map_or((end, None), |old| (old.synced, old.fault().cloned()));
        self.persistence.aof = Some(Aof {
            files,
            increment,
            file: Arc::new(file),
            listed,
            written: end,
            synced,
            notes: VecDeque::new(),
            syncing: None,
            last_sync: 0,
            write_error: None,
            sync_error,
            size,
            size_after_rewrite,
        });
        self.activate_log();
        self.note_position_in_aof();
    }

    /// Goes on with the AOF that was just loaded.
    pub(super) fn continue_aof(&mut self, mut files: AofFiles) -> io::Result<()> {
        let increment = match files.manifest.increments.last() {
            Some(last) => (last.clone(), File::options().append(true).open(files.path(last))?),
            None => files.create_increment()?,
        };
        if files.manifest.increments.is_empty() {
            files.list_increment(increment.0.clone())?;
        }
        self.use_increment(files, increment, true);
        self.sync_aof()
    }

    /// Starts the incremental file that will follow a snapshot of this instant, and opens a file for that snapshot.
    pub(super) fn begin_rewrite(&mut self) -> io::Result<(File, TempPath)> {
        let mut files = AofFiles::read(&self.settings)?;
        files.create_directory()?;
        let base = temporary_file(&files.directory)?;
        if self.settings.append_only {
            // Only the last file may have a torn end, so the old one must be whole before a new one is listed.
            let listed = self.sync_aof().is_ok();
            let increment = files.create_increment()?;
            if listed {
                files.list_increment(increment.0.clone())?;
            }
            self.use_increment(files, increment, listed);
        }
        Ok(base)
    }

    pub(super) fn finish_rewrite(&mut self, base: TempPath) -> io::Result<()> {
        let old = match &mut self.persistence.aof {
            Some(aof) => {
                aof.file.sync_data()?;
                let old = aof.files.replace(base, Some(aof.increment.clone()))?;
                (aof.listed, aof.sync_error, aof.synced) = (true, None, aof.written);
                aof.size = aof.files.size_of(aof.files.manifest.files());
                aof.size_after_rewrite = aof.size;
                old
            }
            None => AofFiles::read(&self.settings)?.replace(base, None)?,
        };
        // Their names go now, since they may be used again; their blocks are freed at the last close, which is slow.
        let open: Vec<_> = old.iter().map(File::open).collect();
        old.iter().for_each(|path| _ = std::fs::remove_file(path));
        self.background.runtime.spawn_blocking(move || drop(open));
        Ok(())
    }

    /// Makes a snapshot of the present data, which is already in a file, the whole AOF.
    pub(super) fn adopt_as_aof(&mut self, base: TempPath) -> io::Result<()> {
        self.begin_rewrite()?;
        self.finish_rewrite(base)
    }

    /// Lets go of an AOF that no longer leads to the data in memory. A rewrite follows.
    pub fn restart_aof(&mut self) {
        self.cancel_rewrite();
        self.persistence.aof = None;
    }

    /// Follows a change of `appendonly`.
    pub fn switch_aof(&mut self) {
        _ = self.sync_aof();
        self.restart_aof();
        self.tend_persistence();
    }
}
