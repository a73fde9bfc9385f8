//! An archive's objects, with their names: its history is loaded, restores are planned, and its log is read.
//!
//! An input is objects, each after [`SEPARATOR`]: a name, a line end, and content. The content is given a sound
//! envelope, or hardly any change would get past the checksum. After [`AS_IT_IS`] it gets none.

use crate::samples;
use russet_archive::{Archive, Result, Target, Time};
use russet_format::rdb::Checksum;
use std::{fs, path::Path, sync::LazyLock};
use tokio::runtime::{Builder, Runtime};

const SEPARATOR: &[u8] = b"\n@@";
const AS_IT_IS: &str = "!";
const SKIPPABLE: [u8; 8] = [0x50, 0x2a, 0x4d, 0x18, 8, 0, 0, 0];
const DEPLOYMENT: &str = "shop";
const FOLDER: &str = "v1/shop/";

static RUNTIME: LazyLock<Runtime> = LazyLock::new(|| Builder::new_current_thread().enable_all().build().unwrap());

/// As docs/archive-format.md describes it.
fn sealed(name: &str, content: &[u8]) -> Vec<u8> {
    let body = [&SKIPPABLE[..], b"russet\x01\x00", &zstd::bulk::compress(content, 1).unwrap()].concat();
    let checksum = Checksum::of(&[&body, name.as_bytes()].concat());
    [&body[..], &SKIPPABLE, &checksum.to_le_bytes()].concat()
}

fn write_object(root: &Path, object: &[u8]) -> Option<()> {
    let end = object.iter().position(|byte| *byte == b'\n')?;
    let line = str::from_utf8(&object[..end]).ok().filter(|line| !line.contains(".."))?;
    let name = format!("{FOLDER}{}", line.trim_start_matches(AS_IT_IS));
    let content = &object[end + 1..];
    let path = root.join(&name);
    fs::create_dir_all(path.parent()?).ok()?;
    fs::write(path, if line.starts_with(AS_IT_IS) { content.to_vec() } else { sealed(&name, content) }).ok()
}

async fn read(root: &Path) -> Result<bool> {
    let archive = Archive::open(&root.to_string_lossy()).await?;
    _ = archive.spec(DEPLOYMENT, Time::MAX).await;
    let history = archive.history(DEPLOYMENT).await?;
    let is_restorable = history.plan(&Target::Latest, &[]).is_ok();
    for window in history.windows() {
        _ = history.plan(&Target::Time(window.from), &[]);
        _ = history.plan(&Target::Time(window.to), &[]);
    }
    for backup in history.backups() {
        _ = history.plan(&Target::Backup(backup.id.clone()), &[]);
    }
    let mut writes = archive.writes(DEPLOYMENT, Time(0), Time::MAX).await?;
    while let Some(write) = writes.next().await? {
        _ = history.plan(&Target::Before(write.position), &[]);
        _ = history.plan(&Target::Latest, &[write.position]);
    }
    Ok(is_restorable)
}

pub fn run(input: &[u8]) -> bool {
    let root = tempfile::tempdir().unwrap();
    let starts: Vec<_> =
        (0..input.len()).filter(|at| input[*at..].starts_with(SEPARATOR)).chain([input.len()]).collect();
    for pair in starts.windows(2) {
        write_object(root.path(), &input[pair[0] + SEPARATOR.len()..pair[1]]);
    }
    RUNTIME.block_on(read(root.path())).unwrap_or(false)
}

pub fn seeds() -> Vec<Vec<u8>> {
    let mut archives: Vec<(String, [Vec<u8>; 2])> = Vec::new();
    for path in samples::paths_under(samples::ARCHIVED) {
        let text = path.to_string_lossy();
        let Some((release, name)) = text.split_once(&format!("/archive/{FOLDER}")) else { continue };
        if archives.last().is_none_or(|(last, _)| last != release) {
            archives.push((release.into(), Default::default()));
        }
        let [opened, stored] = &mut archives.last_mut().unwrap().1;
        let bytes = fs::read(&path).unwrap();
        // No snapshot is read here.
        let content = if name.ends_with(".rdb.zst") { Vec::new() } else { zstd::decode_all(&bytes[..]).unwrap() };
        opened.extend([SEPARATOR, name.as_bytes(), b"\n", &content].concat());
        stored.extend([SEPARATOR, AS_IT_IS.as_bytes(), name.as_bytes(), b"\n", &bytes].concat());
    }
    archives.into_iter().flat_map(|(_, inputs)| inputs).collect()
}
