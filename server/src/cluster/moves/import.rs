//! The target's side of a move.

use super::{Progress, Report};
use crate::{
    args::text,
    clients::ClientKey,
    cluster::Cluster,
    engine::Engine,
    error::{Outcome, error, fail},
    replication::{LogReader, Unit},
    settings::Fsync,
};
use russet_resp::encode_command;

pub struct Import {
    pub report: Report,
    pub fault: Option<String>,
    /// The id of the source's connection.
    client: u64,
    reader: LogReader,
    /// Where the imported writes end in this node's log.
    end: u64,
    /// The source's last note, which waits for the log to be safe up to an offset, since a time.
    pending: Option<(Note, u64, u64)>,
}

#[derive(Clone, Copy)]
enum Note {
    Sync(u64),
    Offer { id: u64, epoch: u64 },
}

impl Import {
    pub fn new(report: Report, client: u64) -> Self {
        Self { report, fault: None, client, reader: LogReader::default(), end: 0, pending: None }
    }
}

fn read_note(note: &[u8]) -> Option<Note> {
    match text(note).split(' ').collect::<Vec<_>>()[..] {
        ["#sync", round] => Some(Note::Sync(round.parse().ok()?)),
        ["#offer", id, epoch] => Some(Note::Offer { id: id.parse().ok()?, epoch: epoch.parse().ok()? }),
        _ => None,
    }
}

impl Engine {
    pub fn import_awaits_disk(&self) -> bool {
        self.moves().and_then(|moves| moves.import.as_ref()).is_some_and(|import| import.pending.is_some())
    }

    /// After a failure the rest is read and dropped, as closing the connection could lose the reason on its way.
    pub fn receive_slots(&mut self, key: ClientKey, bytes: &[u8]) {
        let (id, is_primary) = (self.clients[key].id, self.replication.upstream.is_none());
        let is_live = |import: &mut Import| import.client == id && import.fault.is_none() && is_primary;
        let Some(mut import) = self.moves_mut().and_then(|moves| moves.import.take_if(is_live)) else { return };
        import.reader.feed(bytes);
        self.db.now = self.clock.unix_millis();
        let applied = self.as_client(key, |cx| cx.applying_log(&mut 0, |cx| cx.apply_import(&mut import)));
        import.fault = applied.err().map(|error| error.0.trim_start_matches("ERR ").into());
        if self.settings.max_memory > 0 && !self.make_room() {
            import.fault = Some(format!("the slots do not fit the target's maxmemory of {}", self.settings.max_memory));
        }
        if let Some(moves) = self.moves_mut() {
            moves.import = Some(import);
        }
    }

    fn apply_import(&mut self, import: &mut Import) -> Outcome {
        while let Some(unit) = import.reader.next_unit().map_err(|fault| error!("{fault}"))? {
            match unit {
                Unit::Commands(commands) if !self.wants_from_source(commands)? => {}
                Unit::Commands(commands) => {
                    self.apply_unit(commands, |cx, row, args| {
                        let failed = cx.call(row, args).err();
                        failed.map_or(Ok(()), |fault| fail!("'{}' failed: {}", row.name, cx.loggable_error(&fault)))
                    })?;
                    self.log_in_first_database(commands);
                    import.end = self.log.end();
                }
                Unit::Note(note) => {
                    let note = read_note(note).ok_or_else(|| error!("the source sent an unknown note"))?;
                    import.pending = Some((note, import.end, self.clock.millis()));
                    self.replication.wants_acknowledgements = true;
                }
            }
        }
        Ok(())
    }

    pub(super) fn advance_import(&mut self) {
        let Some(cluster) = &self.cluster else { return };
        let Some(import) = &cluster.moves.import else { return };
        let key = self.clients.by_id(import.client);
        match (self.ripe_note(cluster, import), key) {
            (Err(error), _) => self.end_import(Progress::Failed, error),
            (_, None) => self.end_import(Progress::Failed, "the source closed the connection".into()),
            (Ok(None), _) => {}
            (Ok(Some(Note::Sync(round))), Some(key)) => {
                self.push_to(key, |reply| encode_command(&mut reply.bytes, &["REPLCONF", "ACK", &round.to_string()]));
                self.moves_mut().into_iter().flat_map(|moves| &mut moves.import).for_each(|it| it.pending = None);
            }
            (Ok(Some(Note::Offer { id, epoch })), _) => {
                let Report { shard, slots, .. } = import.report.clone();
                // Both at once: the source takes an import that has ended with no acceptance for a refusal.
                self.end_import(Progress::Done, String::new());
                self.change_members(|members| members.accept(&shard, id, &slots, epoch));
            }
        }
    }

    /// The pending note, once the imported writes would outlive a crash or a failover here.
    fn ripe_note(&self, Cluster { members, bus, .. }: &Cluster, import: &Import) -> Result<Option<Note>, String> {
        import.fault.clone().map_or(Ok(()), Err)?;
        import.report.check_roles(members)?;
        self.check_disk().map_err(|error| error.to_string())?;
        let Some((note, offset, since)) = import.pending else { return Ok(None) };
        let heirs = members.replicas_of(&members.me).map(|replica| &replica.id);
        let heirs = heirs.filter(|id| bus.is_connected(id) && members.status_of(id).has_data).count();
        let needs_disk = self.settings.append_only && self.settings.fsync != Fsync::No;
        if self.is_durable(offset, heirs, None) && self.is_durable(offset, 0, Some(needs_disk)) {
            return Ok(Some(note).filter(|_| !self.pause.for_handover));
        }
        if self.clock.seconds_since(since) > self.settings.replication_timeout {
            return Err("the target's replicas or its AOF did not keep up within repl-timeout".into());
        }
        Ok(None)
    }

    fn end_import(&mut self, progress: Progress, error: String) {
        let Some(cluster) = &mut self.cluster else { return };
        let Some(import) = cluster.moves.import.take() else { return };
        cluster.moves.record(import.report, progress, error.clone());
        (cluster.is_due, cluster.leftovers.is_due) = (true, true);
        if let Some(key) = self.clients.by_id(import.client).filter(|_| progress == Progress::Failed) {
            self.push_to(key, |reply| encode_command(&mut reply.bytes, &["REPLCONF", "move-error", &error]));
        }
    }
}
