//! Connections: their bytes in and out, and the memory that they hold. It does not know what a request means.

mod client;
mod describe;
mod follower;
mod holds;
mod io_threads;
mod memory;
mod output;
mod pending;
mod receiving;
mod registry;
mod sending;

pub use client::{Client, ClientKey, INTERNAL, State};
pub use follower::{Follower, Handshake, Stage};
pub use holds::PRESENT;
pub use pending::{Blocked, Order, Scope, Tracker, TrackingMode, Wait, memory_of_command, memory_of_name};
pub use receiving::READ_SIZE;
pub use registry::Clients;
