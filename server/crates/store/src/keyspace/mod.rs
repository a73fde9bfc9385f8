//! All the databases. Every change goes through `store`, `take` or an [`Edit`], which save old values for a running
//! snapshot and keep the counts and expiry hints true.

mod access;
mod browse;
mod compaction;
mod edit;
mod eviction;
mod expiry;
mod journal;
mod load;
mod part;
mod prefetch;
mod slots;
mod snapshot;
#[cfg(test)]
mod tests;

pub use access::AccessPolicy;
pub use compaction::CompactionCursor;
pub use edit::Edit;
pub use eviction::EvictionPolicy;
pub use journal::{Change, Event, EventClass, Expired, Journal};
pub use part::DatabaseSize;
pub use snapshot::{Batch, Record};

use crate::{Collection, EncodingLimits, Entry, Hash, table, table::Place};
use part::{Database, Part};
use russet_resp::{SLOT_COUNT, SlotSet, key_slot};
use std::borrow::Cow;

/// A value with more allocations than this is freed off the engine thread.
const FREE_INLINE: usize = 64;

#[derive(Debug, PartialEq, Eq)]
pub struct WrongType;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ExpiryMode {
    /// A primary removes what has expired.
    Remove,
    /// A replica hides it from clients, and waits for its primary to remove it.
    Hide,
    /// A log that is being applied says itself what expired.
    Ignore,
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Stats {
    pub hits: u64,
    pub misses: u64,
    pub expired_keys: u64,
    pub expired_fields: u64,
    pub evicted_keys: u64,
}

/// Memory that is slow to free. Dropping this frees it.
pub struct Garbage {
    pub objects: usize,
    _memory: Box<dyn Send>,
}

/// Which table a key belongs in.
#[derive(Clone, Copy)]
struct Address {
    part: usize,
    hash: u64,
}

pub struct Keyspace {
    databases: Vec<Database>,
    selected: usize,
    by_slot: bool,
    /// Unix milliseconds. It stands still during a command.
    pub now: u64,
    pub expiry: ExpiryMode,
    /// Whether lookups count as hits and misses.
    pub reading: bool,
    /// Whether lookups count as uses, for eviction.
    pub touching: bool,
    pub access: AccessPolicy,
    pub limits: EncodingLimits,
    pub stats: Stats,
    /// Changes that commands have made, ever. Expiry and eviction do not count.
    pub dirty: u64,
    pub journal: Journal,
    pub garbage: Vec<Garbage>,
    snapshot: Option<snapshot::Snapshot>,
    sweep: expiry::Sweep,
    candidates: eviction::Pool,
}

impl Keyspace {
    /// `by_slot` gives each hash slot its own table, for cluster mode.
    pub fn new(databases: usize, by_slot: bool) -> Self {
        let parts = if by_slot { SLOT_COUNT } else { 1 };
        Self {
            databases: (0..databases.max(1)).map(|_| Database::new(parts)).collect(),
            selected: 0,
            by_slot,
            now: 0,
            expiry: ExpiryMode::Remove,
            reading: false,
            touching: true,
            access: AccessPolicy::Recency,
            limits: EncodingLimits::default(),
            stats: Stats::default(),
            dirty: 0,
            journal: Journal::default(),
            garbage: Vec::new(),
            snapshot: None,
            sweep: expiry::Sweep::default(),
            candidates: eviction::Pool::default(),
        }
    }

    pub fn database_count(&self) -> usize {
        self.databases.len()
    }

    pub fn selected(&self) -> usize {
        self.selected
    }

    /// Chooses the database that the methods on keys use. The caller checks the index.
    #[inline]
    pub fn select(&mut self, db: usize) {
        self.selected = db.min(self.databases.len() - 1);
    }

    /// Runs `work` with another database selected.
    pub fn within<R>(&mut self, db: usize, work: impl FnOnce(&mut Self) -> R) -> R {
        let selected = self.selected;
        self.select(db);
        let result = work(self);
        self.selected = selected;
        result
    }

