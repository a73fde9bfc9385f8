//! The one message between nodes. It holds state and no events, so losing one costs only time.

use super::Record;
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Heartbeat {
    pub sender: Record,
    pub status: Status,
    /// It differs each time that the sender starts, and `sequence` orders the messages within it.
    pub run: u64,
    pub sequence: u64,
    /// By the sender's own clock.
    pub sent_at: u64,
    /// It asks to be let in, after CLUSTER MEET.
    pub meet: bool,
    pub others: Vec<Record>,
    /// How many other nodes the sender knows of.
    pub peer_count: usize,
    /// The nodes that the sender has not heard from within the timeout.
    pub suspects: Vec<String>,
    pub answer: Option<Answer>,
    /// The sender needs no frequent heartbeats from the recipient.
    #[serde(default)]
    pub is_distant: bool,
}

/// What a node says of itself first hand. It is neither stored nor passed on.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Status {
    pub has_data: bool,
    pub offset: u64,
    /// A replica whose link to its primary is up.
    pub linked: bool,
    /// A replica that was linked not long ago, so that no absent node can have much more.
    pub in_step: bool,
    pub may_stand: bool,
    pub candidacy: Option<Candidacy>,
    /// A replica that asks its primary to hand over.
    pub wants_handover: bool,
    /// A witness that asks the primary of this epoch to hand over.
    pub ends_epoch: Option<u64>,
    /// A primary whose log ends at `offset`, and the replica that should succeed it.
    pub yields_to: Option<String>,
    /// The version of its claim that every later primary of its shard is sure to know.
    pub committed: Option<u64>,
    /// The shard whose slots it is copying.
    pub importing: Option<String>,
    /// It is stopping, or cannot write its files, so no write should wait for it.
    #[serde(default)]
    pub is_unfit: bool,
    /// How long the recipient must wait for it, whatever the recipient's own timeout is. Its lease lasts no longer.
    #[serde(default = "usual_timeout")]
    pub timeout: u64,
}

/// That of a node that does not say.
fn usual_timeout() -> u64 {
    15_000
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Candidacy {
    pub epoch: u64,
    /// Voters need not wait for the primary to fall silent: it has voted too, or a user said FORCE.
    pub endorsed: bool,
}

/// The sender's answer to the last heartbeat that it had from the recipient.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Answer {
    pub run: u64,
    pub sent_at: u64,
    pub stance: Stance,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Stance {
    /// The version of the recipient's claim that the sender has stored.
    pub version: Option<u64>,
    /// The epoch in which the sender takes the recipient for its shard's primary.
    pub confirms: Option<u64>,
    /// The last epoch in which the sender voted in that shard, and whether it was for the recipient.
    pub voted_in: u64,
    pub voted_for_you: bool,
}
