//! What an archive holds, and which of it a restore needs. Only `load` does I/O.

mod history;
mod load;
mod shard;
#[cfg(test)]
mod tests;

pub use history::{History, Plan, Target, Window};
pub(crate) use load::Depth;
pub use shard::Source;
pub(crate) use shard::{Resumption, Shard};
