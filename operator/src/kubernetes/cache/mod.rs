//! The operator's copy of Russet's resources, of their objects and of the Nodes, which watches keep up.

mod entry;
mod machines;
mod stores;
mod watched;
mod watches;

pub use entry::Entry;
pub use machines::MachineStore;
pub use stores::Stores;
pub use watched::{Cached, Subject, Watched};
pub use watches::{Queue, Watches};
