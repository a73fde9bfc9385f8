//! From a client's bytes to a handler, and everything that follows from what that did.

mod call;
mod data;
mod execute;
mod hold;
mod serve;
mod table;

pub use call::call;
pub use serve::serve_queued_clients;
pub use table::table;
