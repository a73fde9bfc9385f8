//! Loading files: at the start, after a full sync, and for DEBUG.

use super::{
    aof_files::AofFiles,
    apply::{Applier, apply_write, applying_log},
    fresh_pages::FreshPages,
    host::Host,
    loader::Loader,
    log_file::{self, Consumer, Ending, LogFile, POSITION_NOTE},
    state::Loading,
};
use crate::{
    base::counted,
    log::{LogReader, Unit, WriteLog},
    session::{as_client, clients::INTERNAL},
};
use anyhow::{Context, anyhow, bail, ensure};
use russet_commands::args::text;
use russet_protocol::snapshot_field;
use std::{
    fs::File,
    io::{BufRead, BufReader},
    path::{Path, PathBuf},
    time::Duration,
};

/// Clients are answered after each piece of this size.
const PIECE: usize = 256 * 1024;
/// Smaller files load too quickly to gain from a second thread.
const LARGE_FILES: u64 = 16 << 20;

/// For DEBUG RELOAD and DEBUG LOADAOF. The data is the same afterwards, so the log goes on.
pub fn reload(host: &mut dyn Host, from_aof: bool) -> anyhow::Result<()> {
    let (persistence, core) = host.persistence();
    let files = AofFiles::read(&core.settings)?;
    let paths = if from_aof { files.paths() } else { vec![PathBuf::from(&core.settings.rdb_name)] };
    let aof = persistence.aof.take();
    let log = std::mem::replace(&mut core.log, WriteLog::new());
    let loaded = load_files(host, &paths, from_aof, &mut || {});
    let (persistence, core) = host.persistence();
    persistence.aof = aof;
    core.log = log;
    loaded
}

/// Leaves the log at the files' position and active, or inactive if they do not prove one.
/// `keep_alive` is called about once a second.
pub fn load_files(
    host: &mut dyn Host,
    paths: &[PathBuf],
    is_aof: bool,
    keep_alive: &mut dyn FnMut(),
) -> anyhow::Result<()> {
    let (persistence, core) = host.persistence();
    let total_bytes = paths.iter().filter_map(|path| path.metadata().ok()).map(|file| file.len()).sum();
    let began = core.clock.tick();
    let pages = (total_bytes > LARGE_FILES).then(FreshPages::start);
    persistence.loading = Some(Loading { started: core.clock.unix_seconds(), total_bytes, loaded_bytes: 0, pages });

    let mut db = 0;
    let loaded = as_client(host, INTERNAL, |host| {
        applying_log(host, &mut db, |host| {
            paths.iter().enumerate().try_for_each(|(index, path)| {
                let is_last = log_file::are_empty(&paths[index + 1..]);
                load_file(host, path, is_aof, is_last, keep_alive)
                    .with_context(|| format!("cannot load {}", path.display()))
            })
        })
    });

    let (persistence, core) = host.persistence();
    core.log.set_applied_db(db);
    persistence.loading = None;
    persistence.keys_loaded = core.db.key_count();
    persistence.saved_dirty = core.db.dirty;
    let (sessions, core) = host.sessions();
    for db in 0..core.db.database_count() {
        sessions.report_replacement(core, db);
    }
    loaded?;
    tracing::info!("Loaded {} in {} ms", counted(core.db.key_count(), "key"), (core.clock.tick() - began) / 1000);
    Ok(())
}

fn load_file(
    host: &mut dyn Host,
    path: &Path,
    is_aof: bool,
    is_last: bool,
    keep_alive: &mut dyn FnMut(),
) -> anyhow::Result<()> {
    let mut file = BufReader::with_capacity(PIECE, File::open(path)?);
    host.core().db.select(0);
    if !is_aof || log_file::starts_with_snapshot(&mut file)? {
        load_snapshot(host, &mut file, keep_alive)?;
    }
    if is_aof { load_log(host, path, &mut file, is_last) } else { Ok(()) }
}

fn count_loaded(host: &mut dyn Host, bytes: usize) {
    if let Some(loading) = &mut host.persistence().0.loading {
        loading.loaded_bytes += bytes as u64;
        if let Some(pages) = &mut loading.pages {
            pages.supply();
        }
    }
    host.serve_others(Duration::ZERO);
}

