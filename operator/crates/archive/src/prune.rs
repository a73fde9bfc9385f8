//! Removing what retention no longer needs. The order is such that a stop at any point leaves a sound archive.

use std::{collections::BTreeSet, time::Duration};

use futures::{StreamExt, TryStreamExt, stream};
use serde::Serialize;

use crate::{
    Archive, History, Result, Retention, Time,
    format::{Basis, Claim, Segment, layout},
    store::Description,
};

/// A snapshot with no manifest, or an unfinished upload, is surely abandoned after this long.
const ABANDONED_AFTER: Duration = Duration::from_secs(24 * 3600);
/// One request each, as many stores refuse the SDK's batches.
const PARALLEL_DELETES: usize = 8;
/// A lock counts from the upload, which comes after the time in the name.
const LATE_UPLOAD: Duration = Duration::from_secs(3600);
/// A store gives its time in whole seconds.
const STORE_CLOCK_STEP: Duration = Duration::from_secs(2);

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
pub struct Pruned {
    pub snapshots: usize,
    pub segments: usize,
    pub uploads: usize,
}

impl Archive {
    /// With `dry_run` it only counts.
    pub async fn prune(&self, history: &History, retention: Retention, dry_run: bool) -> Result<Pruned> {
        self.store.check_writable()?;
        // A clock that is ahead would expire everything, so a second one must agree: the store's, or else the log's.
        let second_clock = self.store.clock().map_or(history.last_time(), |time| time.plus(STORE_CLOCK_STEP));
        let now = Time::now().min(second_clock);
        let name = &history.deployment;
        let mut pruned = Pruned::default();
        let keeps_all = retention == Retention::default();
        let locked_since = if keeps_all { Time::MAX } else { self.locked_since(history, now).await? };
        let expiry = history.expiry(retention, now, locked_since);
        let abandoned = now.minus(ABANDONED_AFTER);
        let remove = |names: Vec<String>| self.remove(if dry_run { Vec::new() } else { names });
        remove(expiry.manifests.iter().map(|manifest| manifest.object.clone()).collect()).await?;

        let expired: BTreeSet<_> = expiry.manifests.iter().flat_map(|it| &it.snapshots).map(|it| &it.file).collect();
        let named: BTreeSet<_> = history.manifests.iter().flat_map(|it| &it.snapshots).map(|it| &it.file).collect();
        for (shard, floor) in expiry.floors {
            let (folder, orphan_limit) = (layout::snapshots(name, shard), floor.min(abandoned));
            let is_orphan = |file: &String| {
                !named.contains(file)
                    && layout::time_in(file, layout::SNAPSHOT_SUFFIX).is_some_and(|it| it < orphan_limit)
            };
            let files = self.names(&folder).await?.into_iter().filter(|file| expired.contains(file) || is_orphan(file));
            let files: Vec<_> = files.map(|file| folder.clone() + &file).collect();
            pruned.snapshots += files.len();
            remove(files).await?;
            pruned.segments += self.prune_log(&layout::log(name, shard), floor, dry_run).await?;

            let claims: Vec<(String, Claim)> = self.read_all_json(&layout::claims(name, shard), Time::MAX).await?.sound;
            let is_needed = |claim: &Claim| {
                claim.since >= floor || (claim.basis != Basis::Note && history.has_branch_since(shard, claim.id, floor))
            };
            remove(claims.into_iter().filter(|(_, claim)| !is_needed(claim)).map(|(name, _)| name).collect()).await?;
        }
        if !dry_run {
            // It takes a permission that nothing else needs, and a lifecycle rule may be doing it.
            let aborted = self.store.abort_uploads(&layout::shards(name), abandoned).await;
            pruned.uploads = aborted.inspect_err(|error| tracing::warn!("{error}")).unwrap_or(0);
        }
        Ok(pruned)
    }

    /// The time from which the history's objects may still be under Object Lock, going by its newest manifest.
    async fn locked_since(&self, history: &History, now: Time) -> Result<Time> {
        let Some(newest) = history.manifests.last() else { return Ok(Time::MAX) };
        let Description { modified, locked_until } = self.store.describe(&newest.object).await?;
        Ok(locked_until.map_or(Time::MAX, |until| now.minus(until.since(modified) + LATE_UPLOAD)))
    }

    async fn prune_log(&self, folder: &str, floor: Time, dry_run: bool) -> Result<usize> {
        let mut pages = self.store.list(folder, "", Some(&layout::time_prefix(floor)));
        let mut total = 0;
        while let Some(page) = pages.try_next().await? {
            let expired = page.iter().filter(|name| Segment::parse(name).is_some_and(|segment| segment.last < floor));
            let names: Vec<String> = expired.map(|name| format!("{folder}{name}")).collect();
            total += names.len();
            if !dry_run {
                self.remove(names).await?;
            }
        }
        Ok(total)
    }

    pub(crate) async fn remove(&self, names: Vec<String>) -> Result<()> {
        let deletes = stream::iter(names).map(|name| async move { self.store.delete(&name).await });
        deletes.buffered(PARALLEL_DELETES).try_collect().await
    }
}
