//! The target's side of a move.

use super::slot_move::Move;
use crate::cluster::Membership;
use russet_protocol::{MoveNote, MoveState};
use russet_resp::SlotSet;

/// What the server knows in one turn. The copies are of its log up to [`super::Moves::awaited_offset`].
pub struct ImportFacts<'a> {
    /// Whether the source's connection is open.
    pub is_connected: bool,
    /// Why this node cannot write its files.
    pub disk_fault: Option<String>,
    /// Whether its own disk has a copy, or needs none.
    pub is_on_disk: bool,
    /// Whether its whole in-sync set has one, or it has no such set.
    pub is_committed: bool,
    /// How many of its replicas have a copy.
    pub replica_copies: usize,
    /// Whether the bus has a link to the node with this id.
    pub is_on_bus: &'a dyn Fn(&str) -> bool,
    /// How long to wait for the copies.
    pub timeout_seconds: u64,
}

/// To be carried out in order.
#[derive(Clone, Debug, PartialEq)]
pub enum ImportAction {
    /// Tell the source that this round is safe.
    Acknowledge { round: u64 },
    /// Apply nothing more. If it failed, tell the source why.
    Ended(Move),
    /// Call [`Membership::accept`], and store the claim. No heartbeat may leave between `Ended` and this, as the
    /// source takes an import that has ended with no acceptance for a refusal.
    Accept { from: String, id: u64, slots: SlotSet, epoch: u64 },
}

/// The source's last note, which waits for the writes before it to be safe.
#[derive(Clone, Copy)]
struct Pending {
    note: MoveNote,
    /// Where those writes end in this node's log.
    offset: u64,
    since: u64,
}

pub(super) struct Import {
    slot_move: Move,
    fault: Option<String>,
    pending: Option<Pending>,
}

impl Import {
    pub fn new(slot_move: Move) -> Self {
        Self { slot_move, fault: None, pending: None }
    }

    pub fn slot_move(&self) -> &Move {
        &self.slot_move
    }

    pub fn has_fault(&self) -> bool {
        self.fault.is_some()
    }

    pub fn awaited_offset(&self) -> Option<u64> {
        self.pending.map(|pending| pending.offset)
    }

    pub fn abort(&mut self, reason: &str) {
        self.fault.get_or_insert_with(|| reason.into());
    }

    pub fn receive(&mut self, note: MoveNote, offset: u64, now: u64) {
        self.pending = Some(Pending { note, offset, since: now });
    }

    pub fn poll(&mut self, members: &Membership, facts: &ImportFacts, now: u64) -> Vec<ImportAction> {
        match self.safe_note(members, facts, now) {
            Err(reason) => self.fail(reason),
            Ok(_) if !facts.is_connected => self.fail("the source closed the connection".into()),
            Ok(None) => Vec::new(),
            Ok(Some(MoveNote::Sync { round })) => {
                self.pending = None;
                vec![ImportAction::Acknowledge { round }]
            }
            Ok(Some(MoveNote::Offer { id, epoch })) => {
                self.slot_move.set_state(MoveState::Done);
                let from = self.slot_move.peer_shard().into();
                let slots = self.slot_move.slots().clone();
                vec![ImportAction::Ended(self.slot_move.clone()), ImportAction::Accept { from, id, slots, epoch }]
            }
        }
    }

    /// The pending note, once the imported writes would outlive a crash or a failover here.
    fn safe_note(&self, members: &Membership, facts: &ImportFacts, now: u64) -> Result<Option<MoveNote>, String> {
        if let Some(fault) = &self.fault {
            return Err(fault.clone());
        }
        self.slot_move.check_roles(members)?;
        if let Some(fault) = &facts.disk_fault {
            return Err(fault.clone());
        }
        let Some(pending) = self.pending else { return Ok(None) };
        let could_succeed = |id: &str| (facts.is_on_bus)(id) && members.status_of(id).has_data;
        let successors = members.replicas_of(&members.me).filter(|replica| could_succeed(&replica.id)).count();
        if facts.is_on_disk && facts.is_committed && facts.replica_copies >= successors {
            let is_handing_over = members.status.yields_to.is_some();
            return Ok(if is_handing_over { None } else { Some(pending.note) });
        }
        if now.saturating_sub(pending.since) / 1000 > facts.timeout_seconds {
            return Err("the target's replicas or its AOF did not keep up within repl-timeout".into());
        }
        Ok(None)
    }

    fn fail(&mut self, reason: String) -> Vec<ImportAction> {
        self.slot_move.fail(reason);
        vec![ImportAction::Ended(self.slot_move.clone())]
    }
}
