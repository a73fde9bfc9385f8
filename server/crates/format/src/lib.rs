//! Redis's stored formats. Nothing here does I/O, no input makes it panic, and a length that the input declares
//! allocates nothing until the bytes behind it have arrived.

pub mod aof;
pub mod dump;
pub mod rdb;
mod value;

pub use value::{
    Array, Bloom, BloomFamily, BloomShape, Bytes, Consumer, ConsumerGroup, HashField, PendingEntry, Producer,
    Producers, Stream, StreamEntry, StreamId, StreamMetadata, ValkeyBloom, Value,
};
