//! Reads those of a history's manifests that a task needs. A schedule with no retention adds to them for years.

use std::{
    collections::{BTreeMap, BTreeSet},
    ops::RangeInclusive,
};

use futures::{StreamExt, TryStreamExt, stream};

use super::{
    CLOCK_MARGIN, Depth,
    faults::{Fault, Faulty},
    selection::{EARLIER_SNAPSHOTS, Selection, Verdict},
};
use crate::{Archive, Error, Manifest, Result, Time, archive::PARALLEL_READS, backwards::Backwards, format::layout};

/// About this many make a sample, beside those that a log begins with.
const SAMPLE_SIZE: usize = 200;

/// Reads one shard's last few manifests, again and again. Those of other shards are read only once.
pub(crate) struct RecentManifests {
    history: String,
    shard: String,
    foreign: BTreeSet<String>,
}

/// Both are newest first.
#[derive(Default)]
struct Found {
    manifests: Vec<Manifest>,
    faults: Vec<Fault>,
}

impl RecentManifests {
    pub fn new(history: &str, shard: &str) -> Self {
        Self { history: history.into(), shard: shard.into(), foreign: BTreeSet::new() }
    }

    pub fn is_of(&self, history: &str, shard: &str) -> bool {
        self.history == history && self.shard == shard
    }

    /// Those that are sound, oldest first.
    pub async fn read(&mut self, archive: &Archive) -> Result<Vec<Manifest>> {
        let shards = [self.shard.clone()];
        let (names, mut lives) = archive.names_and_lives(&self.history, &shards, None).await?;
        // The shard goes on, whatever the clock that named its last snapshot said.
        for life in lives.values_mut() {
            *life = *life.start()..=Time::MAX;
        }
        let mut passed = BTreeSet::new();
        let is_wanted = |name: &str| {
            passed.insert(name.to_owned());
            !self.foreign.contains(name)
        };
        let mut foreign = BTreeSet::new();
        let is_own = |name: &str, manifest: &Manifest| {
            let is_own = manifest.snapshots.iter().any(|snapshot| snapshot.shard == self.shard);
            if !is_own {
                foreign.insert(name.to_owned());
            }
            is_own
        };
        let selection = Selection::recent(Time::MAX, lives);
        let found = archive.select(&self.history, names, selection, is_wanted, is_own).await?;
        self.foreign.retain(|name| passed.contains(name));
        self.foreign.append(&mut foreign);
        Ok(found.manifests.into_iter().rev().collect())
    }
}

impl Archive {
    /// The last few of each shard that are sound, oldest first.
    pub(crate) async fn recent_manifests(&self, deployment: &str) -> Result<Vec<Manifest>> {
        let shards = self.folders(&layout::shards(deployment)).await?;
        Ok(self.read_manifests(deployment, &shards, &Depth::latest()).await?.0)
    }

    /// Oldest first, and those that are damaged.
    pub(super) async fn read_manifests(
        &self,
        deployment: &str,
        shards: &[String],
        depth: &Depth,
    ) -> Result<(Vec<Manifest>, Vec<Fault>)> {
        let (names, selection) = match depth.from {
            Some(from) => {
                let last = depth.times.iter().max().filter(|last| **last < Time::MAX);
                let until = last.map(|last| last.plus(CLOCK_MARGIN).next());
                let (names, lives) = self.names_and_lives(deployment, shards, until).await?;
                (names, Selection::recent(from, lives))
            }
            None => {
                let names = self.json_names(&layout::manifests(deployment)).await?;
                let stride = depth.is_sampled.then_some(names.len().div_ceil(SAMPLE_SIZE));
                let folder = layout::manifests(deployment);
                (Backwards::of_listed(&self.store, folder, layout::JSON_SUFFIX, names), Selection::whole(stride))
            }
        };
        let Found { mut manifests, faults } = self.select(deployment, names, selection, |_| true, |_, _| true).await?;
        manifests.reverse();
        Ok((manifests, faults))
    }

