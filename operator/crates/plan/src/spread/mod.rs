//! Whether the loss of one machine or zone would stop writes, and the moves of pods that mend that.
//!
//! One pod moves at a time. Its move is stored in the status before any step is taken, and names the pod by its UID, so
//! each move deletes one pod at most, however often the operator restarts.

mod choice;
mod journey;
mod layout;
mod restore;
mod safety;
mod tolerance;

pub(crate) use journey::OtherWork;
pub(crate) use restore::restore;
