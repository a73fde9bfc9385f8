//! Whether several RDB files are the shards of exactly one cluster, and so may be merged.

use russet_format::rdb::{Decoder, Item};
use russet_protocol::snapshot_field;
use russet_resp::{SLOT_COUNT, SlotSet, key_slot};

use crate::{Archive, Error, Result, plain_file::PlainFile};

/// What a file's auxiliary fields, and the start of its first database, fit in.
const HEAD_LENGTH: usize = 1 << 20;
/// The record with which Redis 7.4 and later begin each slot of a cluster's file.
const SLOT_INFO: u8 = 0xf4;
/// How `russet restore --to-rdb` names them, and how a user vouches for others.
const SHARD_PREFIX: &str = "shard-";
/// A pattern of slots that chance would give less often than this is no chance.
const UNLIKELY: f64 = 1e-9;

#[derive(Default)]
struct ShardFile {
    name: String,
    /// The slots that it has keys in.
    used: SlotSet,
    /// The slots that it says it owns, as Russet's do.
    owned: Option<SlotSet>,
    says_cluster: bool,
    has_other_databases: bool,
    replication_id: Option<Vec<u8>>,
}

pub async fn check_one_cluster(archive: &Archive, names: &[String]) -> Result<()> {
    let mut files = Vec::new();
    for name in names {
        files.push(read(archive, name).await?);
    }
    let Some(problem) = problem_with(&files) else { return Ok(()) };
    Err(Error::Usage(format!(
        "{} holds several RDB files that do not make up exactly one cluster: {problem}\n\
         help: name one file, or a folder with one file for each shard. Files that cannot show that they are a \
         cluster's are merged if they are named {SHARD_PREFIX}NAME.rdb",
        archive.location()
    )))
}

async fn read(archive: &Archive, name: &str) -> Result<ShardFile> {
    let mut download = PlainFile::open(archive, name).await?;
    let mut file = ShardFile { name: name.into(), ..ShardFile::default() };
    let mut decoder = Decoder::new();
    let (mut head, mut bytes, mut first_database) = (Vec::new(), Vec::new(), None);
    let unreadable = |error| Error::Restore(format!("cannot read {}: {error}", archive.store.locate(name)));
    while download.read(&mut bytes).await? {
        head.extend_from_slice(&bytes[..bytes.len().min(HEAD_LENGTH - head.len())]);
        decoder.feed(&std::mem::take(&mut bytes));
        while let Some(item) = decoder.next_item().map_err(unreadable)? {
            match item {
                Item::Key { db, key, .. } => {
                    file.used.insert(key_slot(&key));
                    file.has_other_databases |= db != 0;
                }
                Item::Aux { name, value } => match &name[..] {
                    name if name == snapshot_field::SLOTS.as_bytes() => {
                        file.owned = str::from_utf8(&value).ok().and_then(|text| text.parse().ok())
                    }
                    b"slot-info" => file.says_cluster = true,
                    b"repl-id" => file.replication_id = Some(value.into()),
                    _ => {}
                },
                Item::Size { .. } => _ = first_database.get_or_insert(decoder.offset() as usize),
                _ => {}
            }
        }
    }
    file.says_cluster |= first_database.and_then(|offset| head.get(offset)) == Some(&SLOT_INFO);
    Ok(file)
}

fn problem_with(files: &[ShardFile]) -> Option<String> {
    let slots = |file: &'_ ShardFile| file.owned.clone().unwrap_or_else(|| file.used.clone());
    for (index, file) in files.iter().enumerate() {
        if file.has_other_databases && !file.says_cluster && file.owned.is_none() {
            return Some(format!("{} has keys outside database 0", file.name));
        }
        for earlier in &files[..index] {
            if file.replication_id.is_some() && file.replication_id == earlier.replication_id {
                return Some(format!("{} and {} are of the same server", earlier.name, file.name));
            } else if let Some(slot) = slots(file).intersection(&slots(earlier)).iter().next() {
                return Some(format!("{} and {} both have slot {slot}", earlier.name, file.name));
            }
        }
    }
    let all = files.iter().fold(SlotSet::default(), |all, file| all.union(&slots(file)));
    let missing = SlotSet::all().difference(&all);
    if files.iter().all(|file| file.owned.is_some()) {
        return (!missing.is_empty()).then(|| format!("none has slots {missing}"));
    }
    let widest = missing.ranges().into_iter().max_by_key(|range| range.len());
    if let Some(gap) = widest.filter(|gap| chance_of_gap(gap.len(), all.len()) < UNLIKELY) {
        return Some(format!("none has a key in slots {} to {}, so a shard is missing", gap.start(), gap.end()));
    }
    let is_shown = |file: &&ShardFile| file.says_cluster || file.name.starts_with(SHARD_PREFIX) || file.owned.is_some();
    // An empty shard's file has no slot to say it in.
    let unshown =
        files.iter().find(|file| !is_shown(file) && (!file.used.is_empty() || !files.iter().any(|it| is_shown(&it))));
    unshown
        .filter(|_| !are_in_ranges(files, &all))
        .map(|file| format!("{} does not show that it is a shard's", file.name))
}

/// That `used` slots, drawn at random, leave some gap this wide.
fn chance_of_gap(width: usize, used: usize) -> f64 {
    (used + 1) as f64 * (1.0 - width as f64 / SLOT_COUNT as f64).powi(used as i32)
}

/// Whether each file's many keys keep to a few ranges of slots, as those of separate servers would not.
fn are_in_ranges(files: &[ShardFile], all: &SlotSet) -> bool {
    const ENOUGH_SLOTS: usize = 30;
    let owners: Vec<_> = all.iter().map(|slot| files.iter().position(|file| file.used.contains(slot))).collect();
    let changes = owners.windows(2).filter(|pair| pair[0] != pair[1]).count();
    let fewest = files.iter().map(|file| file.used.len()).min().unwrap_or(0);
    fewest >= ENOUGH_SLOTS && changes < files.len() + fewest / 4
}
