//! A node's moves: at most one that runs, and those that have ended.

use super::{
    export::{Export, ExportAction, ExportEvent},
    import::{Import, ImportAction, ImportFacts},
    refusal::MoveRefusal,
    slot_move::{Direction, Move},
};
use crate::cluster::{Mark, Membership, Record};
use russet_protocol::{MoveNote, MoveReport, MoveState};
use russet_resp::SlotSet;
use std::collections::VecDeque;

const HISTORY: usize = 64;

/// What the server knows of itself when a source asks it to import.
#[derive(Clone, Copy, Debug)]
pub struct ImportTerms {
    pub writes_are_paused: bool,
    pub has_lease: bool,
}

#[derive(Default)]
pub struct Moves {
    export: Option<Export>,
    import: Option<Import>,
    /// The newest first.
    ended: VecDeque<Move>,
}

/// Starting and stopping.
impl Moves {
    /// The move to give to [`Self::begin`]. `owned` is the slots of this node's shard.
    pub fn plan_export(
        &self,
        members: &Membership,
        target: &Record,
        slots: SlotSet,
        owned: &SlotSet,
    ) -> Result<Move, MoveRefusal> {
        self.check_either_side(members, target, &slots)?;
        if let Some(slot) = slots.difference(owned).iter().next() {
            return Err(MoveRefusal::SlotIsNotOwned(slot));
        }
        Ok(Move::new(Direction::Export, slots, target))
    }

    /// The move to give to [`Self::begin`].
    pub fn plan_import(
        &self,
        members: &Membership,
        source: &Record,
        slots: SlotSet,
        terms: ImportTerms,
    ) -> Result<Move, MoveRefusal> {
        self.check_either_side(members, source, &slots)?;
        if members.me.claim.iter().any(|claim| !claim.slots.slots().intersection(&slots).is_empty()) {
            return Err(MoveRefusal::SlotsAreHeld);
        }
        if terms.writes_are_paused {
            return Err(MoveRefusal::WritesArePaused);
        }
        if !terms.has_lease || !members.is_settled() {
            return Err(MoveRefusal::NotSettled);
        }
        Ok(Move::new(Direction::Import, slots, source))
    }

    fn check_either_side(&self, members: &Membership, peer: &Record, slots: &SlotSet) -> Result<(), MoveRefusal> {
        let me = &members.me;
        if !me.is_primary() {
            return Err(MoveRefusal::NotPrimary);
        }
        let peer_leads = members.leader_of(&peer.shard).is_some_and(|leader| leader.id == peer.id);
        if !peer_leads || peer.shard == me.shard {
            return Err(MoveRefusal::PeerIsNotPrimary(peer.id.clone()));
        }
        if self.is_busy(members) {
            return Err(MoveRefusal::AlreadyMoving);
        }
        let is_marked = |slot: &u16| me.mark(*slot).is_some_and(|mark| *mark != Mark::Stranded);
        match slots.iter().find(is_marked) {
            Some(slot) => Err(MoveRefusal::SlotIsMarked(slot)),
            None => Ok(()),
        }
    }

    /// Whether these slots are on their way to that primary or have arrived, so that an order to move them is a repeat.
    pub fn is_repeat(&self, members: &Membership, target: &Record, slots: &SlotSet) -> bool {
        let is_same = |export: &Move| export.slots() == slots && export.peer_node() == target.id;
        let has_arrived = members.ownership.get(&target.id).is_some_and(|owned| slots.difference(owned).is_empty());
        has_arrived || self.exporting().is_some_and(is_same)
    }

    /// After an import begins, the membership must settle before the source hears of it. Every heartbeat from then on
    /// says that this node imports, or the source would take its offer for refused.
    pub fn begin(&mut self, planned: Move) {
        match planned.direction() {
            Direction::Export => self.export = Some(Export::new(planned)),
            Direction::Import => self.import = Some(Import::new(planned)),
        }
    }

    /// The export ends at its next poll.
    pub fn cancel_export(&mut self) -> Result<(), MoveRefusal> {
        self.export.as_mut().ok_or(MoveRefusal::NothingToCancel)?.cancel()
    }

    /// Makes the running move fail at its next poll, unless its outcome is already up to the other side.
    pub fn abort(&mut self, reason: &str) {
        if let Some(export) = &mut self.export {
            export.abort(reason);
        }
        if let Some(import) = &mut self.import {
            import.abort(reason);
        }
    }
}

/// Running.
impl Moves {
    pub fn on_export(&mut self, event: ExportEvent, members: &Membership, now: u64) -> Vec<ExportAction> {
        let Some(export) = &mut self.export else { return Vec::new() };
        let actions = export.on(event, members, now);
        if let Some(export) = self.export.take_if(|export| !export.slot_move().state().is_running()) {
            self.remember(export.slot_move());
        }
        actions
    }

    /// `offset` is where the writes that came before the note end in this node's log.
    pub fn receive_note(&mut self, note: MoveNote, offset: u64, now: u64) {
        if let Some(import) = &mut self.import {
            import.receive(note, offset, now);
        }
    }

    pub fn poll_import(&mut self, members: &Membership, facts: &ImportFacts, now: u64) -> Vec<ImportAction> {
        let Some(import) = &mut self.import else { return Vec::new() };
        let actions = import.poll(members, facts, now);
        if let Some(import) = self.import.take_if(|import| !import.slot_move().state().is_running()) {
            self.remember(import.slot_move());
        }
        actions
    }

    fn remember(&mut self, ended: &Move) {
        self.ended.truncate(HISTORY - 1);
        self.ended.push_front(ended.clone());
    }
}

/// Asking.
impl Moves {
    #[inline]
    pub fn exporting(&self) -> Option<&Move> {
        self.export.as_ref().map(Export::slot_move)
    }

    #[inline]
    pub fn importing(&self) -> Option<&Move> {
        self.import.as_ref().map(Import::slot_move)
    }

    #[inline]
    pub fn running(&self) -> Option<&Move> {
        self.exporting().or(self.importing())
    }

    /// The running move, and then the last ones.
    pub fn all(&self) -> impl Iterator<Item = &Move> {
        self.running().into_iter().chain(&self.ended)
    }

    /// Whether a move runs, or an offer that this primary inherited is still open.
    pub fn is_busy(&self, members: &Membership) -> bool {
        self.running().is_some() || members.me.offer().is_some()
    }

    /// Whether an export waits for another snapshot to end.
    pub fn awaits_snapshot(&self) -> bool {
        self.export.as_ref().is_some_and(Export::is_queued)
    }

    /// Whether other snapshots must wait for an export's.
    pub fn has_snapshot(&self) -> bool {
        self.export.as_ref().is_some_and(Export::has_snapshot)
    }

    /// Whether what the source sends should still be applied.
    pub fn takes_writes(&self) -> bool {
        self.import.as_ref().is_some_and(|import| !import.has_fault())
    }

    /// How much of this node's log must be safe before the import can answer the source.
    pub fn awaited_offset(&self) -> Option<u64> {
        self.import.as_ref()?.awaited_offset()
    }

    /// An offer that this primary inherited counts as a running move.
    pub fn report(&self, members: &Membership) -> Option<MoveReport> {
        match (self.running(), members.me.offer()) {
            (Some(running), _) => Some(running.report()),
            (None, Some(offer)) => Some(MoveReport {
                state: MoveState::Flipping,
                slots: offer.slots.slots(),
                peer: offer.to.clone(),
                error: String::new(),
            }),
            (None, None) => self.ended.front().map(Move::report),
        }
    }
}
