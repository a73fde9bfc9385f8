//! RDB, the snapshot format: a header, records that each begin with an opcode or a type byte, and a checksum.

mod array;
mod bloom;
mod checksum;
mod codes;
mod decoder;
pub mod encode;
mod error;
mod json;
mod listpack;
mod lzf;
mod module;
mod packed;
mod read_stream;
mod read_value;
mod reader;
mod skim;
mod templates;
mod valkey_bloom;
mod write_stream;

pub use array::float_text;
pub use checksum::Checksum;
pub(crate) use codes::{Dialect, opcode};
pub use decoder::{Decoder, Item, MODULE_AUX, MODULE_KEY, may_be_end_mark};
pub(crate) use error::Stop;
pub use error::{Problem, RdbError};
pub use lzf::Compressor;
pub(crate) use read_value::read_value;
pub(crate) use reader::Reader;
pub(crate) use templates::Templates;
