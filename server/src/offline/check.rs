//! `russet-server check`: reading an RDB file or an AOF without serving it, and cutting an AOF at its damage.

use super::logged::check_logged;
use crate::{
    base::{counted, files::replace_file},
    log::Unit,
    persistence::log_file::{self, Consumer, Ending, LogFile},
};
use anyhow::{Context, anyhow, bail, ensure};
use russet_commands::{
    args::{ArgList, excerpt},
    values::to_entry,
};
use russet_format::{
    aof::Manifest,
    rdb::{Decoder, Item},
};
use russet_resp::{Limits, RequestParser};
use std::{
    ffi::OsString,
    fs::{self, File},
    io::{BufRead, BufReader},
    path::{Path, PathBuf},
};

/// Where the sound part of a file's commands ends, and why.
struct Break {
    offset: u64,
    reason: String,
    is_torn: bool,
}

#[derive(Default)]
struct Tally {
    commands: u64,
    /// What is wrong with the command at which it stopped.
    unknown: Option<String>,
}

impl Consumer for Tally {
    fn take(&mut self, unit: Unit) -> anyhow::Result<()> {
        self.commands += count_commands(unit).inspect_err(|fault| self.unknown = Some(fault.to_string()))?;
        Ok(())
    }
}

pub fn run(arguments: impl Iterator<Item = OsString>, usage: &str) -> anyhow::Result<()> {
    let (flags, paths): (Vec<_>, Vec<_>) = arguments.partition(|argument| argument == "--repair");
    let [path] = &paths[..] else { bail!("check takes one path\n\n{usage}") };
    let manifest = find_manifest(Path::new(path))?;
    let files = match &manifest {
        Some((path, manifest)) => manifest.files().map(|file| path.with_file_name(&file.name)).collect(),
        None => vec![PathBuf::from(path)],
    };
    for (index, file) in files.iter().enumerate() {
        let name = file.display();
        let later = &files[index + 1..];
        let Some(found) = check_file(file).with_context(|| format!("{name} is not sound, and cannot be repaired"))?
        else {
            continue;
        };
        let size = |path: &PathBuf| path.metadata().map_or(0, |file| file.len());
        let lost = counted(files[index..].iter().map(size).sum::<u64>() - found.offset, "byte");
        println!("{name}: {}", found.reason);
        if flags.is_empty() {
            let by_itself = found.is_torn && log_file::are_empty(later);
            let who = if by_itself { "The server's next start, or --repair," } else { "--repair" };
            bail!("the AOF is not sound. {who} cuts it at byte {} of {name}, which drops {lost}", found.offset);
        }
        let manifest = if later.is_empty() { None } else { manifest };
        return repair(file, found.offset, manifest, index)
            .map(|()| println!("Cut {name} at byte {}. That dropped {lost} of later writes.", found.offset));
    }
    Ok(())
}

fn find_manifest(path: &Path) -> anyhow::Result<Option<(PathBuf, Manifest)>> {
    let is_manifest = |path: &PathBuf| path.extension().is_some_and(|extension| extension == "manifest");
    let is_directory = path.metadata().with_context(|| format!("cannot read {}", path.display()))?.is_dir();
    let candidates = match is_directory {
        true => fs::read_dir(path)?.flatten().map(|entry| entry.path()).collect(),
        false => vec![path.to_owned()],
    };
    let mut found: Vec<_> = candidates.into_iter().filter(is_manifest).collect();
    ensure!(!is_directory || found.len() == 1, "{} holds {} AOF manifests: name a file", path.display(), found.len());
    let read = |path: PathBuf| {
        let manifest = Manifest::parse(&fs::read(&path)?).with_context(|| format!("cannot read {}", path.display()))?;
        Ok((path, manifest))
    };
    found.pop().map(read).transpose()
}

fn check_file(path: &Path) -> anyhow::Result<Option<Break>> {
    let mut file = BufReader::with_capacity(1 << 18, File::open(path)?);
    let is_rdb = path.extension().is_some_and(|extension| extension == "rdb");
    let keys = if is_rdb || log_file::starts_with_snapshot(&mut file)? { check_snapshot(&mut file)? } else { 0 };
    let mut log = LogFile::new(&mut file)?;
    let mut tally = Tally::default();
    let ending = loop {
        match (log.read_piece(&mut tally), tally.unknown.take()) {
            (_, Some(reason)) => return Ok(Some(Break { offset: log.offset, reason, is_torn: false })),
            (read, None) => match read? {
                (_, Some(ending)) => break ending,
                (_, None) => continue,
            },
        }
    };
    let (reason, is_torn) = match ending {
        Ending::Whole => {
            println!(
                "{}: sound, with {} and {}",
                path.display(),
                counted(keys, "key"),
                counted(tally.commands, "command")
            );
            return Ok(None);
        }
        Ending::Torn { .. } => (format!("it ends in the middle of a write at byte {}", log.offset), true),
        Ending::Damaged { at: 0, .. } => bail!("it is neither an RDB file nor an AOF"),
        Ending::Damaged { at, fault } => (format!("it is damaged at byte {at}: {fault}"), false),
    };
    Ok(Some(Break { offset: log.offset, reason, is_torn }))
}

fn check_snapshot(file: &mut BufReader<File>) -> anyhow::Result<u64> {
    let mut decoder = Decoder::new();
    let mut keys = 0;
    while !decoder.is_finished() {
        let bytes = file.fill_buf()?;
        if bytes.is_empty() {
            decoder.end_of_input();
        }
        decoder.feed(bytes);
        while let Some(item) = decoder.next_item()? {
            if let Item::Key { key, value, .. } = item {
                let built = to_entry(&key, &value, None, &Default::default());
                built.map_err(|fault| anyhow!("the key '{}': {fault}", excerpt(&key)))?;
                keys += 1;
            }
        }
        let used = bytes.len() - decoder.remainder().len();
        file.consume(used);
    }
    Ok(keys)
}

fn count_commands(unit: Unit) -> anyhow::Result<u64> {
    let Unit::Commands(mut rest) = unit else { return Ok(0) };
    let mut parser = RequestParser::default();
    let mut count = 0;
    while let Ok(Some(length)) = parser.parse(rest, &Limits::LOG) {
        let args: ArgList = parser.arguments(rest).collect();
        check_logged(&args).map_err(|fault| anyhow!(fault))?;
        rest = &rest[length..];
        count += 1;
    }
    Ok(count)
}

/// Later files leave the manifest first, so that an interrupted repair never joins them to a cut file.
fn repair(file: &Path, offset: u64, manifest: Option<(PathBuf, Manifest)>, index: usize) -> anyhow::Result<()> {
    let keep = |path: &Path| {
        let copy =
            log_file::keep_copy(path, 0, "original").with_context(|| format!("cannot copy {}", path.display()))?;
        anyhow::Ok(println!("Kept {} as {}", path.display(), copy.display()))
    };
    keep(file)?;
    if let Some((path, mut manifest)) = manifest {
        keep(&path)?;
        let dropped = manifest.increments.split_off(index + 1 - usize::from(manifest.base.is_some()));
        let dropped: Vec<_> = dropped.iter().map(|later| path.with_file_name(&later.name)).collect();
        dropped.iter().filter(|later| later.exists()).try_for_each(|later| keep(later))?;
        replace_file(&path, manifest.to_string().as_bytes())?;
        dropped.iter().for_each(|later| _ = fs::remove_file(later));
    }
    Ok(log_file::cut(file, offset)?)
}
