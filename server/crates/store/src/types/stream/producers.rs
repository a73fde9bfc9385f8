//! The ids that idempotent producers have lately used, so that a repeated XADD adds nothing.
//!
//! An id is remembered for a time after its entry's own. Old ones go as new ones come, so replicas need no clock.

use russet_format::{self as format, StreamId};
use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

type Name = Arc<[u8]>;

/// One id: its place in two maps and a set.
const ID_OVERHEAD: usize = 200;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Retention {
    pub seconds: u64,
    /// For each producer.
    pub most_ids: u64,
}

#[derive(Clone)]
pub struct Producers {
    retention: Retention,
    by_name: BTreeMap<Name, Producer>,
    /// Each id's entry, producer and text.
    by_age: BTreeSet<(StreamId, Name, Name)>,
    pub added: u64,
    pub duplicates: u64,
}

#[derive(Clone, Default)]
struct Producer {
    entries: BTreeMap<Name, StreamId>,
    by_age: BTreeSet<(StreamId, Name)>,
}

impl Producers {
    pub fn new(retention: Retention) -> Self {
        Self { retention, by_name: BTreeMap::new(), by_age: BTreeSet::new(), added: 0, duplicates: 0 }
    }

    pub fn retention(&self) -> Retention {
        self.retention
    }

    /// Forgets every id, as Redis does.
    pub fn change_retention(&mut self, retention: Retention) {
        *self = Self { added: self.added, duplicates: self.duplicates, ..Self::new(retention) };
    }

    fn is_current(&self, entry: StreamId, now: u64) -> bool {
        entry.ms.saturating_add(self.retention.seconds.saturating_mul(1000)) > now
    }

    /// The entry that an id has made, if it is still remembered.
    pub fn entry_of(&self, producer: &[u8], id: &[u8], now: u64) -> Option<StreamId> {
        self.by_name.get(producer)?.entries.get(id).copied().filter(|entry| self.is_current(*entry, now))
    }

    /// How many producers and ids are still remembered.
    pub fn counts(&self, now: u64) -> (usize, usize) {
        let has_current = |it: &&Producer| it.by_age.last().is_some_and(|(entry, _)| self.is_current(*entry, now));
        let old = self.by_age.iter().take_while(|(entry, ..)| !self.is_current(*entry, now)).count();
        (self.by_name.values().filter(has_current).count(), self.by_age.len() - old)
    }

    /// Nothing that is remembered at `now` is forgotten, but for a producer's oldest id once it has too many.
    pub fn record(&mut self, producer: &[u8], id: &[u8], entry: StreamId, now: u64) {
        while let Some((_, name, old)) =
            self.by_age.first().filter(|it| !self.is_current(it.0, now.min(entry.ms))).cloned()
        {
            self.forget(&name, &old);
        }
        self.insert(producer.into(), id.into(), entry);
        self.added = self.added.saturating_add(1);
    }

    fn insert(&mut self, name: Name, id: Name, entry: StreamId) {
        self.forget(&name, &id);
        let name = self.by_name.get_key_value(&name).map_or(name, |(known, _)| known.clone());
        let producer = self.by_name.entry(name.clone()).or_default();
        producer.entries.insert(id.clone(), entry);
        producer.by_age.insert((entry, id.clone()));
        self.by_age.insert((entry, name.clone(), id));
        let is_full = producer.entries.len() as u64 > self.retention.most_ids;
        if let Some((_, oldest)) = producer.by_age.first().filter(|_| is_full).cloned() {
            self.forget(&name, &oldest);
        }
    }

    fn forget(&mut self, name: &Name, id: &Name) {
        let Some(producer) = self.by_name.get_mut(name) else { return };
        let Some(entry) = producer.entries.remove(id) else { return };
        producer.by_age.remove(&(entry, id.clone()));
        self.by_age.remove(&(entry, name.clone(), id.clone()));
        if producer.entries.is_empty() {
            self.by_name.remove(name);
        }
    }

    pub(super) fn memory(&self) -> usize {
        self.by_age.len() * ID_OVERHEAD
    }

    pub(super) fn from_stored(stored: &format::Producers<'_>) -> Self {
        let mut producers = Self::new(Retention { seconds: stored.seconds, most_ids: stored.most_ids });
        for format::Producer { name, ids } in &stored.known {
            let name = Name::from(&**name);
            ids.iter().for_each(|(id, entry)| producers.insert(name.clone(), Name::from(&**id), *entry));
        }
        Self { added: stored.added, duplicates: stored.duplicates, ..producers }
    }

    pub fn stored(&self) -> format::Producers<'_> {
        let known = self.by_name.iter().map(|(name, producer)| format::Producer {
            name: (&**name).into(),
            ids: producer.by_age.iter().map(|(entry, id)| ((&**id).into(), *entry)).collect(),
        });
        let Self { retention: Retention { seconds, most_ids }, added, duplicates, .. } = *self;
        format::Producers { seconds, most_ids, known: known.collect(), added, duplicates }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_id_is_kept_for_its_time_and_producers_that_have_gone_take_no_memory() {
        let mut producers = Producers::new(Retention { seconds: 1, most_ids: 2 });
        let at = |ms| StreamId { ms, sequence: 0 };
        for (id, ms) in [(b"a", 10), (b"b", 20), (b"c", 30)] {
            producers.record(b"p", id, at(ms), ms);
        }
        let found = |now| [b"a", b"b", b"c"].map(|id| producers.entry_of(b"p", id, now));
        assert_eq!([found(1019), found(1020)], [[None, Some(at(20)), Some(at(30))], [None, None, Some(at(30))]]);
        assert_eq!([producers.counts(1020), producers.counts(1030)], [(1, 1), (0, 0)]);
        (2..5000u64).for_each(|second| producers.record(&second.to_le_bytes(), b"a", at(second * 1000), second * 1000));
        assert_eq!((producers.by_name.len(), producers.by_age.len()), (1, 1));
    }
}
