//! A user's own RDB or AOF files as the source of a restore.

use std::time::Duration;

use russet_format::{
    aof::Manifest,
    rdb::{Checksum, Decoder, Item, encode},
};

use super::{
    Restorer,
    replay::{Part, Replay},
    shard_files::check_one_cluster,
};
use crate::{Archive, Error, Plan, Result, Source, Time};

const FILE_ENDINGS: [&str; 3] = [".rdb", ".aof", ".manifest"];
const AOF_DIRECTORY: &str = "appendonlydir";
const MAX_MANIFEST: usize = 1 << 20;
/// An RDB file that was last written this long after its snapshot began is a copy.
const LONGEST_SAVE: Duration = Duration::from_secs(600);

/// The plan for an RDB file, an AOF, or a folder with an AOF or with a cluster's RDB files. `None` for an archive.
pub async fn plan_files(location: &str, as_of: Option<Time>) -> Result<Option<(Archive, Plan)>> {
    let path = std::path::Path::new(location);
    let is_file = path.is_file() || (!path.is_dir() && FILE_ENDINGS.iter().any(|ending| location.ends_with(ending)));
    let (folder, file) = match location.rsplit_once('/') {
        _ if !is_file => (location, None),
        Some((folder, file)) => (&location[..folder.len() + 1], Some(file)),
        None => (".", Some(location)),
    };
    let archive = Archive::open_as_of(folder, as_of).await?;
    let names = match file {
        Some(file) => vec![file.to_string()],
        None => candidates(&archive).await?,
    };
    let mut sources = Vec::new();
    for name in names {
        let files = if name.ends_with(".manifest") { listed_in(&archive, &name).await? } else { vec![name.clone()] };
        for file in &files {
            archive.store.download(file).await?;
        }
        sources.push(Source::of_files(&name, files));
    }
    Ok((!sources.is_empty()).then(|| (archive, Plan { deployment: location.into(), sources })))
}

/// The one AOF of a folder, or its RDB files.
async fn candidates(archive: &Archive) -> Result<Vec<String>> {
    if !archive.deployments().await?.is_empty() {
        return Ok(Vec::new());
    }
    let mut names = archive.names("").await?;
    if archive.folders("").await?.iter().any(|name| name == AOF_DIRECTORY) {
        let inner = archive.names(&format!("{AOF_DIRECTORY}/")).await?;
        names
            .extend(inner.into_iter().filter(|it| it.ends_with(".manifest")).map(|it| format!("{AOF_DIRECTORY}/{it}")));
    }
    let ending_in = |ending: &str| names.iter().filter(|name| name.ends_with(ending)).cloned().collect::<Vec<_>>();
    let mut snapshots = ending_in(".rdb");
    let logs = Some(ending_in(".manifest")).filter(|found| !found.is_empty()).unwrap_or_else(|| ending_in(".aof"));
    match &logs[..] {
        [] if snapshots.len() > 1 => check_one_cluster(archive, &snapshots).await.map(|()| snapshots),
        [] => Ok(snapshots),
        [log] => {
            let files = if log.ends_with(".manifest") { listed_in(archive, log).await? } else { logs.clone() };
            snapshots.retain(|name| !files.contains(name) && !name.ends_with(".base.rdb"));
            check_aof_is_newest(archive, log, &files, &snapshots).await.map(|()| logs)
        }
        _ => Err(Error::Usage(format!("{} holds several AOF files\nhelp: name the manifest", archive.location()))),
    }
}

/// An AOF that was turned off stays on disk, so it is preferred to an RDB file only if it was written later.
async fn check_aof_is_newest(archive: &Archive, aof: &str, files: &[String], snapshots: &[String]) -> Result<()> {
    let mut appended = None;
    for file in files {
        appended = appended.max(archive.store.download(file).await?.modified().await);
    }
    for name in snapshots {
        let mut download = archive.store.download(name).await?;
        let mut head = Vec::new();
        download.read(&mut head).await?;
        let saved = download.modified().await;
        let is_copy = saved.zip(snapshot_time(&head)).is_some_and(|(saved, began)| saved.since(began) > LONGEST_SAVE);
        if is_copy || saved > appended || saved.is_none() {
            let (aof, rdb) = (archive.store.locate(aof), archive.store.locate(name));
            return Err(Error::Usage(format!("{rdb} may be newer than the AOF {aof}\nhelp: name the one to restore")));
        }
    }
    Ok(())
}

fn snapshot_time(head: &[u8]) -> Option<Time> {
    let mut decoder = Decoder::new();
    decoder.feed(head);
    while let Ok(Some(Item::Aux { name, value })) = decoder.next_item() {
        if *name == *b"ctime" {
            return Some(Time(str::from_utf8(&value).ok()?.parse::<u64>().ok()?.saturating_mul(1000)));
        }
    }
    None
}

async fn listed_in(archive: &Archive, name: &str) -> Result<Vec<String>> {
    let (mut download, mut text) = (archive.store.download(name).await?, Vec::new());
    while text.len() <= MAX_MANIFEST && download.read(&mut text).await? {}
    let damaged = |error| Error::Damaged { object: archive.store.locate(name), problem: format!("{error}") };
    let folder = name.rsplit_once('/').map(|(folder, _)| format!("{folder}/")).unwrap_or_default();
    Ok(Manifest::parse(&text).map_err(damaged)?.files().map(|file| folder.clone() + &file.name).collect())
}

impl Restorer {
    pub(super) async fn send_files(&self, files: &[String], replay: &mut Replay) -> Result<()> {
        for (index, name) in files.iter().enumerate() {
            let sent = async { self.send_file(name, index == 0, replay).await.and(replay.settle().await) }.await;
            sent.map_err(|error| {
                let help = "`russet server check` says what is wrong with a file, and repairs an AOF";
                Error::Restore(format!("cannot restore {}: {error}\nhelp: {help}", self.archive.store.locate(name)))
            })?;
        }
        Ok(())
    }

    /// The first file may be a snapshot, commands, or one and then the other.
    async fn send_file(&self, name: &str, is_first: bool, replay: &mut Replay) -> Result<()> {
        let (mut download, mut bytes) = (self.archive.store.download(name).await?, Vec::new());
        while bytes.len() < 6 && download.read(&mut bytes).await? {}
        let is_snapshot =
            is_first && (name.ends_with(".rdb") || bytes.starts_with(b"REDIS") || bytes.starts_with(b"VALKEY"));
        if is_first && !is_snapshot {
            let mut empty = Vec::new();
            encode::header(&mut empty, encode::BASE_VERSION);
            encode::footer(&mut empty, Checksum::default());
            replay.write(Part::Snapshot, &empty).await?;
        }
        // Only an AOF needs decoding here, to find where its snapshot ends.
        let mut preamble = (is_snapshot && !name.ends_with(".rdb")).then(Decoder::new);
        while !bytes.is_empty() || download.read(&mut bytes).await? {
            let snapshot_length = match &mut preamble {
                Some(decoder) if decoder.is_finished() => 0,
                Some(decoder) => {
                    decoder.feed(&bytes);
                    while decoder.next_item().map_err(|error| Error::Restore(error.to_string()))?.is_some() {}
                    bytes.len() - decoder.remainder().len()
                }
                None => usize::from(is_snapshot) * bytes.len(),
            };
            let (snapshot, log) = bytes.split_at(snapshot_length);
            for (part, bytes) in
                [(Part::Snapshot, snapshot), (Part::Log, log)].into_iter().filter(|it| !it.1.is_empty())
            {
                replay.write(part, bytes).await?;
            }
            self.advance(std::mem::take(&mut bytes).len());
        }
        Ok(())
    }
}
