//! Passes over one shard's log, each from where the last left nothing to do.

use std::{collections::BTreeMap, time::Duration};

use futures::{StreamExt, TryStreamExt};

use super::{
    merge::{Outcome, merge},
    plan::{Group, Surroundings, end_of_span, plan},
};
use crate::{
    Archive, Error, Manifest, Result, Time,
    format::{LONGEST_SPAN, Segment, layout},
};

/// A listing that is under way may have passed the place of a new segment, and must still find its parts.
pub const GRACE: Duration = Duration::from_secs(300);
/// A span is planned once the log is listed this far past it, which shows the branches that leave it.
const LOOK_AHEAD: Duration = Duration::from_secs(120);
/// Segments that waited for the store may still arrive in a day that has just ended.
const STRAGGLERS: Duration = Duration::from_secs(3600);

pub struct Compactor {
    archive: Archive,
    history: String,
    shard: String,
    folder: String,
    /// Nothing is left to do before this.
    settled_until: Time,
    /// By the name of each recent manifest, the offsets and times of its snapshots of this shard.
    snapshots: BTreeMap<String, Vec<(u64, Time)>>,
    surroundings: Surroundings,
    may_delete: bool,
}

/// What a pass has done.
#[derive(Debug, Default)]
pub struct Compacted {
    pub written: usize,
    pub removed: usize,
    /// Segments that it has found damaged, and what is wrong with each.
    pub damaged: Vec<(Segment, Error)>,
    /// Why the store would keep the parts, so that merging them would only add to the bill.
    pub obstacle: Option<String>,
}

struct Pass {
    now: Time,
    done: Compacted,
    /// Whether no span so far has had work.
    is_settled: bool,
}

impl Compactor {
    pub fn new(archive: Archive, history: &str, shard: &str) -> Self {
        Self {
            archive,
            history: history.into(),
            shard: shard.into(),
            folder: layout::log(history, shard),
            settled_until: Time(0),
            snapshots: BTreeMap::new(),
            surroundings: Surroundings::default(),
            may_delete: false,
        }
    }

    /// Compacts the spans that are over by `now`. It holds the names of one span at a time.
    pub async fn run(&mut self, now: Time) -> Result<Compacted> {
        self.read_snapshots().await?;
        self.surroundings.landmarks = self.snapshots.values().flatten().map(|(offset, _)| *offset).collect();
        self.surroundings.ends.clear();
        let mut pass = Pass { now, done: Compacted::default(), is_settled: true };
        let mut pages = self.archive.store.list(&self.folder, &layout::time_prefix(self.settled_until), None);
        let mut listed: Vec<Segment> = Vec::new();
        let mut has_more = true;
        while has_more && pass.done.obstacle.is_none() {
            let page = pages.try_next().await?;
            has_more = page.is_some();
            for segment in page.iter().flatten().filter_map(|name| Segment::parse(name)) {
                self.surroundings.note(&segment);
                listed.push(segment);
            }
            let known_until = listed.last().filter(|_| has_more).map_or(Time::MAX, |it| it.last.minus(LOOK_AHEAD));
            while pass.done.obstacle.is_none()
                && let Some(end) = listed.first().and_then(|first| end_of_span(first.last, now))
                && end <= known_until
            {
                let segments = listed.drain(..listed.partition_point(|segment| segment.last < end)).collect();
                self.compact_span(segments, end, &mut pass).await?;
            }
        }
        Ok(pass.done)
    }

    /// Whether the shard's latest state may need a segment, as of the last pass.
    pub fn is_after_last_snapshot(&self, segment: &Segment) -> bool {
        self.snapshots.values().flatten().all(|(_, time)| *time <= segment.last)
    }

    /// Manifests never change, so each is read once.
    async fn read_snapshots(&mut self) -> Result<()> {
        let folder = layout::manifests(&self.history);
        let after = layout::time_prefix(self.settled_until.minus(STRAGGLERS));
        self.snapshots = self.snapshots.split_off(&after);
        let mut pages = self.archive.store.list(&folder, &after, None);
        while let Some(mut names) = pages.try_next().await? {
            names.retain(|name| layout::time_in(name, layout::JSON_SUFFIX).is_some());
            names.retain(|name| !self.snapshots.contains_key(name));
            let mut reads = self.archive.read_each_json::<Manifest>(&folder, names);
            while let Some((name, read)) = reads.next().await {
                let snapshots = match read {
                    Ok(manifest) => manifest.snapshots,
                    Err(error @ (Error::Store { .. } | Error::File { .. })) => return Err(error),
                    // No restore can begin at such a one.
                    Err(_) => Vec::new(),
                };
                let own = snapshots.iter().filter(|snapshot| snapshot.shard == self.shard);
                self.snapshots.insert(name, own.map(|snapshot| (snapshot.position.offset, snapshot.time)).collect());
            }
        }
        Ok(())
    }