fn load_snapshot(host: &mut dyn Host, file: &mut BufReader<File>, keep_alive: &mut dyn FnMut()) -> anyhow::Result<()> {
    let mut loader = Loader::default();
    let mut next_sign = 0;
    // DEBUG RELOAD NOFLUSH is the one load that finds keys already there.
    let merges = !host.core().request.is_idle();
    while !loader.decoder.is_finished() {
        let bytes = file.fill_buf()?;
        if bytes.is_empty() {
            loader.decoder.end_of_input();
        }
        loader.feed(host, bytes, merges, |_| true)?;
        let used = bytes.len() - loader.decoder.remainder().len();
        file.consume(used);
        count_loaded(host, used);
        let now = host.core().clock.millis();
        if now >= next_sign {
            next_sign = now + 1000;
            keep_alive();
        }
    }

    let core = host.core();
    let origin = loader.origin;
    let ours = &core.settings.deployment_id;
    if let Some(theirs) = origin.field(snapshot_field::DEPLOYMENT)
        && !ours.is_empty()
        && theirs != ours
    {
        bail!("it belongs to deployment {theirs}, and this node to {ours}");
    }
    let holdings = origin.field(snapshot_field::HOLDINGS).and_then(|holdings| holdings.parse().ok());
    core.log.start_from_snapshot(origin.number(snapshot_field::TIME), holdings, origin.position());
    core.db.select(origin.number("repl-stream-db") as usize);
    Ok(())
}

fn load_log(host: &mut dyn Host, path: &Path, file: &mut BufReader<File>, is_last: bool) -> anyhow::Result<()> {
    let backlog_size = host.core().settings.backlog_size as u64;
    let may_be_cut = host.core().settings.aof_load_truncated;
    let mut file = LogFile::new(file)?;
    let mut loader =
        LogLoader { host, applier: Applier::default(), select: Vec::new(), is_placed: false, fills_backlog: false };
    let ending = loop {
        let loading = loader.host.persistence().0.loading();
        let left = loading.map_or(0, |loading| loading.total_bytes.saturating_sub(loading.loaded_bytes));
        // Notes are no part of the log, and where each write is synced they are most of the file.
        loader.fills_backlog = left / 4 <= backlog_size + PIECE as u64;
        let (count, ending) = file.read_piece(&mut loader).with_context(|| format!("at byte {}", file.offset))?;
        let log = &mut loader.host.core().log;
        log.forget_before(log.end().saturating_sub(backlog_size));
        count_loaded(loader.host, count);
        if let Some(ending) = ending {
            break ending;
        }
    };

    let offset = file.offset;
    let help = "`russet-server check` says what a repair would drop";
    let has_hole = match ending {
        Ending::Whole => return Ok(()),
        Ending::Damaged { at, fault } => bail!("it is damaged at byte {at}: {fault}; {help}"),
        Ending::Torn { has_hole } => has_hole,
    };
    ensure!(is_last, "it ends in the middle of a write at byte {offset}, and later files follow it; {help}");
    ensure!(may_be_cut, "it ends in the middle of a write at byte {offset}, and aof-load-truncated is no");
    tracing::warn!("{} ends in the middle of a write, and is cut at byte {offset}", path.display());
    if has_hole {
        match log_file::keep_copy(path, offset, "tail") {
            Ok(copy) => tracing::warn!("The unsynced bytes after that are kept in {}", copy.display()),
            Err(error) => tracing::warn!("Cannot keep the unsynced bytes after that: {error}"),
        }
    }
    Ok(log_file::cut(path, offset)?)
}

struct LogLoader<'a> {
    host: &'a mut dyn Host,
    applier: Applier,
    /// The SELECT that comes with a note is no part of the log, so each one waits to see what follows it.
    /// A last one may belong to a note that was cut off. Leaving it out loses nothing: the position is just earlier.
    select: Vec<u8>,
    is_placed: bool,
    /// Whether the files are near enough to their end for these bytes to stay in the backlog.
    fills_backlog: bool,
}

impl LogLoader<'_> {
    #[inline]
    fn take_commands(&mut self, commands: &[u8]) -> anyhow::Result<()> {
        self.applier.apply_unit(self.host, commands, apply_write).map_err(|fault| anyhow!("{}", fault.cause()))?;
        let log = &mut self.host.core().log;
        log.append_writes(&std::mem::take(&mut self.select));
        if commands.starts_with(b"*2\r\n$6\r\nSELECT\r\n") {
            self.select = commands.to_vec();
            return Ok(());
        }
        // Without a note before them, these bytes were written by another server.
        if !self.is_placed {
            log.deactivate();
        }
        if self.fills_backlog {
            log.append_writes(commands);
        } else {
            log.pass_over(commands.len());
        }
        Ok(())
    }
}

impl Consumer for LogLoader<'_> {
    #[inline]
    fn take(&mut self, unit: Unit) -> anyhow::Result<()> {
        match unit {
            Unit::Commands(commands) => self.take_commands(commands)?,
            Unit::Note(note) => {
                if let Some(position) = text(note).strip_prefix(POSITION_NOTE).and_then(|it| it.parse().ok()) {
                    self.host.core().log.resume_at(position);
                    self.select.clear();
                    self.is_placed = true;
                }
            }
        }
        Ok(())
    }

    #[inline]
    fn look_ahead(&mut self, reader: &mut LogReader) {
        reader.look_ahead(&self.host.core().db);
    }
}
