//! Data on disk and back: snapshots, the AOF, loading and replay. It reads the log, and applies logs through a
//! [`Host`]. It knows nothing of the node's role or its peers.

mod aof;
mod aof_files;
mod apply;
pub mod digest;
mod encoder;
mod fresh_pages;
mod header;
mod host;
mod intake;
mod job;
mod load;
mod loader;
pub mod log_file;
mod origin;
mod replay;
mod rewriting;
mod rival_files;
mod snapshot;
mod snapshots;
mod start;
mod state;

pub use aof::Aof;
pub use apply::{Applier, apply_write, applying_log, check_unit};
pub use header::snapshot_header;
pub use host::Host;
pub use intake::Intake;
pub use job::Job;
pub use load::{load_files, reload};
pub use replay::{Replay, reply_with_key, reply_with_keys};
pub use start::load_at_start;
pub use state::Persistence;
