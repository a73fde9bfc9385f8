//! One shard's history: a tree of branches, with holes where the archive lacks log.
//!
//! ```text
//! a  S━━━━━━━━┯━━━┅┅┅┅      S  a snapshot        ━  a run of segments with no byte missing
//! b           ┕━━━━━━━━━━      S━━━━━━━━         ┅  abandoned, because b outranks a
//!                        hole
//! ```

use std::{cmp::Reverse, collections::BTreeMap, fmt, ops::Range};

use russet_resp::SlotSet;

use crate::{
    Snapshot, Time,
    format::{Claim, Position, ReplicationId, Segment},
};

pub(crate) struct Shard {
    pub snapshots: Vec<Snapshot>,
    /// Those that were written, and one for each snapshot; oldest first.
    pub claims: Vec<Claim>,
    /// By id and offset.
    runs: Vec<Run>,
    /// Highest rank first.
    branches: Vec<Branch>,
}

struct Branch {
    id: ReplicationId,
    since: Time,
}

struct Run {
    id: ReplicationId,
    start: u64,
    end: u64,
    last: Time,
    parent: Option<ReplicationId>,
    /// By offset. They may overlap.
    segments: Vec<Segment>,
    reach: Reach,
}

/// What a run and its ancestors can restore together.
#[derive(Default)]
struct Reach {
    /// The time of the earliest snapshot on the way.
    from: Option<Time>,
    /// Where the log is whole, but the times of its writes are not known.
    untimed: Vec<Range<Time>>,
    lineage: Vec<ReplicationId>,
}

/// The part of one branch that a later position builds on.
struct Span<'a> {
    id: ReplicationId,
    start: u64,
    end: u64,
    segments: &'a [Segment],
}

/// What to replay for one shard.
#[derive(Clone, Debug, PartialEq)]
pub struct Source {
    pub snapshot: Snapshot,
    /// The state that it gives is that of this time.
    pub time: Time,
    /// The slots to keep. `None` keeps every key.
    pub slots: Option<SlotSet>,
    pub(crate) log: Vec<(Segment, Range<u64>)>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Resumption {
    pub position: Position,
    /// No later than the time of the writes that follow.
    pub time: Time,
}

impl Source {
    /// At most this much log is replayed.
    pub fn log_bytes(&self) -> u64 {
        self.log.iter().map(|(_, range)| range.end - range.start).sum()
    }

    pub(super) fn of_snapshot(snapshot: &Snapshot) -> Self {
        Self { snapshot: snapshot.clone(), time: snapshot.time, slots: None, log: Vec::new() }
    }
}

impl fmt::Display for Source {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Snapshot { shard, time, .. } = &self.snapshot;
        write!(f, "shard {shard}: the snapshot of {time}, then {} log segments", self.log.len())
    }
}

impl Span<'_> {
    fn holds(&self, position: Position) -> bool {
        position.id == self.id && (self.start..=self.end).contains(&position.offset)
    }
}

impl Run {
    /// A time is complete only once a later one has been seen.
    fn covers(&self, time: Time) -> bool {
        self.reach.from.is_some_and(|from| (from..self.last).contains(&time))
            && !self.reach.untimed.iter().any(|range| range.contains(&time))
    }

    fn tip(&self) -> Position {
        Position { id: self.id, offset: self.end }
    }
}

fn join_runs(mut segments: Vec<Segment>) -> Vec<Run> {
    segments.sort_by_key(|segment| (segment.id, segment.start, segment.parent.is_none(), segment.last));
    let mut runs: Vec<Run> = Vec::new();
    for segment in segments {
        let Segment { id, start, end, last, parent, .. } = segment;
        match runs.last_mut().filter(|run| run.id == id && start <= run.end) {
            Some(run) => {
                (run.end, run.last) = (run.end.max(end), run.last.max(last));
                run.segments.push(segment);
            }
            None => runs.push(Run { id, start, end, last, parent, segments: vec![segment], reach: Reach::default() }),
        }
    }
    runs
}

