//! What an archive holds, and which of it a restore needs. Only `load` and `manifests` do I/O.

mod faults;
mod history;
mod join;
mod legs;
mod load;
mod manifests;
mod owners;
mod retention;
mod search;
mod selection;
mod shard;
mod source;
#[cfg(test)]
mod tests;

use std::time::Duration;

pub use history::{History, Plan, Target, Window};
pub(crate) use legs::{Leg, WRITER_MARGIN};
pub(crate) use load::Depth;
pub(crate) use manifests::RecentManifests;
pub use retention::Retention;
pub(crate) use shard::{Resumption, Shard};
pub use source::Source;

/// For times that come from different clocks.
const CLOCK_MARGIN: Duration = Duration::from_secs(60);
