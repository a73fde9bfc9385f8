//! Rebuilding data from an archive's snapshots and logs. `docs/managed-nodes.md` has the protocol.

mod finish;
mod source;
mod steps;
mod undo;

pub use steps::Replay;