/// A branch's rank is fixed by its first claim, so a deposed primary cannot climb back by reconnecting.
fn rank_branches(claims: &[Claim], runs: &[Run]) -> Vec<Branch> {
    let mut found: BTreeMap<ReplicationId, (u64, Time, Time)> = BTreeMap::new();
    for claim in claims {
        let (epoch, seen, since) = found.entry(claim.id).or_insert((u64::MAX, Time::MAX, Time::MAX));
        (*epoch, *seen, *since) = (claim.epoch().min(*epoch), claim.seen.min(*seen), claim.since.min(*since));
    }
    for run in runs {
        found.entry(run.id).or_insert((0, run.segments[0].first, run.segments[0].first));
    }
    let mut ranked: Vec<_> = found.into_iter().collect();
    ranked.sort_by_key(|&(_, rank)| Reverse(rank));
    ranked.into_iter().map(|(id, (_, _, since))| Branch { id, since }).collect()
}

impl Shard {
    pub fn new(snapshots: Vec<Snapshot>, mut claims: Vec<Claim>, segments: Vec<Segment>) -> Self {
        claims.extend(snapshots.iter().map(Snapshot::claim));
        claims.sort_by_key(|claim| claim.since);
        let runs = join_runs(segments);
        let mut shard = Self { branches: rank_branches(&claims, &runs), snapshots, claims, runs };
        for index in 0..shard.runs.len() {
            shard.runs[index].reach = shard.reach(shard.runs[index].tip());
        }
        shard
    }

