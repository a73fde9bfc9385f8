//! The state behind MULTI and WATCH.

use super::{
    ClientKey, State,
    memory::{memory_of_command, memory_of_name},
};
use crate::{
    engine::Engine,
    table::{Flags, Row},
};
use ahash::AHashMap;
use russet_store::{Change, EventClass};

pub struct Transaction {
    pub commands: Vec<(&'static Row, Vec<Vec<u8>>)>,
    /// The flags that any of the commands has, and those that all have.
    pub any_flags: Flags,
    pub all_flags: Flags,
    pub memory: usize,
    /// Whether a command was refused as it was queued.
    pub refused: bool,
}

impl Default for Transaction {
    fn default() -> Self {
        Self { commands: Vec::new(), any_flags: Flags::empty(), all_flags: Flags::all(), memory: 0, refused: false }
    }
}

impl Transaction {
    pub fn push(&mut self, row: &'static Row, flags: Flags, args: Vec<Vec<u8>>) {
        if !self.refused {
            self.any_flags |= flags;
            self.all_flags &= flags;
            // The list of commands is half empty after it has grown.
            self.memory += memory_of_command(&args) + 2 * size_of::<(&Row, Vec<Vec<u8>>)>();
            self.commands.push((row, args));
        }
    }
}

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
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn key_count(&self) -> usize {
        self.0.len()
    }
}

impl Engine {
    pub fn watch(&mut self, key: &[u8]) {
        let (client, db, existed) = (self.current, self.db.selected(), self.db.peek(key).is_some());
        let watches = self.watches.0.entry(key.to_vec()).or_default();
        if !watches.iter().any(|watch| watch.client == client && watch.db == db) {
            watches.push(Watch { client, db, existed });
            self.client_mut().watched.push(key.to_vec());
            self.client_mut().watch_memory += memory_of_name(key);
        }
    }

    pub fn unwatch(&mut self, client: ClientKey) {
        self.clients[client].state.remove(State::WATCH_BROKEN);
        self.clients[client].watch_memory = 0;
        for key in std::mem::take(&mut self.clients[client].watched) {
            let Some(watches) = self.watches.0.get_mut(&key) else { continue };
            watches.retain(|watch| watch.client != client);
            if watches.is_empty() {
                self.watches.0.remove(&key);
            }
        }
    }

    pub fn discard_transaction(&mut self) {
        self.client_mut().transaction = None;
        self.unwatch(self.current);
    }

    /// Whether no key that the current client watches has changed or expired.
    pub fn watches_hold(&mut self) -> bool {
        let client = &self.clients[self.current];
        !client.is(State::WATCH_BROKEN)
            && client.watched.iter().all(|key| {
                let mut own =
                    self.watches.0.get(key).into_iter().flatten().filter(|watch| watch.client == self.current);
                own.all(|watch| !watch.existed || self.db.within(watch.db, |db| db.peek(key).is_some()))
            })
    }

    pub fn break_watches(&mut self, change: Change) {
        let is_removal = change.event.class == EventClass::Expired || change.event.name == "del";
        for watch in self.watches.0.get(change.key).into_iter().flatten() {
            if watch.db == change.db && (watch.existed || !is_removal) {
                self.clients[watch.client].state.insert(State::WATCH_BROKEN);
            }
        }
    }

    /// After a database was emptied or replaced whole.
    pub fn break_watches_in(&mut self, db: usize) {
        for (key, watches) in &self.watches.0 {
            for watch in watches.iter().filter(|watch| watch.db == db) {
                if watch.existed || self.db.within(db, |db| db.peek(key).is_some()) {
                    self.clients[watch.client].state.insert(State::WATCH_BROKEN);
                }
            }
        }
    }
}
