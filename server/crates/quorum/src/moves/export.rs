//! The source's side of a move.

use super::{refusal::MoveRefusal, slot_move::Move};
use crate::cluster::Membership;
use russet_protocol::{MoveNote, MoveState};
use russet_resp::SlotSet;

/// The slots close once the target answers within this time, which then bounds the pause, or after this many rounds.
const QUICK_MILLIS: u64 = 10;
const MAX_ROUNDS: u64 = 10;
/// A target that has not taken closed slots by then is cut off, which makes it decline.
const FLIP_MILLIS: u64 = 1500;

/// The server sends a `Poll` each turn. The others answer an action.
#[derive(Clone, Debug)]
pub enum ExportEvent {
    Poll {
        /// The slots that this node's shard owns, by its stored state.
        owned: SlotSet,
        /// The keyspace has one snapshot at a time.
        can_snapshot: bool,
    },
    /// The target has agreed, and the snapshot of the slots has begun.
    Connected,
    /// The whole snapshot is on its way.
    Copied,
    /// Every write so far is on its way.
    Forwarded {
        /// The last round that the target has answered.
        acknowledged: u64,
        writes_are_held: bool,
    },
    Sent(MoveNote),
    /// An action failed, for this reason. Those after it were left out.
    Failed(String),
}

/// To be carried out in order.
#[derive(Clone, Debug, PartialEq)]
pub enum ExportAction {
    /// Start to ask the node with this id to import these slots.
    Connect {
        node: String,
        slots: SlotSet,
    },
    /// If the target has agreed, begin the snapshot and answer with `Connected`.
    CheckConnection,
    /// Send more of the snapshot and queue new writes. Answer with `Copied` after its last piece.
    Copy,
    /// Queue new writes, and answer with `Forwarded`.
    Forward,
    /// Queue new writes and then the note, and answer with `Sent`.
    Send(MoveNote),
    /// Call [`Membership::offer`], store the claim, and answer with a `Poll`.
    Offer {
        slots: SlotSet,
        to: String,
    },
    /// End the snapshot, and close the connection.
    Disconnect,
    /// Call [`Membership::withdraw`], and store the claim.
    Withdraw,
    Ended(Move),
}

#[derive(Clone, Copy, PartialEq)]
enum Stage {
    /// For a running snapshot to end.
    Queued,
    Connecting,
    Copying,
    CatchingUp {
        round: u64,
        since: u64,
    },
    /// The slots are closed, and the offer waits to be committed.
    Offering {
        since: u64,
    },
    /// The offer is sent, so only the membership can tell whether the slots have moved.
    AwaitingAnswer {
        since: u64,
    },
}

pub(super) struct Export {
    slot_move: Move,
    stage: Stage,
    fault: Option<String>,
    is_cancelled: bool,
}

impl Export {
    pub fn new(slot_move: Move) -> Self {
        Self { slot_move, stage: Stage::Queued, fault: None, is_cancelled: false }
    }

    pub fn slot_move(&self) -> &Move {
        &self.slot_move
    }

    pub fn is_queued(&self) -> bool {
        self.stage == Stage::Queued
    }

    pub fn has_snapshot(&self) -> bool {
        matches!(self.stage, Stage::Connecting | Stage::Copying)
    }

    pub fn abort(&mut self, reason: &str) {
        self.fault.get_or_insert_with(|| reason.into());
    }

    pub fn cancel(&mut self) -> Result<(), MoveRefusal> {
        if matches!(self.stage, Stage::AwaitingAnswer { .. }) {
            return Err(MoveRefusal::TooLateToCancel);
        }
        self.is_cancelled = true;
        Ok(())
    }

