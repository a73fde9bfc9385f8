//! A node's peers: who they are, and which slots each serves. `russet_quorum` decides, and this carries its messages.

mod bus;
mod commits;
mod identity;
mod leftovers;
mod link;
mod moves;
mod pulse;
mod routes;
mod routing;
mod state;
mod state_file;
mod wire;

pub use identity::derived_id;
pub use link::LONGEST_PUBLICATION;
pub use moves::{Inbound, Outbound, wants_from_source};
pub use routing::{Route, Router, redirect};
pub use state::Cluster;
