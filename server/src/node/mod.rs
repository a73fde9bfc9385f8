//! The server among others: its role, its followers, its primary, its peers and its Sentinels.
//!
//! `role`, `replication`, `cluster` and `sentinel` are parts that own their state. The other files act on several
//! parts at once, and carry out what the state machines of `russet_quorum` decide.

pub mod admission;
mod chores;
mod cluster;
pub mod commands;
pub mod commit;
pub mod connections;
mod export;
pub mod failover;
mod import;
pub mod membership;
pub mod memory;
pub mod moves;
mod orders;
mod parts;
pub mod replica;
pub mod replication;
mod role;
mod sentinel;
pub mod shutdown;
pub mod snapshots;
pub mod startup;
mod target;
pub mod transitions;
pub mod upkeep;
pub mod waits;

pub use import::receive_slots;
pub use parts::{Handler, Host, HostHandler, Node, Parts};
