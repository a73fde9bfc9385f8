//! Sentinel mode. By itself, the server watches others from outside, as Redis's Sentinel does. As a managed node it
//! is a voter on the bus, and tells clients what it sees there.

mod config;
mod listing;
mod probe;
mod watch;
mod witness;

pub use config::{Config, Parsed};
pub use listing::Listing;
pub use probe::HELLO_CHANNEL;
pub use watch::{Watch, announce, serves};
