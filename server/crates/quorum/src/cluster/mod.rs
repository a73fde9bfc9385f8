//! The nodes on one bus. `docs/cluster.md` explains the protocol.

mod election;
mod electorate;
mod gossip;
mod lease;
mod membership;
mod message;
mod record;
mod transfer;

pub use election::{Urgency, Vote};
pub use membership::{Local, Membership, Peer, Rules, Stored};
pub use message::{Heartbeat, Status};
pub use record::{Claim, Contact, Mark, Offer, PeerAddress, Record};
pub use russet_protocol::Holdings;
