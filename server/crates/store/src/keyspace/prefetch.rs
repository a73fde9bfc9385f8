//! Warming the processor's cache for lookups that are about to happen.

use super::Keyspace;
use crate::table::Probe;

/// Fewer keys than this stay in the cache anyway.
const LEAST_KEYS: usize = 2048;

impl Keyspace {
    /// About as many loads as a core has under way at once.
    pub const PREFETCH_BATCH: usize = 16;

    #[inline]
    pub fn gains_from_prefetch(&self, db: usize) -> bool {
        self.databases.get(db).is_some_and(|database| database.size.keys >= LEAST_KEYS)
    }

    /// Takes up to [`Self::PREFETCH_BATCH`] keys, and changes nothing.
    #[inline]
    pub fn prefetch<'a>(&self, db: usize, keys: impl IntoIterator<Item = &'a [u8]>) {
        let Some(database) = self.databases.get(db).filter(|_| self.gains_from_prefetch(db)) else { return };
        let mut probes = [const { None }; Self::PREFETCH_BATCH];
        for (probe, key) in probes.iter_mut().zip(keys) {
            let address = self.address(key);
            *probe = database.parts[address.part].table.probe(address.hash);
        }
        // Few chains are longer than two buckets.
        for _ in 0..2 {
            probes.iter_mut().for_each(|probe| *probe = probe.take().and_then(Probe::advance));
        }
    }
}
