//! The keys that clients WATCH.

use super::clients::{ClientKey, Clients, State, memory_of_name};
use ahash::AHashMap;
use russet_store::{Change, EventClass, Keyspace};

struct Watch {
    client: ClientKey,
    db: usize,
    /// Whether the key was there, and not expired.
    existed: bool,
}

#[derive(Default)]
pub struct Watches(AHashMap<Vec<u8>, Vec<Watch>>);

impl Watches {
    #[inline]
    pub fn key_count(&self) -> usize {
        self.0.len()
    }

    /// For the current client, in the selected database.
    pub fn watch(&mut self, clients: &mut Clients, keyspace: &Keyspace, key: &[u8]) {
        let client = clients.current_key();
        let db = keyspace.selected();
        let watches = self.0.entry(key.to_vec()).or_default();
        if !watches.iter().any(|watch| watch.client == client && watch.db == db) {
            watches.push(Watch { client, db, existed: keyspace.peek(key).is_some() });
            clients[client].watched.push(key.to_vec());
            clients[client].watch_memory += memory_of_name(key);
        }
    }

    pub fn unwatch(&mut self, clients: &mut Clients, client: ClientKey) {
        clients[client].state.remove(State::WATCH_BROKEN);
        clients[client].watch_memory = 0;
        for key in std::mem::take(&mut clients[client].watched) {
            let Some(watches) = self.0.get_mut(&key) else { continue };
            watches.retain(|watch| watch.client != client);
            if watches.is_empty() {
                self.0.remove(&key);
            }
        }
    }

    /// Whether no key that the current client watches has changed or expired.
    pub fn hold(&self, clients: &Clients, keyspace: &mut Keyspace) -> bool {
        let client = clients.current();
        !client.is(State::WATCH_BROKEN)
            && client.watched.iter().all(|key| {
                let mut own =
                    self.0.get(key).into_iter().flatten().filter(|watch| watch.client == clients.current_key());
                own.all(|watch| !watch.existed || keyspace.within(watch.db, |db| db.peek(key).is_some()))
            })
    }

    pub(super) fn break_on(&self, clients: &mut Clients, change: Change) {
        let is_removal = change.event.class == EventClass::Expired || change.event.name == "del";
        for watch in self.0.get(change.key).into_iter().flatten() {
            if watch.db == change.db && (watch.existed || !is_removal) {
                clients[watch.client].state.insert(State::WATCH_BROKEN);
            }
        }
    }

    /// After a database was emptied or replaced whole.
    pub(super) fn break_in(&self, clients: &mut Clients, keyspace: &mut Keyspace, db: usize) {
        for (key, watches) in &self.0 {
            for watch in watches.iter().filter(|watch| watch.db == db) {
                if watch.existed || keyspace.within(db, |db| db.peek(key).is_some()) {
                    clients[watch.client].state.insert(State::WATCH_BROKEN);
                }
            }
        }
    }
}
