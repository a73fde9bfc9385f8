//! A digest of a cluster's string keys and their values, which does not depend on how they are sharded.

use std::hash::{DefaultHasher, Hash, Hasher};

use anyhow::Context;
use russet_client::{Connection, Endpoint, Timeouts};
use russet_resp::Frame;

/// The count of keys, and the sum of their hashes.
pub async fn of_cluster(seed: &Endpoint) -> anyhow::Result<(usize, u64)> {
    let nodes = Connection::open(seed, Timeouts::default()).await?.cluster_nodes().await?;
    let (mut count, mut sum) = (0, 0u64);
    for node in nodes.iter().filter(|node| !node.slots.is_empty()) {
        let mut connection = Connection::open(&seed.at(node.address()), Timeouts::default()).await?;
        let keys = connection.call(&["KEYS", "*"]).await?;
        let keys: Vec<_> = keys.as_items().context("KEYS gave no list")?.iter().filter_map(Frame::as_str).collect();
        for batch in keys.chunks(2000) {
            let values = connection.pipeline(batch.iter().map(|key| ["GET", key])).await?;
            for (key, value) in batch.iter().zip(values) {
                let mut hasher = DefaultHasher::new();
                (key, value.as_bytes().with_context(|| format!("GET {key} gave {value:?}"))?).hash(&mut hasher);
                sum = sum.wrapping_add(hasher.finish());
            }
        }
        count += keys.len();
    }
    Ok((count, sum))
}
