//! INFO's sections on the process and its clients.

use super::{Report, fields};
use crate::{
    allocator::{AllocatorStats, used_memory},
    args::text,
    clients::{Client, State},
    engine::Engine,
    messaging::Scope,
    settings::{POLICY, kinds::Kind},
    table,
};
use nix::sys::resource::{UsageWho, getrusage};

pub fn server(cx: &Engine, out: &mut Report) {
    let (settings, uptime) = (&cx.settings, cx.clock.seconds_since(0));
    fields! { out;
        redis_version: crate::REDIS_VERSION,
        russet_version: crate::VERSION,
        redis_mode: settings.mode(),
        os: format!("{} {}", std::env::consts::OS, std::env::consts::ARCH),
        arch_bits: usize::BITS,
        process_id: std::process::id(),
        run_id: cx.run_id,
        tcp_port: if settings.port == 0 { settings.tls_port } else { settings.port },
        server_time_usec: cx.clock.unix_micros(),
        uptime_in_seconds: uptime,
        uptime_in_days: uptime / 86_400,
        hz: settings.ticks_per_second.clamp(1, 500),
        configured_hz: settings.ticks_per_second,
        lru_clock: russet_store::AccessPolicy::used_at(cx.db.now),
        executable: std::env::current_exe().unwrap_or_default().display(),
        config_file: cx.config_file.as_ref().map(|file| file.path.clone()).unwrap_or_default().display(),
        io_threads_active: u8::from(cx.io_threads.is_some()),
    }
}

pub fn clients(cx: &Engine, out: &mut Report) {
    let open = || cx.clients.iter().skip(1).map(|(_, client)| client).filter(|client| !client.is(State::CLOSED));
    let count = |test: fn(&Client) -> bool| open().filter(|client| test(client)).count();
    fields! { out;
        connected_clients: count(|client| !client.is(State::FOLLOWER)),
        maxclients: cx.settings.max_clients,
        client_recent_max_input_buffer: open().map(|client| client.input.capacity()).max().unwrap_or(0),
        client_recent_max_output_buffer: open().map(|client| client.output.memory()).max().unwrap_or(0),
        blocked_clients: cx.blocking.count + cx.clients.postponed_count(),
        tracking_clients: cx.tracking.clients,
        pubsub_clients: count(|client| client.is(State::SUBSCRIBED)),
        watching_clients: count(|client| !client.watched.is_empty()),
        clients_in_timeout_table: cx.blocking.timed_count(),
        total_watched_keys: cx.watches.key_count(),
        total_blocking_keys: cx.blocking.key_count(),
        total_blocking_keys_on_nokey: cx.keys_awaited_on_removal(),
    }
}

fn bytes(out: &mut Report, name: &str, count: usize) {
    let power = (count.max(1).ilog2() / 10).min(4);
    let scaled =
        format!("{:.2}{}", count as f64 / (1u64 << (10 * power)) as f64, ["", "K", "M", "G", "T"][power as usize]);
    out.field(name, count);
    out.field(format_args!("{name}_human"), if power == 0 { format!("{count}B") } else { scaled });
}

pub fn memory(cx: &Engine, out: &mut Report) {
    let (used, allocator, overhead) = (used_memory(), AllocatorStats::read(), cx.memory_overhead());
    let ratio = |part: usize, whole: usize| format!("{:.2}", part as f64 / whole.max(1) as f64);
    bytes(out, "used_memory", used);
    bytes(out, "used_memory_rss", allocator.process_resident);
    bytes(out, "used_memory_peak", cx.stats.peak_memory.max(used));
    bytes(out, "maxmemory", cx.settings.max_memory);
    fields! { out;
        maxmemory_policy: text(&POLICY.show(&cx.settings.eviction_policy)),
        used_memory_overhead: overhead,
        used_memory_startup: cx.stats.startup_memory,
        used_memory_dataset: used.saturating_sub(overhead),
        used_memory_lua: cx.scripting.scripts.memory(),
        used_memory_vm_eval: cx.scripting.scripts.memory(),
        used_memory_vm_functions: cx.scripting.functions.memory(),
        number_of_cached_scripts: cx.scripting.scripts.count(),
        number_of_functions: cx.scripting.functions.count(),
        number_of_libraries: cx.scripting.functions.libraries.len(),
        allocator_allocated: allocator.allocated,
        allocator_active: allocator.active,
        allocator_resident: allocator.resident,
        allocator_frag_ratio: ratio(allocator.active, allocator.allocated),
        allocator_frag_bytes: allocator.active.saturating_sub(allocator.allocated),
        mem_fragmentation_ratio: ratio(allocator.process_resident, used),
        mem_fragmentation_bytes: allocator.process_resident as i64 - used as i64,
        mem_not_counted_for_evict: cx.memory_exempt_from_eviction(),
        mem_replication_backlog: cx.log.memory().min(cx.settings.backlog_size),
        mem_total_replication_buffers: cx.log.memory(),
        mem_clients_slaves: cx.log.memory().saturating_sub(cx.settings.backlog_size),
        mem_clients_normal: cx.clients.memory,
        mem_snapshot_buffers: cx.snapshot_memory(),
        mem_allocator: "jemalloc",
        active_defrag_running: cx.chores.compaction.effort(&cx.settings),
        lazyfree_pending_objects: cx.background.unfreed_objects(),
        lazyfreed_objects: cx.background.discarded.saturating_sub(cx.background.unfreed_objects()),
    }
}

