//! One INFO for all shards.

use std::collections::BTreeMap;

/// The fields that are added up. Others, such as `role` or `connected_clients`, are the first shard's.
const TOTALS: [&str; 17] = [
    "blocked_clients",
    "total_blocking_keys",
    "total_blocking_keys_on_nokey",
    "watching_clients",
    "total_watched_keys",
    "used_memory",
    "used_memory_rss",
    "maxmemory",
    "rdb_changes_since_last_save",
    "total_commands_processed",
    "instantaneous_ops_per_sec",
    "total_error_replies",
    "expired_keys",
    "expired_subkeys",
    "evicted_keys",
    "keyspace_hits",
    "keyspace_misses",
];

/// A section whose lines are like `db0:keys=1,expires=0`, and may be on any shard alone.
struct Tally {
    heading: &'static str,
    prefix: &'static str,
    /// A count that is a mean, and the count of what it is the mean of.
    mean: Option<(&'static str, &'static str)>,
}

const TALLIES: [Tally; 3] = [
    Tally { heading: "# Keyspace", prefix: "db", mean: Some(("avg_ttl", "expires")) },
    Tally { heading: "# Commandstats", prefix: "cmdstat_", mean: Some(("usec_per_call", "calls")) },
    Tally { heading: "# Errorstats", prefix: "errorstat_", mean: None },
];

pub fn one_info(texts: &[&str]) -> String {
    let fields: Vec<_> = texts.iter().flat_map(|text| text.lines()).filter_map(|line| line.split_once(':')).collect();
    let mut lines = Vec::new();
    let mut tally = None;
    for line in texts.first().copied().unwrap_or_default().lines() {
        if line.starts_with('#') {
            tally = TALLIES.iter().find(|tally| tally.heading == line);
            lines.push(line.to_string());
            lines.extend(tally.map(|tally| tally.lines(&fields)).unwrap_or_default());
            continue;
        }
        match line.split_once(':').map_or(line, |(name, _)| name) {
            "redis_mode" => lines.push("redis_mode:standalone".into()),
            "cluster_enabled" => lines.push("cluster_enabled:0".into()),
            name if TOTALS.contains(&name) => {
                let values = fields.iter().filter(|(other, _)| *other == name);
                let total: u128 = values.filter_map(|(_, value)| value.parse::<u64>().ok()).map(u128::from).sum();
                lines.push(format!("{name}:{total}"));
            }
            name if tally.is_some() && !name.is_empty() => {}
            _ => lines.push(line.into()),
        }
    }
    lines.into_iter().map(|line| line + "\r\n").collect()
}

impl Tally {
    fn lines(&self, fields: &[(&str, &str)]) -> Vec<String> {
        let mut shards_by_name = BTreeMap::<_, Vec<_>>::new();
        for (name, counts) in
            fields.iter().filter(|(name, counts)| name.starts_with(self.prefix) && counts.contains('='))
        {
            shards_by_name.entry(name).or_default().push(*counts);
        }
        shards_by_name.into_iter().map(|(name, shards)| format!("{name}:{}", self.add_up(&shards))).collect()
    }

    fn add_up(&self, shards: &[&str]) -> String {
        let total = |name: &str| shards.iter().map(|shard| count(shard, name)).sum::<f64>();
        let counts = pairs(shards.first().copied().unwrap_or_default()).map(|(name, first)| match self.mean {
            Some((mean, of)) if mean == name => {
                let sum: f64 = shards.iter().map(|shard| count(shard, mean) * count(shard, of)).sum();
                let decimals = first.split_once('.').map_or(0, |(_, decimals)| decimals.len());
                format!("{name}={:.decimals$}", sum / total(of).max(1.0))
            }
            _ => format!("{name}={}", total(name)),
        });
        counts.collect::<Vec<_>>().join(",")
    }
}

fn pairs(counts: &str) -> impl Iterator<Item = (&str, &str)> {
    counts.split(',').filter_map(|pair| pair.split_once('='))
}

fn count(counts: &str, name: &str) -> f64 {
    pairs(counts).find(|(other, _)| *other == name).and_then(|(_, value)| value.parse().ok()).unwrap_or(0.0)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn counts_are_those_of_all_shards() {
        let info = one_info(&[
            "# Clients\r\nblocked_clients:0\r\nrole:master\r\n\r\n# Errorstats\r\n\r\n# Keyspace\r\ndb0:keys=1,expires=1,avg_ttl=10\r\n",
            "# Clients\r\nblocked_clients:2\r\n# Errorstats\r\nerrorstat_ERR:count=4\r\n# Keyspace\r\ndb0:keys=5,expires=3,avg_ttl=30\r\n",
        ]);
        let wanted = "# Clients\nblocked_clients:2\nrole:master\n\n# Errorstats\nerrorstat_ERR:count=4\n\n# Keyspace\ndb0:keys=6,expires=4,avg_ttl=25\n";
        assert_eq!(info, wanted.replace('\n', "\r\n"));
    }
}
