//! The replays that together pass through every write of a span of time, for the history that went on.

use std::time::Duration;

use super::{History, Shard, Source, shard::Run};
use crate::{
    Time,
    format::{Basis, Claim, Ownership},
};

/// A writer is noted once in each second.
pub(crate) const WRITER_MARGIN: Duration = Duration::from_secs(1);

/// A replay of one shard, whose writes count from some time on. A hole begins a new one.
#[derive(Clone, Debug)]
pub(crate) struct Leg {
    pub source: Source,
    pub from: Time,
}

impl History {
    /// Of each shard that may have had keys of `slot`, or any keys, in that span. Each shard's come oldest first.
    pub(crate) fn legs(&self, since: Time, until: Time, slot: Option<u16>) -> Vec<Leg> {
        let shards = self.shards.values().filter(|shard| shard.may_hold(slot, since, until));
        shards.flat_map(|shard| shard.legs(since, until)).collect()
    }

    /// What a shard last said of its slots by then.
    pub(crate) fn ownership(&self, shard: &str, time: Time) -> Option<&Ownership> {
        self.shards.get(shard)?.said().rfind(|claim| claim.since <= time)?.cluster.as_ref()
    }
}

impl Shard {
    fn said(&self) -> impl DoubleEndedIterator<Item = &Claim> {
        self.claims.iter().filter(|claim| claim.basis != Basis::Branch)
    }

    fn may_hold(&self, slot: Option<u16>, since: Time, until: Time) -> bool {
        let has_it = |cluster: &Ownership| slot.map_or(!cluster.slots.is_empty(), |slot| cluster.slots.contains(slot));
        let before = self.said().rfind(|claim| claim.since < since);
        let mut claims = self.said().filter(|claim| (since..=until).contains(&claim.since)).chain(before);
        claims.any(|claim| claim.cluster.as_ref().is_none_or(|cluster| cluster.moving || has_it(cluster)))
    }

    fn legs(&self, since: Time, until: Time) -> Vec<Leg> {
        let mut legs = Vec::new();
        let mut end = until;
        while let Some((run, time)) = self.last_run_by(end).filter(|(_, time)| *time >= since || legs.is_empty()) {
            let path = self.path(run.tip());
            let mut bases: Vec<_> = self.bases(&path).filter(|base| base.time <= time).collect();
            bases.sort_by_key(|base| base.position.offset);
            let early_enough = bases.iter().rfind(|base| base.time < since.minus(WRITER_MARGIN));
            let base = early_enough.or(bases.first());
            let Some(source) = base.and_then(|base| self.replay(run.tip(), time, base.position.offset)) else { break };
            let start = source.snapshot.time;
            legs.push(Leg { source, from: since.max(start) });
            if start <= since {
                break;
            }
            end = start.previous();
        }
        legs.reverse();
        legs
    }

    /// The run that has the last write up to `time`, and how far it counts.
    fn last_run_by(&self, time: Time) -> Option<(&Run, Time)> {
        if let Some(run) = self.run_at(time) {
            return Some((run, time));
        }
        let mut points: Vec<Time> = self.turning_points().filter(|point| *point <= time).collect();
        points.sort();
        let (run, point) = points.into_iter().rev().find_map(|point| Some((self.run_at(point.previous())?, point)))?;
        Some((run, if point == run.last { point } else { point.previous() }))
    }
}
