//! Tells everything that observes keys what a command did to them.

use super::Scope;
use crate::{clients::State, engine::Engine};
use russet_store::{Change, EventClass};

impl Engine {
    #[inline]
    pub fn changes_are_observed(&self) -> bool {
        self.blocking.key_count() > 0
            || !self.watches.is_empty()
            || self.tracking.clients > 0
            || self.settings.notifications.is_on()
    }

    #[inline]
    pub fn report_changes(&mut self) {
        if !self.db.journal.has_changes() {
            return;
        }
        let mut journal = std::mem::take(&mut self.db.journal);
        for change in journal.changes() {
            if !matches!(change.event.class, EventClass::Miss | EventClass::New) {
                self.break_watches(change);
                self.blocking.key_changed(change.db, change.key);
                self.invalidate(change.key, !matches!(change.event.class, EventClass::Expired | EventClass::Evicted));
            }
            if self.settings.notifications.wants(change.event.class) && !self.client().is(State::IMPORT) {
                self.notify(change);
            }
        }
        journal.clear_changes();
        self.db.journal = journal;
    }

    /// After a database was emptied or replaced whole.
    pub fn report_replacement(&mut self, db: usize) {
        self.break_watches_in(db);
        self.blocking.database_changed(db);
    }

    /// Empties one database, or all.
    pub fn flush(&mut self, only: Option<usize>) {
        for db in only.map_or(0..self.db.database_count(), |db| db..db + 1) {
            self.db.flush(db);
            self.report_replacement(db);
        }
        self.invalidate_everything();
        self.spoil_moves("the data was flushed");
    }

    fn notify(&mut self, Change { db, key, event }: Change) {
        for (letter, kind, subject, message) in
            [(b'K', "space", key, event.name.as_bytes()), (b'E', "event", event.name.as_bytes(), key)]
        {
            if self.settings.notifications.has(letter) {
                self.publish(Scope::Channel, &[format!("__key{kind}@{db}__:").as_bytes(), subject].concat(), message);
            }
        }
    }
}
