//! The nodes on one bus. `docs/cluster.md` explains the protocol.

mod commit;
mod election;
mod electorate;
mod gossip;
mod in_sync;
mod lease;
mod membership;
mod message;
mod record;
mod transfer;

pub use commit::{Acknowledgement, OwnLog};
pub use election::{Urgency, Vote};
pub use in_sync::InSync;
pub use membership::{Local, Membership, Peer, Rules, Stored};
pub use message::{Heartbeat, Status};
pub use record::{Claim, Contact, Mark, Offer, PeerAddress, Record};
pub use russet_protocol::Holdings;
