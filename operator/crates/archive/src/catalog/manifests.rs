//! Reads those of a history's manifests that a task needs. A schedule with no retention adds to them for years.

use std::collections::BTreeMap;

use futures::StreamExt;

use super::{
    CLOCK_MARGIN, Depth,
    faults::{Fault, Faulty},
};
use crate::{Archive, Error, Manifest, ManifestKind, Result, Time, format::layout};

/// Of each shard, as the newest may be lost or a deposed primary's.
const EARLIER_SNAPSHOTS: usize = 8;
/// About this many make a sample, beside those that a log begins with.
const SAMPLE_SIZE: usize = 200;

/// Decides on manifests from the newest back.
struct Selection {
    from: Option<Time>,
    /// For each shard, how many snapshots up to `from` it has had.
    earlier: BTreeMap<String, usize>,
    /// One in this many of the others is kept.
    stride: Option<usize>,
    others: BTreeMap<String, usize>,
}

impl Selection {
    fn keeps(&mut self, manifest: &Manifest) -> bool {
        let mut is_kept = false;
        for snapshot in &manifest.snapshots {
            let earlier = self.earlier.entry(snapshot.shard.clone()).or_default();
            *earlier += usize::from(Some(snapshot.time) <= self.from || self.stride.is_some());
            let others = self.others.entry(snapshot.shard.clone()).or_default();
            *others += 1;
            let may_begin_log = manifest.kind == ManifestKind::Base && !manifest.shortens_replay;
            let is_sampled = |stride: usize| may_begin_log || others.is_multiple_of(stride);
            is_kept |= *earlier <= EARLIER_SNAPSHOTS || self.stride.is_some_and(is_sampled);
        }
        is_kept
    }

    fn is_complete(&self) -> bool {
        self.from.is_some() && self.earlier.values().all(|count| *count >= EARLIER_SNAPSHOTS)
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
        let folder = layout::manifests(deployment);
        let time_of = |name: &str| layout::time_in(name, layout::JSON_SUFFIX).unwrap_or_default();
        let mut names = self.json_names(&folder).await?;
        if let (Some(_), Some(until)) = (depth.from, depth.times.iter().max()) {
            names.retain(|name| time_of(name) <= until.plus(CLOCK_MARGIN));
        }
        names.reverse();
        let mut selection = Selection {
            from: depth.from,
            earlier: shards.iter().map(|shard| (shard.clone(), 0)).collect(),
            stride: depth.is_sampled.then_some(names.len().div_ceil(SAMPLE_SIZE)),
            others: BTreeMap::new(),
        };
        let mut manifests = Vec::new();
        let mut faults = Vec::new();
        let mut reads = self.read_each_json::<Manifest>(&folder, names);
        while let Some((name, read)) = reads.next().await {
            match read {
                Ok(manifest) if selection.keeps(&manifest) => {
                    manifests.push(Manifest { object: format!("{folder}{name}"), ..manifest });
                }
                Ok(_) if selection.is_complete() => break,
                Ok(_) | Err(Error::Missing { .. }) => {}
                Err(error @ Error::Damaged { .. }) => {
                    faults.push(Fault { object: Faulty::Manifest, time: time_of(&name), message: error.to_string() });
                }
                Err(error) => return Err(error),
            }
        }
        manifests.reverse();
        Ok((manifests, faults))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{Snapshot, Target};

    #[tokio::test]
    async fn a_restore_and_a_survey_keep_few_of_many_manifests() {
        let directory = tempfile::tempdir().unwrap();
        let archive = Archive::open(directory.path().to_str().unwrap()).await.unwrap();
        let snapshots = directory.path().join(layout::snapshots("shop", "0"));
        std::fs::create_dir_all(&snapshots).unwrap();
        let hour = |number: u64| Time(number * 3_600_000);
        for number in 1..=450 {
            let snapshot =
                Snapshot { shard: "0".into(), file: number.to_string(), time: hour(number), ..Snapshot::default() };
            std::fs::write(snapshots.join(&snapshot.file), "").unwrap();
            let kind = if number == 1 { ManifestKind::Base } else { ManifestKind::Backup };
            let manifest = Manifest::new(number.to_string(), kind, vec![snapshot]);
            archive.write_json(&layout::manifests("shop"), hour(number), &manifest).await.unwrap();
        }
        let middle = archive.load_history("shop", &Depth::between(hour(200), hour(200))).await.unwrap();
        assert_eq!(middle.manifests.len(), EARLIER_SNAPSHOTS);
        assert_eq!(middle.plan(&Target::Time(hour(200)), &[]).unwrap().sources[0].snapshot.file, "200");
        let sample = archive.load_history("shop", &Depth { is_sampled: true, ..Depth::default() }).await.unwrap();
        let ids: Vec<&str> = sample.manifests.iter().map(|manifest| manifest.id.as_str()).collect();
        assert!(ids.len() <= SAMPLE_SIZE && ids.starts_with(&["1"]) && ids.ends_with(&["449", "450"]), "{ids:?}");
        assert_eq!(archive.history("shop").await.unwrap().manifests.len(), 450);
    }
}
