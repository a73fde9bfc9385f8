//! Questions about a shard's log that are no restore's: what to search, what to keep, and what is lost.

use std::{
    collections::{BTreeMap, BTreeSet},
    ops::Range,
    time::Duration,
};

use super::{Shard, Source, shard::Run};
use crate::{
    Time,
    format::{Claim, ReplicationId, Segment},
};

impl Shard {
    pub fn is_empty(&self) -> bool {
        self.claims.is_empty() && self.runs.is_empty()
    }

    /// Whether any of the history is of this branch, or of this process.
    pub fn knows(&self, id: ReplicationId, run_id: Option<&str>) -> bool {
        self.claims.iter().any(|claim| claim.id == id || (run_id.is_some() && claim.run_id.as_deref() == run_id))
    }

    /// The offsets at which a branch that begins with late writes left a stretch. Its hole starts at that time.
    pub fn forks_of_unknown_time(&self) -> Vec<u64> {
        let is_inside_stretch = |child: &&Run| {
            let parents = self.runs.iter().filter(|run| Some(run.id) == child.parent);
            let mut segments = parents.flat_map(|run| &run.segments);
            segments.any(|segment| segment.pieces > 1 && (segment.start..segment.end).contains(&child.start))
        };
        self.runs.iter().filter(|run| run.segments[0].late).filter(is_inside_stretch).map(|run| run.start).collect()
    }

    pub(super) fn was_migrating_near(&self, time: Time) -> bool {
        // A stock server is asked for its slots once a second, and a claim is dated by its segment's start.
        const NEAR: Duration = Duration::from_secs(10);
        let near = time.minus(NEAR)..=time.plus(NEAR);
        let last = self.claims.iter().rfind(|claim| claim.since <= time).and_then(|claim| claim.cluster.as_ref());
        let is_near = |claim: &Claim| claim.offset.is_none() && claim.cluster.is_some() && near.contains(&claim.since);
        last.is_some_and(|cluster| cluster.moving) || self.claims.iter().any(is_near)
    }

    /// Whether a branch begins at `time` for which no claim was read.
    pub(super) fn lacks_claim_from(&self, time: Time) -> bool {
        let has_claim = |run: &Run| self.claims.iter().any(|claim| claim.id == run.id && claim.offset.is_none());
        self.runs.iter().any(|run| run.segments[0].first == time && !has_claim(run))
    }

    /// The log that may hold writes of these times, on every branch, with no byte of a branch twice.
    pub fn log_between(&self, since: Time, until: Time) -> Vec<(Segment, Range<u64>)> {
        let (mut runs, mut log): (Vec<_>, _) = (self.runs.iter().collect(), Vec::new());
        runs.sort_by_key(|run| (run.segments[0].first, run.start));
        for run in runs {
            let mut offset = run.start;
            for segment in &run.segments {
                if segment.end > offset && segment.last >= since && segment.first <= until {
                    log.push((*segment, offset.max(segment.start)..segment.end));
                    offset = segment.end;
                }
            }
        }
        log
    }

    pub fn abandoned_offsets(&self) -> BTreeMap<ReplicationId, u64> {
        self.runs.iter().filter_map(|run| Some((run.id, self.abandonment(run.id)?.0))).collect()
    }

    /// The last time of which there is anything.
    pub fn last_time(&self) -> Time {
        self.claims.iter().map(|claim| claim.since).chain(self.log_end()).max().unwrap_or_default()
    }

    /// No snapshot or segment that ends before this is needed for any time from `horizon` on, or for the latest.
    pub fn floor(&self, horizon: Time) -> Time {
        let runs = self.runs.iter().filter(|run| run.last >= horizon);
        let sources = runs.filter_map(|run| self.replay(run.tip(), horizon.max(run.reach.from?), u64::MAX));
        let newest = || self.snapshots.iter().max_by_key(|snapshot| snapshot.time).map(Source::of_snapshot);
        sources.chain(self.latest().or_else(newest)).map(|source| self.oldest_need(&source)).fold(horizon, Time::min)
    }

    /// The segment that ends at a snapshot is needed too, as it may be what joins that to a later branch.
    pub fn oldest_need(&self, source: &Source) -> Time {
        let (path, offset) = (self.path(source.tip), source.snapshot.position.offset);
        let spans = path.iter().filter(|span| span.end >= offset);
        let needed = spans.flat_map(|span| span.segments).filter(|segment| segment.end >= offset);
        needed.map(|segment| segment.first).fold(source.snapshot.time, Time::min)
    }

    /// Each break in a branch that no new snapshot explains. The archiver leaves none such, so objects have gone.
    pub fn lost_log(&self) -> impl Iterator<Item = String> {
        self.runs.windows(2).filter(|pair| pair[0].id == pair[1].id).filter_map(|pair| {
            let is_explained = self.snapshots.iter().any(|snapshot| snapshot.position.offset == pair[1].start);
            (!is_explained).then_some(missing_between(pair[0].segments.last()?, pair[1].segments.first()?))
        })
    }

    /// The branches that have log and no claim, which is written first.
    pub fn unclaimed_branches(&self) -> BTreeSet<ReplicationId> {
        self.runs.iter().map(|run| run.id).filter(|id| self.claims.iter().all(|claim| claim.id != *id)).collect()
    }
}

pub(super) fn missing_between(before: &Segment, after: &Segment) -> String {
    format!("bytes {} to {} are missing, between {} and {}", before.end, after.start, before.last, after.first)
}
