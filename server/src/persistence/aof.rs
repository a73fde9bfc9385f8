//! The AOF: the write log's bytes as they are, with a note wherever a restart could not tell their position.

use super::{
    aof_files::AofFiles,
    files::SYNC_BYTES,
    log_file::{POSITION_NOTE, SECTOR, SUM_NOTE, SYNCED_NOTE},
    temporary_file,
};
use crate::{
    engine::{Background, Engine},
    replication::WriteLog,
    settings::{Fsync, Settings},
};
use russet_format::{aof::AofFile, rdb::Checksum};
use std::{
    collections::VecDeque,
    fs::File,
    io::{self, Write},
    ops::Range,
    sync::{Arc, mpsc},
};
use tempfile::TempPath;

const SYNC_MILLIS: u64 = 1000;
/// Under `everysec`, replies wait while a write this old is not synced, so that a power cut loses under two seconds.
const UNSYNCED_MILLIS: u64 = 1900;

pub struct Aof {
    files: AofFiles,
    increment: AofFile,
    file: Arc<File>,
    /// Whether the manifest leads to `file`. Until it does, a restart would not find these writes.
    listed: bool,
    /// An offset in the log, and the file's length.
    pub written: u64,
    length: u64,
    /// The part of the log that is being written under one checksum, or was last.
    batch: Range<u64>,
    synced: Progress,
    /// Writes up to this offset may be acknowledged, and whether later ones must wait.
    released: u64,
    is_holding: bool,
    /// Notes to write, each when the log is written up to its offset.
    notes: VecDeque<(u64, Vec<u8>)>,
    /// What the last note said was synced.
    noted: Progress,
    /// The Unix second of the last timestamp.
    stamped: u64,
    syncing: Option<mpsc::Receiver<(Progress, io::Result<()>)>>,
    last_sync: u64,
    write_error: Option<String>,
    /// After a failed fsync the file may have holes that a later fsync would not report, so only a rewrite clears this.
    sync_error: Option<String>,
    /// Whether that fsync was of this file, which a rewrite that is under way would keep.
    is_spoilt: bool,
    pub size: u64,
    pub size_after_rewrite: u64,
}

/// How far the file had got at some time.
#[derive(Clone, Copy, Default)]
struct Progress {
    offset: u64,
    length: u64,
    millis: u64,
}

fn read_until(log: &WriteLog, offset: u64, end: u64) -> &[u8] {
    let bytes = log.read(offset);
    &bytes[..bytes.len().min((end - offset) as usize)]
}

impl Aof {
    #[inline]
    pub fn fault(&self) -> Option<&String> {
        self.write_error.as_ref().or(self.sync_error.as_ref())
    }

    /// How much of the log would survive a power cut.
    pub fn fsynced(&self) -> Option<u64> {
        self.listed.then_some(self.synced.offset)
    }

    /// Whether only a rewrite can make the files lead to the data.
    pub fn is_incomplete(&self) -> bool {
        !self.listed || self.sync_error.is_some()
    }

    pub fn has_grown(&self, settings: &Settings) -> bool {
        let growth = (u128::from(self.size) * 100 / u128::from(self.size_after_rewrite.max(1))).saturating_sub(100);
        (1..=growth).contains(&settings.rewrite_percentage.into())
            && self.size > settings.rewrite_min_size as u64
            && self.write_error.is_none()
    }

    /// A loader may drop a batch that is only partly written.
    fn whole(&self) -> u64 {
        if self.written < self.batch.end { self.batch.start } else { self.written }
    }

    fn progress(&self, millis: u64) -> Progress {
        Progress { offset: self.whole(), length: self.length, millis }
    }

    /// Lets a loader tell a hole that a power cut left from damage to what was safe.
    fn note_synced_length(&mut self, log: &WriteLog, now: u64) {
        self.notes.push_back((log.end(), format!("{SYNCED_NOTE}{}\r\n", self.synced.length).into()));
        self.noted = Progress { millis: now, ..self.synced };
    }

    /// Puts the time before the writes that are about to be written, for `redis-check-aof --truncate-to-timestamp`.
    fn stamp(&mut self, log: &WriteLog, second: u64) {
        let is_between_writes = self.written == self.batch.end && self.notes.is_empty();
        if is_between_writes && self.written < log.end() && second != self.stamped {
            self.notes.push_back((self.written, format!("#TS:{second}\r\n").into()));
            self.stamped = second;
        }
    }