    pub fn size(&self, db: usize) -> DatabaseSize {
        self.databases.get(db).map(|database| database.size).unwrap_or_default()
    }

    pub fn key_count(&self) -> usize {
        self.databases.iter().map(|database| database.size.keys).sum()
    }

    #[inline]
    fn address(&self, key: &[u8]) -> Address {
        Address { part: if self.by_slot { usize::from(key_slot(key)) } else { 0 }, hash: table::hash(key) }
    }

    #[inline]
    fn part(&self, address: Address) -> &Part {
        &self.databases[self.selected].parts[address.part]
    }

    #[inline]
    fn part_mut(&mut self, address: Address) -> &mut Part {
        &mut self.databases[self.selected].parts[address.part]
    }

    /// Whether something that expires at `time` is gone.
    #[inline]
    pub fn is_due(&self, time: Option<u64>) -> bool {
        time.is_some_and(|time| time < self.now) && self.expiry != ExpiryMode::Ignore
    }

    /// Finds a key that has not expired, first removing whatever of it has.
    #[inline]
    fn find_live(&mut self, address: Address, key: &[u8]) -> Option<Place> {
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

    /// Counts a change that a command made to a key in the selected database.
    #[inline]
    pub fn changed(&mut self, key: &[u8], event: Event) {
        self.dirty += 1;
        self.journal.record(self.selected, key, event);
    }

    /// Sets a key, replacing any value. An entry with no access bits of its own inherits the old one's.
    #[inline]
    pub fn put(&mut self, entry: Entry, event: Event) {
        let address = self.address(entry.key());
        let place = self.find_live(address, entry.key());
        self.put_at(address, place, entry, event);
    }

    /// `place` is where the key is now, if it is live.
    #[inline]
    fn put_at(&mut self, address: Address, place: Option<Place>, entry: Entry, event: Event) {
        if place.is_none() {
            self.journal.record(self.selected, entry.key(), Event::NEW);
        }
        self.changed(entry.key(), event);
        // An expired key that is only hidden still has its place.
        if place.is_none() && self.expiry == ExpiryMode::Hide {
            self.store(address, entry)
        } else {
            self.store_at(address, place, entry)
        };
    }

    /// [`Self::put`] of a string that does not expire. One of the old one's length takes over its memory.
    #[inline]
    pub fn put_string(&mut self, key: &[u8], value: &[u8], event: Event) {
        let (address, access, now) = (self.address(key), self.access, self.now);
        let place = self.find_live(address, key);
        self.save_old_values(address);
        if let Some(entry) = place.and_then(|place| self.part_mut(address).table.at_mut(place))
            && entry.overwrite_string(value)
        {
            entry.set_access(access.touched(entry.access(), now));
            return self.changed(key, event);
        }
        self.put_at(address, place, Entry::string(key, value, None), event);
    }

    /// Gives a key the entry that `change` makes from its present one, with one lookup.
    #[inline]
    pub fn update<E>(
        &mut self,
        key: &[u8],
        event: Event,
        change: impl FnOnce(Option<&Entry>) -> Result<Entry, E>,
    ) -> Result<(), E> {
        let address = self.address(key);
        let place = self.find_live(address, key);
        let entry = change(place.and_then(|place| self.part(address).table.at(place)))?;
        self.put_at(address, place, entry, event);
        Ok(())
    }

    /// Removes a key and returns it. Pass it to [`Self::discard`] when it may be large.
    pub fn take(&mut self, key: &[u8], event: Event) -> Option<Entry> {
        let address = self.address(key);
        let place = self.find_live(address, key)?;
        self.changed(key, event);
        self.unlink(address, place)
    }

    pub fn remove(&mut self, key: &[u8], event: Event) -> bool {
        self.take(key, event).map(|entry| self.discard(entry)).is_some()
    }

    /// Sets or clears the expiry of a key that exists.
    pub fn set_expiry(&mut self, key: &[u8], expires_at: Option<u64>, event: Event) {
        if let Some(entry) = self.stored(key).map(|entry| entry.relabel(key, expires_at)) {
            self.changed(key, event);
            self.store(self.address(key), entry);
        }
    }

    /// Frees an entry: now if that is quick, or else through [`Self::garbage`].
    #[inline]
    pub fn discard(&mut self, entry: Entry) {
        if entry.object().is_some_and(|object| object.allocations() > FREE_INLINE) {
            self.garbage.push(Garbage { objects: 1, _memory: Box::new(entry) });
        }
    }

    /// Returns whether the key is new.
    #[inline]
    fn store(&mut self, address: Address, entry: Entry) -> bool {
        let place = self.part(address).table.find(address.hash, entry.key()).map(|(place, _)| place);
        self.store_at(address, place, entry)
    }

    /// `place` is where the key is now, if it is stored.
    #[inline]
    fn store_at(&mut self, address: Address, place: Option<Place>, mut entry: Entry) -> bool {
        self.save_old_values(address);
        let (access, now) = (self.access, self.now);
        let Database { parts, size } = &mut self.databases[self.selected];
        let part = &mut parts[address.part];
        size.add(&entry);
        if let Some(deadline) = entry.next_deadline() {
            part.note_deadline(address.hash, deadline);
        }
        let current = place.and_then(|place| part.table.at_mut(place));
        if entry.access() == 0 {
            entry.set_access(current.as_ref().map_or(access.fresh(now), |old| access.touched(old.access(), now)));
        }
        let Some(current) = current else {
            part.add(address.hash, entry);
            return true;
        };
        let old = std::mem::replace(current, entry);
        size.subtract(&old);
        self.discard(old);
        false
    }

    fn unlink(&mut self, address: Address, place: Place) -> Option<Entry> {
        self.save_old_values(address);
        let entry = self.part_mut(address).remove(place)?;
        self.databases[self.selected].size.subtract(&entry);
        Some(entry)
    }

    /// Empties a database. Its memory goes to a running snapshot, or to [`Self::garbage`].
    pub fn flush(&mut self, db: usize) {
        let Some(database) = self.databases.get_mut(db) else { return };
        let objects = std::mem::take(&mut database.size).keys;
        let used = database.parts.iter_mut().filter(|part| part.table.len() > 0 || part.walk.is_some());
        let parts = used.map(std::mem::take).collect();
        self.dirty += objects as u64;
        self.retire(parts);
    }

    /// Removes every key of these slots from a database.
    pub fn flush_slots(&mut self, db: usize, slots: &SlotSet) {
        self.within(db, |keyspace| {
            let doomed: Vec<Vec<u8>> = if keyspace.by_slot {
                slots.iter().flat_map(|slot| keyspace.slot_keys(slot)).map(<[u8]>::to_vec).collect()
            } else {
                keyspace
                    .entries()
                    .map(Entry::key)
                    .filter(|key| slots.contains(key_slot(key)))
                    .map(<[u8]>::to_vec)
                    .collect()
            };
            doomed.iter().for_each(|key| _ = keyspace.remove(key, Event::DEL));
        });
    }

    /// The caller checks the indices.
    pub fn swap(&mut self, first: usize, second: usize) {
        self.databases.swap(first, second);
        self.dirty += 1;
    }

    /// Exchanges all keys with another keyspace of the same shape, as a replica does after a full sync.
    pub fn exchange(&mut self, other: &mut Self) {
        (0..self.databases.len()).for_each(|db| self.flush(db));
        std::mem::swap(&mut self.databases, &mut other.databases);
    }

    /// Bytes in the tables themselves.
    pub fn overhead(&self) -> usize {
        self.databases.iter().flat_map(|database| &database.parts).map(|part| part.table.overhead()).sum()
    }
}
