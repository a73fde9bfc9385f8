//! One address that makes any deployment look like one server. docs/proxy.md says what clients can count on.
//!
//! It runs on one thread. Clients with the same login share one connection to each primary, so that many clients'
//! requests go in one packet. A client that waits, watches or subscribes gets connections of its own.

mod batch;
mod discovery;
mod duplex;
mod fault;
mod gather;
mod groups;
mod info;
mod kinds;
mod link;
mod listener;
mod login;
mod pool;
mod replies;
mod routes;
mod session;
mod shared;

pub use listener::serve;
pub use shared::{ClientTls, Settings};