    /// The manifests' names, and the times of each shard's first and last snapshots, all from before `until`.
    async fn names_and_lives(
        &self,
        deployment: &str,
        shards: &[String],
        until: Option<Time>,
    ) -> Result<(Backwards, BTreeMap<String, RangeInclusive<Time>>)> {
        let life_of = |shard: String| async move {
            let folder = layout::snapshots(deployment, &shard);
            let mut names = Backwards::new(&self.store, folder, layout::SNAPSHOT_SUFFIX, until).await?;
            let first = names.first_time();
            let last = names.next().await?.map(|(time, _)| time);
            Ok::<_, Error>(first.zip(last).map(|(first, last)| (shard, first..=last)))
        };
        let lives = stream::iter(shards.to_vec()).map(life_of).buffered(PARALLEL_READS).try_collect::<Vec<_>>();
        let names = Backwards::new(&self.store, layout::manifests(deployment), layout::JSON_SUFFIX, until);
        let (names, lives) = tokio::try_join!(names, lives)?;
        Ok((names, lives.into_iter().flatten().collect()))
    }

    /// Reads in growing batches. `is_wanted` judges a manifest by its name, and `counts` once it is read.
    async fn select(
        &self,
        deployment: &str,
        mut names: Backwards,
        mut selection: Selection,
        mut is_wanted: impl FnMut(&str) -> bool,
        mut counts: impl FnMut(&str, &Manifest) -> bool,
    ) -> Result<Found> {
        let folder = layout::manifests(deployment);
        let mut found = Found::default();
        let mut batch_size = EARLIER_SNAPSHOTS;
        let mut has_more = true;
        while has_more {
            let mut batch = Vec::new();
            while has_more && batch.len() < batch_size {
                match names.next().await?.map(|(time, name)| (selection.judge(time), name)) {
                    None | Some((Verdict::Stop, _)) => has_more = false,
                    Some((Verdict::Read, name)) if is_wanted(&name) => batch.push(name),
                    Some(_) => {}
                }
            }
            batch_size = (batch_size * 2).min(PARALLEL_READS);
            let mut reads = self.read_each_json::<Manifest>(&folder, batch);
            while let Some((name, read)) = reads.next().await {
                match read {
                    Ok(manifest) if counts(&name, &manifest) && selection.keeps(&manifest) => {
                        found.manifests.push(Manifest { object: format!("{folder}{name}"), ..manifest });
                    }
                    Ok(_) | Err(Error::Missing { .. }) => {}
                    Err(error @ Error::Damaged { .. }) => {
                        let time = layout::time_in(&name, layout::JSON_SUFFIX).unwrap_or_default();
                        found.faults.push(Fault { object: Faulty::Manifest, time, message: error.to_string() });
                    }
                    Err(error) => return Err(error),
                }
            }
        }
        Ok(found)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{ManifestKind, Snapshot, Target};

    #[tokio::test]
    async fn a_restore_and_a_survey_keep_few_of_many_manifests() {
        let directory = tempfile::tempdir().unwrap();
        let archive = Archive::open(directory.path().to_str().unwrap()).await.unwrap();
        let snapshots = directory.path().join(layout::snapshots("shop", "0"));
        std::fs::create_dir_all(&snapshots).unwrap();
        let hour = |number: u64| Time(number * 3_600_000);
        for number in 1..=450 {
            let file = layout::file_name(hour(number), layout::SNAPSHOT_SUFFIX);
            let snapshot = Snapshot { shard: "0".into(), file, time: hour(number), ..Snapshot::default() };
            std::fs::write(snapshots.join(&snapshot.file), "").unwrap();
            let kind = if number == 1 { ManifestKind::Base } else { ManifestKind::Backup };
            let manifest = Manifest::new(number.to_string(), kind, vec![snapshot]);
            archive.write_json(&layout::manifests("shop"), hour(number), &manifest).await.unwrap();
        }
        let middle = archive.load_history("shop", &Depth::between(hour(200), hour(200))).await.unwrap();
        assert_eq!(middle.manifests.len(), EARLIER_SNAPSHOTS);
        assert_eq!(middle.plan(&Target::Time(hour(200)), &[]).unwrap().sources[0].snapshot.time, hour(200));
        let sample = archive.load_history("shop", &Depth { is_sampled: true, ..Depth::default() }).await.unwrap();
        let ids: Vec<&str> = sample.manifests.iter().map(|manifest| manifest.id.as_str()).collect();
        assert!(ids.len() <= SAMPLE_SIZE && ids.starts_with(&["1"]) && ids.ends_with(&["449", "450"]), "{ids:?}");
        assert_eq!(archive.history("shop").await.unwrap().manifests.len(), 450);
    }
}
