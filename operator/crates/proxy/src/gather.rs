//! Makes one reply out of several shards'.

use std::collections::{BTreeMap, BTreeSet};

use russet_resp::Reply;

use crate::{
    groups::Group,
    kinds::Merge,
    replies::{bulk, integer, is_error, items},
};

/// For [`Merge::Values`], `order` says which of the replies has each value.
pub fn merge(how: Merge, replies: &[&[u8]], order: &[usize], group: &Group, out: &mut Reply) {
    let verbatim = match how {
        Merge::AnySuccess => replies.iter().find(|reply| !is_error(reply)).or(replies.first()),
        Merge::First => replies.iter().find(|reply| is_error(reply)).or(replies.first()),
        _ => replies.iter().find(|reply| is_error(reply)),
    };
    if let Some(reply) = verbatim {
        return out.bytes.extend_from_slice(reply);
    }
    let lists = || replies.iter().map(|reply| items(reply));
    match how {
        Merge::First | Merge::AnySuccess | Merge::Sum => out.integer(replies.iter().filter_map(|it| integer(it)).sum()),
        Merge::Values => {
            let mut lists: Vec<_> = lists().map(Vec::into_iter).collect();
            out.array(order.len());
            for part in order {
                match lists[*part].next() {
                    Some(value) => out.bytes.extend_from_slice(value),
                    None => out.null(),
                }
            }
        }
        Merge::Union => {
            let keys: BTreeSet<_> = lists().flatten().filter_map(bulk).map(|key| group.untagged(key)).collect();
            out.bulks(keys);
        }
        Merge::And => {
            let lists: Vec<_> = lists().collect();
            let count = lists.iter().map(Vec::len).min().unwrap_or(0);
            out.array(count);
            (0..count).for_each(|place| out.flag(lists.iter().all(|list| integer(list[place]) == Some(1))));
        }
        Merge::AnyKey => {
            let keys: Vec<_> = replies.iter().filter_map(|reply| bulk(reply)).collect();
            out.bulk_or_null(fastrand::choice(keys).map(|key| group.untagged(key)));
        }
        Merge::Info => {
            let texts: Vec<_> = replies.iter().filter_map(|reply| bulk(reply)).map(String::from_utf8_lossy).collect();
            out.text(one_info(&texts.iter().map(|text| &**text).collect::<Vec<_>>()));
        }
    }
}

/// The first shard's, but for the mode, the memory and the counts of keys.
fn one_info(texts: &[&str]) -> String {
    let fields = || texts.iter().flat_map(|text| text.lines()).filter_map(|line| line.split_once(':'));
    let mut info = String::new();
    for line in texts.first().copied().unwrap_or_default().lines() {
        match line.split_once(':').map_or(line, |(name, _)| name) {
            "redis_mode" => info += "redis_mode:standalone\r\n",
            "cluster_enabled" => info += "cluster_enabled:0\r\n",
            name @ ("used_memory" | "maxmemory") => {
                let sum: u64 = fields().filter(|it| it.0 == name).filter_map(|it| it.1.parse::<u64>().ok()).sum();
                info += &format!("{name}:{sum}\r\n");
            }
            "# Keyspace" => info += &keyspace(fields()),
            name if database(name).is_some() => {}
            _ => info += &format!("{line}\r\n"),
        }
    }
    info
}

fn database(field: &str) -> Option<u32> {
    field.strip_prefix("db")?.parse().ok()
}

fn keyspace<'a>(fields: impl Iterator<Item = (&'a str, &'a str)>) -> String {
    let mut totals = BTreeMap::<u32, [u128; 4]>::new();
    for (db, counts) in fields.filter_map(|(name, counts)| Some((database(name)?, counts))) {
        let count = |name: &str| counts.split(',').find_map(|pair| pair.strip_prefix(name)?.parse::<u64>().ok());
        let [keys, expires, ttl, fields] =
            ["keys=", "expires=", "avg_ttl=", "subexpiry="].map(|name| u128::from(count(name).unwrap_or(0)));
        let total = totals.entry(db).or_default();
        total
            .iter_mut()
            .zip([keys, expires, ttl * expires, fields])
            .for_each(|(sum, more)| *sum = sum.saturating_add(more));
    }
    let line = |(db, [keys, expires, ttls, fields]): (u32, [u128; 4])| {
        format!("db{db}:keys={keys},expires={expires},avg_ttl={},subexpiry={fields}\r\n", ttls / expires.max(1))
    };
    "# Keyspace\r\n".to_string() + &totals.into_iter().map(line).collect::<String>()
}
