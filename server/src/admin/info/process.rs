//! INFO's sections on the process and its clients.

use super::report::{Report, fields};
use crate::{
    base::{
        allocator::{AllocatorStats, used_memory},
        cpu::process_usage,
        version::{MODULE_VERSION, MODULES},
        version::{REDIS_VERSION, VERSION},
    },
    node::{Parts, memory, snapshots},
    session::clients::{Client, Scope, State},
    settings::{POLICY, kinds::Kind},
};
use russet_commands::args::text;
use std::time::Duration;

pub fn server(cx: &Parts, out: &mut Report) {
    let settings = &cx.core.settings;
    let uptime = cx.core.clock.seconds_since(0);
    fields! { out;
        redis_version: REDIS_VERSION,
        russet_version: VERSION,
        redis_mode: settings.mode(),
        os: format!("{} {}", std::env::consts::OS, std::env::consts::ARCH),
        arch_bits: usize::BITS,
        process_id: std::process::id(),
        run_id: cx.core.run_id(),
        tcp_port: if settings.port == 0 { settings.tls_port } else { settings.port },
        server_time_usec: cx.core.clock.unix_micros(),
        uptime_in_seconds: uptime,
        uptime_in_days: uptime / 86_400,
        hz: settings.ticks_per_second.clamp(1, 500),
        configured_hz: settings.ticks_per_second,
        lru_clock: russet_store::AccessPolicy::used_at(cx.core.db.now),
        executable: std::env::current_exe().unwrap_or_default().display(),
        config_file: cx.core.config_file().map(|file| file.path.clone()).unwrap_or_default().display(),
        io_threads_active: u8::from(cx.sessions.clients.has_io_threads()),
    }
}

pub fn clients(cx: &Parts, out: &mut Report) {
    let open = || cx.sessions.clients.iter();
    let count = |test: fn(&Client) -> bool| open().filter(|client| test(client)).count();
    fields! { out;
        connected_clients: count(|client| !client.is(State::FOLLOWER)),
        maxclients: cx.core.settings.max_clients,
        client_recent_max_input_buffer: open().map(|client| client.input_capacity()).max().unwrap_or(0),
        client_recent_max_output_buffer: open().map(|client| client.output.memory()).max().unwrap_or(0),
        blocked_clients: cx.sessions.blocking.count() + cx.sessions.clients.postponed_count(),
        tracking_clients: cx.sessions.tracking.client_count(),
        pubsub_clients: count(|client| client.is(State::SUBSCRIBED)),
        watching_clients: count(|client| !client.watched.is_empty()),
        clients_in_timeout_table: cx.sessions.blocking.timed_count(),
        total_watched_keys: cx.sessions.watches.key_count(),
        total_blocking_keys: cx.sessions.blocking.key_count(),
        total_blocking_keys_on_nokey: cx.sessions.blocking.keys_awaited_on_removal(&cx.sessions.clients),
    }
}

fn bytes(out: &mut Report, name: &str, count: usize) {
    let power = (count.max(1).ilog2() / 10).min(4);
    let scaled =
        format!("{:.2}{}", count as f64 / (1u64 << (10 * power)) as f64, ["", "K", "M", "G", "T"][power as usize]);
    out.field(name, count);
    out.field(format_args!("{name}_human"), if power == 0 { format!("{count}B") } else { scaled });
}

