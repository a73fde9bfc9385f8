//! Following servers, and putting their write log into an archive.

mod audit;
mod capture;
mod compaction;
mod cutter;
mod deployment;
mod follower;
mod recorder;
mod session;
mod spool;
mod stamps;
mod start;
mod status;
mod steward;
mod upkeep;
mod watch;

pub use deployment::archive_deployment;
pub use follower::{Archiving, archive_node};
pub use status::{Progress, Status};
pub use upkeep::Policy;
