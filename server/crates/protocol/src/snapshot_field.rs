//! The names of the auxiliary fields that Russet adds to a snapshot. `docs/managed-nodes.md` gives their values.

pub const TIME: &str = "russet-time";
pub const POSITION: &str = "russet-position";
pub const DEPLOYMENT: &str = "russet-deployment";
pub const SHARD: &str = "russet-shard";
pub const SLOTS: &str = "russet-slots";
pub const HOLDINGS: &str = "russet-holdings";
pub const EPOCH: &str = "russet-epoch";
