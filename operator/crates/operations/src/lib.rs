//! Decides the next step of a backup, a restore or a trial restore from what was observed.
//!
//! Nothing here does I/O or reads a clock. Progress is read from Jobs and statuses, so the operator may be killed
//! between any two steps.

pub mod backup;
pub mod dry_run;
pub mod in_place;
pub mod job;
pub mod progress;
pub mod recreate;
pub mod restore;
pub mod verify;
