//! INFO as Prometheus metrics. One that redis_exporter also has takes its name, so that its dashboards work.

use prometheus_client::{
    collector::Collector,
    encoding::{DescriptorEncoder, NoLabelSet, text},
    metrics::MetricType,
    registry::Registry,
};
use std::fmt;

pub const CONTENT_TYPE: &str = "application/openmetrics-text; version=1.0.0; charset=utf-8";

/// Each metric's name and its field of INFO. The encoder adds `_total` to a counter's name.
const COUNTERS: &[(&str, &str)] = &[
    ("redis_commands_processed", "total_commands_processed"),
    ("redis_connections_received", "total_connections_received"),
    ("redis_rejected_connections", "rejected_connections"),
    ("redis_net_input_bytes", "total_net_input_bytes"),
    ("redis_net_output_bytes", "total_net_output_bytes"),
    ("redis_expired_keys", "expired_keys"),
    ("redis_evicted_keys", "evicted_keys"),
    ("redis_keyspace_hits", "keyspace_hits"),
    ("redis_keyspace_misses", "keyspace_misses"),
    ("redis_cpu_sys_seconds", "used_cpu_sys"),
    ("redis_cpu_user_seconds", "used_cpu_user"),
    ("redis_acl_access_denied_auth", "acl_access_denied_auth"),
    ("russet_timed_commits", "timed_commits"),
    ("russet_timed_commits_seconds", "timed_commits_seconds"),
];

const GAUGES: &[(&str, &str)] = &[
    ("redis_uptime_in_seconds", "uptime_in_seconds"),
    ("redis_connected_clients", "connected_clients"),
    ("redis_blocked_clients", "blocked_clients"),
    ("redis_max_clients", "maxclients"),
    ("redis_config_maxclients", "maxclients"),
    ("redis_config_maxmemory", "maxmemory"),
    ("redis_memory_max_bytes", "maxmemory"),
    ("redis_memory_used_bytes", "used_memory"),
    ("redis_memory_used_rss_bytes", "used_memory_rss"),
    ("redis_memory_used_peak_bytes", "used_memory_peak"),
    ("redis_memory_used_dataset_bytes", "used_memory_dataset"),
    ("redis_mem_not_counted_for_eviction_bytes", "mem_not_counted_for_evict"),
    ("redis_mem_fragmentation_ratio", "mem_fragmentation_ratio"),
    ("redis_pubsub_channels", "pubsub_channels"),
    ("redis_pubsub_patterns", "pubsub_patterns"),
    ("redis_loading_dump_file", "loading"),
    ("redis_rdb_changes_since_last_save", "rdb_changes_since_last_save"),
    ("redis_rdb_last_save_timestamp_seconds", "rdb_last_save_time"),
    ("redis_rdb_last_bgsave_status", "rdb_last_bgsave_status"),
    ("redis_aof_enabled", "aof_enabled"),
    ("redis_aof_current_size_bytes", "aof_current_size"),
    ("redis_aof_rewrite_in_progress", "aof_rewrite_in_progress"),
    ("redis_aof_last_bgrewrite_status", "aof_last_bgrewrite_status"),
    ("redis_aof_last_write_status", "aof_last_write_status"),
    ("redis_cluster_enabled", "cluster_enabled"),
    ("redis_connected_slaves", "connected_slaves"),
    ("redis_master_link_up", "master_link_status"),
    ("redis_master_last_io_seconds_ago", "master_last_io_seconds_ago"),
    ("redis_master_sync_in_progress", "master_sync_in_progress"),
    ("redis_master_repl_offset", "master_repl_offset"),
    ("redis_slave_repl_offset", "slave_repl_offset"),
    ("redis_replication_backlog_bytes", "repl_backlog_size"),
    ("redis_repl_backlog_history_bytes", "repl_backlog_histlen"),
    ("redis_replica_resyncs_full", "sync_full"),
    ("redis_replica_partial_resync_accepted", "sync_partial_ok"),
    ("redis_replica_partial_resync_denied", "sync_partial_err"),
    ("russet_ready", "ready"),
    ("russet_primary", "is_primary"),
    ("russet_in_sync_copies", "in_sync_copies"),
    ("russet_uncommitted_bytes", "uncommitted_bytes"),
    ("russet_sync_failures", "sync_failures"),
    ("russet_volume_size_bytes", "volume_size"),
    ("russet_volume_free_bytes", "volume_free"),
];

/// Metrics from fields such as `db0:keys=1,expires=0`: the fields' prefix, the label that takes the rest of the
/// field's name, and the part of the value with its scale.
type Family = (&'static str, MetricType, &'static str, &'static str, &'static str, f64);

const FAMILIES: [Family; 7] = [
    ("redis_db_keys", MetricType::Gauge, "db", "db", "keys", 1.0),
    ("redis_db_keys_expiring", MetricType::Gauge, "db", "db", "expires", 1.0),
    ("redis_commands", MetricType::Counter, "cmdstat_", "cmd", "calls", 1.0),
    ("redis_commands_duration_seconds", MetricType::Counter, "cmdstat_", "cmd", "usec", 1e-6),
    ("redis_commands_rejected_calls", MetricType::Counter, "cmdstat_", "cmd", "rejected_calls", 1.0),
    ("redis_commands_failed_calls", MetricType::Counter, "cmdstat_", "cmd", "failed_calls", 1.0),
    ("redis_errors", MetricType::Counter, "errorstat_", "err", "count", 1.0),
];

