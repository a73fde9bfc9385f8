//! RDB, the snapshot format: a header, records that each begin with an opcode or a type byte, and a checksum.

mod bloom;
mod checksum;
mod codes;
mod decoder;
pub mod encode;
mod error;
mod listpack;
mod lzf;
mod packed;
mod read_stream;
mod read_value;
mod reader;
mod skim;
mod write_stream;

pub use checksum::Checksum;
pub(crate) use codes::{Dialect, opcode};
pub use decoder::{Decoder, Item, MODULE_AUX};
pub(crate) use error::Stop;
pub use error::{Problem, RdbError};
pub(crate) use read_value::read_value;
pub(crate) use reader::Reader;
