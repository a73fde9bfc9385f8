//! The keys whose values a skip has changed, each with the value that it really had.
//!
//! The keyspace holds the data without the skipped writes. The data with them is the same but for these keys.

use super::rules::Place;
use crate::persistence::{apply::apply_write, host::Host};
use ahash::{AHashMap, AHashSet, RandomState};
use russet_commands::{Outcome, args::Args, table::Row};
use russet_store::{Entry, Event, ExpiryMode, Keyspace};

#[derive(Default)]
pub struct Shadow {
    hasher: RandomState,
    databases: AHashMap<usize, Database>,
}

#[derive(Default)]
struct Database {
    /// Hashes stand for the names, as a skipped flush changes every key.
    changed: AHashSet<u64>,
    /// A changed key that is not here did not exist.
    real: AHashMap<Vec<u8>, Entry>,
    /// The keys whose true values are unknown, each with the command that made it so, and why.
    conflicts: AHashMap<Vec<u8>, (&'static str, String)>,
}

pub struct Conflict {
    pub db: usize,
    pub key: Vec<u8>,
    pub command: &'static str,
    pub reason: String,
}

fn take(keyspace: &mut Keyspace, place: Place) -> Option<Entry> {
    keyspace.within(place.db, |keyspace| keyspace.take(place.key, Event::SILENT))
}

fn put(keyspace: &mut Keyspace, db: usize, entry: Option<Entry>) {
    if let Some(entry) = entry {
        keyspace.within(db, |keyspace| keyspace.put(entry, Event::SILENT));
    }
}

/// Large values are taken to differ, as comparing them after each write would take too long.
fn are_plainly_equal(one: Option<&Entry>, other: Option<&Entry>) -> bool {
    match (one, other) {
        (Some(one), Some(other)) => {
            let text = one.value().string().filter(|text| text.len() <= 4096);
            text.is_some() && text == other.value().string() && one.expires_at() == other.expires_at()
        }
        _ => one.is_none() && other.is_none(),
    }
}

impl Shadow {
    pub fn is_empty(&self) -> bool {
        self.databases.values().all(|database| database.changed.is_empty())
    }

    pub fn has_changes_in(&self, db: usize) -> bool {
        self.databases.get(&db).is_some_and(|database| !database.changed.is_empty())
    }

    pub fn is_changed(&self, db: usize, key: &[u8]) -> bool {
        self.databases.get(&db).is_some_and(|database| database.changed.contains(&self.hasher.hash_one(key)))
    }

    pub fn is_in_conflict(&self, place: Place) -> bool {
        self.databases.get(&place.db).is_some_and(|database| database.conflicts.contains_key(place.key))
    }

    /// The real value of a changed key.
    pub fn real(&self, place: Place) -> Option<&Entry> {
        self.databases.get(&place.db)?.real.get(place.key)
    }

    pub fn set_real(&mut self, db: usize, key: &[u8], entry: Option<Entry>) {
        let database = self.databases.entry(db).or_default();
        database.changed.insert(self.hasher.hash_one(key));
        match entry {
            Some(entry) => database.real.insert(key.into(), entry),
            None => database.real.remove(key),
        };
    }

    /// The key has one value again. Returns the real one.
    pub fn forget(&mut self, place: Place) -> Option<Entry> {
        let database = self.databases.get_mut(&place.db)?;
        database.changed.remove(&self.hasher.hash_one(place.key));
        database.conflicts.remove(place.key);
        database.real.remove(place.key)
    }

    pub fn forget_if_equal(&mut self, keyspace: &mut Keyspace, place: Place) {
        let real = self.real(place);
        let is_equal = keyspace.within(place.db, |keyspace| are_plainly_equal(keyspace.stored(place.key), real));
        if is_equal && !self.is_in_conflict(place) {
            self.forget(place);
        }
    }

    /// Gives a changed key its real value.
    pub fn adopt(&mut self, keyspace: &mut Keyspace, place: Place) {
        take(keyspace, place);
        put(keyspace, place.db, self.forget(place));
    }

    /// The first cause stays.
    pub fn add_conflict(&mut self, place: Place, command: &'static str, reason: &str) {
        let database = self.databases.entry(place.db).or_default();
        database.changed.insert(self.hasher.hash_one(place.key));
        database.conflicts.entry(place.key.into()).or_insert_with(|| (command, reason.into()));
    }

    /// The database was really emptied.
    pub fn drop_real_values(&mut self, db: usize) {
        self.databases.entry(db).or_default().real.clear();
    }

    pub fn forget_database(&mut self, db: usize) {
        self.databases.remove(&db);
    }

    pub fn swap(&mut self, first: usize, second: usize) {
        let one = self.databases.remove(&first).unwrap_or_default();
        let other = self.databases.insert(second, one).unwrap_or_default();
        self.databases.entry(first).or_insert(other);
    }

    /// Every key that a database really has.
    pub fn real_entries(&self, keyspace: &mut Keyspace, db: usize) -> Vec<Entry> {
        let mut entries: Vec<Entry> = keyspace.within(db, |keyspace| {
            keyspace.entries().filter(|entry| !self.is_changed(db, entry.key())).cloned().collect()
        });
        entries.extend(self.databases.get(&db).into_iter().flat_map(|database| database.real.values().cloned()));
        entries
    }

    /// Runs a write on the real values alone. The keys that it writes are then changed ones.
    pub fn run_as_it_was(&mut self, host: &mut dyn Host, row: &'static Row, args: &Args, places: &[Place]) -> Outcome {
        let keyspace = &mut host.core().db;
        keyspace.expiry = ExpiryMode::Ignore;
        let mut set_aside = Vec::new();
        for &place in places {
            let is_changed = self.is_changed(place.db, place.key);
            if is_changed || place.is_written {
                let undone = take(keyspace, place);
                let real = match self.databases.get_mut(&place.db) {
                    Some(database) if is_changed => database.real.remove(place.key),
                    _ => undone.clone(),
                };
                put(keyspace, place.db, real);
                set_aside.push((place, undone));
            }
        }
        let outcome = apply_write(host, row, args);
        let keyspace = &mut host.core().db;
        for (place, undone) in set_aside {
            self.set_real(place.db, place.key, take(keyspace, place));
            put(keyspace, place.db, undone);
        }
        outcome
    }

    /// In order. With `takes_real`, each such key gets its real value.
    pub fn into_conflicts(self, keyspace: &mut Keyspace, takes_real: bool) -> Vec<Conflict> {
        let mut all = Vec::new();
        for (db, mut database) in self.databases {
            for (key, (command, reason)) in database.conflicts {
                if takes_real {
                    take(keyspace, Place { db, key: &key, is_written: true });
                    put(keyspace, db, database.real.remove(&key));
                }
                all.push(Conflict { db, key, command, reason });
            }
        }
        all.sort_by(|one, other| (one.db, &one.key).cmp(&(other.db, &other.key)));
        all
    }
}
