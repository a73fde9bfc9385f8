//! The steps of one replay.

use super::{
    finish::{Finish, count_expired_and_filters},
    source::Source,
    undo::Conflict,
};
use crate::{
    persistence::{apply::applying_log, host::Host},
    session::clients::ClientKey,
};
use russet_commands::{Outcome, error};
use russet_protocol::{ReplayConflict, ReplayEnd, ReplaySummary, SlotFilter};

/// Conflicts past this many are only counted.
const MAX_LISTED: usize = 1000;

pub struct Replay {
    /// `None` while it waits to be resumed.
    client: Option<ClientKey>,
    /// What its client calls the data as it is now.
    label: Option<Vec<u8>>,
    source: Option<Source>,
    conflicts: Vec<Conflict>,
}

impl Replay {
    pub fn new(client: ClientKey) -> Self {
        Self { client: Some(client), label: None, source: None, conflicts: Vec::new() }
    }

    /// The connection that sends its steps.
    pub fn client(&self) -> Option<ClientKey> {
        self.client
    }

    pub fn set_label(&mut self, label: Option<&[u8]>) {
        self.label = label.map(Vec::from);
    }

    /// Returns whether it may wait for another.
    pub fn lose_client(&mut self) -> bool {
        self.client = None;
        self.label.is_some()
    }

    /// Returns whether it had that label, and so is now this client's.
    pub fn resume(&mut self, client: ClientKey, label: &[u8]) -> bool {
        let has_label = self.label.as_deref() == Some(label);
        if has_label {
            self.client = Some(client);
        }
        has_label
    }

    pub fn source(&mut self) -> Outcome<&mut Source> {
        self.source.as_mut().ok_or_else(|| error!("ERR REPLAY SOURCE must come first"))
    }

    pub fn start_source(&mut self, host: &mut dyn Host, filter: Option<SlotFilter>) -> Outcome {
        let is_first = self.source.is_none();
        self.end_source(host)?;
        host.core().log.forget_holdings();
        self.source = Some(Source::new(filter, is_first));
        Ok(())
    }

    fn end_source(&mut self, host: &mut dyn Host) -> Outcome {
        if let Some(source) = self.source.take() {
            self.conflicts.extend(source.end(host)?);
        }
        Ok(())
    }

    pub fn end(&mut self, host: &mut dyn Host, end: &ReplayEnd) -> Outcome<ReplaySummary> {
        let finish = Finish::new(end)?;
        let last_db = self.source.as_ref().map_or(0, Source::selected_db);
        self.end_source(host)?;
        self.conflicts.retain(|conflict| conflict.command.starts_with("flush") || finish.keeps(&conflict.key));
        for mut db in 0..host.core().db.database_count() {
            if host.core().db.size(db).keys > 0 {
                applying_log(host, &mut db, |host| finish.apply(&mut host.core().db));
            }
        }

        let core = host.core();
        core.db.garbage.clear();
        core.log.forget_time();
        let (expired, bloom_filters) = count_expired_and_filters(&mut core.db, core.settings.replay_only);
        let conflict_count = self.conflicts.len();
        let listed =
            |Conflict { command, db, key, reason }| ReplayConflict { command: command.into(), db, key, reason };
        Ok(ReplaySummary {
            db: end.tells_db.then_some(last_db),
            keys: core.db.key_count(),
            expired,
            bloom_filters,
            conflict_count,
            conflicts: self.conflicts.drain(..).take(MAX_LISTED).map(listed).collect(),
        })
    }
}
