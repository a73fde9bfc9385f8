//! A node among others: who they are, whom it follows, and which slots each one serves. `russet_quorum` decides,
//! and this module carries its messages and acts on its decisions.

mod bus;
pub mod commands;
mod holdings;
mod leftovers;
mod link;
pub mod managed;
pub mod moves;
mod node;
mod orders;
mod refusals;
mod role;
mod routing;
pub mod slots;
pub mod spec_fields;
mod state_file;
pub mod topology;
mod wire;

pub use holdings::HOLDINGS_NOTE;
pub use link::LONGEST_PUBLICATION;
pub use node::Cluster;
pub use orders::Order;
pub use russet_quorum::{
    cluster::PeerAddress,
    lifecycle::{Lifecycle, Phase, PhaseEvent},
};
