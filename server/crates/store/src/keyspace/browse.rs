//! Going through the keys of the selected database. These see expired keys too, unless they say otherwise.

use super::{ExpiryMode, Keyspace, eviction::from_random_start, part::Database};
use crate::Entry;

const SLOT_BITS: u32 = 14;

impl Database {
    pub(super) fn random_entry(&self) -> Option<&Entry> {
        if self.size.keys == 0 {
            return None;
        }
        // Guessing first keeps the slot after a long gap from being chosen far more than its share.
        let guesses = std::iter::repeat_with(|| fastrand::usize(..self.parts.len())).take(64);
        let parts = guesses.chain(from_random_start(self.parts.len())).map(|index| &self.parts[index]);
        parts.filter(|part| !part.is_hidden).find_map(|part| part.table.random())
    }
}

impl Keyspace {
    pub fn entries(&self) -> impl Iterator<Item = &Entry> {
        self.databases[self.selected].parts.iter().filter(|part| !part.is_hidden).flat_map(|part| part.table.iter())
    }

    /// Visits a few entries and returns the next cursor, or 0 at the end.
    pub fn scan<'a>(&'a self, cursor: u64, visit: impl FnMut(&'a Entry)) -> u64 {
        let parts = &self.databases[self.selected].parts;
        let bits = if self.by_slot { SLOT_BITS } else { 0 };
        let part = (cursor & ((1 << bits) - 1)) as usize;
        match if parts[part].is_hidden { 0 } else { parts[part].table.scan(cursor >> bits, visit) } {
            0 => (part + 1..parts.len()).find(|next| parts[*next].table.len() > 0).unwrap_or(0) as u64,
            within => within << bits | part as u64,
        }
    }

    /// [`Self::scan`] of one slot, in cluster mode.
    pub fn scan_slot<'a>(&'a self, slot: u16, cursor: u64, visit: impl FnMut(&'a Entry)) -> u64 {
        let part = self.databases[self.selected].parts.get(usize::from(slot));
        part.map_or(0, |part| part.table.scan(cursor, visit))
    }

    /// A random key that has not expired.
    pub fn random_key(&mut self) -> Option<Vec<u8>> {
        for attempt in 0.. {
            let key = self.databases[self.selected].random_entry()?.key().to_vec();
            // A replica may hold nothing but expired keys, and cannot remove them.
            let gave_up = attempt >= 100 && self.expiry != ExpiryMode::Remove;
            if self.find_live(self.address(&key), &key).is_some() || gave_up {
                return Some(key);
            }
        }
        None
    }

    /// In cluster mode, the keys of one slot.
    pub fn slot_keys(&self, slot: u16) -> impl Iterator<Item = &[u8]> {
        let part = self.databases[self.selected].parts.get(usize::from(slot));
        part.into_iter().flat_map(|part| part.table.iter().map(Entry::key))
    }

    /// How many [`Self::slot_keys`] gives.
    pub fn slot_key_count(&self, slot: u16) -> usize {
        self.databases[self.selected].parts.get(usize::from(slot)).map_or(0, |part| part.table.len())
    }
}
