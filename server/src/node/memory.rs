//! Keeping within `maxmemory`.

use super::{parts::Parts, snapshots};
use crate::{base::allocator::used_memory, core::Core};
use std::time::Duration;

/// Memory that is no reason to evict a key. Each part has a bound of its own.
pub fn exempt_from_eviction(cx: &Parts) -> usize {
    let log = cx.core.log.memory().saturating_sub(cx.core.settings.backlog_size + (1 << 17));
    let clients = if cx.core.client_budget().is_some() { cx.sessions.clients.total_memory() } else { 0 };
    let bus = cx.node.cluster.as_ref().map_or(0, |cluster| cluster.bus.memory());
    log + clients + bus + snapshots::memory(cx)
}

/// The bytes in use that are not keys or values.
pub fn overhead(cx: &Parts) -> usize {
    let buffers = cx.core.log.memory() + cx.sessions.clients.own_memory() + snapshots::memory(cx);
    cx.core.stats.startup_memory + buffers + cx.core.db.overhead()
}

#[inline]
fn is_over_limit(cx: &Parts) -> bool {
    let used = used_memory();
    let limit = cx.core.settings.max_memory;
    limit > 0 && used > limit && used.saturating_sub(exempt_from_eviction(cx)) > limit
}

/// A `volatile-*` policy gets its index of keys from when half of the memory is used. Returns whether more is to do.
pub(super) fn prepare_to_evict(core: &mut Core) -> bool {
    let limit = core.settings.max_memory;
    if limit == 0 || !core.settings.eviction_policy.takes_only_expiring_keys() {
        core.db.drop_expiring_indexes();
        return false;
    }
    used_memory() > limit / 2 && core.db.index_some_expiring()
}

/// Evicts keys while there are too many. Returns false when memory is short and nothing can be evicted.
#[inline]
pub(super) fn make_room(cx: &mut Parts) -> bool {
    cx.node.chores.is_evicting = false;
    let growth = cx.node.chores.compaction.take_growth(cx.core);
    let is_exempt = cx.node.is_replica() && cx.core.settings.replica_ignores_max_memory;
    !is_over_limit(cx) || is_exempt || !cx.node.role.is_serving() || evict(cx, growth)
}

/// However long it takes, this frees as much as memory has grown, or large writes would outrun it.
#[cold]
fn evict(cx: &mut Parts, growth: usize) -> bool {
    if cx.sessions.pause.holds_writes() || cx.core.settings.replay_only {
        // The others' writes wait. The holder's would be run, and none may cost a key.
        return !cx.sessions.current_is_holder();
    }
    let began = cx.core.clock.tick();
    let time_limit = cx.core.settings.eviction_micros();
    let before_growth = used_memory().saturating_sub(growth).max(cx.core.settings.max_memory);
    cx.core.enter_mode(cx.mode(false));
    cx.sessions.observe_changes(cx.core);
    let mut can_evict = true;
    while can_evict && is_over_limit(cx) && !snapshots::is_congested(cx) {
        let core = &mut *cx.core;
        if core.clock.tick() - began > time_limit && used_memory() <= before_growth {
            cx.node.chores.is_evicting = true;
            break;
        }
        if core.background.unfreed_objects() > 0 {
            std::thread::sleep(Duration::from_micros(100));
            continue;
        }
        can_evict = core.db.evict_one(core.settings.eviction_policy, core.settings.eviction_samples);
        // Freed here, or the count would not fall and more keys would go than need to.
        core.db.garbage.clear();
        core.commit_evictions();
        cx.sessions.report_changes(core);
    }
    // A cache must drop an evicted key before it reads the reply to the request that caused that.
    cx.sessions.clients.put_messages_first(cx.core);
    cx.node.chores.compaction.note_eviction();
    cx.core.note_latency("eviction-cycle", cx.core.clock.micros() - began);
    can_evict
}
