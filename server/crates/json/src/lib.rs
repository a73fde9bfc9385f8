//! JSON documents, and the paths of Redis's JSON commands. Nothing here does I/O.

mod cbor;
mod narrow;
mod object;
mod parse;
mod path;
mod print;
#[cfg(test)]
mod tests;
mod value;

pub use cbor::from_cbor;
pub use narrow::FloatType;
pub use object::Object;
pub use parse::{Bounds, parse};
pub use path::{Ending, Path, PathError, Place, Step, inner_first};
pub use print::{Style, TooLong};
pub use serde_json::Number;
pub use value::{Array, Value};
