//! One move, as one of its two sides knows it.

use crate::cluster::{Membership, Record};
use russet_protocol::{MoveReport, MoveState};
use russet_resp::SlotSet;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Direction {
    Export,
    Import,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Move {
    direction: Direction,
    slots: SlotSet,
    peer_shard: String,
    peer_node: String,
    name: String,
    began: u64,
    state: MoveState,
    error: String,
}

impl Move {
    pub(super) fn new(direction: Direction, slots: SlotSet, peer: &Record) -> Self {
        let state = match direction {
            Direction::Export => MoveState::Sending,
            Direction::Import => MoveState::Receiving,
        };
        Self {
            direction,
            slots,
            peer_shard: peer.shard.clone(),
            peer_node: peer.id.clone(),
            name: String::new(),
            began: 0,
            state,
            error: String::new(),
        }
    }

    /// Gives it the name and the start, in Unix seconds, under which it is listed.
    pub fn labelled(self, name: String, began: u64) -> Self {
        Self { name, began, ..self }
    }

    pub fn direction(&self) -> Direction {
        self.direction
    }

    pub fn slots(&self) -> &SlotSet {
        &self.slots
    }

    pub fn peer_shard(&self) -> &str {
        &self.peer_shard
    }

    /// The id of the other shard's primary when the move began.
    pub fn peer_node(&self) -> &str {
        &self.peer_node
    }

    pub fn name(&self) -> &str {
        &self.name
    }

    pub fn began(&self) -> u64 {
        self.began
    }

    pub fn state(&self) -> MoveState {
        self.state
    }

    /// Empty unless it failed.
    pub fn error(&self) -> &str {
        &self.error
    }

    pub(super) fn set_state(&mut self, state: MoveState) {
        self.state = state;
    }

    pub(super) fn fail(&mut self, reason: String) {
        self.state = MoveState::Failed;
        self.error = reason;
    }

    pub(super) fn report(&self) -> MoveReport {
        MoveReport {
            state: self.state,
            slots: self.slots.clone(),
            peer: self.peer_shard.clone(),
            error: self.error.clone(),
        }
    }

    /// Whether both sides are still their shards' primaries, and in touch.
    pub(super) fn check_roles(&self, members: &Membership) -> Result<(), String> {
        if !members.me.is_primary() {
            return Err("this node is no longer a primary".into());
        }
        match members.leader_of(&self.peer_shard) {
            Some(leader) if leader.id == self.peer_node && !members.is_suspect(&leader.id) => Ok(()),
            _ => Err("the other shard's primary has failed or changed".into()),
        }
    }
}
