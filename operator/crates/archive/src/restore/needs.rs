//! What data needs of the server that is to hold it, and whether a server has that.

use russet_format::{
    BloomFamily, Value,
    rdb::{Item, encode},
};
use std::collections::BTreeMap;

use russet_resp::{SLOT_COUNT, SlotSet, key_slot};

use crate::printable;

/// What a key takes beside its name and its value: on Russet, and on a stock server.
const RUSSET_KEY_OVERHEAD: u64 = 10;
const STOCK_KEY_OVERHEAD: u64 = 32;
/// A collection of up to this many items is packed, and takes less than its plain form.
const MOST_PACKED: usize = 128;
/// At the least, for an item of a larger set, hash or sorted set.
const ITEM_OVERHEAD: u64 = 12;

#[derive(Clone, Copy, Default)]
struct Load {
    keys: u64,
    bytes: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Feature {
    FieldExpiry,
    Arrays,
    Json,
    RedisBloom,
    ValkeyBloom,
}

impl Feature {
    fn of(value: &Value<'_>) -> Option<Self> {
        match value {
            Value::Hash(fields) if fields.iter().any(|field| field.expires_at.is_some()) => Some(Self::FieldExpiry),
            Value::Array(_) => Some(Self::Arrays),
            Value::Json(_) => Some(Self::Json),
            Value::Bloom(filter) if filter.family == BloomFamily::Redis => Some(Self::RedisBloom),
            Value::Bloom(_) => Some(Self::ValkeyBloom),
            _ => None,
        }
    }

    /// A command that a server has if it has this.
    pub fn probe(self, key: &str) -> Vec<&str> {
        match self {
            Self::FieldExpiry => vec!["HPEXPIREAT", key, "1", "FIELDS", "1", ""],
            Self::Arrays => vec!["ARSET", key, "0", ""],
            Self::Json => vec!["JSON.SET", key, "$", "0"],
            Self::RedisBloom => vec!["BF.LOADCHUNK", key, "1", ""],
            Self::ValkeyBloom => vec!["BF.LOAD", key, ""],
        }
    }
}

pub struct Needs {
    by_slot: Vec<Load>,
    /// The largest payload's length, and its key.
    pub largest: (u64, String),
    pub highest_db: u32,
    /// What not every server has, each with a key that needs it.
    pub features: BTreeMap<Feature, String>,
    /// The source code of each function library.
    pub libraries: Vec<Vec<u8>>,
    encoded: Vec<u8>,
}

/// What a server says of its limits.
pub struct Limits {
    pub is_russet: bool,
    pub largest_argument: u64,
    /// Zero is no limit.
    pub max_memory: u64,
    /// What stays in use whatever the restore does.
    pub memory_in_use: u64,
}

fn memory_of(value: &Value<'_>, plain: u64) -> u64 {
    let items = match value {
        Value::String(_) | Value::Bloom(_) | Value::Json(_) => return plain,
        Value::List(_) | Value::Stream(_) | Value::Array(_) => 0,
        Value::Set(members) => members.len(),
        Value::SortedSet(members) => members.len(),
        Value::Hash(fields) => fields.len(),
    };
    if items <= MOST_PACKED { plain * 3 / 4 } else { plain + items as u64 * ITEM_OVERHEAD }
}

pub fn mebibytes(bytes: u64) -> String {
    format!("{:.1} MiB", bytes as f64 / f64::from(1 << 20))
}

impl Needs {
    pub fn new() -> Self {
        Self {
            by_slot: vec![Load::default(); SLOT_COUNT],
            largest: Default::default(),
            highest_db: 0,
            features: BTreeMap::new(),
            libraries: Vec::new(),
            encoded: Vec::new(),
        }
    }

    pub fn add(&mut self, item: Item<'_>) {
        if let Item::Function(code) = &item
            && !self.libraries.iter().any(|known| *known == **code)
        {
            self.libraries.push(code.to_vec());
        }
        let Item::Key { db, key, value, .. } = item else { return };
        if let Some(feature) = Feature::of(&value) {
            self.features.entry(feature).or_insert_with(|| printable(&key));
        }
        let plain = match &value {
            Value::String(bytes) => bytes.len() as u64,
            _ => {
                self.encoded.clear();
                encode::value(&mut self.encoded, encode::type_for(&value, u16::MAX), &value);
                self.encoded.len() as u64
            }
        };
        if plain > self.largest.0 {
            self.largest = (plain, printable(&key));
        }
        self.highest_db = self.highest_db.max(db);
        let load = &mut self.by_slot[usize::from(key_slot(&key))];
        load.keys += 1;
        load.bytes += key.len() as u64 + memory_of(&value, plain);
    }

    /// Why a server with these slots could not hold its share.
    pub fn obstacle(&self, limits: &Limits, slots: &SlotSet) -> Option<String> {
        self.size_obstacle(limits).or_else(|| self.memory_obstacle(limits, slots))
    }

    pub fn size_obstacle(&self, limits: &Limits) -> Option<String> {
        // A payload also has a type, a length, a version and a checksum.
        const FRAMING: u64 = 20;
        let (length, key) = &self.largest;
        (length + FRAMING > limits.largest_argument).then(|| {
            format!(
                "takes at most {} in one command, and the key {key} has {}\n\
                 help: raise proto-max-bulk-len and client-query-buffer-limit, or use --to-rdb",
                mebibytes(limits.largest_argument),
                mebibytes(*length)
            )
        })
    }

    fn memory_obstacle(&self, limits: &Limits, slots: &SlotSet) -> Option<String> {
        let overhead = if limits.is_russet { RUSSET_KEY_OVERHEAD } else { STOCK_KEY_OVERHEAD };
        let loads = slots.iter().map(|slot| self.by_slot[usize::from(slot)]);
        let needed: u64 = loads.map(|load| load.bytes + load.keys * overhead).sum();
        let room = limits.max_memory.saturating_sub(limits.memory_in_use);
        (limits.max_memory > 0 && needed > room).then(|| {
            format!(
                "has room for {} under its maxmemory of {}, and the data needs at least {}\n\
                 help: raise maxmemory, or restore fewer --keys",
                mebibytes(room),
                mebibytes(limits.max_memory),
                mebibytes(needed)
            )
        })
    }
}

/// Redis and Valkey store the expiry of hash fields in different ways, but have the same command for it.
pub fn take_field_expiry(value: &mut Value<'_>) -> Vec<(u64, Vec<u8>)> {
    let Value::Hash(fields) = value else { return Vec::new() };
    fields.iter_mut().filter_map(|one| Some((one.expires_at.take()?, one.field.to_vec()))).collect()
}
