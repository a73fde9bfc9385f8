//! Taking snapshots of running servers. The archiver starts from one, and a restore takes one before it overwrites.

mod origin;
pub mod place;
pub mod snapshot;
mod take;
pub mod timeline;

pub(crate) use origin::read_password;
pub use origin::{Origin, with_password};
pub use take::{backup, snapshot_shard};
