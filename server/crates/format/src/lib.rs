//! Redis's stored formats. Nothing here does I/O, no input makes it panic, and a length that the input declares
//! allocates nothing until the bytes behind it have arrived.

pub mod aof;
mod bloom;
pub mod dump;
pub mod rdb;
mod value;

pub use bloom::{Bloom, BloomShape};
pub use value::{
    Bytes, Consumer, ConsumerGroup, HashField, PendingEntry, Stream, StreamEntry, StreamId, StreamMetadata, Value,
};
