//! Keeping within `maxmemory`.

use super::Engine;
use crate::{allocator::used_memory, cluster::Phase};
use std::time::Duration;

/// How long eviction may delay one command. What is left goes on between commands.
const EVICTION_MICROS: u64 = 1000;

impl Engine {
    /// Memory that is no reason to evict a key. Each part has a bound of its own.
    pub fn memory_exempt_from_eviction(&self) -> usize {
        let log = self.log.memory().saturating_sub(self.settings.backlog_size + (1 << 17));
        let clients = if self.client_budget().is_some() { self.memory_of_clients() } else { 0 };
        let bus = self.cluster.as_ref().map_or(0, |cluster| cluster.bus.memory());
        log + clients + bus + self.snapshot_memory()
    }

    fn is_over_limit(&self) -> bool {
        let (used, limit) = (used_memory(), self.settings.max_memory);
        limit > 0 && used > limit && used.saturating_sub(self.memory_exempt_from_eviction()) > limit
    }

    /// Evicts keys while there are too many. Returns false when memory is short and nothing can be evicted.
    #[inline]
    pub fn make_room(&mut self) -> bool {
        self.chores.evicting = false;
        let exempt = self.replication.upstream.is_some() && self.settings.replica_ignores_max_memory;
        self.pay_for_growth();
        let growth = std::mem::take(&mut self.chores.compaction.unevicted);
        !self.is_over_limit() || exempt || self.lifecycle.phase() != Phase::Serving || self.evict(growth)
    }

    /// However long it takes, this frees as much as memory has grown, or large writes would outrun it.
    #[cold]
    fn evict(&mut self, growth: usize) -> bool {
        if self.pause.holds_writes() || self.settings.replay_only {
            // The others' writes wait. The holder's would be run, and none may cost a key.
            return !self.is_holder();
        }
        let (began, before_growth) = (self.clock.tick(), used_memory().saturating_sub(growth));
        self.db.journal.observed = self.changes_are_observed();
        let mut can_evict = true;
        while can_evict && self.is_over_limit() && !self.snapshot_is_congested() {
            if self.clock.tick() - began > EVICTION_MICROS && used_memory() <= before_growth {
                self.chores.evicting = true;
                break;
            }
            if self.background.unfreed_objects() > 0 {
                std::thread::sleep(Duration::from_micros(100));
                continue;
            }
            can_evict = self.db.evict_one(self.settings.eviction_policy, self.settings.eviction_samples);
            // Freed here, or the count would not fall and more keys would go than need to.
            self.db.garbage.clear();
            self.commit_evictions();
        }
        // A cache must drop an evicted key before it reads the reply to the request that caused that.
        self.reply.bytes.append(&mut self.clients[self.current].output.tail);
        self.chores.compaction.last_used = used_memory();
        self.note_latency("eviction-cycle", self.clock.micros - began);
        can_evict
    }

    pub fn free_garbage(&mut self) {
        self.db.garbage.drain(..).for_each(|garbage| self.background.free(garbage));
    }
}