pub fn stats(cx: &Engine, out: &mut Report) {
    let (stats, keys, [calls, read, written]) = (&cx.stats, cx.db.stats, cx.stats.rates());
    fields! { out;
        total_connections_received: stats.connections,
        total_commands_processed: stats.calls,
        instantaneous_ops_per_sec: calls,
        total_net_input_bytes: stats.bytes_read,
        total_net_output_bytes: stats.bytes_written,
        instantaneous_input_kbps: format!("{:.2}", read as f64 / 1024.0),
        instantaneous_output_kbps: format!("{:.2}", written as f64 / 1024.0),
        rejected_connections: stats.rejected_connections,
        sync_full: stats.full_syncs,
        sync_partial_ok: stats.partial_syncs,
        sync_partial_err: stats.refused_partial_syncs,
        expired_subkeys: keys.expired_fields,
        expired_keys: keys.expired_keys,
        expire_cycle_cpu_milliseconds: stats.sweep_micros / 1000,
        evicted_keys: keys.evicted_keys,
        evicted_clients: stats.evicted_clients,
        evicted_scripts: cx.scripting.scripts.evicted,
        active_defrag_hits: cx.chores.compaction.hits,
        active_defrag_misses: cx.chores.compaction.misses,
        keyspace_hits: keys.hits,
        keyspace_misses: keys.misses,
        pubsub_channels: cx.channels.of(Scope::Channel).len(),
        pubsub_patterns: cx.channels.of(Scope::Pattern).len(),
        pubsubshard_channels: cx.channels.of(Scope::Shard).len(),
        latest_fork_usec: 0,
        total_forks: 0,
        tracking_total_keys: cx.tracking.readers.len(),
        tracking_total_items: cx.tracking.readers.values().map(|readers| readers.len()).sum::<usize>(),
        tracking_total_prefixes: cx.tracking.prefixes.len(),
        unexpected_error_replies: stats.failed_log_commands,
        total_error_replies: stats.errors,
        io_threaded_reads_processed: stats.threaded_reads,
        io_threaded_writes_processed: stats.threaded_writes,
        total_reads_processed: stats.reads,
        total_writes_processed: stats.writes,
        client_query_buffer_limit_disconnections: stats.input_disconnections,
        client_output_buffer_limit_disconnections: stats.output_disconnections,
        acl_access_denied_auth: stats.denials[0],
        acl_access_denied_cmd: stats.denials[1],
        acl_access_denied_key: stats.denials[2],
        acl_access_denied_channel: stats.denials[3],
    }
}

pub fn cpu(_: &Engine, out: &mut Report) {
    for (suffix, who) in [("", UsageWho::RUSAGE_SELF), ("_children", UsageWho::RUSAGE_CHILDREN)] {
        let Ok(usage) = getrusage(who) else { continue };
        for (kind, time) in [("sys", usage.system_time()), ("user", usage.user_time())] {
            out.field(format_args!("used_cpu_{kind}{suffix}"), format_args!("{}.{:06}", time.tv_sec(), time.tv_usec()));
        }
    }
}

pub fn commands(cx: &Engine, out: &mut Report) {
    for (row, it) in table::all().iter().zip(&cx.stats.commands).filter(|(_, it)| it.calls + it.rejected > 0) {
        let (calls, micros, mean) = (it.calls, it.micros, it.micros as f64 / it.calls.max(1) as f64);
        let failures = format!("rejected_calls={},failed_calls={}", it.rejected, it.failed);
        out.field(
            format_args!("cmdstat_{}", row.name),
            format_args!("calls={calls},usec={micros},usec_per_call={mean:.2},{failures}"),
        );
    }
}

pub fn errors(cx: &Engine, out: &mut Report) {
    cx.stats
        .errors_by_code
        .iter()
        .for_each(|(code, count)| out.field(format_args!("errorstat_{code}"), format_args!("count={count}")));
}

pub fn latencies(cx: &Engine, out: &mut Report) {
    for (row, stats) in table::all().iter().zip(&cx.stats.commands).filter(|_| cx.settings.latency_tracking) {
        let show = |percent: &f64| Some(format!("p{percent}={}.000", stats.histogram.percentile(*percent)?));
        let percentiles: Vec<_> = cx.settings.latency_percentiles.iter().filter_map(show).collect();
        if !percentiles.is_empty() {
            out.field(format_args!("latency_percentiles_usec_{}", row.name), percentiles.join(","));
        }
    }
}