    /// A lost sector breaks the syntax of a short batch, and may lie wholly inside a value of a longer one.
    fn begin_batch(&mut self, log: &WriteLog, end: u64) {
        let (mut checksum, mut offset, length) = (Checksum::default(), self.written, end - self.written);
        self.batch = offset..end;
        if length > SECTOR {
            while let bytes @ [_, ..] = read_until(log, offset, end) {
                checksum.update(bytes);
                offset += bytes.len() as u64;
            }
            self.notes.push_front((self.written, format!("{SUM_NOTE}{length} {:x}\r\n", checksum.value()).into()));
        }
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
                next if self.written == self.batch.end => {
                    let end = next.map_or(log.end(), |(offset, _)| *offset);
                    if end <= self.written {
                        return Ok(());
                    }
                    self.begin_batch(log, end);
                    continue;
                }
                _ => {
                    let bytes = read_until(log, self.written, self.batch.end);
                    if bytes.is_empty() {
                        return Ok(());
                    }
                    let count = (&*self.file).write(bytes)?;
                    self.written += count as u64;
                    count
                }
            };
            self.size += count as u64;
            self.length += count as u64;
        }
    }

    fn record_sync(&mut self, progress: Progress, outcome: io::Result<()>) {
        match outcome {
            Ok(()) if self.sync_error.is_none() && progress.length >= self.synced.length => self.synced = progress,
            Ok(()) => {}
            Err(error) => {
                log::warn!("Cannot sync the AOF, so writes are refused until it is rewritten: {error}");
                (self.sync_error, self.listed, self.is_spoilt) = (Some(error.to_string()), false, true);
            }
        }
    }

    fn sync(&mut self, now: u64) {
        // An error is reported to one fsync only, which may be the one under way.
        if let Some((progress, outcome)) = self.syncing.take().and_then(|syncing| syncing.recv().ok()) {
            self.record_sync(progress, outcome);
        }
        self.record_sync(self.progress(now), self.file.sync_data());
    }

    fn sync_in_background(&mut self, background: &Background, now: u64) {
        let ((report, outcome), file, progress) = (mpsc::channel(), self.file.clone(), self.progress(now));
        (self.syncing, self.last_sync) = (Some(outcome), now);
        let wake = background.wake.clone();
        background.runtime.spawn_blocking(move || {
            _ = report.send((progress, file.sync_data()));
            wake.wake();
        });
    }

    /// Decides which writes may be acknowledged. One that once might stays so, or its client's reads would wait too.
    fn release(&mut self, fsync: Fsync, now: u64) {
        let needs_sync = self.sync_error.is_some()
            || (fsync == Fsync::Always && self.write_error.is_some())
            || (fsync == Fsync::EverySecond && now >= self.synced.millis + UNSYNCED_MILLIS);
        self.is_holding = needs_sync || self.write_error.is_some();
        self.released = self.released.max(if needs_sync { self.synced.offset } else { self.whole() });
    }
}

impl Engine {
    /// Writes the log's new bytes, and syncs them as `appendfsync` says.
    pub fn write_aof(&mut self) {
        let is_awaited = !self.blocking.polled.is_empty() || self.import_awaits_disk();
        let (now, fsync, Some(aof)) = (self.clock.millis(), self.settings.fsync, &mut self.persistence.aof) else {
            return;
        };
        if let Some((progress, outcome)) = aof.syncing.as_ref().and_then(|syncing| syncing.try_recv().ok()) {
            aof.syncing = None;
            aof.record_sync(progress, outcome);
        }
        if aof.synced.offset >= aof.whole() {
            aof.synced.millis = now;
        }
        if self.settings.aof_timestamps {
            aof.stamp(&self.log, self.clock.unix_seconds());
        }
        if aof.synced.offset > aof.noted.offset && now >= aof.noted.millis + SYNC_MILLIS && aof.fault().is_none() {
            aof.note_synced_length(&self.log, now);
        }
        let error = aof.write(&self.log).err().map(|error| error.to_string());
        match (&aof.write_error, &error) {
            (None, Some(error)) => log::warn!("Cannot write the AOF, so writes are refused: {error}"),
            (Some(_), None) => log::warn!("The AOF can be written again"),
            _ => {}
        }
        aof.write_error = error;
        if aof.synced.offset < aof.whole() && aof.sync_error.is_none() {
            let is_due = fsync == Fsync::EverySecond && (is_awaited || now >= aof.last_sync + SYNC_MILLIS);
            if fsync == Fsync::Always {
                aof.sync(now);
            } else if aof.syncing.is_none() && (is_due || aof.length - aof.synced.length >= 2 * SYNC_BYTES as u64) {
                aof.sync_in_background(&self.background, now);
            }
        }
        aof.release(fsync, now);
    }

    /// Fails unless the whole log is then safely in the AOF.
    pub fn sync_aof(&mut self) -> io::Result<()> {
        self.write_aof();
        let aof = self.persistence.aof.as_mut().filter(|aof| aof.listed);
        let aof = aof.ok_or_else(|| io::Error::other("the AOF is not yet complete"))?;
        aof.sync(self.clock.millis());
        aof.fault().map_or(Ok(()), |fault| Err(io::Error::other(fault.clone())))
    }

    /// A write past this offset may not yet be acknowledged.
    #[inline]
    pub fn acknowledgeable_offset(&self) -> u64 {
        self.persistence.aof.as_ref().filter(|aof| aof.is_holding).map_or(u64::MAX, |aof| aof.released)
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
        let (offset, released, sync_error) = old
            .filter(|_| !listed)
            .map_or((end, end, None), |old| (old.synced.offset, old.released, old.fault().cloned()));
        let (now, length) = (self.clock.millis(), files.size_of([&increment]));
        let aof = self.persistence.aof.insert(Aof {
            files,
            increment,
            file: Arc::new(file),
            listed,
            written: end,
            length,
            batch: end..end,
            synced: Progress { offset, length: 0, millis: now },
            released,
            is_holding: sync_error.is_some(),
            notes: VecDeque::new(),
            noted: Progress::default(),
            stamped: 0,
            syncing: None,
            last_sync: 0,
            write_error: None,
            sync_error,
            is_spoilt: false,
            size,
            size_after_rewrite,
        });
        aof.note_synced_length(&self.log, now);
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
        // On a full disk it still starts, and serves reads.
        _ = self.sync_aof();
        Ok(())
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
            // The first note must be safe before any write is, or a hole in its place would pass for damage.
            _ = self.sync_aof();
        }
        Ok(base)
    }

    pub(super) fn finish_rewrite(&mut self, base: TempPath) -> io::Result<()> {
        let old = match &mut self.persistence.aof {
            Some(aof) => {
                aof.sync(self.clock.millis());
                if let Some(error) = aof.sync_error.clone().filter(|_| aof.is_spoilt) {
                    return Err(io::Error::other(error));
                }
                let old = aof.files.replace(base, Some(aof.increment.clone()))?;
                (aof.listed, aof.sync_error, aof.synced) = (true, None, aof.progress(self.clock.millis()));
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
