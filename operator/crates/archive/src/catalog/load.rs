use std::{collections::BTreeMap, time::Duration};

use futures::{StreamExt, TryStreamExt, stream};

use super::{History, Shard};
use crate::{
    Archive, Manifest, Result, Snapshot, Time,
    format::{Segment, layout},
};

/// For a snapshot and a log whose times come from different clocks.
const CLOCK_MARGIN: Duration = Duration::from_secs(60);
const PARALLEL_SHARDS: usize = 8;

/// How much of the log to list. A week of it can be 600,000 objects for each shard.
#[derive(Clone, Copy)]
pub(crate) enum Depth {
    Whole,
    /// From each shard's last snapshot before this time. That is enough unless the log does not reach the snapshot.
    SnapshotBefore(Time),
}

impl Archive {
    pub async fn history(&self, deployment: &str) -> Result<History> {
        self.load_history(deployment, Depth::Whole).await
    }

    pub(crate) async fn manifests(&self, deployment: &str) -> Result<Vec<Manifest>> {
        self.read_all_json(&layout::manifests(deployment)).await
    }

    pub(crate) async fn load_history(&self, deployment: &str, depth: Depth) -> Result<History> {
        let manifests = self.manifests(deployment).await?;
        let mut names = self.folders(&layout::shards(deployment)).await?;
        names.extend(manifests.iter().flat_map(|manifest| &manifest.snapshots).map(|snapshot| snapshot.shard.clone()));
        names.sort();
        names.dedup();
        let loads = stream::iter(names).map(|name| async {
            let shard = self.load_shard(deployment, &name, &manifests, depth).await;
            shard.map(|shard| (name, shard))
        });
        let shards: BTreeMap<_, _> = loads.buffered(PARALLEL_SHARDS).try_collect().await?;
        Ok(History::new(deployment.into(), manifests, shards))
    }

    pub(crate) async fn load_shard(
        &self,
        deployment: &str,
        shard: &str,
        manifests: &[Manifest],
        depth: Depth,
    ) -> Result<Shard> {
        let snapshots = manifests.iter().flat_map(|manifest| &manifest.snapshots);
        let snapshots: Vec<_> = snapshots.filter(|snapshot| snapshot.shard == shard).cloned().collect();
        let horizon = match depth {
            Depth::Whole => None,
            Depth::SnapshotBefore(limit) => snapshots.iter().map(|one| one.time).filter(|time| *time <= limit).max(),
        };
        let recent = self.load_log(deployment, shard, snapshots.clone(), horizon).await?;
        // The last snapshot may be a deposed primary's, taken after the live branch's log had ended.
        if horizon.is_some() && !recent.has_log_of_top_branch() {
            return self.load_log(deployment, shard, snapshots, None).await;
        }
        Ok(recent)
    }

    async fn load_log(
        &self,
        deployment: &str,
        shard: &str,
        snapshots: Vec<Snapshot>,
        horizon: Option<Time>,
    ) -> Result<Shard> {
        let after = horizon.map(|time| layout::time_prefix(time.minus(CLOCK_MARGIN))).unwrap_or_default();
        let (folder, mut segments) = (layout::log(deployment, shard), Vec::new());
        let visit = |name: &str| match Segment::parse(name) {
            Some(segment) => segments.push(segment),
            None => tracing::warn!("ignoring {}, which is not named as a segment", self.store.locate(&folder) + name),
        };
        self.store.list(&folder, &after, visit).await?;
        // A claim is written before its segments, so reading claims second misses none.
        let claims = self.read_all_json(&layout::claims(deployment, shard)).await?;
        Ok(Shard::new(snapshots, claims, segments))
    }
}
