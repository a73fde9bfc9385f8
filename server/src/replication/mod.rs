//! The write log, those who read it, and a replica's link to its primary.

mod apply;
mod approach;
mod backoff;
pub mod commands;
mod download;
pub mod durability;
pub mod failover;
mod follower;
mod history;
mod log_reader;
mod primary;
mod protection;
mod sync;
mod upstream;
mod write_log;

pub use follower::{Follower, Handshake};
pub use history::Position;
pub use log_reader::{LogReader, Unit};
pub use protection::Protection;
pub use upstream::{Target, Upstream};
pub use write_log::WriteLog;

use crate::clients::ClientKey;

#[derive(Default)]
pub struct Replication {
    /// Replicas, archivers, and anything else that sent SYNC or PSYNC.
    pub followers: Vec<ClientKey>,
    /// Present on a replica.
    pub upstream: Option<Upstream>,
    /// On a replica, the database that its primary's log last selected.
    pub stream_db: usize,
    /// A client is in WAIT, so replicas should say now how far they are.
    pub wants_acknowledgements: bool,
    pub failover: Option<failover::Failover>,
    pub protection: Protection,
    next_beat: u64,
    /// Kept from one unit of a log to the next, for its memory.
    parser: russet_resp::RequestParser,
}
