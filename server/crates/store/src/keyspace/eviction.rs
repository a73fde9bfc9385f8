//! Choosing a key to evict: sample some, and keep the best candidates from one call to the next.

use super::{AccessPolicy, Event, Keyspace, part::NEVER};
use crate::Entry;

const POOL_SIZE: usize = 32;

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

    fn takes_any_key(self) -> bool {
        matches!(self, Self::AllKeysLru | Self::AllKeysLfu | Self::AllKeysRandom)
    }
}

struct Candidate {
    score: u64,
    db: usize,
    key: Vec<u8>,
}

/// Candidates in order of score; the highest goes first.
#[derive(Default)]
pub struct Pool(Vec<Candidate>);

impl Pool {
    fn offer(&mut self, score: u64, db: usize, key: &[u8]) {
        let index = self.0.partition_point(|other| other.score < score);
        if index > 0 || self.0.len() < POOL_SIZE {
            self.0.insert(index, Candidate { score, db, key: key.to_vec() });
            self.0.drain(..self.0.len().saturating_sub(POOL_SIZE));
        }
    }
}

impl Keyspace {
    /// Evicts one key. Returns false when the policy allows none.
    pub fn evict_one(&mut self, policy: EvictionPolicy, samples: usize) -> bool {
        let mut pool = std::mem::take(&mut self.candidates);
        let evicted = loop {
            let mut sampled = false;
            for db in (0..self.databases.len()).filter(|_| policy != EvictionPolicy::NoEviction) {
                for entry in self.sample(db, policy, samples) {
                    pool.offer(self.eviction_score(entry, policy), db, entry.key());
                    sampled = true;
                }
            }
            if !sampled || std::iter::from_fn(|| pool.0.pop()).any(|candidate| self.evict(&candidate, policy)) {
                break sampled;
            }
        };
        self.candidates = pool;
        evicted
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

    fn sample(&self, db: usize, policy: EvictionPolicy, samples: usize) -> Vec<&Entry> {
        let database = &self.databases[db];
        if policy.takes_any_key() {
            return (0..samples).map_while(|_| database.random_entry()).collect();
        }
        let parts =
            from_random_start(database.parts.len()).map(|index| &database.parts[index]).filter(|it| !it.is_hidden);
        let classes = parts.flat_map(|part| {
            let hinted = from_random_start(part.hints.len()).filter(|class| part.hints[*class] != NEVER);
            hinted.map(|class| part.hinted(class).filter(|entry| entry.expires_at().is_some()))
        });
        let mut found = Vec::new();
        for class in classes.take(if database.size.expiring > 0 { usize::MAX } else { 0 }) {
            found.extend(class);
            if found.len() >= samples.min(database.size.expiring) {
                break;
            }
        }
        found
    }
}

pub fn from_random_start(count: usize) -> impl Iterator<Item = usize> {
    let start = fastrand::choice(0..count).unwrap_or(0);
    (start..count).chain(0..start)
}
