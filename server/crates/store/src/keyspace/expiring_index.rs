//! The names of the keys that expire, for a `volatile-*` policy where they are too few to be found by guessing.
//!
//! It is made between requests, a little at a time, once such a policy may soon have to evict.

use super::{
    Garbage, Keyspace,
    part::{Database, NEVER, Part},
};
use crate::{
    Entry,
    table::{Table, prefetch_item},
    thin::SharedBytes,
};

/// It is made when under one key in this many expires, and dropped at twice that share.
const RARITY: usize = 8;
const KEYS_PER_STEP: usize = 128;

#[derive(Default)]
pub struct ExpiringIndex {
    pub keys: Table<SharedBytes>,
    /// The part and the hint from which it is filled next.
    part: usize,
    class: usize,
}

impl ExpiringIndex {
    pub fn add(&mut self, entry: &Entry) {
        if entry.expires_at().is_some() {
            self.keys.insert(SharedBytes::concat(&[entry.key()]));
        }
    }

    pub fn remove(&mut self, entry: &Entry) {
        if entry.expires_at().is_some() {
            self.keys.remove(entry.key());
        }
    }

    /// Goes through the parts until it has `wanted` keys, or once round.
    fn fill(&mut self, parts: &[Part], wanted: usize) {
        let mut parts_left = parts.len() + 1;
        while self.keys.len() < wanted && parts_left > 0 {
            let part = &parts[self.part];
            if let Some(ahead) = part.hints.iter().skip(self.class).position(|hint| *hint != NEVER) {
                part.hinted(self.class + ahead).for_each(prefetch_item);
                part.hinted(self.class + ahead).for_each(|entry| self.add(entry));
                self.class += ahead + 1;
            } else {
                (self.part, self.class, parts_left) = ((self.part + 1) % parts.len(), 0, parts_left - 1);
            }
        }
    }
}

impl Keyspace {
    /// Does a short step of making the indexes that pay. Returns whether there is more to do.
    pub fn index_some_expiring(&mut self) -> bool {
        for db in 0..self.databases.len() {
            let Database { parts, size, expiring_index, .. } = &mut self.databases[db];
            if size.expiring * RARITY > 2 * size.keys {
                self.drop_expiring_index(db);
            } else if expiring_index.is_some() || (size.expiring > 0 && size.expiring * RARITY < size.keys) {
                let index = expiring_index.get_or_insert_default();
                let wanted = size.expiring.min(index.keys.len() + KEYS_PER_STEP);
                index.fill(parts, wanted);
                if (wanted..size.expiring).contains(&index.keys.len()) {
                    return true;
                }
            }
        }
        false
    }

    pub fn drop_expiring_indexes(&mut self) {
        (0..self.databases.len()).for_each(|db| self.drop_expiring_index(db));
    }

    pub(super) fn drop_expiring_index(&mut self, db: usize) {
        let index = self.databases[db].expiring_index.take();
        self.garbage.extend(index.map(|index| Garbage { objects: 0, _memory: index }));
    }
}
