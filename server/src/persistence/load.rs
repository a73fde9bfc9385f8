//! Loading files: at the start, after a full sync, and for DEBUG.

use super::{
    Loading,
    aof_files::AofFiles,
    files,
    fresh_pages::FreshPages,
    loader::Loader,
    log_file::{self, Consumer, Ending, LogFile, POSITION_NOTE},
};
use crate::{
    args::text,
    clients::INTERNAL,
    cluster::PhaseEvent,
    engine::{Engine, random_id},
    replication::{LogReader, Position, Unit},
    wording::counted,
};
use anyhow::{Context, anyhow, bail, ensure};
use std::{
    fs::File,
    io::{BufRead, BufReader},
    path::{Path, PathBuf},
    time::Duration,
};
use tempfile::TempPath;

/// Clients are answered after each piece of this size.
const PIECE: usize = 256 * 1024;
/// Smaller files load too quickly to gain from a second thread.
const LARGE_FILES: u64 = 16 << 20;

impl Engine {
    /// Loads the AOF or the RDB file. Returns whether there was either.
    pub fn load_at_start(&mut self) -> anyhow::Result<bool> {
        let aof = AofFiles::read(&self.settings)
            .with_context(|| format!("cannot read the manifest in {}", self.settings.aof_directory))?;
        [Path::new("."), &aof.directory].into_iter().for_each(files::remove_temporary_files);
        let single = |name: &str| anyhow::Ok(Path::new(name).try_exists()?.then(|| vec![PathBuf::from(name)]));
        let listed =
            Some(aof.manifest.files().map(|file| aof.path(file)).collect::<Vec<_>>()).filter(|paths| !paths.is_empty());
        let (logs, rdb) = (listed.or(single(&self.settings.aof_name)?), single(&self.settings.rdb_name)?);
        // The other kind of file is loaded rather than nothing: starting empty would soon overwrite it.
        let from_aof = logs.is_some() && (self.settings.append_only || rdb.is_none());
        let Some(paths) = (if from_aof { &logs } else { &rdb }) else {
            let directory = aof.directory.display();
            ensure!(
                !aof.has_lost_manifest(),
                "{directory} holds data but no manifest: put the manifest back, or move the directory away"
            );
            return Ok(false);
        };
        match (&logs, rdb.as_deref()) {
            (Some(logs), Some([rdb])) => self.load_one_of_two(logs, rdb, from_aof)?,
            _ => self.load_files(paths, from_aof, &mut || {})?,
        }
        self.persistence.loaded_aof = from_aof && aof.manifest.files().next().is_some();
        Ok(true)
    }

    /// Starts to keep the data that was loaded, or the lack of any. A primary goes on under a new id, because its
    /// followers may have more of the old one's log than it recovered.
    pub fn resume_persistence(&mut self, is_replica: bool) -> anyhow::Result<()> {
        if self.log.active && !is_replica {
            self.log.position.fork(random_id());
        } else if !self.log.active {
            self.log.restart_at(Position::fresh(0));
        }
        match (self.settings.append_only, std::mem::take(&mut self.persistence.loaded_aof)) {
            (true, true) => self.continue_aof(AofFiles::read(&self.settings)?).context("cannot append to the AOF"),
            (true, false) => self.snapshot_now(false, true),
            (false, _) => Ok(()),
        }
    }

    /// Drops the data, and everything that depends on its history.
    pub fn discard_data(&mut self) {
        self.cancel_snapshot();
        (self.persistence.save.wanted, self.persistence.loaded_aof) = (false, false);
        self.restart_aof();
        self.drop_followers();
        self.log.restart_at(Position::fresh(0));
        self.flush(None);
        self.scripting.functions = Default::default();
        // Freed first, so that the old data and the new are never in memory together.
        self.db.garbage.clear();
    }

    /// Replaces the data with a primary's snapshot, and keeps that file as this node's own.
    pub fn adopt_snapshot(
        &mut self,
        file: TempPath,
        position: Position,
        keep_alive: &mut dyn FnMut(),
    ) -> anyhow::Result<()> {
        self.discard_data();
        // A failure must not leave an empty node that passes for a copy.
        self.change_phase(PhaseEvent::SyncBegan);
        self.log.time = 0;
        self.load_files(&[file.to_path_buf()], false, keep_alive).inspect_err(|_| self.discard_data())?;
        self.log.restart_at(position);
        self.change_phase(PhaseEvent::SyncFinished);
        self.activate_log();
        let kept = match (self.settings.append_only, self.settings.save_rules.is_empty()) {
            (true, _) => self.adopt_as_aof(file),
            (false, false) => self.install_rdb(file, self.db.dirty),
            (false, true) => Ok(()),
        };
        if let Err(error) = kept {
            log::warn!("Cannot keep the primary's snapshot on disk, so a new one will be written: {error}");
            self.want_own_files();
        }
        Ok(())
    }

