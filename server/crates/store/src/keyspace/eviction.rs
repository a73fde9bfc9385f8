//! Choosing a key to evict: sample some, and keep the best candidates from one call to the next.
//!
//! Samples are taken for several evictions at once, so that the processor fetches their memory side by side.

use super::{AccessPolicy, Event, Keyspace, part::NEVER};
use crate::{
    Entry,
    table::{Keyed, Table},
    thin::prefetch,
};
use std::cmp::Reverse;

const POOL_SIZE: usize = 32;
const EVICTIONS_PER_ROUND: usize = POOL_SIZE / 2;
/// Buckets that are fetched together, and how often that is tried for each key that one eviction samples.
const BUCKETS_AT_ONCE: usize = 8;
const TRIES_PER_SAMPLE: usize = 8;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum EvictionPolicy {
    NoEviction,
    AllKeysLru,
    AllKeysLfu,
    AllKeysRandom,
    VolatileLru,
    VolatileLfu,
    VolatileRandom,
    VolatileTtl,
}

impl EvictionPolicy {
    pub fn counts_frequency(self) -> bool {
        matches!(self, Self::AllKeysLfu | Self::VolatileLfu)
    }

    pub fn goes_by_use(self) -> bool {
        self.counts_frequency() || matches!(self, Self::AllKeysLru | Self::VolatileLru)
    }

    pub fn takes_only_expiring_keys(self) -> bool {
        self != Self::NoEviction && !self.takes_any_key()
    }

    fn takes_any_key(self) -> bool {
        matches!(self, Self::AllKeysLru | Self::AllKeysLfu | Self::AllKeysRandom)
    }
}

struct Candidate {
    score: u64,
    db: usize,
    key: Vec<u8>,
}

#[derive(Default)]
pub struct Pool {
    /// In order of score; the highest goes first.
    candidates: Vec<Candidate>,
    /// How many more may go before the next round of samples.
    paid_for: usize,
}

impl Pool {
    fn offer(&mut self, score: u64, db: usize, key: &[u8]) {
        let index = self.candidates.partition_point(|other| other.score < score);
        if index > 0 || self.candidates.len() < POOL_SIZE {
            self.candidates.insert(index, Candidate { score, db, key: key.to_vec() });
            self.candidates.drain(..self.candidates.len().saturating_sub(POOL_SIZE));
        }
    }
}

impl Keyspace {
    /// Evicts one key. Returns false when the policy allows none.
    pub fn evict_one(&mut self, policy: EvictionPolicy, samples: usize) -> bool {
        let mut pool = std::mem::take(&mut self.candidates);
        let evicted = loop {
            if policy == EvictionPolicy::NoEviction || (pool.paid_for == 0 && !self.fill(&mut pool, policy, samples)) {
                break false;
            }
            let candidate = pool.candidates.pop();
            pool.paid_for -= 1;
            if candidate.is_some_and(|candidate| self.evict(&candidate, policy)) {
                break true;
            }
        };
        self.candidates = pool;
        evicted
    }

    /// Returns whether there was anything to sample.
    fn fill(&mut self, pool: &mut Pool, policy: EvictionPolicy, samples: usize) -> bool {
        let wanted = samples.max(1) * EVICTIONS_PER_ROUND;
        for db in 0..self.databases.len() {
            let sampled = self.sample(db, policy, wanted);
            pool.paid_for = pool.paid_for.max(sampled.len().div_ceil(samples.max(1)).min(EVICTIONS_PER_ROUND));
            let mut scored: Vec<_> = sampled.into_iter().map(|it| (self.eviction_score(it, policy), it)).collect();
            scored.sort_unstable_by_key(|(score, _)| Reverse(*score));
            scored.iter().take(POOL_SIZE).for_each(|(score, entry)| pool.offer(*score, db, entry.key()));
        }
        pool.paid_for > 0
    }

