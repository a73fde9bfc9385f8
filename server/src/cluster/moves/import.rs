//! The target's connection, and applying what comes over it.

use super::log_outcome;
use crate::{
    clients::ClientKey,
    cluster::Cluster,
    engine::Engine,
    error::{Outcome, error, fail},
    replication::{LogReader, Unit},
    settings::Fsync,
};
use russet_protocol::{MoveNote, MoveState};
use russet_quorum::moves::{ImportAction, ImportFacts, Move, Moves};
use russet_resp::encode_command;

/// The means of the running import.
#[derive(Default)]
pub struct Inbound {
    /// The id of the source's connection.
    client: u64,
    reader: LogReader,
    /// Where the imported writes end in this node's log.
    end: u64,
}

impl Inbound {
    pub fn from_client(client: u64) -> Self {
        Self { client, ..Self::default() }
    }
}

impl Engine {
    pub fn import_awaits_disk(&self) -> bool {
        self.moves().and_then(Moves::awaited_offset).is_some()
    }

    /// After a failure the rest is read and dropped, as closing the connection could lose the reason on its way.
    pub fn receive_slots(&mut self, key: ClientKey, bytes: &[u8]) {
        let Some(cluster) = &mut self.cluster else { return };
        let is_from_source = cluster.inbound.client == self.clients[key].id;
        if !is_from_source || !cluster.moves.takes_writes() || self.replication.upstream.is_some() {
            return;
        }
        let mut inbound = std::mem::take(&mut cluster.inbound);
        inbound.reader.feed(bytes);
        self.db.now = self.clock.unix_millis();
        let applied = self.as_client(key, |cx| cx.applying_log(&mut 0, |cx| cx.apply_import(&mut inbound)));
        let limit = self.settings.max_memory;
        if limit > 0 && !self.make_room() {
            self.spoil_moves(&format!("the slots do not fit the target's maxmemory of {limit}"));
        } else if let Err(error) = applied {
            self.spoil_moves(error.0.trim_start_matches("ERR "));
        }
        if let Some(cluster) = &mut self.cluster {
            cluster.inbound = inbound;
        }
    }

    fn apply_import(&mut self, inbound: &mut Inbound) -> Outcome {
        while let Some(unit) = inbound.reader.next_unit().map_err(|fault| error!("{fault}"))? {
            match unit {
                Unit::Commands(commands) if !self.wants_from_source(commands)? => {}
                Unit::Commands(commands) => {
                    self.apply_unit(commands, |cx, row, args| {
                        let failed = cx.call(row, args).err();
                        failed.map_or(Ok(()), |fault| fail!("'{}' failed: {}", row.name, cx.loggable_error(&fault)))
                    })?;
                    self.log_in_first_database(commands);
                    inbound.end = self.log.end();
                }
                Unit::Note(line) => {
                    let note = MoveNote::parse(line).ok_or_else(|| error!("the source sent an unknown note"))?;
                    if let Some(cluster) = &mut self.cluster {
                        cluster.moves.receive_note(note, inbound.end, self.clock.millis());
                    }
                    self.replication.wants_acknowledgements = true;
                }
            }
        }
        Ok(())
    }

    pub(super) fn advance_import(&mut self) {
        let offset = self.moves().and_then(Moves::awaited_offset).unwrap_or(0);
        let needs_disk = self.settings.append_only && self.settings.fsync != Fsync::No;
        let (is_fsynced, replica_copies) = self.durability(offset, false);
        let disk_fault = self.check_disk().err().map(|error| error.to_string());
        let Some(Cluster { moves, members, bus, inbound, .. }) = &mut self.cluster else { return };
        let source = self.clients.by_id(inbound.client);
        let facts = ImportFacts {
            is_connected: source.is_some(),
            disk_fault,
            is_on_disk: is_fsynced || !needs_disk,
            replica_copies,
            is_on_bus: &|id| bus.is_connected(id),
            timeout_seconds: self.settings.replication_timeout,
        };
        for action in moves.poll_import(members, &facts, self.clock.millis()) {
            match action {
                ImportAction::Acknowledge { round } => self.tell_source(source, "ACK", &round.to_string()),
                ImportAction::Ended(ended) => self.end_import(&ended, source),
                ImportAction::Accept { from, id, slots, epoch } => {
                    self.change_members(|members| members.accept(&from, id, &slots, epoch));
                }
            }
        }
    }

    fn end_import(&mut self, ended: &Move, source: Option<ClientKey>) {
        log_outcome(ended);
        if let Some(cluster) = &mut self.cluster {
            cluster.inbound = Inbound::default();
            cluster.is_due = true;
            cluster.leftovers.is_due = true;
        }
        if ended.state() == MoveState::Failed {
            self.tell_source(source, "move-error", ended.error());
        }
    }

    fn tell_source(&mut self, source: Option<ClientKey>, option: &str, value: &str) {
        if let Some(key) = source {
            self.push_to(key, |reply| encode_command(&mut reply.bytes, &["REPLCONF", option, value]));
        }
    }
}
