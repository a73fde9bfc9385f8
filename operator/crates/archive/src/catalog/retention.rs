//! What may be removed from a history.

use std::{
    collections::{BTreeMap, BTreeSet},
    time::Duration,
};

use super::{History, Target};
use crate::{Manifest, Time};

/// With neither limit, everything is kept.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Retention {
    /// Every moment this recent stays restorable.
    pub age: Option<Duration>,
    /// This many of the newest backups stay. With no `age`, so does every moment since the oldest of them.
    pub backups: Option<usize>,
}

#[derive(Default)]
pub(crate) struct Expiry<'a> {
    pub manifests: Vec<&'a Manifest>,
    /// For each shard, the time before which no log is needed.
    pub floors: BTreeMap<&'a str, Time>,
}

impl History {
    /// Nothing expires that is from `locked_since` or later.
    pub(crate) fn expiry(&self, retention: Retention, now: Time, locked_since: Time) -> Expiry<'_> {
        let newest: Vec<_> = self.backups().rev().take(retention.backups.unwrap_or(1).max(1)).collect();
        let horizon = match (retention.age, retention.backups, newest.last()) {
            (Some(age), ..) => now.minus(age),
            (None, Some(count), Some(oldest)) if newest.len() >= count => oldest.time(),
            _ => return Expiry::default(),
        };
        let horizon = horizon.min(locked_since);
        let owners = [horizon, Time::MAX].map(|time| self.grants.owners(time));
        let is_retired =
            |name: &str| owners.iter().all(|owners| owners.as_ref().is_ok_and(|it| !it.contains_key(name)));
        let floor = |(name, shard): (_, &super::Shard)| match is_retired(name) && shard.last_time() < horizon {
            true => (name, horizon),
            false => (name, shard.floor(horizon)),
        };
        let mut floors: BTreeMap<&str, Time> =
            self.shards.iter().map(|(name, shard)| floor((&**name, shard))).collect();
        // These differ from the shards' own needs where slots were between two of them.
        let plans = [Target::Time(horizon), Target::Latest].map(|target| self.plan_past_faults(&target, &[]));
        for source in plans.iter().flatten().flat_map(|plan| &plan.sources) {
            let needed = self.shards[&source.snapshot.shard].oldest_need(source);
            floors.get_mut(&*source.snapshot.shard).into_iter().for_each(|floor| *floor = needed.min(*floor));
        }
        let kept: BTreeSet<_> = newest.iter().flat_map(|backup| &backup.snapshots).map(|one| &one.file).collect();
        let is_expired = |manifest: &&Manifest| {
            manifest.time() < horizon
                && manifest.snapshots.iter().all(|one| one.time < floors[&*one.shard] && !kept.contains(&one.file))
        };
        Expiry { manifests: self.manifests.iter().filter(is_expired).collect(), floors }
    }
}
