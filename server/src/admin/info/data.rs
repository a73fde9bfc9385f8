//! INFO's sections on the data, and its copies.

use super::report::{Report, fields};
use crate::{
    node::{Parts, replication::replica_address},
    persistence::Job,
};
use russet_store::Kind;

pub fn persistence(cx: &Parts, out: &mut Report) {
    let it = &*cx.persistence;
    let status = |failed: bool| if failed { "err" } else { "ok" };
    let last_seconds = |job: &Job| job.last_seconds().map_or(-1, |seconds| seconds as i64);
    let seconds_so_far = |job: &Job| job.running_since().map_or(-1, |since| cx.core.clock.seconds_since(since) as i64);
    fields! { out;
        loading: u8::from(it.is_loading()),
        async_loading: 0,
        rdb_changes_since_last_save: it.unsaved_changes(cx.core),
        rdb_bgsave_in_progress: u8::from(it.save().is_open() || it.is_transferring()),
        rdb_last_save_time: it.last_save(),
        rdb_last_bgsave_status: status(it.save().error().is_some()),
        rdb_last_bgsave_time_sec: last_seconds(it.save()),
        rdb_current_bgsave_time_sec: seconds_so_far(it.save()),
        rdb_saves: it.save().count(),
        rdb_last_load_keys_loaded: it.keys_loaded(),
        aof_enabled: u8::from(cx.core.settings.append_only),
        aof_rewrite_in_progress: u8::from(it.rewrite().running_since().is_some()),
        aof_rewrite_scheduled: u8::from(it.rewrite().is_wanted()),
        aof_last_rewrite_time_sec: last_seconds(it.rewrite()),
        aof_current_rewrite_time_sec: seconds_so_far(it.rewrite()),
        aof_last_bgrewrite_status: status(it.rewrite().error().is_some()),
        aof_rewrites: it.rewrite().count(),
        aof_last_write_status: status(it.aof().is_some_and(|aof| aof.fault().is_some())),
    }
    if let Some(aof) = it.aof() {
        fields! { out;
            aof_current_size: aof.size(),
            aof_base_size: aof.size_after_rewrite(),
            aof_buffer_length: cx.core.log.end().saturating_sub(aof.written()),
        }
    }
    if let Some(loading) = it.loading() {
        let done = loading.loaded_bytes;
        let total = loading.total_bytes;
        let seconds = cx.core.clock.unix_seconds().saturating_sub(loading.started);
        fields! { out;
            loading_start_time: loading.started,
            loading_total_bytes: total,
            loading_loaded_bytes: done,
            loading_loaded_perc: format!("{:.2}", done as f64 * 100.0 / total.max(1) as f64),
            loading_eta_seconds: (seconds * total.saturating_sub(done) / done.max(1)).max(1),
        }
    }
}

pub fn replication(cx: &Parts, out: &mut Report) {
    let log = &cx.core.log;
    let settings = &cx.core.settings;
    out.field("role", if cx.node.is_replica() { "slave" } else { "master" });
    if let Some(upstream) = cx.node.upstream() {
        let seconds_since = |time: Option<u64>| time.map_or(-1, |time| cx.core.clock.seconds_since(time) as i64);
        fields! { out;
            master_host: upstream.target().host,
            master_port: upstream.target().port,
            master_link_status: if upstream.is_up() { "up" } else { "down" },
            master_last_io_seconds_ago: seconds_since(upstream.client().map(|key| cx.sessions.clients[key].last_active)),
            master_sync_in_progress: u8::from(upstream.state() == "sync"),
            slave_read_repl_offset: log.end(),
            slave_repl_offset: log.end(),
            slave_priority: settings.replica_priority,
            slave_read_only: u8::from(settings.replica_read_only),
        }
        if !upstream.is_up() {
            out.field("master_link_down_since_seconds", seconds_since(upstream.down_since()));
        }
    }
    out.field("connected_slaves", cx.node.followers().replicas(&cx.sessions.clients).count());
    if settings.min_replicas > 0 {
        out.field("min_slaves_good_slaves", cx.node.followers().good_replicas(&cx.sessions.clients, cx.core));
    }
    for (index, (client, follower)) in cx.node.followers().replicas(&cx.sessions.clients).enumerate() {
        let (host, port) = replica_address(client, follower);
        let state = if follower.is_streaming() { "online" } else { "wait_bgsave" };
        let offset = follower.acknowledged;
        let lag = cx.core.clock.seconds_since(follower.last_ack);
        out.field(
            format_args!("slave{index}"),
            format_args!("ip={host},port={port},state={state},offset={offset},lag={lag}"),
        );
    }
    let parent = log.position().ancestors.first();
    fields! { out;
        master_failover_state: cx.node.failover_state(),
        master_replid: log.position().id,
        master_replid2: parent.map_or("0".repeat(40), |(id, _)| id.clone()),
        master_repl_offset: log.end(),
        second_repl_offset: parent.map_or(-1, |(_, end)| *end as i64 + 1),
        repl_backlog_active: u8::from(log.is_active()),
        repl_backlog_size: settings.backlog_size,
        repl_backlog_first_byte_offset: log.start() + u64::from(log.is_active()),
        repl_backlog_histlen: log.end() - log.start(),
    }
    if cx.core.committed.holds_replies() {
        commits(cx, out);
    }
}

fn commits(cx: &Parts, out: &mut Report) {
    let committed = cx.core.committed.offset().min(cx.core.log.end());
    let (count, micros) = cx.node.commit_timings();
    fields! { out;
        committed_offset: committed,
        uncommitted_bytes: cx.core.log.writes_end().saturating_sub(committed),
        in_sync_copies: cx.node.in_sync_copies(),
        timed_commits: count,
        timed_commits_seconds: micros as f64 / 1e6,
    }
}

pub fn keyspace(cx: &Parts, out: &mut Report) {
    for (db, size) in
        (0..cx.core.db.database_count()).map(|db| (db, cx.core.db.size(db))).filter(|(_, size)| size.keys > 0)
    {
        let keys = size.keys;
        let expires = size.expiring;
        let ttl = size.average_ttl(cx.core.db.now);
        let hashes = size.with_expiring_fields;
        out.field(
            format_args!("db{db}"),
            format_args!("keys={keys},expires={expires},avg_ttl={ttl},subexpiry={hashes}"),
        );
    }
}

pub fn key_sizes(cx: &Parts, out: &mut Report) {
    const KINDS: [(Kind, &str); 5] = [
        (Kind::String, "strings_sizes"),
        (Kind::List, "lists_items"),
        (Kind::Set, "sets_items"),
        (Kind::SortedSet, "zsets_items"),
        (Kind::Hash, "hashes_items"),
    ];
    let row = |(length, count): (usize, usize)| {
        let thousands = length.max(1).ilog(1024) as usize;
        format!("{}{}={count}", length >> (10 * thousands), ["", "K", "M", "G", "T", "P", "E"][thousands])
    };
    for (db, census) in cx.core.db.censuses().enumerate() {
        for (kind, name) in KINDS.into_iter().filter(|(kind, _)| census.has(*kind)) {
            let rows: Vec<String> = census.by_length(kind).map(row).collect();
            out.field(format_args!("db{db}_distrib_{name}"), rows.join(","));
        }
    }
}
