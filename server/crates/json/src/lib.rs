//! JSON documents, and the paths of Redis's JSON commands. Nothing here does I/O.

mod cbor;
mod narrow;
mod parse;
mod path;
mod print;
#[cfg(test)]
mod tests;
mod value;

pub use cbor::from_cbor;
pub use narrow::FloatType;
pub use parse::{Bounds, parse};
pub use path::{Ending, Path, PathError, Place, inner_first};
pub use print::{Style, TooLong};
pub use serde_json::Number;
pub use value::{Array, Object, Step, Value};
