//! Moving slots whole. The source sends a snapshot of them and then their writes, and ownership flips at the end.
//!
//! ```text
//! source  queued > connecting > copying > catching up > offering > awaiting the answer
//!                                          |#sync  ^ack    |#offer
//! target                        receiving  v       |       v  accepts
//! ```
//!
//! These machines decide when each step is taken. The membership makes the flip itself safe through any failover.

mod export;
mod import;
mod machine;
mod refusal;
mod slot_move;

pub use export::{ExportAction, ExportEvent};
pub use import::{ImportAction, ImportFacts};
pub use machine::{ImportTerms, Moves};
pub use refusal::MoveRefusal;
pub use slot_move::{Direction, Move};
