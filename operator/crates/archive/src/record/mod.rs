//! Putting snapshots and the write log into an archive.

mod audit;
mod backup;
mod capture;
mod cutter;
mod deployment;
mod follower;
mod origin;
mod place;
mod recorder;
mod session;
mod snapshot;
mod spool;
mod stamps;
mod start;
mod status;
mod timeline;
mod upkeep;
mod watch;

pub use backup::backup;
pub use deployment::archive_deployment;
pub use follower::{Archiving, archive_node};
pub use origin::{Origin, with_password};
pub use status::{Progress, Status};
pub use upkeep::Policy;
