use std::collections::BTreeMap;

use futures::{StreamExt, TryStreamExt, stream};

use super::{CLOCK_MARGIN, History, Shard};
use crate::{
    Archive, Manifest, Result, Snapshot, Time,
    format::{Segment, layout},
};

const PARALLEL_SHARDS: usize = 8;

/// How much of the log to list, and to keep in memory. A week of it can be 600,000 objects for each shard.
#[derive(Clone, Copy)]
pub(crate) struct Depth {
    /// Listing starts at each shard's last snapshot before this. That is enough unless the log does not reach it.
    pub from: Option<Time>,
    /// Segments after this time are joined as they are listed. They then show what is restorable, but name no object.
    pub detail_until: Option<Time>,
    /// A segment that holds this offset, or a snapshot's, is never joined.
    pub landmark: Option<u64>,
}

impl Depth {
    pub const WHOLE: Self = Self { from: None, detail_until: Some(Time::MAX), landmark: None };
    pub const OUTLINE: Self = Self { from: None, detail_until: None, landmark: None };

    pub fn between(from: Time, until: Time) -> Self {
        Self { from: Some(from), detail_until: Some(until.plus(CLOCK_MARGIN)), landmark: None }
    }

    pub(super) fn add(self, segments: &mut Vec<Segment>, next: Segment, snapshots: &[Snapshot]) {
        let is_plain = |segment: &Segment| {
            let mut landmarks = snapshots.iter().map(|snapshot| snapshot.position.offset).chain(self.landmark);
            Some(segment.first) > self.detail_until && !landmarks.any(|it| (segment.start..=segment.end).contains(&it))
        };
        let follows = |last: &&mut Segment| {
            (last.id, last.end, None, false) == (next.id, next.start, next.parent, next.late) && last.last <= next.first
        };
        match segments.last_mut().filter(follows).filter(|last| is_plain(last) && is_plain(&next)) {
            Some(last) => (last.end, last.last) = (next.end, next.last),
            None => segments.push(next),
        }
    }
}

impl Archive {
    pub async fn history(&self, deployment: &str) -> Result<History> {
        self.load_history(deployment, Depth::WHOLE).await
    }

    /// A history that is good for its windows and for pruning, in little memory.
    pub async fn outline(&self, deployment: &str) -> Result<History> {
        self.load_history(deployment, Depth::OUTLINE).await
    }

    pub(crate) async fn manifests(&self, deployment: &str) -> Result<Vec<Manifest>> {
        let read = self.read_all_json(&layout::manifests(deployment)).await?;
        Ok(read.into_iter().map(|(object, manifest)| Manifest { object, ..manifest }).collect())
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
        let horizon = snapshots.iter().map(|one| one.time).filter(|time| Some(*time) <= depth.from).max();
        let recent = self.load_log(deployment, shard, snapshots.clone(), horizon, depth).await?;
        // The last snapshot may be a deposed primary's, taken after the live branch's log had ended.
        if horizon.is_some() && !recent.has_log_of_top_branch() {
            return self.load_log(deployment, shard, snapshots, None, depth).await;
        }
        Ok(recent)
    }

    async fn load_log(
        &self,
        deployment: &str,
        shard: &str,
        snapshots: Vec<Snapshot>,
        horizon: Option<Time>,
        depth: Depth,
    ) -> Result<Shard> {
        let after = horizon.map(|time| layout::time_prefix(time.minus(CLOCK_MARGIN))).unwrap_or_default();
        let (folder, mut segments) = (layout::log(deployment, shard), Vec::new());
        let visit = |name: &str| match Segment::parse(name) {
            Some(segment) => depth.add(&mut segments, segment, &snapshots),
            None => tracing::warn!("ignoring {}, which is not named as a segment", self.store.locate(&folder) + name),
        };
        self.store.list(&folder, &after, None, visit).await?;
        // A claim is written before its segments, so reading claims second misses none.
        let claims = self.read_all_json(&layout::claims(deployment, shard)).await?;
        Ok(Shard::new(snapshots, claims.into_iter().map(|(_, claim)| claim).collect(), segments))
    }
}
