//! Rebuilding data from an archive's snapshots and logs. `docs/managed-nodes.md` has the protocol.

mod finish;
mod look;
mod source;
mod steps;
mod undo;

pub use look::{reply_with_key, reply_with_keys};
pub use steps::Replay;
