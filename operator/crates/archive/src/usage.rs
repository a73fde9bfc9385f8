//! What a history costs to keep, and how long it would take to restore.

use std::time::Duration;

use futures::{StreamExt, TryStreamExt, stream};
use serde::Serialize;

use crate::{
    Archive, History, Result, Source, Target, Time,
    archive::PARALLEL_READS,
    format::{Segment, layout},
    pace::LONGEST_INTERVAL,
};

const MONTH_MILLIS: u64 = 30 * 24 * 3_600_000;
/// No segment this recent has been removed by compaction, so they show the present rate of uploads.
const RECENT: Duration = Duration::from_secs(300);
/// A segment is written, and read to be merged. The passes of compaction add the rest.
const REQUESTS_PER_HUNDRED_SEGMENTS: u64 = 215;
/// In a month: a shard's audits, and the surveys of the history.
const REQUESTS_PER_SHARD: u64 = 140_000;
const REQUESTS_PER_HISTORY: u64 = 80_000;
/// What one connection to a store in the same region is taken to carry.
const RESTORED_BYTES_PER_SECOND: u64 = 100_000_000;
const SECONDS_TO_PLAN: u64 = 1;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Usage {
    pub stored_bytes: u64,
    /// An estimate, at the rate of the last five minutes. Deletes are left out, as stores do not bill them.
    pub requests_per_month: u64,
    /// An estimate for the latest state, if that can be restored.
    pub restore_seconds: Option<u64>,
}

impl Archive {
    pub async fn usage(&self, history: &History) -> Result<Usage> {
        let stored_bytes = self.store.stored_bytes(&layout::history(&history.deployment)).await?;
        let since = Time::now().minus(RECENT);
        let live = history.shards.iter().filter(|(_, shard)| shard.log_end() >= Some(since));
        let folders: Vec<String> = live.map(|(name, _)| layout::log(&history.deployment, name)).collect();
        let list = |folder: String| self.store.list(&folder, &layout::time_prefix(since), None).try_concat();
        let recent: Vec<Vec<String>> = stream::iter(folders).map(list).buffered(PARALLEL_READS).try_collect().await?;
        let ends = |names: &Vec<String>| names.iter().filter_map(|name| Some(Segment::parse(name)?.last)).collect();
        let latest = history.plan(&Target::Latest, &[]).ok();
        Ok(Usage {
            stored_bytes,
            requests_per_month: requests_per_month(recent.iter().map(ends).collect()),
            restore_seconds: latest.map(|plan| restore_seconds(&plan.sources)),
        })
    }
}

/// For each shard that is being archived, the times at which its recent segments end, in order.
fn requests_per_month(shards: Vec<Vec<Time>>) -> u64 {
    if shards.is_empty() {
        return 0;
    }
    let of_shard = |ends| segments_per_month(ends) * REQUESTS_PER_HUNDRED_SEGMENTS / 100 + REQUESTS_PER_SHARD;
    shards.into_iter().map(of_shard).sum::<u64>() + REQUESTS_PER_HISTORY
}

fn segments_per_month(mut ends: Vec<Time>) -> u64 {
    // A merged segment ends where its last part does.
    ends.dedup();
    match ends[..] {
        [first, .., last] if first < last => MONTH_MILLIS * (ends.len() as u64 - 1) / (last.0 - first.0),
        _ => MONTH_MILLIS / LONGEST_INTERVAL.as_millis() as u64,
    }
}

/// The shards are taken to follow each other, as they share the link to the store.
fn restore_seconds(sources: &[Source]) -> u64 {
    let bytes = sources.iter().map(Source::bytes).fold(0, u64::saturating_add);
    SECONDS_TO_PLAN + bytes.div_ceil(RESTORED_BYTES_PER_SECOND)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Snapshot;

    #[test]
    fn the_estimates_follow_the_rate_of_uploads_and_the_size_of_the_replay() {
        let every = |seconds: usize| (0..300).step_by(seconds).map(|second| Time(second * 1000)).collect::<Vec<_>>();
        let mut merged = [every(1), every(60)].concat();
        merged.sort();
        let cases = [vec![], vec![every(60)], vec![every(300)], vec![merged], vec![every(1), every(10)]];
        assert_eq!(cases.map(requests_per_month), [0, 312_880, 312_880, 5_792_800, 6_490_080]);
        let source = |rdb_bytes| Source::of_snapshot(&Snapshot { rdb_bytes, ..Snapshot::default() });
        assert_eq!(restore_seconds(&[source(1_000_000_000), source(950_000_000)]), 21);
    }
}
