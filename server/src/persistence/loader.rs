//! Putting an RDB's keys into the keyspace as its bytes arrive.

use super::values::to_entry;
use crate::{
    args::{excerpt, text},
    engine::Engine,
    replication::Position,
};
use anyhow::{anyhow, ensure};
use russet_format::rdb::{Decoder, Item};
use russet_store::AccessPolicy;
use std::{collections::HashMap, time::Duration};

/// The auxiliary fields that the server reads back.
const KEPT_FIELDS: [&str; 7] = [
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
}

/// What a snapshot says of where it came from.
#[derive(Default)]
pub struct Origin(HashMap<&'static str, String>);

impl Origin {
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
        wanted: impl Fn(&Origin, &[u8]) -> bool,
    ) -> anyhow::Result<()> {
        self.decoder.feed(bytes);
        while let Some(item) = self.decoder.next_item()? {
            match item {
                Item::Aux { name, value } => {
                    let kept = KEPT_FIELDS.into_iter().find(|kept| kept.as_bytes() == &*name);
                    self.origin.0.extend(kept.map(|name| (name, text(&value).into_owned())));
                }
                Item::Function(source) => {
                    cx.load_library(&source).map_err(|fault| anyhow!("cannot load a function library: {fault}"))?
                }
                Item::Key { db, key, expires_at, idle, frequency, value } if wanted(&self.origin, &key) => {
                    let count = cx.db.database_count();
                    ensure!(
                        (db as usize) < count,
                        "the data has keys in database {db}, and this server has {count} databases"
                    );
                    let entry = to_entry(&key, &value, expires_at, &cx.db.limits);
                    let mut entry =
                        entry.map_err(|fault| anyhow!("cannot load the key '{}': {fault}", excerpt(&key)))?;
                    entry.set_access(cx.access_from(idle, frequency));
                    let is_new = cx.db.within(db as usize, |db| db.load(entry));
                    ensure!(is_new || merge, "the data holds the key '{}' twice", excerpt(&key));
                    if cx.settings.key_load_micros > 0 {
                        cx.breathe(Duration::ZERO);
                        std::thread::sleep(Duration::from_micros(cx.settings.key_load_micros));
                    }
                }
                Item::Key { .. } | Item::End => {}
            }
        }
        Ok(())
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