    pub fn on(&mut self, event: ExportEvent, members: &Membership, now: u64) -> Vec<ExportAction> {
        match (event, self.stage) {
            (ExportEvent::Poll { owned, .. }, Stage::AwaitingAnswer { since }) => {
                self.await_answer(members, &owned, now.saturating_sub(since))
            }
            (ExportEvent::Poll { .. }, _) if self.is_cancelled => {
                self.slot_move.set_state(MoveState::Cancelled);
                self.end()
            }
            (ExportEvent::Poll { owned, can_snapshot }, _) => match self.check(members, &owned) {
                Ok(()) => self.advance(members, can_snapshot, now),
                Err(reason) => self.fail(reason),
            },
            (ExportEvent::Connected, Stage::Connecting) => {
                self.stage = Stage::Copying;
                Vec::new()
            }
            (ExportEvent::Copied, Stage::Copying) => self.begin_round(1, now),
            (ExportEvent::Forwarded { acknowledged, writes_are_held }, Stage::CatchingUp { round, since }) => {
                if acknowledged < round || writes_are_held {
                    Vec::new()
                } else if now.saturating_sub(since) > QUICK_MILLIS && round < MAX_ROUNDS {
                    self.begin_round(round + 1, now)
                } else {
                    self.close_slots(round + 1, now)
                }
            }
            (ExportEvent::Sent(MoveNote::Offer { .. }), Stage::Offering { since }) => {
                self.stage = Stage::AwaitingAnswer { since };
                Vec::new()
            }
            (ExportEvent::Failed(reason), Stage::AwaitingAnswer { .. }) => {
                self.abort(&reason);
                Vec::new()
            }
            (ExportEvent::Failed(reason), _) => self.fail(reason),
            _ => Vec::new(),
        }
    }

    fn check(&mut self, members: &Membership, owned: &SlotSet) -> Result<(), String> {
        if let Some(fault) = self.fault.take() {
            return Err(fault);
        }
        self.slot_move.check_roles(members)?;
        if !self.slot_move.slots().difference(owned).is_empty() {
            return Err("this shard no longer owns the slots".into());
        }
        Ok(())
    }

    fn advance(&mut self, members: &Membership, can_snapshot: bool, now: u64) -> Vec<ExportAction> {
        match self.stage {
            Stage::Queued if can_snapshot => {
                self.stage = Stage::Connecting;
                let node = self.slot_move.peer_node().into();
                vec![ExportAction::Connect { node, slots: self.slot_move.slots().clone() }]
            }
            Stage::Connecting => vec![ExportAction::CheckConnection],
            Stage::Copying => vec![ExportAction::Copy],
            Stage::CatchingUp { .. } => vec![ExportAction::Forward],
            Stage::Offering { since } => self.send_offer(members, now.saturating_sub(since)),
            Stage::Queued | Stage::AwaitingAnswer { .. } => Vec::new(),
        }
    }

    fn begin_round(&mut self, round: u64, now: u64) -> Vec<ExportAction> {
        self.stage = Stage::CatchingUp { round, since: now };
        vec![ExportAction::Send(MoveNote::Sync { round })]
    }

    fn close_slots(&mut self, last_round: u64, now: u64) -> Vec<ExportAction> {
        self.stage = Stage::Offering { since: now };
        self.slot_move.set_state(MoveState::Flipping);
        vec![
            // The target makes the last writes safe while the offer is being stored.
            ExportAction::Send(MoveNote::Sync { round: last_round }),
            ExportAction::Offer { slots: self.slot_move.slots().clone(), to: self.slot_move.peer_shard().into() },
        ]
    }

    /// An offer leaves only once it is committed, so that any later primary of this shard keeps the slots closed.
    fn send_offer(&mut self, members: &Membership, waited: u64) -> Vec<ExportAction> {
        match members.me.offer() {
            Some(offer) if members.is_committed(&members.me) => {
                let epoch = offer.slots.iter().next().map_or(0, |(_, epoch)| epoch);
                vec![ExportAction::Send(MoveNote::Offer { id: offer.id, epoch })]
            }
            _ if waited > FLIP_MILLIS => self.fail("too few nodes confirmed the offer".into()),
            _ => vec![ExportAction::Forward],
        }
    }

    fn await_answer(&mut self, members: &Membership, owned: &SlotSet, waited: u64) -> Vec<ExportAction> {
        if members.me.offer().is_some() {
            return if waited > FLIP_MILLIS { vec![ExportAction::Disconnect] } else { Vec::new() };
        }
        if members.me.is_primary() && owned.intersection(self.slot_move.slots()).is_empty() {
            self.slot_move.set_state(MoveState::Done);
            return self.end();
        }
        let fault = self.slot_move.check_roles(members).err().or(self.fault.take());
        self.fail(fault.unwrap_or_else(|| "the target did not take the slots in time".into()))
    }

    fn fail(&mut self, reason: String) -> Vec<ExportAction> {
        self.slot_move.fail(reason);
        self.end()
    }

    fn end(&self) -> Vec<ExportAction> {
        let mut actions = vec![ExportAction::Disconnect];
        // An offer that was sent may still be accepted, so only an unsent one is taken back.
        if matches!(self.stage, Stage::Offering { .. }) {
            actions.push(ExportAction::Withdraw);
        }
        actions.push(ExportAction::Ended(self.slot_move.clone()));
        actions
    }
}