pub fn memory(cx: &Parts, out: &mut Report) {
    let used = used_memory();
    let allocator = AllocatorStats::read();
    let overhead = memory::overhead(cx);
    let ratio = |part: usize, whole: usize| format!("{:.2}", part as f64 / whole.max(1) as f64);
    bytes(out, "used_memory", used);
    bytes(out, "used_memory_rss", allocator.process_resident);
    bytes(out, "used_memory_peak", cx.core.stats.peak_memory.max(used));
    bytes(out, "maxmemory", cx.core.settings.max_memory);
    fields! { out;
        maxmemory_policy: text(&POLICY.show(&cx.core.settings.eviction_policy)),
        used_memory_overhead: overhead,
        used_memory_startup: cx.core.stats.startup_memory,
        used_memory_dataset: used.saturating_sub(overhead),
        used_memory_lua: cx.sessions.scripts.memory(),
        used_memory_vm_eval: cx.sessions.scripts.memory(),
        used_memory_vm_functions: cx.sessions.libraries.memory(),
        number_of_cached_scripts: cx.sessions.scripts.count(),
        number_of_functions: cx.sessions.libraries.function_count(),
        number_of_libraries: cx.sessions.libraries.by_name().len(),
        allocator_allocated: allocator.allocated,
        allocator_active: allocator.active,
        allocator_resident: allocator.resident,
        allocator_frag_ratio: ratio(allocator.active, allocator.allocated),
        allocator_frag_bytes: allocator.active.saturating_sub(allocator.allocated),
        mem_fragmentation_ratio: ratio(allocator.process_resident, used),
        mem_fragmentation_bytes: allocator.process_resident as i64 - used as i64,
        mem_not_counted_for_evict: memory::exempt_from_eviction(cx),
        mem_replication_backlog: cx.core.log.memory().min(cx.core.settings.backlog_size),
        mem_total_replication_buffers: cx.core.log.memory(),
        mem_clients_slaves: cx.core.log.memory().saturating_sub(cx.core.settings.backlog_size),
        mem_clients_normal: cx.sessions.clients.own_memory(),
        mem_snapshot_buffers: snapshots::memory(cx),
        mem_allocator: "jemalloc",
        active_defrag_running: cx.node.chores().compaction().effort(&cx.core.settings),
        lazyfree_pending_objects: cx.core.background.unfreed_objects(),
        lazyfreed_objects: cx.core.background.freed_objects(),
    }
}

pub fn stats(cx: &Parts, out: &mut Report) {
    let stats = &cx.core.stats;
    let keys = cx.core.db.stats;
    let [calls, read, written] = cx.core.stats.rates();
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
        evicted_scripts: cx.sessions.scripts.evicted(),
        active_defrag_hits: cx.node.chores().compaction().hits(),
        active_defrag_misses: cx.node.chores().compaction().misses(),
        keyspace_hits: keys.hits,
        keyspace_misses: keys.misses,
        pubsub_channels: cx.sessions.channels.of(Scope::Channel).len(),
        pubsub_patterns: cx.sessions.channels.of(Scope::Pattern).len(),
        pubsubshard_channels: cx.sessions.channels.of(Scope::Shard).len(),
        latest_fork_usec: 0,
        total_forks: 0,
        tracking_total_keys: cx.sessions.tracking.key_count(),
        tracking_total_items: cx.sessions.tracking.read_count(),
        tracking_total_prefixes: cx.sessions.tracking.prefix_count(),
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

pub fn cpu(_: &Parts, out: &mut Report) {
    let seconds = |time: Duration| format!("{}.{:06}", time.as_secs(), time.subsec_micros());
    let usage = process_usage();
    fields! { out;
        used_cpu_sys: seconds(usage.system),
        used_cpu_user: seconds(usage.user),
        // The server never forks.
        used_cpu_sys_children: seconds(Duration::ZERO),
        used_cpu_user_children: seconds(Duration::ZERO),
    }
}

pub fn commands(cx: &Parts, out: &mut Report) {
    for (row, it) in cx.core.table.all().zip(&cx.core.stats.commands).filter(|(_, it)| it.calls + it.rejected > 0) {
        let calls = it.calls;
        let micros = it.micros;
        let mean = it.micros as f64 / it.calls.max(1) as f64;
        let failures = format!("rejected_calls={},failed_calls={}", it.rejected, it.failed);
        out.field(
            format_args!("cmdstat_{}", row.name),
            format_args!("calls={calls},usec={micros},usec_per_call={mean:.2},{failures}"),
        );
    }
}

pub fn errors(cx: &Parts, out: &mut Report) {
    cx.core
        .stats
        .errors_by_code
        .iter()
        .for_each(|(code, count)| out.field(format_args!("errorstat_{code}"), format_args!("count={count}")));
}

pub fn latencies(cx: &Parts, out: &mut Report) {
    if !cx.core.settings.latency_tracking {
        return;
    }
    for (row, stats) in cx.core.table.all().zip(&cx.core.stats.commands) {
        let show = |percent: &f64| Some(format!("p{percent}={}.000", stats.histogram.percentile(*percent)?));
        let percentiles: Vec<_> = cx.core.settings.latency_percentiles.iter().filter_map(show).collect();
        if !percentiles.is_empty() {
            out.field(format_args!("latency_percentiles_usec_{}", row.name), percentiles.join(","));
        }
    }
}

pub fn modules(_: &Parts, out: &mut Report) {
    for name in MODULES {
        out.field(
            "module",
            format_args!("name={name},ver={MODULE_VERSION},api=1,filters=0,usedby=[],using=[],options=[]"),
        );
    }
}