    /// The archived log that leads to a position with no byte missing, oldest first.
    fn path(&self, tip: Position) -> Vec<Span<'_>> {
        let (mut spans, mut next) = (Vec::new(), Some(tip));
        // The bound stops a cycle, which only tampering can make.
        while let Some(Position { id, offset }) = next.filter(|_| spans.len() <= self.runs.len()) {
            let run = self.runs.iter().find(|run| run.id == id && (run.start..=run.end).contains(&offset));
            let (start, segments) = run.map_or((offset, &[][..]), |run| (run.start, &run.segments));
            spans.push(Span { id, start, end: offset, segments });
            next = run.and_then(|run| run.parent).map(|id| Position { id, offset: start });
        }
        spans.reverse();
        spans
    }

    fn bases<'a>(&'a self, path: &[Span<'_>]) -> impl Iterator<Item = &'a Snapshot> {
        self.snapshots.iter().filter(|snapshot| path.iter().any(|span| span.holds(snapshot.position)))
    }

    fn reach(&self, tip: Position) -> Reach {
        let path = self.path(tip);
        let (mut untimed, mut known) = (Vec::new(), Time(0));
        for span in &path {
            for segment in span.segments.iter().filter(|segment| span.id == tip.id || segment.start < span.end) {
                if segment.late {
                    untimed.push(known..segment.first);
                }
                known = if segment.end <= span.end { segment.last } else { segment.first };
            }
        }
        let from = self.bases(&path).map(|snapshot| snapshot.time).min();
        Reach { from, untimed, lineage: path.iter().map(|span| span.id).collect() }
    }

    fn live_at(&self, time: Time) -> Option<ReplicationId> {
        self.branches.iter().find(|branch| branch.since <= time).map(|branch| branch.id)
    }

    /// The live branch's own log, or else that of a branch which went on from it.
    fn run_at(&self, time: Time) -> Option<&Run> {
        let live = self.live_at(time)?;
        let later = self.branches.iter().filter(|branch| branch.since > time).map(|branch| branch.id);
        let mut candidates = [live].into_iter().chain(later).flat_map(|id| self.runs_of(id));
        candidates.find(|run| run.covers(time) && run.reach.lineage.contains(&live))
    }

    fn runs_of(&self, id: ReplicationId) -> impl DoubleEndedIterator<Item = &Run> {
        self.runs[self.runs.partition_point(|run| run.id < id)..self.runs.partition_point(|run| run.id <= id)].iter()
    }

    fn snapshot_at(&self, time: Time) -> Option<&Snapshot> {
        self.snapshots.iter().find(|snapshot| snapshot.time == time && Some(snapshot.position.id) == self.live_at(time))
    }

    pub fn covers(&self, time: Time) -> bool {
        self.run_at(time).is_some() || self.snapshot_at(time).is_some()
    }

    /// Every time at which [`Self::covers`] may change.
    pub fn turning_points(&self) -> impl Iterator<Item = Time> {
        let untimed = self.runs.iter().flat_map(|run| &run.reach.untimed).flat_map(|range| [range.start, range.end]);
        (self.claims.iter().map(|claim| claim.since))
            .chain(self.branches.iter().map(|branch| branch.since))
            .chain(self.snapshots.iter().map(|snapshot| snapshot.time.next()))
            .chain(self.runs.iter().map(|run| run.last))
            .chain(untimed)
    }

    pub fn source_at(&self, time: Time) -> Option<Source> {
        match self.run_at(time) {
            Some(run) => self.replay(run.tip(), time),
            None => self.snapshot_at(time).map(Source::of_snapshot),
        }
    }

    /// The furthest point of the highest branch that has any data.
    pub fn latest(&self) -> Option<Source> {
        for branch in &self.branches {
            let snapshots = self.snapshots.iter().filter(|snapshot| snapshot.position.id == branch.id);
            let snapshot = snapshots.max_by_key(|snapshot| (snapshot.position.offset, snapshot.time));
            let reached = snapshot.map(|snapshot| (snapshot.position.offset, snapshot.time));
            match (self.runs_of(branch.id).next_back(), snapshot) {
                (Some(run), _) if Some((run.end, run.last)) > reached => {
                    let source = self.replay(run.tip(), Time::MAX)?;
                    return Some(Source { time: run.last.max(source.snapshot.time), ..source });
                }
                (_, Some(snapshot)) => return Some(Source::of_snapshot(snapshot)),
                _ => {}
            }
        }
        None
    }

    fn replay(&self, tip: Position, time: Time) -> Option<Source> {
        let path = self.path(tip);
        let bases = self.bases(&path).filter(|snapshot| snapshot.time <= time);
        let base = bases.max_by_key(|snapshot| (snapshot.position.offset, snapshot.time))?;
        let (mut log, mut offset) = (Vec::new(), base.position.offset);
        'path: for span in &path {
            for segment in span.segments {
                let end = segment.end.min(span.end);
                if end > offset && segment.first > time {
                    break 'path;
                } else if end > offset {
                    log.push((*segment, offset..end));
                    offset = end;
                }
            }
        }
        Some(Source { snapshot: base.clone(), time, slots: None, log })
    }

    /// Where to go on with a server that is on branch `id`, which left its parent at `fork`. The archive is often
    /// ahead of a promoted replica, and then goes on from the fork. `None` when no snapshot leads there.
    pub fn resumption(&self, id: ReplicationId, fork: Option<Position>) -> Option<Resumption> {
        let own = self.runs_of(id).next_back().map(Run::tip);
        let parent = fork.and_then(|fork| {
            let run = self.runs_of(fork.id).rfind(|run| run.start <= fork.offset)?;
            Some(Position { id: fork.id, offset: run.end.min(fork.offset) })
        });
        // A Russet server also knows older ancestors than the one that it reports.
        let newest = self.branches.iter().find_map(|branch| self.runs_of(branch.id).next_back()).map(Run::tip);
        let position = own.or(parent).or(newest)?;
        let path = self.path(position);
        self.bases(&path).next()?;
        let earlier = path.last()?.segments.iter().filter(|segment| segment.start <= position.offset);
        let times = earlier.map(|segment| if segment.end <= position.offset { segment.last } else { segment.first });
        Some(Resumption { position, time: times.max()? })
    }

    pub fn has_log_of_top_branch(&self) -> bool {
        self.branches.first().is_some_and(|branch| self.runs_of(branch.id).next().is_some())
    }

    /// The time up to which there is log, on any branch.
    pub fn log_end(&self) -> Option<Time> {
        self.runs.iter().map(|run| run.last).max()
    }

    /// The segments on each side of the last break in a branch that begins by `time`.
    pub fn break_before(&self, time: Time) -> Option<(&Segment, &Segment)> {
        let breaks = self.runs.windows(2).filter(|pair| pair[0].id == pair[1].id && pair[0].last <= time);
        let pair =
            breaks.filter(|pair| !pair[1].covers(time.min(pair[1].last.previous()))).max_by_key(|p| p[0].last)?;
        Some((pair[0].segments.last()?, pair[1].segments.first()?))
    }
}
