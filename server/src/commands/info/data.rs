//! INFO's sections on the data, and its copies.

use super::{Report, fields};
use crate::{engine::Engine, persistence::Job};

pub fn persistence(cx: &Engine, out: &mut Report) {
    let (it, status) = (&cx.persistence, |failed: bool| if failed { "err" } else { "ok" });
    let last_seconds = |job: &Job| job.last_seconds.map_or(-1, |seconds| seconds as i64);
    let seconds_so_far = |job: &Job| job.running_since.map_or(-1, |since| cx.clock.seconds_since(since) as i64);
    fields! { out;
        loading: u8::from(it.loading.is_some()),
        async_loading: 0,
        rdb_changes_since_last_save: cx.unsaved_changes(),
        rdb_bgsave_in_progress: u8::from(it.save.running_since.is_some() || it.save.wanted || it.is_transferring()),
        rdb_last_save_time: it.last_save,
        rdb_last_bgsave_status: status(it.save.error.is_some()),
        rdb_last_bgsave_time_sec: last_seconds(&it.save),
        rdb_current_bgsave_time_sec: seconds_so_far(&it.save),
        rdb_saves: it.save.count,
        rdb_last_load_keys_loaded: it.keys_loaded,
        aof_enabled: u8::from(cx.settings.append_only),
        aof_rewrite_in_progress: u8::from(it.rewrite.running_since.is_some()),
        aof_rewrite_scheduled: u8::from(it.rewrite.wanted),
        aof_last_rewrite_time_sec: last_seconds(&it.rewrite),
        aof_current_rewrite_time_sec: seconds_so_far(&it.rewrite),
        aof_last_bgrewrite_status: status(it.rewrite.error.is_some()),
        aof_rewrites: it.rewrite.count,
        aof_last_write_status: status(it.aof.as_ref().is_some_and(|aof| aof.fault().is_some())),
    }
    if let Some(aof) = &it.aof {
        fields! { out;
            aof_current_size: aof.size,
            aof_base_size: aof.size_after_rewrite,
            aof_buffer_length: cx.log.end().saturating_sub(aof.written),
        }
    }
    if let Some(loading) = &it.loading {
        let (done, total, seconds) =
            (loading.loaded_bytes, loading.total_bytes, cx.clock.unix_seconds().saturating_sub(loading.started));
        fields! { out;
            loading_start_time: loading.started,
            loading_total_bytes: total,
            loading_loaded_bytes: done,
            loading_loaded_perc: format!("{:.2}", done as f64 * 100.0 / total.max(1) as f64),
            loading_eta_seconds: (seconds * total.saturating_sub(done) / done.max(1)).max(1),
        }
    }
}

pub fn replication(cx: &Engine, out: &mut Report) {
    let (log, settings) = (&cx.log, &cx.settings);
    out.field("role", if cx.replication.upstream.is_some() { "slave" } else { "master" });
    if let Some(upstream) = &cx.replication.upstream {
        let seconds_since = |time: Option<u64>| time.map_or(-1, |time| cx.clock.seconds_since(time) as i64);
        fields! { out;
            master_host: upstream.target.host,
            master_port: upstream.target.port,
            master_link_status: if upstream.is_up() { "up" } else { "down" },
            master_last_io_seconds_ago: seconds_since(upstream.client().map(|key| cx.clients[key].last_active)),
            master_sync_in_progress: u8::from(upstream.state() == "sync"),
            slave_read_repl_offset: log.end(),
            slave_repl_offset: log.end(),
            slave_priority: settings.replica_priority,
            slave_read_only: u8::from(settings.replica_read_only),
        }
        if !upstream.is_up() {
            out.field("master_link_down_since_seconds", seconds_since(upstream.down_since));
        }
    }
    out.field("connected_slaves", cx.replicas().count());
    if settings.min_replicas > 0 {
        out.field("min_slaves_good_slaves", cx.good_replicas());
    }
    for (index, (key, follower)) in cx.replicas().enumerate() {
        let ((host, port), state) =
            (cx.replica_address(key, follower), if follower.is_streaming() { "online" } else { "wait_bgsave" });
        let (offset, lag) = (follower.acknowledged, cx.clock.seconds_since(follower.last_ack));
        out.field(
            format_args!("slave{index}"),
            format_args!("ip={host},port={port},state={state},offset={offset},lag={lag}"),
        );
    }
    let parent = log.position.ancestors.first();
    fields! { out;
        master_failover_state: cx.failover_state(),
        master_replid: log.position.id,
        master_replid2: parent.map_or("0".repeat(40), |(id, _)| id.clone()),
        master_repl_offset: log.end(),
        second_repl_offset: parent.map_or(-1, |(_, end)| *end as i64 + 1),
        repl_backlog_active: u8::from(log.active),
        repl_backlog_size: settings.backlog_size,
        repl_backlog_first_byte_offset: log.start() + u64::from(log.active),
        repl_backlog_histlen: log.end() - log.start(),
    }
}

pub fn russet(cx: &Engine, out: &mut Report) {
    fields! { out;
        deployment_id: cx.settings.deployment_id,
        shard_name: cx.settings.shard_name,
        node_name: cx.settings.node_name,
        node_state: cx.lifecycle.phase().name(),
        ready: u8::from(cx.unready_reason().is_none()),
        unready_reason: cx.unready_reason().unwrap_or_default(),
        connected_archivers: cx.followers().filter(|(_, follower)| follower.handshake.is_archiver).count(),
        sync_failures: cx.replication.upstream.as_ref().map_or(0, |upstream| upstream.failures),
        sync_error: cx.replication.upstream.as_ref().map_or("", |upstream| &upstream.last_fault),
    }
    cx.cluster.iter().flat_map(|cluster| cluster.describe()).for_each(|(name, value)| out.field(name, value));
}

pub fn keyspace(cx: &Engine, out: &mut Report) {
    for (db, size) in (0..cx.db.database_count()).map(|db| (db, cx.db.size(db))).filter(|(_, size)| size.keys > 0) {
        let (keys, expires, ttl, hashes) =
            (size.keys, size.expiring, size.average_ttl(cx.db.now), size.with_expiring_fields);
        out.field(
            format_args!("db{db}"),
            format_args!("keys={keys},expires={expires},avg_ttl={ttl},subexpiry={hashes}"),
        );
    }
}
