//! Proving that an archive restores, by restoring it.

use futures::{StreamExt, TryStreamExt, stream};
use russet_format::rdb::{Decoder, Item};
use serde::Serialize;

use super::Restorer;
use crate::{
    Archive, Error, Result, Source, Time,
    catalog::Depth,
    count,
    format::{Segment, layout},
};

const PARALLEL_READS: usize = 8;
const MAX_PROBLEMS: usize = 100;

#[derive(Clone, Debug, Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Verified {
    pub time: Time,
    pub shards: usize,
    pub keys: u64,
    /// The shards whose snapshot was also rebuilt from an earlier one and the log, with the same result.
    pub compared_shards: usize,
}

impl Restorer {
    pub async fn verify(&self) -> Result<Verified> {
        let mut verified = Verified { time: self.plan.time(), shards: self.plan.sources.len(), ..Verified::default() };
        for source in &self.plan.sources {
            verified.keys += self.restore_and_read_back(source).await?;
        }
        if self.plan.is_of_files() {
            return Ok(verified);
        }
        let before = self.plan.sources.iter().map(|source| source.snapshot.time.previous()).min().unwrap_or_default();
        let history =
            self.archive.load_history(&self.plan.deployment, &Depth::between(before, self.plan.time())).await?;
        for Source { snapshot, .. } in &self.plan.sources {
            let Some(rebuilt) = history.rebuilding(snapshot) else { continue };
            let stored = Source { slots: rebuilt.slots.clone(), ..Source::of_snapshot(snapshot) };
            if self.digest(&rebuilt).await? != self.digest(&stored).await? {
                let (shard, earlier, later) = (&snapshot.shard, rebuilt.snapshot.time, snapshot.time);
                return Err(Error::Restore(format!(
                    "in shard {shard}, the snapshot of {earlier} and the log after it give other data than the snapshot of {later}"
                )));
            }
            verified.compared_shards += 1;
        }
        Ok(verified)
    }

    /// Returns the count of keys.
    async fn restore_and_read_back(&self, source: &Source) -> Result<u64> {
        let mut replayed = self.replay_in_child(source, true).await?;
        let (mut link, mut decoder, mut keys) = (replayed.snapshot().await?, Decoder::new(), 0);
        let mut transfer = link.transfer().await?;
        while let Some(bytes) = transfer.next().await? {
            decoder.feed(bytes);
            while let Some(item) = decoder.next_item().map_err(|error| Error::Restore(error.to_string()))? {
                keys += u64::from(matches!(item, Item::Key { .. }));
            }
        }
        let (shard, restored) = (&source.snapshot.shard, replayed.counts.keys);
        match keys == restored {
            true => Ok(keys),
            false => {
                Err(Error::Restore(format!("shard {shard} restored {}, and {keys} read back", count(restored, "key"))))
            }
        }
    }

    async fn digest(&self, source: &Source) -> Result<String> {
        self.replay_in_child(source, true).await?.digest().await
    }
}

impl Archive {
    /// Reads every snapshot and segment of a history, and fails with each that is damaged or missing. Returns their
    /// count.
    pub async fn check_objects(&self, deployment: &str) -> Result<usize> {
        let history = self.history(deployment).await?;
        let mut problems: Vec<String> = history.faults().map(String::from).collect();
        let mut total = 0;
        for (name, shard) in &history.shards {
            problems.extend(shard.lost_log().map(|lost| format!("shard {name} has lost log: {lost}")));
            let claims = self.store.locate(&layout::claims(deployment, name));
            problems.extend(
                shard.unclaimed_branches().iter().map(|id| format!("the claim of {id} is missing from {claims}")),
            );
            let files = shard.snapshots.iter().map(|snapshot| snapshot.file.clone()).collect();
            total += self.read_objects(&layout::snapshots(deployment, name), files, &mut problems).await;
            let folder = layout::log(deployment, name);
            let mut pages = self.store.list(&folder, "", None);
            while let Some(mut names) = pages.try_next().await?.filter(|_| problems.len() < MAX_PROBLEMS) {
                names.retain(|name| Segment::parse(name).is_some());
                total += self.read_objects(&folder, names, &mut problems).await;
            }
        }
        problems.truncate(MAX_PROBLEMS);
        if problems.is_empty() { Ok(total) } else { Err(Error::Unrestorable(problems.join("\n"))) }
    }

    /// Returns their count.
    async fn read_objects(&self, folder: &str, names: Vec<String>, problems: &mut Vec<String>) -> usize {
        let total = names.len();
        let read = |name: String| async move { self.verify_object(&format!("{folder}{name}")).await };
        let outcomes: Vec<Result<()>> = stream::iter(names).map(read).buffered(PARALLEL_READS).collect().await;
        // One that was there when it was listed has been compacted or pruned since.
        let faults = outcomes.into_iter().filter_map(Result::err).filter(|it| !matches!(it, Error::Missing { .. }));
        problems.extend(faults.map(|fault| fault.to_string()));
        total
    }
}