    /// Asks for the snapshot from which the next start would load.
    pub fn want_own_files(&mut self) {
        self.persistence.rewrite.wanted = self.settings.append_only;
        self.persistence.save.wanted = !self.settings.append_only && !self.settings.save_rules.is_empty();
    }

    /// For DEBUG RELOAD and DEBUG LOADAOF. The data is the same afterwards, so the log goes on.
    pub fn reload(&mut self, from_aof: bool, flush: bool) -> anyhow::Result<()> {
        let aof = AofFiles::read(&self.settings)?;
        let paths = if from_aof {
            aof.manifest.files().map(|file| aof.path(file)).collect()
        } else {
            vec![PathBuf::from(&self.settings.rdb_name)]
        };
        self.commit_effects();
        self.write_aof();
        if flush {
            self.scripting.functions = Default::default();
            self.flush(None);
        }
        let (file, log) =
            (self.persistence.aof.take(), std::mem::replace(&mut self.log, crate::replication::WriteLog::new()));
        let (followers, stream_db) = (std::mem::take(&mut self.replication.followers), self.replication.stream_db);
        let loaded = self.load_files(&paths, from_aof, &mut || {});
        (self.persistence.aof, self.log, self.replication.stream_db) = (file, log, stream_db);
        self.replication.followers = followers
            .into_iter()
            .filter(|key| self.clients.get(*key).is_some_and(|it| it.follower.is_some()))
            .collect();
        self.refresh_modes();
        loaded
    }

    /// Leaves the log at the files' position and active, or inactive if they do not prove one.
    pub(super) fn load_files(
        &mut self,
        paths: &[PathBuf],
        is_aof: bool,
        keep_alive: &mut dyn FnMut(),
    ) -> anyhow::Result<()> {
        let total_bytes = paths.iter().filter_map(|path| path.metadata().ok()).map(|file| file.len()).sum();
        let began = self.clock.tick();
        let (started, pages) = (self.clock.unix_seconds(), (total_bytes > LARGE_FILES).then(FreshPages::start));
        self.persistence.loading = Some(Loading { started, total_bytes, loaded_bytes: 0, pages });
        let mut db = 0;
        let loaded = self.as_client(INTERNAL, |cx| {
            cx.applying_log(&mut db, |cx| {
                paths.iter().enumerate().try_for_each(|(index, path)| {
                    let loaded = cx.load_file(path, is_aof, log_file::are_empty(&paths[index + 1..]), keep_alive);
                    loaded.with_context(|| format!("cannot load {}", path.display()))
                })
            })
        });
        self.replication.stream_db = db;
        (self.persistence.loading, self.persistence.keys_loaded) = (None, self.db.key_count());
        self.persistence.saved_dirty = self.db.dirty;
        (0..self.db.database_count()).for_each(|db| self.report_replacement(db));
        self.refresh_modes();
        loaded.inspect(|()| {
            log::info!("Loaded {} in {} ms", counted(self.db.key_count(), "key"), (self.clock.tick() - began) / 1000)
        })
    }

    fn load_file(
        &mut self,
        path: &Path,
        is_aof: bool,
        is_last: bool,
        keep_alive: &mut dyn FnMut(),
    ) -> anyhow::Result<()> {
        let mut file = BufReader::with_capacity(PIECE, File::open(path)?);
        self.db.select(0);
        if !is_aof || log_file::starts_with_snapshot(&mut file)? {
            self.load_snapshot(&mut file, keep_alive)?;
        }
        if is_aof { self.load_log(path, &mut file, is_last) } else { Ok(()) }
    }

    fn count_loaded(&mut self, bytes: usize) {
        if let Some(loading) = &mut self.persistence.loading {
            loading.loaded_bytes += bytes as u64;
            loading.pages.iter_mut().for_each(FreshPages::supply);
        }
        self.breathe(Duration::ZERO);
    }

    fn load_snapshot(&mut self, file: &mut BufReader<File>, keep_alive: &mut dyn FnMut()) -> anyhow::Result<()> {
        let (mut loader, mut next_sign) = (Loader::default(), 0);
        while !loader.decoder.is_finished() {
            let bytes = file.fill_buf()?;
            if bytes.is_empty() {
                loader.decoder.end_of_input();
            }
            // DEBUG RELOAD NOFLUSH is the one load that finds keys already there.
            loader.feed(self, bytes, self.nesting > 0, |_| true)?;
            let used = bytes.len() - loader.decoder.remainder().len();
            file.consume(used);
            self.count_loaded(used);
            if self.clock.millis() >= next_sign {
                next_sign = self.clock.millis() + 1000;
                keep_alive();
            }
        }
        let (origin, ours) = (loader.origin, &self.settings.deployment_id);
        if let Some(theirs) = origin.field("russet-deployment").filter(|theirs| !ours.is_empty() && theirs != ours) {
            bail!("it belongs to deployment {theirs}, and this node to {ours}");
        }
        self.log.time = origin.number("russet-time").max(self.log.time);
        self.log.claim_time(self.log.time);
        self.log.holdings = origin.field("russet-holdings").and_then(|holdings| holdings.parse().ok());
        self.db.select(origin.number("repl-stream-db") as usize);
        self.log.active = origin.position().map(|position| self.log.restart_at(position)).is_some();
        Ok(())
    }

