//! Tables of what was observed, and of what each planner makes of it.

mod backup;
mod fixtures;
mod in_place;
mod recreate;
mod restore;
mod verify;
