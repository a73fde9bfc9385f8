//! Replaying a log without some of its writes.
//!
//! The later writes were made on data that had them, and many are logged as their results. So each key that a skip
//! has changed is followed on both sides. Where a write's true result cannot be computed, its keys are in *conflict*:
//! they keep their *earlier* values from just before it, and the shadow goes on to their *later* ones.

mod notes;
mod rules;
mod shadow;
mod skip;

pub use notes::Notes;
pub use shadow::Conflict;
pub use skip::Undo;
