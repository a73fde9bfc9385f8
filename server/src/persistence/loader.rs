//! Putting an RDB's keys into the keyspace as its bytes arrive.

use super::{Intake, values::to_entry};
use crate::{
    args::{excerpt, text},
    engine::Engine,
    replication::Position,
};
use anyhow::{anyhow, bail};
use russet_format::rdb::{Decoder, Item, MODULE_AUX};
use russet_store::{AccessPolicy, Entry, Keyspace};
use std::{collections::HashMap, fs::File, io::Read, path::Path, time::Duration};

/// Enough of a file for its auxiliary fields.
const HEAD_LENGTH: u64 = 256 * 1024;
/// The auxiliary fields that the server reads back.
const KEPT_FIELDS: [&str; 8] = [
    "ctime",
    "repl-id",
    "repl-offset",
    "repl-stream-db",
    "russet-position",
    "russet-time",
    "russet-deployment",
    "russet-holdings",
];

#[derive(Default)]
pub struct Loader {
    pub decoder: Decoder,
    pub origin: Origin,
    batch: Batch,
}

/// Keys of one database that go in together, so that their buckets come from memory together.
#[derive(Default)]
struct Batch {
    db: usize,
    entries: Vec<Entry>,
    /// How many keys each database is said to end up with.
    sizes: Vec<usize>,
}

impl Batch {
    fn store(&mut self, cx: &mut Engine, merge: bool) -> anyhow::Result<()> {
        let expected = self.sizes.get(self.db).copied().unwrap_or(0);
        match cx.db.within(self.db, |keyspace| keyspace.load(&mut self.entries, expected)) {
            Some(key) if !merge => bail!("the data holds the key {} twice", cx.loggable(&key)),
            _ => Ok(()),
        }
    }
}

/// What a snapshot says of where it came from.
#[derive(Default)]
pub struct Origin(HashMap<&'static str, String>);

impl Origin {
    /// Reads a file's first fields, and none of its data.
    pub fn of_file(path: &Path) -> anyhow::Result<Self> {
        let (mut head, mut decoder, mut origin) = (Vec::new(), Decoder::new(), Self::default());
        File::open(path)?.take(HEAD_LENGTH).read_to_end(&mut head)?;
        decoder.feed(&head);
        while let Ok(Some(Item::Aux { name, value })) = decoder.next_item() {
            origin.note(&name, &value);
        }
        Ok(origin)
    }

    fn note(&mut self, name: &[u8], value: &[u8]) {
        let kept = KEPT_FIELDS.into_iter().find(|kept| kept.as_bytes() == name);
        self.0.extend(kept.map(|name| (name, text(value).into_owned())));
    }

    pub fn field(&self, name: &str) -> Option<&str> {
        debug_assert!(KEPT_FIELDS.contains(&name), "{name} is not kept");
        self.0.get(name).map(String::as_str)
    }

    pub fn position(&self) -> Option<Position> {
        let stock = || Some(format!("{}:{}", self.field("repl-id")?, self.field("repl-offset")?));
        self.field("russet-position").map(str::to_owned).or_else(stock)?.parse().ok()
    }

    pub fn number(&self, name: &str) -> u64 {
        self.field(name).and_then(|number| number.parse().ok()).unwrap_or(0)
    }
}

impl Loader {
    /// Loads what these bytes complete. `wanted` picks keys; with `merge`, one may replace a key that is there.
    pub fn feed(
        &mut self,
        cx: &mut Engine,
        bytes: &[u8],
        merge: bool,
        wanted: impl Fn(&[u8]) -> bool,
    ) -> anyhow::Result<()> {
        self.decoder.feed(bytes);
        // The caller knows whose data it wants.
        let intake = Intake::new(&cx.settings, true);
        while let Some(item) = self.decoder.next_item()? {
            if !matches!(&item, Item::Key { key, .. } if !wanted(key)) {
                intake.check(&item)?;
            }
            match item {
                Item::Aux { name, value } if *name == *MODULE_AUX => {
                    log::warn!("The module type {} has data beside the keys, which is left out", excerpt(&value))
                }
                // Redis 6 keeps its scripts here, for the EVALSHA that its log may hold.
                Item::Aux { name, value } if *name == *b"lua" => _ = cx.load_script(&value, true),
                Item::Aux { name, value } => self.origin.note(&name, &value),
                Item::Function(source) => cx
                    .load_library(&source)
                    .map_err(|fault| anyhow!("cannot load a function library: {}", cx.loggable_error(&fault)))?,
                Item::Size { db, keys } => {
                    self.batch.sizes.resize(cx.db.database_count(), 0);
                    if let Some(size) = self.batch.sizes.get_mut(db as usize) {
                        *size = cx.db.size(db as usize).keys.saturating_add(keys as usize);
                    }
                }
                Item::Key { db, key, expires_at, idle, frequency, value } if wanted(&key) => {
                    let entry = to_entry(&key, &value, expires_at, &cx.db.limits);
                    let mut entry =
                        entry.map_err(|fault| anyhow!("cannot load the key {}: {fault}", cx.loggable(&key)))?;
                    entry.set_access(cx.access_from(idle, frequency));
                    if self.batch.db != db as usize || self.batch.entries.len() == Keyspace::PREFETCH_BATCH {
                        self.batch.store(cx, merge)?;
                        self.batch.db = db as usize;
                    }
                    self.batch.entries.push(entry);
                    if cx.settings.key_load_micros > 0 {
                        cx.breathe(Duration::ZERO);
                        std::thread::sleep(Duration::from_micros(cx.settings.key_load_micros));
                    }
                }
                Item::Key { .. } | Item::End => {}
            }
        }
        self.batch.store(cx, merge)
    }
}

impl Engine {
    /// An entry's access bits from the idle seconds or the frequency that came with it, whichever the policy uses.
    pub fn access_from(&self, idle: Option<u64>, frequency: Option<u8>) -> u32 {
        let access = match self.db.access {
            AccessPolicy::Recency => {
                idle.map(|seconds| AccessPolicy::used_at(self.db.now.saturating_sub(seconds.saturating_mul(1000))))
            }
            AccessPolicy::Frequency { .. } => frequency.map(|count| AccessPolicy::counted(count, self.db.now)),
        };
        access.unwrap_or(self.db.access.fresh(self.db.now))
    }
}