/// Metrics from the parts of each `slaveN` field.
const REPLICAS: [(&str, &str); 2] =
    [("redis_connected_slave_offset_bytes", "offset"), ("redis_connected_slave_lag_seconds", "lag")];

/// What `russet status` shows beside the metrics' fields.
const DESCRIPTIVE: [&str; 8] =
    ["in_sync", "role", "master_replid", "node_state", "node_name", "shard_name", "slots", "db"];

#[derive(Debug)]
struct Fields(Vec<(String, String)>);

pub fn encode(info: &str) -> Result<String, fmt::Error> {
    let fields = info.lines().filter_map(|line| line.split_once(':')).map(|(name, value)| (name.into(), value.into()));
    let mut registry = Registry::default();
    let mut body = String::new();
    registry.register_collector(Box::new(Fields(fields.collect())));
    text::encode(&mut body, &registry).map(|()| body)
}

/// The part of INFO that is given without a login.
pub fn public_fields(info: &str) -> String {
    let is_public = |line: &&str| {
        let name = line.split(':').next().unwrap_or_default().trim_end_matches(|letter: char| letter.is_ascii_digit());
        DESCRIPTIVE.contains(&name) || GAUGES.iter().any(|(_, field)| *field == name)
    };
    info.split_inclusive('\n').filter(is_public).collect()
}

fn part<'a>(value: &'a str, name: &str) -> Option<&'a str> {
    value.split(',').find_map(|pair| pair.strip_prefix(name)?.strip_prefix('='))
}

type Sample<'a> = (Vec<(&'a str, &'a str)>, f64);

fn write(out: &mut DescriptorEncoder, name: &str, help: &str, kind: MetricType, samples: &[Sample]) -> fmt::Result {
    if samples.is_empty() {
        return Ok(());
    }
    let mut metric = out.encode_descriptor(name, help, None, kind)?;
    samples.iter().try_for_each(|(labels, value)| match (kind, labels.is_empty()) {
        (MetricType::Counter, true) => metric.encode_counter::<NoLabelSet, _, f64>(value, None),
        (MetricType::Counter, false) => metric.encode_family(labels)?.encode_counter::<NoLabelSet, _, f64>(value, None),
        (_, true) => metric.encode_gauge(value),
        (_, false) => metric.encode_family(labels)?.encode_gauge(value),
    })
}

impl Fields {
    fn text(&self, field: &str) -> Option<&str> {
        self.0.iter().find(|(name, _)| name == field).map(|(_, value)| value.as_str())
    }

    fn number(&self, field: &str) -> Option<f64> {
        match self.text(field)? {
            "ok" | "up" => Some(1.0),
            "err" | "down" => Some(0.0),
            number => number.parse().ok(),
        }
    }

    fn starting<'a>(&'a self, prefix: &'a str) -> impl Iterator<Item = &'a (String, String)> {
        self.0.iter().filter(move |(name, _)| name.starts_with(prefix))
    }
}

impl Collector for Fields {
    fn encode(&self, mut out: DescriptorEncoder) -> fmt::Result {
        let facts = ["role", "redis_version", "russet_version", "redis_mode", "maxmemory_policy"];
        let facts = facts.into_iter().filter_map(|field| Some((field, self.text(field)?))).collect();
        write(&mut out, "redis_up", "The server answers", MetricType::Gauge, &[(Vec::new(), 1.0)])?;
        write(&mut out, "redis_instance_info", "The server's role and version", MetricType::Gauge, &[(facts, 1.0)])?;
        for (kind, metrics) in [(MetricType::Counter, COUNTERS), (MetricType::Gauge, GAUGES)] {
            for (name, field) in metrics {
                let sample = self.number(field).map(|value| (Vec::new(), value));
                write(&mut out, name, &format!("{field} in INFO"), kind, sample.as_slice())?;
            }
        }
        for (name, kind, prefix, label, wanted, scale) in FAMILIES {
            // A database is labelled `db0`, and a command `get`.
            let skipped = if prefix.ends_with('_') { prefix.len() } else { 0 };
            let samples = self.starting(prefix).filter_map(|(field, value)| {
                Some((vec![(label, &field[skipped..])], part(value, wanted)?.parse::<f64>().ok()? * scale))
            });
            write(&mut out, name, &format!("{wanted} of {prefix}* in INFO"), kind, &samples.collect::<Vec<_>>())?;
        }
        for (name, wanted) in REPLICAS {
            let samples = self.starting("slave").filter_map(|(_, value)| {
                let labels = [("slave_ip", "ip"), ("slave_port", "port"), ("slave_state", "state")];
                let labels = labels.into_iter().map(|(label, name)| Some((label, part(value, name)?)));
                Some((labels.collect::<Option<_>>()?, part(value, wanted)?.parse().ok()?))
            });
            write(
                &mut out,
                name,
                &format!("{wanted} of each replica"),
                MetricType::Gauge,
                &samples.collect::<Vec<_>>(),
            )?;
        }
        Ok(())
    }
}