    fn load_log(&mut self, path: &Path, file: &mut BufReader<File>, is_last: bool) -> anyhow::Result<()> {
        let mut file = LogFile::new(file)?;
        let mut log = LogLoader { cx: self, select: Vec::new(), is_placed: false, fills_backlog: false };
        let ending = loop {
            // Notes are no part of the log, and where each write is synced they are most of the file.
            let left =
                log.cx.persistence.loading.as_ref().map_or(0, |it| it.total_bytes.saturating_sub(it.loaded_bytes));
            log.fills_backlog = left / 4 <= (log.cx.settings.backlog_size + PIECE) as u64;
            let (count, ending) = file.read_piece(&mut log).with_context(|| format!("at byte {}", file.offset))?;
            let cx = &mut *log.cx;
            cx.log.forget_before(cx.log.end().saturating_sub(cx.settings.backlog_size as u64));
            cx.count_loaded(count);
            if let Some(ending) = ending {
                break ending;
            }
        };
        let (offset, help) = (file.offset, "`russet-server check` says what a repair would drop");
        let has_hole = match ending {
            Ending::Whole => return Ok(()),
            Ending::Damaged { at, fault } => bail!("it is damaged at byte {at}: {fault}; {help}"),
            Ending::Torn { has_hole } => has_hole,
        };
        ensure!(is_last, "it ends in the middle of a write at byte {offset}, and later files follow it; {help}");
        ensure!(
            self.settings.aof_load_truncated,
            "it ends in the middle of a write at byte {offset}, and aof-load-truncated is no"
        );
        log::warn!("{} ends in the middle of a write, and is cut at byte {offset}", path.display());
        if has_hole {
            match log_file::keep_copy(path, offset, "tail") {
                Ok(copy) => log::warn!("The unsynced bytes after that are kept in {}", copy.display()),
                Err(error) => log::warn!("Cannot keep the unsynced bytes after that: {error}"),
            }
        }
        Ok(log_file::cut(path, offset)?)
    }

    /// Keeps the log's bytes so far as the backlog, if they lead to this position.
    fn place_log(&mut self, position: Position) {
        if self.log.active
            && position.offset == self.log.end()
            && position.descends_from(&self.log.position.id, position.offset)
        {
            self.log.position = position;
        } else {
            self.log.restart_at(position);
        }
        self.log.active = true;
    }
}

struct LogLoader<'a> {
    cx: &'a mut Engine,
    /// The SELECT that comes with a note is no part of the log, so each one waits to see what follows it.
    /// A last one may belong to a note that was cut off. Leaving it out loses nothing: the position is just earlier.
    select: Vec<u8>,
    is_placed: bool,
    /// Whether the files are near enough to their end for these bytes to stay in the backlog.
    fills_backlog: bool,
}

impl Consumer for LogLoader<'_> {
    #[inline]
    fn take(&mut self, unit: Unit) -> anyhow::Result<()> {
        let Self { cx, select, is_placed, fills_backlog } = self;
        match unit {
            Unit::Commands(commands) => {
                cx.apply_unit(commands, Engine::apply_write)
                    .map_err(|fault| anyhow!("{}", fault.0.trim_start_matches("ERR ")))?;
                cx.log.append(&std::mem::take(select));
                if commands.starts_with(b"*2\r\n$6\r\nSELECT\r\n") {
                    *select = commands.to_vec();
                } else {
                    // Without a note before them, these bytes were written by another server.
                    cx.log.active &= *is_placed;
                    if *fills_backlog { cx.log.append(commands) } else { cx.log.pass_over(commands.len()) }
                }
            }
            Unit::Note(note) => {
                if let Some(position) = text(note).strip_prefix(POSITION_NOTE).and_then(|it| it.parse().ok()) {
                    cx.place_log(position);
                    (*select, *is_placed) = (Vec::new(), true);
                }
            }
        }
        Ok(())
    }

    #[inline]
    fn look_ahead(&self, reader: &mut LogReader) {
        reader.look_ahead(self.cx);
    }
}
