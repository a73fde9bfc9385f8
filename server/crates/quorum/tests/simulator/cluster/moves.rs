//! Carrying out the move machines' actions over a connection that may stall or break.

use super::{
    checks,
    log::{Change, Write},
    node::{id_of, index_of},
    world::{Event, World},
};
use russet_protocol::{MoveNote, MoveState};
use russet_quorum::{
    cluster::Membership,
    moves::{ExportAction, ExportEvent, ImportAction, ImportFacts, ImportTerms},
};
use russet_resp::SlotSet;
use std::collections::{BTreeSet, VecDeque};

/// The server's `repl-timeout`, made short enough to be met.
const TIMEOUT_SECONDS: u64 = 3;

type Answer = Result<Option<ExportEvent>, String>;

enum Piece {
    Write(Write),
    Note(MoveNote),
}

/// A move's connection. Each end learns by itself that the other has closed.
pub struct Stream {
    pub source: usize,
    target: usize,
    pub slots: SlotSet,
    /// Every write that the source had in those slots at the start, or has taken since.
    pub owed: BTreeSet<u64>,
    snapshot: VecDeque<Write>,
    /// Writes that wait for the end of the snapshot.
    held_back: Vec<Write>,
    in_flight: VecDeque<Piece>,
    /// How far the source has looked through its log.
    read: usize,
    /// Where the imported writes end in the target's log.
    imported_end: usize,
    acknowledged: u64,
    is_open_at_source: bool,
    is_open_at_target: bool,
}

impl Stream {
    pub fn close_at_source(&mut self) {
        self.is_open_at_source = false;
    }

    pub fn close_at_target(&mut self) {
        self.is_open_at_target = false;
    }

    /// The source's writes are owed for as long as the target may still accept.
    pub fn note_write(&mut self, node: usize, write: Write) {
        if self.is_open_at_target && node == self.source && self.slots.contains(write.slot) {
            self.owed.insert(write.number);
        }
    }
}

fn shard_slots(members: &Membership) -> SlotSet {
    members.leader().and_then(|leader| members.ownership.get(&leader.id)).cloned().unwrap_or_default()
}

impl World {
    /// Orders a node to move some of its slots to the shard of `target`. Returns whether it took the order.
    pub fn start_move(&mut self, source: usize, target: usize) -> bool {
        if !self.is_awake(source) || !self.nodes[source].acts_as_primary() {
            return false;
        }
        let owned = shard_slots(&self.process(source).members);
        let takes_all = self.network.random.u8(..4) == 0;
        let slots: SlotSet = owned.iter().filter(|_| takes_all || self.network.random.bool()).collect();
        let shard = self.nodes[target].blank.shard.clone();
        let process = self.process(source);
        let Some(leader) = process.members.leader_of(&shard) else { return false };
        if slots.is_empty() {
            return false;
        }
        let Ok(planned) = process.moves.plan_export(&process.members, leader, slots, &owned) else { return false };
        process.moves.begin(planned);
        self.plan_move_turn(source);
        true
    }

    fn plan_move_turn(&mut self, index: usize) {
        let process = self.process(index);
        if process.moves.running().is_some() && !process.has_move_turn {
            process.has_move_turn = true;
            let delay = self.network.random.u64(1..=self.move_pace);
            self.network.after(delay, Event::MoveTurn(index, self.nodes[index].starts));
        }
    }

    pub fn take_move_turn(&mut self, index: usize) {
        self.process(index).has_move_turn = false;
        if self.process(index).moves.exporting().is_some() {
            if self.network.random.u8(..4) == 0 && self.write(index) {
                self.settle(index);
            }
            self.advance_export(index);
        } else {
            self.advance_import(index);
        }
        self.plan_move_turn(index);
    }

    fn advance_export(&mut self, index: usize) {
        let now = self.network.now;
        let mut next = Some(self.export_poll(index));
        while let Some(event) = next.take() {
            let process = self.process(index);
            for action in process.moves.on_export(event, &process.members, now) {
                match self.carry_out_export(index, action) {
                    Ok(answer) => next = answer,
                    Err(reason) => {
                        next = Some(ExportEvent::Failed(reason));
                        break;
                    }
                }
            }
        }
    }

