//! A node's phase: whether it holds its shard's data, and what it must do to get there.
//!
//! The membership decides what a node claims to be. This machine makes the node's data agree with that claim.

mod event;
mod machine;
mod refusal;
#[cfg(test)]
mod tests;

pub use event::{ClaimFacts, PhaseAction, PhaseEvent};
pub use machine::Lifecycle;
pub use refusal::PhaseRefusal;
pub use russet_protocol::Phase;
