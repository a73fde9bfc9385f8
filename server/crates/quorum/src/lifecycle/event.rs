//! What goes into the phase machine, and what comes out.

use crate::cluster::{Membership, Record};
use russet_resp::SlotSet;

pub enum PhaseEvent<'a> {
    /// The process has started and has read its files. `me` is `None` for a node with no bus.
    Loaded {
        me: Option<&'a Record>,
        is_managed: bool,
        has_data: bool,
    },
    /// The membership has settled, and its state is on disk.
    ClaimStored {
        members: &'a Membership,
        facts: ClaimFacts,
    },
    /// The old data is gone, and a primary's snapshot is being loaded in its place.
    SyncBegan,
    SyncFinished,
    /// Send it only after [`super::Lifecycle::check_replay`].
    ReplayBegan,
    /// A replay-only server serves what it has replayed. Any other node waits to be bootstrapped.
    ReplayFinished {
        is_replay_only: bool,
    },
    ReplayAbandoned,
    /// Send it only after [`super::Lifecycle::check_bootstrap`].
    BootstrapOrdered(SlotSet),
    /// A user has given up the shard's data, and no node that is up has any.
    LossAccepted,
    /// No snapshot or rewrite is wanted, running or failed.
    FilesWritten,
}

/// What the server knows of itself when its claim is stored.
#[derive(Clone, Copy, Debug, Default)]
pub struct ClaimFacts {
    /// It is set to follow a server outside the deployment, whenever it is its shard's primary.
    pub has_outside_primary: bool,
    /// It has an AOF or `save` rules.
    pub is_persistent: bool,
    /// It follows some server now.
    pub is_following: bool,
}

/// To be carried out in order. The phase has already changed.
#[derive(Clone, Debug, PartialEq)]
pub enum PhaseAction {
    /// Follow no server. Like the next two, it is repeated while it holds, and changes nothing then.
    Lead,
    /// Follow the node with this id.
    FollowPeer(String),
    FollowOutsidePrimary,
    /// Give the log a new id, since a replica may have writes that this node lost at its restart.
    ForkLog,
    /// Make clients look for the new primary.
    RedirectClients,
    /// End the replay, and drop its data.
    DropRestoredData,
    /// Tell the user that this primary has no data.
    ReportLoss,
    /// Start a new log, and write the files from which the next start would load.
    WriteFirstFiles,
    /// Call [`Membership::bootstrap`] with these slots.
    ClaimShard(SlotSet),
}