    fn export_poll(&mut self, index: usize) -> ExportEvent {
        let can_snapshot = self.network.random.bool();
        ExportEvent::Poll { owned: shard_slots(&self.process(index).members), can_snapshot }
    }

    fn carry_out_export(&mut self, index: usize, action: ExportAction) -> Answer {
        match action {
            ExportAction::Connect { .. } => {}
            ExportAction::CheckConnection => return self.connect(index),
            ExportAction::Copy => return self.copy_batch(index),
            ExportAction::Forward => {
                let acknowledged = self.forward_writes(index)?.acknowledged;
                let writes_are_held = self.process(index).members.status.yields_to.is_some();
                return Ok(Some(ExportEvent::Forwarded { acknowledged, writes_are_held }));
            }
            ExportAction::Send(note) => {
                self.forward_writes(index)?.in_flight.push_back(Piece::Note(note));
                if matches!(note, MoveNote::Offer { .. }) {
                    checks::check_offer_is_stored(self, index);
                    self.aim_fault_at(index);
                }
                return Ok(Some(ExportEvent::Sent(note)));
            }
            ExportAction::Offer { slots, to } => {
                self.process(index).members.offer(&slots, &to);
                self.settle(index);
                self.aim_fault_at(index);
                return Ok(Some(self.export_poll(index)));
            }
            ExportAction::Disconnect => {
                if let Some(stream) = self.process(index).outbound.take() {
                    self.streams[stream].close_at_source();
                }
            }
            ExportAction::Withdraw => {
                self.process(index).members.withdraw();
                self.settle(index);
            }
            ExportAction::Ended(ended) => self.tally.count(ended.state().name()),
        }
        Ok(None)
    }

    /// RUSSET IMPORT.
    fn connect(&mut self, source: usize) -> Answer {
        let now = self.network.now;
        let export = self.process(source).moves.exporting().expect("no export runs");
        let target = index_of(export.peer_node());
        let slots = export.slots().clone();
        if !self.is_awake(target) || !self.network.connects(source, target) {
            return if self.network.random.u8(..10) == 0 { Err("the target does not answer".into()) } else { Ok(None) };
        }
        if !self.nodes[target].acts_as_primary() {
            return Err("the target does not serve".into());
        }
        let stream = self.streams.len();
        let process = self.process(target);
        let members = &process.members;
        let terms =
            ImportTerms { writes_are_paused: members.status.yields_to.is_some(), has_lease: now < members.lease() };
        let record = members.record(&id_of(source)).ok_or("the target does not know the source")?;
        let planned = process.moves.plan_import(members, record, slots.clone(), terms);
        process.moves.begin(planned.map_err(|refusal| refusal.to_string())?);
        process.inbound = Some(stream);
        self.process(source).outbound = Some(stream);
        for slot in slots.iter() {
            self.nodes[target].log.append(Change::Trim(slot));
        }
        let log = &self.nodes[source].log;
        self.streams.push(Stream {
            source,
            target,
            owed: log.contents(&slots, log.end()),
            snapshot: log.writes(&slots, log.end()).into(),
            slots,
            held_back: Vec::new(),
            in_flight: VecDeque::new(),
            read: log.end(),
            imported_end: 0,
            acknowledged: 0,
            is_open_at_source: true,
            is_open_at_target: true,
        });
        self.settle(target);
        self.plan_move_turn(target);
        Ok(Some(ExportEvent::Connected))
    }

    fn copy_batch(&mut self, index: usize) -> Answer {
        let wanted = self.network.random.usize(1..200);
        let stream = self.forward_writes(index)?;
        let batch = stream.snapshot.drain(..wanted.min(stream.snapshot.len()));
        stream.in_flight.extend(batch.map(Piece::Write));
        Ok(stream.snapshot.is_empty().then_some(ExportEvent::Copied))
    }

    fn forward_writes(&mut self, index: usize) -> Result<&mut Stream, String> {
        let place = self.process(index).outbound.ok_or("there is no connection")?;
        if self.notices_break(place, self.streams[place].is_open_at_target) {
            return Err("the connection to the target was lost".into());
        }
        let stream = &mut self.streams[place];
        let log = &self.nodes[index].log;
        for change in log.since(stream.read) {
            if let Change::Own(write) = *change
                && stream.slots.contains(write.slot)
            {
                stream.held_back.push(write);
            }
        }
        stream.read = log.end();
        if stream.snapshot.is_empty() {
            stream.in_flight.extend(stream.held_back.drain(..).map(Piece::Write));
        }
        Ok(stream)
    }

