//! Putting an RDB's keys into the keyspace as its bytes arrive.

use super::{host::Host, intake::Intake, origin::Origin};
use crate::{core::Core, session::load_library};
use anyhow::{anyhow, bail};
use russet_commands::{
    args::excerpt,
    values::{access_from, to_entry},
};
use russet_format::rdb::{Decoder, Item, MODULE_AUX};
use russet_store::{Entry, Keyspace};
use std::time::Duration;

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
    fn expect(&mut self, keyspace: &Keyspace, db: usize, keys: usize) {
        self.sizes.resize(keyspace.database_count(), 0);
        if let Some(size) = self.sizes.get_mut(db) {
            *size = keyspace.size(db).keys.saturating_add(keys);
        }
    }

    #[inline]
    fn add(&mut self, core: &mut Core, db: usize, entry: Entry, merges: bool) -> anyhow::Result<()> {
        if self.db != db || self.entries.len() == Keyspace::PREFETCH_BATCH {
            self.store(core, merges)?;
            self.db = db;
        }
        Ok(self.entries.push(entry))
    }

    fn store(&mut self, core: &mut Core, merges: bool) -> anyhow::Result<()> {
        let expected = self.sizes.get(self.db).copied().unwrap_or(0);
        match core.db.within(self.db, |keyspace| keyspace.load(&mut self.entries, expected)) {
            Some(key) if !merges => bail!("the data holds the key {} twice", core.settings.loggable_key(&key)),
            _ => Ok(()),
        }
    }
}

impl Loader {
    /// Loads what these bytes complete. `wanted` picks keys; where it `merges`, one may replace a key that is there.
    pub fn feed(
        &mut self,
        host: &mut dyn Host,
        bytes: &[u8],
        merges: bool,
        wanted: impl Fn(&[u8]) -> bool,
    ) -> anyhow::Result<()> {
        self.decoder.feed(bytes);
        // The caller knows whose data it wants.
        let intake = Intake::new(&host.core().settings, true);
        while let Some(item) = self.decoder.next_item()? {
            if matches!(&item, Item::Key { key, .. } if !wanted(key)) {
                continue;
            }
            intake.check(&item)?;
            let (sessions, core) = host.sessions();
            match item {
                Item::Aux { name, value } if *name == *MODULE_AUX => {
                    tracing::warn!("The module type {} has data beside the keys, which is left out", excerpt(&value))
                }
                // Redis 6 keeps its scripts here, for the EVALSHA that its log may hold.
                Item::Aux { name, value } if *name == *b"lua" => _ = sessions.scripts.load(core, &value, true),
                Item::Aux { name, value } => self.origin.note(&name, &value),
                Item::Function(source) => load_library(host, &source).map_err(|fault| {
                    anyhow!("cannot load a function library: {}", host.core().settings.loggable_error(&fault))
                })?,
                Item::Size { db, keys } => self.batch.expect(&core.db, db as usize, keys as usize),
                Item::Key { db, key, expires_at, idle, frequency, value } => {
                    let mut entry = to_entry(&key, &value, expires_at, &core.db.limits).map_err(|fault| {
                        anyhow!("cannot load the key {}: {fault}", core.settings.loggable_key(&key))
                    })?;
                    entry.set_access(access_from(&core.db, idle, frequency));
                    self.batch.add(core, db as usize, entry, merges)?;
                    if let delay @ 1.. = core.settings.key_load_micros {
                        host.serve_others(Duration::ZERO);
                        std::thread::sleep(Duration::from_micros(delay));
                    }
                }
                Item::End => {}
            }
        }
        self.batch.store(host.core(), merges)
    }
}
