//! Taking in the keys of a snapshot.

use super::Keyspace;
use crate::Entry;

/// A file's word for its size is trusted only up to this many times the keys that it has shown.
const TRUST: usize = 64;

impl Keyspace {
    /// Moves up to [`Self::PREFETCH_BATCH`] entries into the selected database, which is said to end up with `expected`
    /// keys. Returns a key that was there already, and is now replaced.
    pub fn load(&mut self, entries: &mut Vec<Entry>, expected: usize) -> Option<Vec<u8>> {
        let (db, mut repeated) = (self.selected, None);
        let scale = |keys: usize| keys.max(1).ilog(TRUST);
        let keys = self.size(db).keys + entries.len();
        // A slot's table is small, and still in the cache as it grows.
        if !self.by_slot && scale(keys) > scale(keys - entries.len()) {
            self.databases[db].parts[0].reserve(expected.min(keys * TRUST));
        }
        self.prefetch(db, entries.iter().map(Entry::key));
        for entry in entries.drain(..) {
            let address = self.address(entry.key());
            let place = self.part(address).table.find(address.hash, entry.key()).map(|(place, _)| place);
            if place.is_some() {
                repeated = Some(entry.key().to_vec());
            }
            self.store_at(address, place, entry);
        }
        repeated
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_declared_size_reserves_no_more_than_the_keys_so_far_warrant() {
        let mut keyspace = Keyspace::new(1, false);
        for number in 0..5000u32 {
            let entry = Entry::string(&number.to_le_bytes(), b"v", (number % 2 == 0).then_some(5));
            assert_eq!(keyspace.load(&mut vec![entry], usize::MAX), None);
        }
        assert!((1 << 20..4 << 20).contains(&keyspace.overhead()));
        assert_eq!(keyspace.load(&mut vec![Entry::string(&[1, 0, 0, 0], b"w", None)], 0), Some(vec![1, 0, 0, 0]));
        keyspace.now = 6;
        (0..10_000).for_each(|_| _ = keyspace.expire_some());
        assert_eq!(keyspace.key_count(), 2500);
    }
}