    /// One end soon sees that the other has closed. Across a partition it gives up in the end.
    fn notices_break(&mut self, place: usize, is_open_at_far_end: bool) -> bool {
        let Stream { source, target, .. } = self.streams[place];
        if self.network.connects(source, target) {
            return !is_open_at_far_end && self.network.random.u8(..3) == 0;
        }
        self.network.random.u64(..1000) < self.move_pace
    }

    fn advance_import(&mut self, index: usize) {
        let Some(place) = self.process(index).inbound else { return };
        let now = self.network.now;
        self.receive_slots(index, place);
        let is_connected = !self.notices_break(place, self.streams[place].is_open_at_source);
        let awaited = self.process(index).moves.awaited_offset();
        if awaited.is_some() {
            self.hasten_copies(index);
        }
        let offset = awaited.unwrap_or(0) as usize;
        let on_bus = self.peers_on_bus(index);
        let replicas = self.linked_replicas(index).into_iter();
        let replica_copies = replicas.filter(|replica| self.nodes[*replica].log.end() >= offset).count();
        let facts = ImportFacts {
            is_connected,
            disk_fault: None,
            is_on_disk: self.nodes[index].log.synced() >= offset,
            is_committed: !self.rules.synchronous || self.process(index).members.committed_offset() >= offset as u64,
            replica_copies,
            is_on_bus: &|id| on_bus.contains(&index_of(id)),
            timeout_seconds: TIMEOUT_SECONDS,
        };
        let process = self.process(index);
        for action in process.moves.poll_import(&process.members, &facts, now) {
            self.carry_out_import(index, place, action);
        }
    }

    pub fn peers_on_bus(&self, index: usize) -> Vec<usize> {
        let is_linked = |peer: &usize| self.nodes[*peer].process.is_some() && self.network.connects(index, *peer);
        (0..self.nodes.len()).filter(is_linked).collect()
    }

    fn receive_slots(&mut self, index: usize, place: usize) {
        let now = self.network.now;
        let takes_writes = self.process(index).moves.takes_writes() && self.process(index).upstream.is_none();
        if !takes_writes || !self.network.connects(self.streams[place].source, index) {
            return;
        }
        let count = if self.network.random.bool() { usize::MAX } else { self.network.random.usize(..4) };
        for _ in 0..count {
            match self.streams[place].in_flight.pop_front() {
                Some(Piece::Write(write)) => {
                    self.nodes[index].log.append(Change::Imported(write));
                    self.streams[place].imported_end = self.nodes[index].log.end();
                }
                Some(Piece::Note(note)) => {
                    let offset = self.streams[place].imported_end as u64;
                    self.process(index).moves.receive_note(note, offset, now);
                }
                None => break,
            }
        }
    }

    /// A target that waits asks its disk and its replicas not to wait for their next ticks.
    fn hasten_copies(&mut self, index: usize) {
        if self.network.random.bool() {
            self.nodes[index].log.fsync();
        }
        for replica in self.linked_replicas(index) {
            if self.is_awake(replica) && self.network.random.bool() {
                self.replicate(replica);
            }
        }
    }

    fn carry_out_import(&mut self, index: usize, place: usize, action: ImportAction) {
        match action {
            ImportAction::Acknowledge { round } => self.streams[place].acknowledged = round,
            ImportAction::Ended(ended) => {
                self.process(index).inbound = None;
                self.streams[place].close_at_target();
                let source = self.streams[place].source;
                let is_heard = self.streams[place].is_open_at_source && self.network.connects(index, source);
                if ended.state() == MoveState::Failed && is_heard {
                    self.process(source).moves.abort(ended.error());
                }
            }
            ImportAction::Accept { from, id, slots, epoch } => {
                checks::check_import_is_safe(self, index, &slots);
                self.history.note_acceptance(&self.nodes, index, epoch, place);
                self.process(index).members.accept(&from, id, &slots, epoch);
                self.settle(index);
                self.aim_fault_at(index);
            }
        }
    }
}
