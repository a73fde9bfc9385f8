//! Passes over a deployment. They observe and act for the planner in `russet_plan`.

mod actor;
mod children;
mod memo;
mod pass;
mod reach;
mod secrets;
mod spec;
mod status;
mod survey;
mod verify;
mod volumes;

pub use memo::Memos;
pub use pass::{forget, pass};
