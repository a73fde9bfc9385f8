//! Writes RDB in small pieces, in the plain encodings that every peer loads.
//!
//! A file is [`header`], any [`aux`] and [`function`] records, each database's [`select_db`] and keys, and
//! [`footer`]. A key is an optional [`expiry`], a type byte, its name as a [`string`], and its value:
//!
//! | Type | Value |
//! |---|---|
//! | [`STRING`] | [`string`], or a [`length`] and that many bytes |
//! | [`LIST`], [`SET`] | [`length`], then a [`string`] each |
//! | [`SORTED_SET`] | [`length`], then a [`string`] and a [`double`] each |
//! | [`HASH`] | [`length`], then two [`string`]s each |
//! | [`HASH_WITH_EXPIRY`] | [`expiring_hash_header`], then an [`expiring_hash_field`] each |
//! | [`VALKEY_HASH_WITH_EXPIRY`] | [`length`], then a [`valkey_hash_field`] each |
//! | [`STREAM`] and its like | [`length`] of nodes, a [`stream_node`] each, [`stream_metadata`] |
//! | [`BLOOM`] | [`crate::Bloom::framing`], with a layer's bits between each two pieces |
//! | [`ARRAY`] | [`array_start`], then [`before_array_item`] and a [`string`] each |
//! | [`JSON`] | [`json_start`], its text as a [`string`], [`json_end`] |

pub use super::{
    Checksum,
    array::{array_start, before_array_item},
    json::{json_end, json_start},
    write_stream::{active_times, producers_field, stream_metadata, stream_node, stream_type},
};
use super::{
    codes::{VALKEY_VERSION, kind, opcode},
    write_stream,
};
use crate::Value;

/// The version of Redis 5 and 6, which every peer loads.
pub const BASE_VERSION: u16 = 9;
/// That of Redis 7.0.
pub const VERSION_WITH_FUNCTIONS: u16 = 10;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ValueType {
    pub byte: u8,
    /// The oldest version that a file holding it may declare.
    pub version: u16,
}

pub const STRING: ValueType = ValueType { byte: kind::STRING, version: BASE_VERSION };
pub const LIST: ValueType = ValueType { byte: kind::LIST, version: BASE_VERSION };
pub const SET: ValueType = ValueType { byte: kind::SET, version: BASE_VERSION };
pub const SORTED_SET: ValueType = ValueType { byte: kind::ZSET, version: BASE_VERSION };
pub const HASH: ValueType = ValueType { byte: kind::HASH, version: BASE_VERSION };
/// Redis's form, which Valkey does not load.
pub const HASH_WITH_EXPIRY: ValueType = ValueType { byte: kind::HASH_EXPIRING, version: 12 };
/// Valkey's form, which Redis does not load.
pub const VALKEY_HASH_WITH_EXPIRY: ValueType = ValueType { byte: kind::VALKEY_HASH_EXPIRING, version: VALKEY_VERSION };
/// On loading, each consumer's active time becomes its seen time.
pub const STREAM: ValueType = ValueType { byte: kind::STREAM_2, version: 10 };
pub const STREAM_WITH_ACTIVE_TIMES: ValueType = ValueType { byte: kind::STREAM_3, version: 11 };
pub const STREAM_WITH_PRODUCERS: ValueType = ValueType { byte: kind::STREAM_4, version: 13 };
/// It lacks the counts from which a group's lag follows.
pub const OLDEST_STREAM: ValueType = ValueType { byte: kind::STREAM_1, version: BASE_VERSION };
pub const ARRAY: ValueType = ValueType { byte: kind::ARRAY, version: 14 };
/// Only a server that has the module loads these.
pub const BLOOM: ValueType = ValueType { byte: kind::MODULE_2, version: BASE_VERSION };
pub const JSON: ValueType = ValueType { byte: kind::MODULE_2, version: BASE_VERSION };

pub fn header(out: &mut Vec<u8>, version: u16) {
    let text = if version >= VALKEY_VERSION { format!("VALKEY{version:03}") } else { format!("REDIS{version:04}") };
    out.extend_from_slice(text.as_bytes());
}

pub fn aux(out: &mut Vec<u8>, name: impl AsRef<[u8]>, value: impl AsRef<[u8]>) {
    out.push(opcode::AUX);
    string(out, name.as_ref());
    string(out, value.as_ref());
}

pub fn function(out: &mut Vec<u8>, source: &[u8]) {
    out.push(opcode::FUNCTION);
    string(out, source);
}

pub fn select_db(out: &mut Vec<u8>, db: u32) {
    out.push(opcode::SELECT_DB);
    length(out, db.into());
}

pub fn resize_db(out: &mut Vec<u8>, keys: u64, expiring_keys: u64) {
    out.push(opcode::RESIZE_DB);
    length(out, keys);
    length(out, expiring_keys);
}

#[inline]
pub fn expiry(out: &mut Vec<u8>, unix_ms: u64) {
    out.push(opcode::EXPIRY_MS);
    out.extend_from_slice(&unix_ms.to_le_bytes());
}

pub fn idle(out: &mut Vec<u8>, seconds: u64) {
    out.push(opcode::IDLE);
    length(out, seconds);
}