    /// Evicts a candidate, unless it has gone or been used since it was sampled.
    fn evict(&mut self, candidate: &Candidate, policy: EvictionPolicy) -> bool {
        self.within(candidate.db, |keyspace| {
            let address = keyspace.address(&candidate.key);
            let Some((place, entry)) = keyspace.part(address).table.find(address.hash, &candidate.key) else {
                return false;
            };
            let allowed = policy.takes_any_key() || entry.expires_at().is_some();
            if !allowed || keyspace.eviction_score(entry, policy) < candidate.score {
                return false;
            }
            keyspace.stats.evicted_keys += 1;
            keyspace.drop_key(address, place, Event::EVICTED);
            true
        })
    }

    fn eviction_score(&self, entry: &Entry, policy: EvictionPolicy) -> u64 {
        use EvictionPolicy::*;
        match policy {
            AllKeysLru | VolatileLru => AccessPolicy::idle_seconds(entry.access(), self.now),
            AllKeysLfu | VolatileLfu => u64::from(u8::MAX - self.access.frequency(entry.access(), self.now)),
            VolatileTtl => u64::MAX - entry.expires_at().unwrap_or(NEVER),
            AllKeysRandom | VolatileRandom | NoEviction => 0,
        }
    }

    /// Empty only if the database has no key that the policy may take.
    fn sample(&self, db: usize, policy: EvictionPolicy, samples: usize) -> Vec<&Entry> {
        let database = &self.databases[db];
        let wanted = samples.min(if policy.takes_any_key() { database.size.keys } else { database.size.expiring });
        let is_allowed = |entry: &&Entry| policy.takes_any_key() || entry.expires_at().is_some();
        let mut found = Vec::new();
        for _ in 0..wanted.div_ceil(EVICTIONS_PER_ROUND) * TRIES_PER_SAMPLE {
            if let Some(index) = database.expiring_index.as_ref().filter(|_| !policy.takes_any_key()) {
                for keys in neighbourhoods(|| Some(&index.keys)).chunks(Self::PREFETCH_BATCH) {
                    self.prefetch(db, keys.iter().map(|key| &key[..]));
                    found.extend(keys.iter().filter_map(|key| {
                        let address = self.address(key);
                        let part = Some(&database.parts[address.part]).filter(|part| !part.is_hidden)?;
                        part.table.find(address.hash, key).map(|(_, entry)| entry).filter(is_allowed)
                    }));
                }
            } else {
                let table = || fastrand::choice(&database.parts).filter(|part| !part.is_hidden).map(|it| &it.table);
                found.extend(neighbourhoods(table).into_iter().filter(is_allowed));
            }
            if found.len() >= wanted {
                return found;
            }
        }
        // Guessing fails where few slots hold keys.
        if wanted > 0 && policy.takes_any_key() {
            found.extend((found.len()..wanted.div_ceil(EVICTIONS_PER_ROUND)).map_while(|_| database.random_entry()));
        } else if wanted > 0 && found.is_empty() {
            let parts = from_random_start(database.parts.len()).map(|index| &database.parts[index]);
            let hinted = parts.filter(|part| !part.is_hidden).flat_map(|part| {
                let classes = from_random_start(part.hints.len()).filter(|class| part.hints[*class] != NEVER);
                classes.flat_map(|class| part.hinted(class))
            });
            found.extend(hinted.filter(is_allowed).take(wanted));
        }
        found
    }
}

/// The items of some random buckets, on their way into the processor's cache. Each item is as likely as any other.
fn neighbourhoods<'a, T: Keyed>(table: impl Fn() -> Option<&'a Table<T>>) -> Vec<&'a T> {
    let buckets = [(); BUCKETS_AT_ONCE].map(|()| table().map(Table::random_bucket));
    let mut items = Vec::with_capacity(8 * BUCKETS_AT_ONCE);
    for item in buckets.into_iter().flatten().flatten() {
        prefetch(item.address());
        items.push(item);
    }
    items
}

pub fn from_random_start(count: usize) -> impl Iterator<Item = usize> {
    let start = fastrand::choice(0..count).unwrap_or(0);
    (start..count).chain(0..start)
}
