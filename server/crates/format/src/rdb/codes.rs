//! The numbers that the format assigns.

/// Redis and Valkey agree up to version 11, and give different meanings to the codes added since.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Dialect {
    Redis,
    Valkey,
}

impl Dialect {
    pub fn of_version(version: u16) -> Option<Self> {
        match version {
            1..=15 => Some(Self::Redis),
            VALKEY_VERSION => Some(Self::Valkey),
            _ => None,
        }
    }
}

pub const VALKEY_VERSION: u16 = 80;

/// An auxiliary field before a stream in Redis 7.0's form, with the consumers' active times that this form lacks.
pub const ACTIVE_TIMES: &[u8] = b"russet-active-times";

/// The same for its idempotent producers, as Redis 8.6 stores them.
pub const PRODUCERS: &[u8] = b"russet-producers";

pub mod opcode {
    /// The names of the fields that several hashes share.
    pub const HASH_TEMPLATE: u8 = 242;
    /// In Redis, a module's metadata for the next key. In Valkey, a slot import under way.
    pub const KEY_META_OR_SLOT_IMPORT: u8 = 243;
    pub const SLOT_INFO: u8 = 244;
    pub const FUNCTION: u8 = 245;
    pub const MODULE_AUX: u8 = 247;
    pub const IDLE: u8 = 248;
    pub const FREQUENCY: u8 = 249;
    pub const AUX: u8 = 250;
    pub const RESIZE_DB: u8 = 251;
    pub const EXPIRY_MS: u8 = 252;
    pub const EXPIRY_SECONDS: u8 = 253;
    pub const SELECT_DB: u8 = 254;
    pub const END: u8 = 255;
}

pub mod kind {
    pub const STRING: u8 = 0;
    pub const LIST: u8 = 1;
    pub const SET: u8 = 2;
    pub const ZSET_TEXT_SCORES: u8 = 3;
    pub const HASH: u8 = 4;
    pub const ZSET: u8 = 5;
    pub const MODULE_1: u8 = 6;
    pub const MODULE_2: u8 = 7;
    pub const HASH_ZIPMAP: u8 = 9;
    pub const LIST_ZIPLIST: u8 = 10;
    pub const SET_INTSET: u8 = 11;
    pub const ZSET_ZIPLIST: u8 = 12;
    pub const HASH_ZIPLIST: u8 = 13;
    pub const LIST_QUICKLIST_1: u8 = 14;
    pub const STREAM_1: u8 = 15;
    pub const HASH_LISTPACK: u8 = 16;
    pub const ZSET_LISTPACK: u8 = 17;
    pub const LIST_QUICKLIST_2: u8 = 18;
    pub const STREAM_2: u8 = 19;
    pub const SET_LISTPACK: u8 = 20;
    pub const STREAM_3: u8 = 21;
    pub const VALKEY_HASH_EXPIRING: u8 = 22;
    pub const HASH_EXPIRING: u8 = 24;
    pub const HASH_LISTPACK_EXPIRING: u8 = 25;
    pub const STREAM_4: u8 = 26;
    pub const STREAM_5: u8 = 27;
    pub const ARRAY: u8 = 28;
    pub const HASH_TEMPLATE_LISTPACK: u8 = 29;
    pub const HASH_TEMPLATE_LISTPACK_BY_ID: u8 = 30;
    pub const HASH_TEMPLATE_PLAIN: u8 = 31;
    pub const HASH_TEMPLATE_PLAIN_BY_ID: u8 = 32;
}

/// Flags of an entry in a stream's listpack.
pub mod entry_flag {
    pub const DELETED: i64 = 1;
    pub const SAME_FIELDS: i64 = 2;
}
