//! Looking keys up.

use super::{Address, Event, ExpiryMode, Keyspace, WrongType};
use crate::{Collection, Entry, Hash, table::Place};
use std::borrow::Cow;

impl Keyspace {
    /// Finds a key that has not expired, first removing whatever of it has.
    #[inline]
    pub(super) fn find_live(&mut self, address: Address, key: &[u8]) -> Option<Place> {
        let (place, entry) = self.part(address).table.find(address.hash, key)?;
        if self.is_due(entry.next_deadline()) { self.settle_expiry(address, key, usize::MAX) } else { Some(place) }
    }

    #[inline]
    fn lookup(&mut self, key: &[u8], touch: bool) -> Option<&Entry> {
        let address = self.address(key);
        let Some(place) = self.find_live(address, key) else {
            if self.reading {
                self.stats.misses += 1;
                self.journal.record(self.selected, key, Event::MISS);
            }
            return None;
        };
        self.stats.hits += u64::from(self.reading);
        let (access, now, touch) = (self.access, self.now, touch && self.touching);
        let entry = self.part_mut(address).table.at_mut(place)?;
        if touch {
            entry.set_access(access.touched(entry.access(), now));
        }
        Some(entry)
    }

    /// Looks a key up, as a use of it.
    #[inline]
    pub fn get(&mut self, key: &[u8]) -> Option<&Entry> {
        self.lookup(key, true)
    }

    /// Looks a key up without counting it as used, as TTL and TYPE do.
    pub fn inspect(&mut self, key: &[u8]) -> Option<&Entry> {
        self.lookup(key, false)
    }

    /// The entry as it is stored, expired or not, with no side effect.
    pub fn stored(&self, key: &[u8]) -> Option<&Entry> {
        let address = self.address(key);
        self.part(address).table.find(address.hash, key).map(|(_, entry)| entry)
    }

    /// Looks a key up with no side effect. To hold several values at once, `get` each and then `peek` them.
    pub fn peek(&self, key: &[u8]) -> Option<&Entry> {
        self.stored(key).filter(|entry| !self.is_due(entry.expires_at()))
    }

    #[inline]
    pub fn string(&mut self, key: &[u8]) -> Result<Option<&[u8]>, WrongType> {
        self.get(key).map(|entry| entry.value().string().ok_or(WrongType)).transpose()
    }

    pub fn read<T: Collection>(&mut self, key: &[u8]) -> Result<Option<Cow<'_, T>>, WrongType> {
        self.get(key).map(|entry| entry.value().get().ok_or(WrongType)).transpose()
    }

    /// Reads a hash. A replica cannot remove expired fields, so it gets a copy without them.
    pub fn hash(&mut self, key: &[u8]) -> Result<Option<Cow<'_, Hash>>, WrongType> {
        let (now, hiding) = (self.now, self.expiry == ExpiryMode::Hide);
        let Some(mut hash) = self.read::<Hash>(key)? else { return Ok(None) };
        if hiding && hash.next_deadline().is_some_and(|time| time < now) {
            hash.to_mut().remove_expired(now, usize::MAX);
        }
        Ok(Some(hash))
    }

    pub fn read_all<T: Collection>(&mut self, keys: &[&[u8]]) -> Result<Vec<Option<Cow<'_, T>>>, WrongType> {
        keys.iter().for_each(|key| _ = self.get(key));
        keys.iter().map(|key| self.peek(key).map(|entry| entry.value().get().ok_or(WrongType)).transpose()).collect()
    }
}
