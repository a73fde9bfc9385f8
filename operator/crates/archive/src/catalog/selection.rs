//! Which of a history's manifests a task needs. They are judged from the newest back.

use std::{collections::BTreeMap, ops::RangeInclusive, time::Duration};

use crate::{Manifest, ManifestKind, Time};

/// Of each shard, as the newest may be lost or a deposed primary's.
pub(super) const EARLIER_SNAPSHOTS: usize = 8;
/// A snapshot's name has the archiver's time, and a manifest's has the server's.
const CLOCKS_APART: Duration = Duration::from_secs(20 * 60);
/// A backup's manifest is dated by the last of its shards.
const LONGEST_BACKUP: Duration = Duration::from_secs(24 * 3600);

#[derive(Debug, PartialEq)]
pub(super) enum Verdict {
    Read,
    Skip,
    /// Neither it nor any older one is needed.
    Stop,
}

#[derive(Default)]
pub(super) struct Selection {
    /// With `None`, every manifest is read.
    from: Option<Time>,
    /// One in this many of those that are not recent is kept.
    stride: Option<usize>,
    /// For each shard that is wanted, the times in the names of its first and last stored snapshots.
    lives: BTreeMap<String, RangeInclusive<Time>>,
    /// For each shard, how many snapshots up to `from` it has had, and how many in all.
    earlier: BTreeMap<String, usize>,
    seen: BTreeMap<String, usize>,
    judged: usize,
}

impl Selection {
    /// Those after `from`, and the last few of each shard before it.
    pub fn recent(from: Time, lives: BTreeMap<String, RangeInclusive<Time>>) -> Self {
        Self { from: Some(from), lives, ..Self::default() }
    }

    pub fn whole(stride: Option<usize>) -> Self {
        Self { stride, ..Self::default() }
    }

    /// For a manifest with this time in its name. A young shard has few snapshots, and one that was scaled away has
    /// only old ones, and neither must cost the reading of years of the others'.
    pub fn judge(&mut self, time: Time) -> Verdict {
        if self.from.is_none_or(|from| time > from) {
            return Verdict::Read;
        }
        // The newest may name a snapshot that is lost.
        self.judged += 1;
        if self.judged <= EARLIER_SNAPSHOTS {
            return Verdict::Read;
        }
        let mut verdict = Verdict::Stop;
        for (shard, life) in &self.lives {
            let found = self.earlier.get(shard).copied().unwrap_or(0);
            let is_past_first = time < life.start().minus(CLOCKS_APART) && self.seen.contains_key(shard);
            if found >= EARLIER_SNAPSHOTS || is_past_first {
                continue;
            }
            if time <= life.end().plus(LONGEST_BACKUP) {
                return Verdict::Read;
            }
            verdict = Verdict::Skip;
        }
        verdict
    }

    pub fn keeps(&mut self, manifest: &Manifest) -> bool {
        let mut is_kept = false;
        for snapshot in &manifest.snapshots {
            let earlier = self.earlier.entry(snapshot.shard.clone()).or_default();
            *earlier += usize::from(Some(snapshot.time) <= self.from || self.stride.is_some());
            let seen = self.seen.entry(snapshot.shard.clone()).or_default();
            *seen += 1;
            let may_begin_log = manifest.kind == ManifestKind::Base && !manifest.shortens_replay;
            let is_sampled = |stride: usize| may_begin_log || seen.is_multiple_of(stride);
            is_kept |= *earlier <= EARLIER_SNAPSHOTS || self.stride.is_some_and(is_sampled);
        }
        is_kept
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Snapshot;

    #[test]
    fn a_young_shard_and_one_that_was_scaled_away_cost_few_reads() {
        let hour = |number: u64| Time(number * 3_600_000);
        let shard_at = |number| match number {
            8990 => "young",
            100 | 101 => "gone",
            _ => "busy",
        };
        let lives = [("busy", 1, 9000), ("young", 8990, 8990), ("gone", 100, 101)];
        let lives = lives.map(|(shard, first, last)| (shard.into(), hour(first)..=hour(last)));
        let mut selection = Selection::recent(Time::MAX, lives.into());
        let (mut read, mut kept) = (0, Vec::new());
        for number in (1..=9000).rev() {
            match selection.judge(hour(number)) {
                Verdict::Read => read += 1,
                Verdict::Skip => continue,
                Verdict::Stop => break,
            }
            let snapshot = Snapshot { shard: shard_at(number).into(), time: hour(number), ..Snapshot::default() };
            if selection.keeps(&Manifest::new(String::new(), ManifestKind::Base, vec![snapshot])) {
                kept.push(number);
            }
        }
        assert_eq!(kept, [9000, 8999, 8998, 8997, 8996, 8995, 8994, 8993, 8990, 101, 100]);
        assert_eq!(read, 11 + 26);
    }
}
