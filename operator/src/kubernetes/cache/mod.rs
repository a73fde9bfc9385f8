//! The operator's copy of Russet's resources and of their objects, which watches keep up.

mod entry;
mod stores;
mod watched;
mod watches;

pub use entry::Entry;
pub use stores::Stores;
pub use watched::{Cached, Subject, Watched};
pub use watches::{Queue, Watches};
