//! The two ends of replication: those who read this node's log, and its own link to a primary.

mod approach;
mod backoff;
mod download;
mod failover;
mod followers;
mod protection;
mod sync;
mod upstream;

pub use approach::Approach;
pub use failover::{Failover, FailoverStep};
pub use followers::{Followers, replica_address};
pub use protection::Protection;
pub use sync::{Start, Synced};
pub use upstream::{Progress, SyncTerms, Upstream};