pub fn frequency(out: &mut Vec<u8>, counter: u8) {
    out.extend_from_slice(&[opcode::FREQUENCY, counter]);
}

#[inline]
pub fn length(out: &mut Vec<u8>, length: u64) {
    match length {
        0..0x40 => out.push(length as u8),
        0x40..0x4000 => out.extend_from_slice(&(0x4000 | length as u16).to_be_bytes()),
        0x4000..=0xffff_ffff => {
            out.push(0x80);
            out.extend_from_slice(&(length as u32).to_be_bytes());
        }
        _ => {
            out.push(0x81);
            out.extend_from_slice(&length.to_be_bytes());
        }
    }
}

#[inline]
pub fn string(out: &mut Vec<u8>, bytes: &[u8]) {
    length(out, bytes.len() as u64);
    out.extend_from_slice(bytes);
}

/// Starts a string that [`super::Compressor`] has shortened. Its bytes follow.
pub fn before_compressed(out: &mut Vec<u8>, stored: usize, plain: usize) {
    out.push(0xc3);
    length(out, stored as u64);
    length(out, plain as u64);
}

#[inline]
pub fn double(out: &mut Vec<u8>, number: f64) {
    out.extend_from_slice(&number.to_le_bytes());
}

/// No field may expire before `earliest`.
pub fn expiring_hash_header(out: &mut Vec<u8>, earliest: u64, fields: u64) {
    out.extend_from_slice(&earliest.to_le_bytes());
    length(out, fields);
}

pub fn expiring_hash_field(out: &mut Vec<u8>, earliest: u64, field: &[u8], value: &[u8], expires_at: Option<u64>) {
    length(out, expires_at.map_or(0, |time| time.saturating_sub(earliest).saturating_add(1)));
    string(out, field);
    string(out, value);
}

pub fn valkey_hash_field(out: &mut Vec<u8>, field: &[u8], value: &[u8], expires_at: Option<u64>) {
    string(out, field);
    string(out, value);
    out.extend_from_slice(&expires_at.unwrap_or(u64::MAX).to_le_bytes());
}

/// Ends a file. `earlier` covers the bytes already taken out of `out`, and none of those still in it.
pub fn footer(out: &mut Vec<u8>, mut earlier: Checksum) {
    out.push(opcode::END);
    earlier.update(out);
    out.extend_from_slice(&earlier.value().to_le_bytes());
}

/// The oldest type that loses nothing. A stream has an older one, if a reader of this version needs that.
pub fn type_for(value: &Value<'_>, reader: u16) -> ValueType {
    match value {
        Value::String(_) => STRING,
        Value::List(_) => LIST,
        Value::Set(_) => SET,
        Value::SortedSet(_) => SORTED_SET,
        Value::Hash(fields) if fields.iter().any(|field| field.expires_at.is_some()) => HASH_WITH_EXPIRY,
        Value::Hash(_) => HASH,
        Value::Stream(stream) => stream_type(&stream.metadata, reader),
        Value::Bloom(_) => BLOOM,
        Value::Array(_) => ARRAY,
        Value::Json(_) => JSON,
    }
}

/// A whole key record.
pub fn key(out: &mut Vec<u8>, name: &[u8], expires_at: Option<u64>, content: &Value<'_>) {
    if let Some(time) = expires_at {
        expiry(out, time);
    }
    let value_type = type_for(content, u16::MAX);
    out.push(value_type.byte);
    string(out, name);
    value(out, value_type, content);
}

/// A value without its type byte, which [`type_for`] has chosen.
pub fn value(out: &mut Vec<u8>, value_type: ValueType, value: &Value<'_>) {
    match value {
        Value::String(bytes) => string(out, bytes),
        Value::List(items) | Value::Set(items) => {
            length(out, items.len() as u64);
            items.iter().for_each(|item| string(out, item));
        }
        Value::SortedSet(members) => {
            length(out, members.len() as u64);
            for (member, score) in members {
                string(out, member);
                double(out, *score);
            }
        }
        Value::Hash(fields) => match fields.iter().filter_map(|field| field.expires_at).min() {
            Some(earliest) => {
                expiring_hash_header(out, earliest, fields.len() as u64);
                for field in fields {
                    expiring_hash_field(out, earliest, &field.field, &field.value, field.expires_at);
                }
            }
            None => {
                length(out, fields.len() as u64);
                for field in fields {
                    string(out, &field.field);
                    string(out, &field.value);
                }
            }
        },
        Value::Stream(stream) => write_stream::stream(out, value_type, stream),
        Value::Array(array) => {
            array_start(out, array.items.len(), array.cursor);
            for (index, item) in &array.items {
                before_array_item(out, *index);
                string(out, item);
            }
        }
        Value::Json(document) => {
            json_start(out);
            string(out, &document.to_text());
            json_end(out);
        }
        Value::Bloom(bloom) => {
            let bits = bloom.layers.iter().map(|(_, bits)| &**bits).chain([&[][..]]);
            bloom.framing().iter().zip(bits).for_each(|(framing, bits)| out.extend([framing, bits].concat()));
        }
    }
}
