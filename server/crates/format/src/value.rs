//! A key's value as plain data, whatever encoding it was stored in. Times are Unix milliseconds.

use std::{borrow::Cow, fmt, ops::RangeInclusive};

pub type Bytes<'a> = Cow<'a, [u8]>;

/// Members and fields come in stored order. A damaged file may repeat one, which whoever builds the table will see.
#[derive(Clone, Debug, PartialEq)]
pub enum Value<'a> {
    String(Bytes<'a>),
    List(Vec<Bytes<'a>>),
    Set(Vec<Bytes<'a>>),
    /// No score is NaN.
    SortedSet(Vec<(Bytes<'a>, f64)>),
    Hash(Vec<HashField<'a>>),
    Stream(Stream<'a>),
    Bloom(Bloom<'a>),
    Array(Array<'a>),
    Json(russet_json::Value),
}

impl Value<'_> {
    /// Whether this is a collection with nothing in it, which a keyspace never holds.
    pub fn is_void(&self) -> bool {
        match self {
            Self::String(_) | Self::Stream(_) | Self::Bloom(_) | Self::Json(_) => false,
            Self::Array(array) => array.items.is_empty(),
            Self::List(items) | Self::Set(items) => items.is_empty(),
            Self::SortedSet(members) => members.is_empty(),
            Self::Hash(fields) => fields.is_empty(),
        }
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Array<'a> {
    /// Each with its index, which is never `u64::MAX`.
    pub items: Vec<(u64, Bytes<'a>)>,
    /// Where ARINSERT or ARRING last wrote.
    pub cursor: Option<u64>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct HashField<'a> {
    pub field: Bytes<'a>,
    pub value: Bytes<'a>,
    pub expires_at: Option<u64>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Stream<'a> {
    /// In ascending order of id.
    pub entries: Vec<StreamEntry<'a>>,
    pub metadata: StreamMetadata<'a>,
}

/// All of a stream but its entries.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct StreamMetadata<'a> {
    pub last_id: StreamId,
    pub first_id: StreamId,
    pub max_deleted_id: StreamId,
    pub entries_added: u64,
    pub groups: Vec<ConsumerGroup<'a>>,
    /// `None` for a stream that has never had an idempotent producer, nor been set up for one.
    pub producers: Option<Producers<'a>>,
}

/// What a stream remembers of XADD's IDMP and IDMPAUTO.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Producers<'a> {
    pub seconds: u64,
    /// For each producer.
    pub most_ids: u64,
    pub known: Vec<Producer<'a>>,
    pub added: u64,
    pub duplicates: u64,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Producer<'a> {
    pub name: Bytes<'a>,
    /// Its own ids with those of their entries, oldest first.
    pub ids: Vec<(Bytes<'a>, StreamId)>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct StreamId {
    pub ms: u64,
    pub sequence: u64,
}

impl StreamId {
    pub const MAX: Self = Self { ms: u64::MAX, sequence: u64::MAX };
    pub const ALL: RangeInclusive<Self> = Self { ms: 0, sequence: 0 }..=Self::MAX;

    pub fn next(self) -> Option<Self> {
        u128::from_be_bytes(self.to_be_bytes()).checked_add(1).map(|both| Self::from_be_bytes(both.to_be_bytes()))
    }

    pub fn previous(self) -> Option<Self> {
        u128::from_be_bytes(self.to_be_bytes()).checked_sub(1).map(|both| Self::from_be_bytes(both.to_be_bytes()))
    }

    pub fn to_be_bytes(self) -> [u8; 16] {
        (u128::from(self.ms) << 64 | u128::from(self.sequence)).to_be_bytes()
    }

    pub fn from_be_bytes(bytes: [u8; 16]) -> Self {
        let both = u128::from_be_bytes(bytes);
        Self { ms: (both >> 64) as u64, sequence: both as u64 }
    }
}

impl fmt::Display for StreamId {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{}-{}", self.ms, self.sequence)
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct StreamEntry<'a> {
    pub id: StreamId,
    pub fields: Vec<(Bytes<'a>, Bytes<'a>)>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ConsumerGroup<'a> {
    pub name: Bytes<'a>,
    pub last_delivered_id: StreamId,
    /// `None` when it is not known.
    pub entries_read: Option<u64>,
    /// Exactly one consumer lists each of these.
    pub pending: Vec<PendingEntry>,
    pub consumers: Vec<Consumer<'a>>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct PendingEntry {
    pub id: StreamId,
    pub delivered_at: u64,
    pub deliveries: u64,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Consumer<'a> {
    pub name: Bytes<'a>,
    pub seen_at: u64,
    /// `None` when it has never read or claimed an entry.
    pub active_at: Option<u64>,
    pub pending: Vec<StreamId>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Bloom<'a> {
    pub family: BloomFamily,
    pub expansion: u32,
    pub scales: bool,
    /// At least one, each with its bits.
    pub layers: Vec<(BloomShape, Bytes<'a>)>,
}

/// Redis and Valkey pick other bits for an item, so a filter can never pass from one family to the other.
#[derive(Clone, Debug, Default, PartialEq)]
pub enum BloomFamily {
    #[default]
    Redis,
    Valkey(Box<ValkeyBloom>),
}

#[derive(Clone, Debug, PartialEq)]
pub struct ValkeyBloom {
    /// Of the first layer.
    pub error: f64,
    /// Each layer has this part of the error of the one before.
    pub tightening: f64,
    pub seed: [u8; 32],
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct BloomShape {
    pub capacity: u64,
    pub items: u64,
    pub error: f64,
    pub bits_per_item: f64,
    pub hashes: u32,
    pub bytes: u64,
    /// Unless it is zero, only the first 2 to this power of the bits are used.
    pub power: u8,
}
