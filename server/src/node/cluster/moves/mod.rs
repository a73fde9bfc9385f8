//! The connections that carry a slot move.
//!
//! A move's stream is ordinary commands, with `MoveNote`s among them. The target answers a round with `REPLCONF ACK`.

mod encode;
mod functions;
mod inbound;
mod outbound;

pub use functions::wants_from_source;
pub use inbound::Inbound;
pub use outbound::Outbound;
