//! Tells everything that observes keys what a command did to them.

use super::{
    clients::{Scope, State},
    sessions::Sessions,
};
use crate::core::Core;
use russet_store::{Change, EventClass};

impl Sessions {
    /// Has the keyspace record its changes from here on, if anything would look at them.
    #[inline]
    pub fn observe_changes(&self, core: &mut Core) {
        core.db.journal.observed = self.blocking.key_count() > 0
            || self.watches.key_count() > 0
            || self.tracking.client_count() > 0
            || core.settings.notifications.is_on();
        core.db.journal.names_fields = core.settings.notifications.names_fields();
    }

    #[inline]
    pub fn report_changes(&mut self, core: &mut Core) {
        if !core.db.journal.has_changes() {
            return;
        }
        let mut journal = std::mem::take(&mut core.db.journal);
        for change in journal.changes() {
            self.report(core, change);
        }
        journal.clear_changes();
        core.db.journal = journal;
    }

    fn report(&mut self, core: &mut Core, change: Change) {
        let class = change.event.class;
        if !matches!(class, EventClass::Miss | EventClass::New) {
            let is_by_server = matches!(class, EventClass::Expired | EventClass::Evicted);
            let author = if is_by_server { None } else { Some(self.clients.current().id) };
            self.watches.break_on(&mut self.clients, change);
            self.blocking.key_changed(change.db, change.key);
            self.tracking.invalidate(&mut self.clients, core, change.key, author);
        }
        if core.settings.notifications.wants(class) && !self.clients.current().is(State::IMPORT) {
            self.notify(core, change);
        }
    }

    fn notify(&mut self, core: &mut Core, Change { db, key, event, fields }: Change) {
        let event = event.name.as_bytes();
        for (letter, kind, subject, message) in [(b'K', "space", key, event), (b'E', "event", event, key)] {
            if core.settings.notifications.has(letter) {
                let channel = [format!("__key{kind}@{db}__:").as_bytes(), subject].concat();
                self.publish(core, Scope::Channel, &channel, message);
            }
        }
        if !fields.is_empty() {
            self.notify_of_fields(core, db, key, event, fields);
        }
    }

    fn notify_of_fields(&mut self, core: &mut Core, db: usize, key: &[u8], event: &[u8], fields: &[Vec<u8>]) {
        let with_length = |name: &[u8]| [format!("{}:", name.len()).as_bytes(), name].concat();
        let list = fields.iter().map(|name| with_length(name)).collect::<Vec<_>>().join(&b',');
        let letters = core.settings.notifications;
        let mut send = |letter: u8, kind: &str, subject: &[&[u8]], message: &[&[u8]]| {
            if letters.has(letter) {
                let channel = [format!("__subkey{kind}@{db}__:").into_bytes(), subject.concat()].concat();
                self.publish(core, Scope::Channel, &channel, &message.concat());
            }
        };
        send(b'S', "space", &[key], &[event, b"|", &list]);
        send(b'T', "event", &[event], &[&with_length(key), b"|", &list]);
        // A line break parts the key from the field, so a key that has one would be taken for another.
        if !key.contains(&b'\n') {
            fields.iter().for_each(|field| send(b'I', "spaceitem", &[key, b"\n", field], &[event]));
        }
        send(b'V', "spaceevent", &[event, b"|", key], &[&list]);
    }

    /// After a database was emptied or replaced whole.
    pub fn report_replacement(&mut self, core: &mut Core, db: usize) {
        self.watches.break_in(&mut self.clients, &mut core.db, db);
        self.blocking.database_changed(db);
    }

    /// Empties one database, or all.
    pub fn flush(&mut self, core: &mut Core, only: Option<usize>) {
        for db in only.map_or(0..core.db.database_count(), |db| db..db + 1) {
            core.db.flush(db);
            self.report_replacement(core, db);
        }
        self.tracking.invalidate_everything(&mut self.clients, core);
    }

    /// Drops all keys and function libraries, and frees them now, so that they are gone before new data comes.
    pub fn drop_data(&mut self, core: &mut Core) {
        self.flush(core, None);
        self.libraries.clear();
        core.db.garbage.clear();
    }

    pub fn swap_databases(&mut self, core: &mut Core, first: usize, second: usize) {
        core.db.swap(first, second);
        if first != second {
            self.report_replacement(core, first);
            self.report_replacement(core, second);
            self.tracking.invalidate_everything(&mut self.clients, core);
        }
    }
}
