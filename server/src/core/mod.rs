//! The keyspace and its log, with what every part above needs to work on them. It knows nothing of clients.

mod budget;
mod compaction;
mod latency;
mod renames;
mod request;
mod state;
mod stats;

pub use budget::Budget;
pub use compaction::Compaction;
pub use latency::Spikes;
pub use renames::Renames;
pub use request::{Mode, Request};
pub use state::Core;
