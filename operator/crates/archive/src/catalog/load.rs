//! Reads a history's manifests and claims, and lists its snapshots and its log.

use std::{
    collections::{BTreeMap, BTreeSet},
    time::Duration,
};

use futures::{StreamExt, TryStreamExt, stream};

use super::{
    CLOCK_MARGIN, History, Shard,
    faults::{Fault, Faulty},
    join::Joiner,
};
use crate::{
    Archive, Manifest, Result, Snapshot, Time,
    format::{LONGEST_SPAN, Segment, layout},
};

const PARALLEL_SHARDS: usize = 4;
/// The segment that holds a time may have been merged, and so may the one that shows that time to be complete.
const LISTED_PAST_TARGET: Duration = Duration::from_millis(2 * LONGEST_SPAN);

/// How much of the log to list, and where its segments must be known one by one.
#[derive(Clone, Default)]
pub(crate) struct Depth {
    /// Listing starts at each shard's last snapshot before this. That is enough unless the log does not reach it.
    pub from: Option<Time>,
    pub times: Vec<Time>,
    /// Those of the snapshots are added.
    pub offsets: Vec<u64>,
    /// Of many snapshots, only some are read. That shows the restorable times, and is no ground for pruning.
    pub is_sampled: bool,
}

impl Depth {
    pub fn between(from: Time, until: Time) -> Self {
        Self { from: Some(from), times: vec![from, until], ..Self::default() }
    }

    pub fn latest() -> Self {
        Self { from: Some(Time::MAX), ..Self::default() }
    }

    /// Where the listing ends, if that is before the present.
    pub fn until(&self) -> Option<Time> {
        let last = self.from.and(self.times.iter().max())?;
        Some(last.plus(LISTED_PAST_TARGET)).filter(|until| *until < Time::now())
    }

    pub(super) fn joiner(&self, snapshots: &[Snapshot]) -> Joiner {
        let offsets = snapshots.iter().map(|snapshot| snapshot.position.offset).chain(self.offsets.iter().copied());
        Joiner::new(self.times.clone(), offsets.collect())
    }
}

impl Archive {
    /// The whole of a history.
    pub async fn history(&self, deployment: &str) -> Result<History> {
        self.load_history(deployment, &Depth::default()).await
    }

    pub(crate) async fn load_history(&self, deployment: &str, depth: &Depth) -> Result<History> {
        let folders = self.folders(&layout::shards(deployment)).await?;
        let (manifests, mut faults) = self.read_manifests(deployment, &folders, depth).await?;
        let snapshots = manifests.iter().flat_map(|manifest| &manifest.snapshots);
        let named: BTreeSet<String> = snapshots.map(|snapshot| snapshot.shard.clone()).collect();
        let mut names = named.clone();
        names.extend(folders);
        let loads = stream::iter(names).map(|name| async {
            let shard = self.load_shard(deployment, &name, &manifests, depth).await;
            shard.map(|shard| (name, shard))
        });
        let mut shards: BTreeMap<String, Shard> = loads.buffered(PARALLEL_SHARDS).try_collect().await?;
        faults.extend(shards.values().flat_map(|shard| shard.faults.iter().cloned()));
        shards.retain(|name, shard| named.contains(name) || !shard.is_empty());
        Ok(History::new(deployment.into(), manifests, shards, faults))
    }

    pub(crate) async fn load_shard(
        &self,
        deployment: &str,
        shard: &str,
        manifests: &[Manifest],
        depth: &Depth,
    ) -> Result<Shard> {
        let (snapshots, faults) = self.usable_snapshots(deployment, shard, manifests).await?;
        let horizon = snapshots.iter().map(|one| one.time).filter(|time| Some(*time) <= depth.from).max();
        let mut since = horizon.map(|time| time.minus(CLOCK_MARGIN));
        let mut depth = depth.clone();
        let mut loaded = self.load_log(deployment, shard, &snapshots, since, &depth).await?;
        // The last snapshot may be a deposed primary's, taken after the live branch's log had ended. Or that branch's
        // first segment may end days later.
        let is_partial = since.is_some() || depth.until().is_some();
        if is_partial && !loaded.is_empty() && !loaded.has_log_of_top_branch() {
            since = None;
            depth.from = None;
            loaded = self.load_log(deployment, shard, &snapshots, since, &depth).await?;
        }
        let forks = loaded.forks_of_unknown_time();
        if !forks.is_empty() {
            depth.offsets.extend(forks);
            loaded = self.load_log(deployment, shard, &snapshots, since, &depth).await?;
        }
        loaded.faults.extend(faults);
        Ok(loaded)
    }

    /// The shard's snapshots that are in the store and that Russet can read, and what is wrong with the others.
    pub(crate) async fn usable_snapshots(
        &self,
        deployment: &str,
        shard: &str,
        manifests: &[Manifest],
    ) -> Result<(Vec<Snapshot>, Vec<Fault>)> {
        let folder = layout::snapshots(deployment, shard);
        let named = manifests.iter().flat_map(|it| &it.snapshots).filter(|snapshot| snapshot.shard == shard);
        let files = named.clone().map(|snapshot| snapshot.file.as_str());
        let Some((first, last)) = files.clone().min().zip(files.max()) else { return Ok(Default::default()) };
        let before_first = first.strip_suffix(|_| true).unwrap_or(first);
        let mut stored = self.store.list(&folder, before_first, Some(&format!("{last}~"))).try_concat().await?;
        stored.sort();
        let mut usable = Vec::new();
        let mut faults = Vec::new();
        for snapshot in named {
            let problem = match &snapshot.unreadable {
                _ if stored.binary_search(&snapshot.file).is_err() => "is missing".into(),
                Some(reason) => format!("cannot be restored: {reason}"),
                None => {
                    usable.push(snapshot.clone());
                    continue;
                }
            };
            faults.push(Fault {
                object: Faulty::Snapshot { shard: shard.into(), file: snapshot.file.clone() },
                time: snapshot.time,
                message: format!("{} {problem}", self.store.locate(&(folder.clone() + &snapshot.file))),
            });
        }
        Ok((usable, faults))
    }

    /// The shard with the log that ends at `since` or later.
    pub(crate) async fn load_log(
        &self,
        deployment: &str,
        shard: &str,
        snapshots: &[Snapshot],
        since: Option<Time>,
        depth: &Depth,
    ) -> Result<Shard> {
        let after = since.map(layout::time_prefix).unwrap_or_default();
        let until = depth.until();
        let end = until.map(layout::time_prefix);
        let mut pages = self.store.list(&layout::log(deployment, shard), &after, end.as_deref());
        let mut joiner = depth.joiner(snapshots);
        while let Some(page) = pages.try_next().await? {
            page.iter().filter_map(|name| Segment::parse(name)).for_each(|segment| joiner.add(segment));
        }
        // A claim is written before its segments, so reading claims second misses none.
        let read = self.read_all_json(&layout::claims(deployment, shard), until.unwrap_or(Time::MAX)).await?;
        let claims = read.sound.into_iter().map(|(_, claim)| claim).collect();
        let mut loaded = Shard::new(snapshots.to_vec(), claims, joiner.finish());
        for (time, message) in read.damaged {
            loaded.faults.push(Fault { object: Faulty::Claim { shard: shard.into() }, time, message });
        }
        Ok(loaded)
    }
}
