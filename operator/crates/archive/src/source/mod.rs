//! The server that is being archived, as a replication client sees it.

mod link;
mod scanner;
mod server;

pub use link::{Link, SILENCE_LIMIT, Started};
pub use scanner::{CheckCommand, Scanner, Unit};
pub use server::Server;