    async fn compact_span(&mut self, segments: Vec<Segment>, end: Time, pass: &mut Pass) -> Result<()> {
        let work = plan(segments, &self.surroundings);
        let Some(sample) = work.merges.iter().chain(&work.merged).find_map(|group| group.parts.last()) else {
            pass.is_settled &= end.0.is_multiple_of(LONGEST_SPAN) && end.plus(STRAGGLERS) <= pass.now;
            if pass.is_settled {
                self.settled_until = end;
            }
            return Ok(());
        };
        pass.is_settled = false;
        pass.done.obstacle = unless_gone(self.obstacle(sample).await)?.flatten();
        if pass.done.obstacle.is_some() {
            return Ok(());
        }
        for group in &work.merged {
            unless_gone(self.remove_parts(group, pass).await)?;
        }
        for group in &work.merges {
            match unless_gone(merge(&self.archive, &self.folder, group).await)? {
                Some(Outcome::Written) => pass.done.written += 1,
                Some(Outcome::Unreadable(part, error)) => self.set_aside(part, error, pass),
                None => {}
            }
        }
        Ok(())
    }

    /// Later plans leave it alone. Only damage is reported, as another key or release may read the rest.
    fn set_aside(&mut self, segment: Segment, error: Error, pass: &mut Pass) {
        self.surroundings.unreadable.insert(segment.file_name());
        if matches!(error, Error::Damaged { .. }) {
            pass.done.damaged.push((segment, error));
        }
    }

    fn name_of(&self, segment: &Segment) -> String {
        format!("{}{}", self.folder, segment.file_name())
    }

    async fn obstacle(&mut self, sample: &Segment) -> Result<Option<String>> {
        if self.archive.store.describe(&self.name_of(sample)).await?.locked_until.is_some() {
            return Ok(Some("the bucket locks its objects".into()));
        }
        if !self.may_delete {
            // No object has this name.
            match self.archive.store.delete(&format!("{}probe", self.folder)).await {
                Ok(()) => self.may_delete = true,
                Err(error) if error.is_transient() => return Err(error),
                Err(_) => return Ok(Some("it may not delete objects, which takes s3:DeleteObject".into())),
            }
        }
        Ok(None)
    }

    async fn remove_parts(&mut self, Group { whole, parts }: &Group, pass: &mut Pass) -> Result<()> {
        let name = self.name_of(whole);
        let written = self.archive.store.describe(&name).await?.modified;
        // The store dated it, so the store's clock tells its age.
        let now = self.archive.store.clock().unwrap_or(pass.now);
        if written.plus(GRACE) > now || self.surroundings.unreadable.contains(&whole.file_name()) {
            return Ok(());
        }
        match self.archive.verify_object(&name).await {
            Ok(()) => {
                self.archive.remove(parts.iter().map(|part| self.name_of(part)).collect()).await?;
                pass.done.removed += parts.len();
            }
            // The next pass writes it again.
            Err(Error::Damaged { .. }) if are_whole(whole, parts) => self.archive.store.delete(&name).await?,
            Err(error) if error.is_unreadable() => self.set_aside(*whole, error, pass),
            Err(error) => return Err(error),
        }
        Ok(())
    }
}

/// Whether the parts, which are in order, have every byte of the whole.
fn are_whole(whole: &Segment, parts: &[Segment]) -> bool {
    let reach = parts.iter().try_fold(whole.start, |reach, part| (part.start <= reach).then(|| reach.max(part.end)));
    reach == Some(whole.end)
}

/// A prune, or another archiver's pass, may have removed what was listed.
fn unless_gone<T>(outcome: Result<T>) -> Result<Option<T>> {
    match outcome {
        Err(Error::Missing { .. }) => Ok(None),
        other => other.map(Some),
    }
}
