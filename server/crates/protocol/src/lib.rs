//! What the server, the operator, the agent and a Job say to each other. Each message is one type, which both ends
//! use, with its encoding and its parsing side by side. The crate does no I/O.

mod holdings;
mod moves;
mod names;
mod phase;

pub use holdings::Holdings;
pub use moves::{MoveNote, MoveReport, MoveState};
pub use names::UnknownName;
pub use phase::Phase;
