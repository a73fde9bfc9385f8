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
pub use russet_quorum::cluster::PeerAddress;

/// `docs/managed-nodes.md` describes each.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Phase {
    Fenced,
    Lost,
    Replaying,
    Replayed,
    Bootstrapping,
    Syncing,
    Recovering,
    Serving,
}

impl Phase {
    pub fn name(self) -> String {
        format!("{self:?}").to_lowercase()
    }

    pub fn unready_reason(self) -> &'static str {
        match self {
            Self::Fenced => "it knows of no primary for its shard",
            Self::Lost => "it is its shard's primary and has lost its data",
            Self::Replaying => "a restore is under way",
            Self::Replayed => "it is restored and waits to be bootstrapped",
            Self::Bootstrapping => "it is writing its first files",
            Self::Syncing => "it is copying its primary's data",
            Self::Recovering => "it is asking whether a replica has more data",
            Self::Serving => "",
        }
    }
}
