//! The nodes on one bus. `docs/cluster.md` explains the protocol.

mod codec;
mod commit;
mod election;
mod electorate;
mod gossip;
mod in_sync;
mod lease;
mod membership;
mod message;
mod pace;
mod record;
mod transfer;

pub use codec::{CodecError, Decoder, Encoded, Encoder};
pub use commit::{Acknowledgement, OwnLog};
pub use election::{Urgency, Vote};
pub use in_sync::InSync;
pub use membership::{Local, Membership, Peer, Rules, Stored};
pub use message::{Heartbeat, Status};
pub use record::{Claim, Contact, Mark, Offer, PeerAddress, Record};
pub use russet_protocol::Holdings;
