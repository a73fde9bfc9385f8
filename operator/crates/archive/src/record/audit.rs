//! Checks that a shard's latest state can be restored from what is in the store, and mends it by a new snapshot.
//! It also asks for one when that restore would have too much log to replay.

use std::{ops::Range, sync::atomic::Ordering::Relaxed, time::Duration};

use tokio::time::{Instant, sleep};

use super::{
    recorder::Unsupported,
    status::Chore,
    upkeep::{Duty, Occasion, Upkeep},
};
use crate::{
    Error, Result, Source, Time,
    catalog::{Depth, Shard},
    format::{Segment, layout},
};

/// A young archiver looks this often, and an older one after a tenth of its age, up to the second limit.
const SHORTEST_INTERVAL: Duration = Duration::from_secs(2);
const LONGEST_INTERVAL: Duration = Duration::from_secs(300);
/// Listing a long log takes many requests, so it is done after this share of the log's length, and at least hourly.
const LOG_LENGTH_PER_LISTING: u32 = 144;
const LONGEST_LISTING_INTERVAL: Duration = Duration::from_secs(3600);
/// Lets the segment that has a fault end first, so that the snapshot comes after it.
const MEND_DELAY: Duration = Duration::from_secs(2);
/// A fault that keeps coming back must not cost a snapshot each time.
const SHORTEST_REST: Duration = Duration::from_secs(5);
const LONGEST_REST: Duration = Duration::from_secs(6 * 3600);
const LEAST_LOG_PER_SNAPSHOT: u64 = 256 << 20;
/// What fetching a segment costs, as bytes of log. It tells only where the store allows no compaction.
const BYTES_PER_SEGMENT: u64 = 16 << 10;
const WEEK: Duration = Duration::from_secs(7 * 24 * 3600);

/// Whether the log since a snapshot has outgrown it, or has writes and is a week long.
fn needs_snapshot(source: &Source, last_write: Time) -> bool {
    let weight =
        |(segment, range): &(Segment, Range<u64>)| range.end - range.start + segment.pieces * BYTES_PER_SEGMENT;
    let has_outgrown =
        source.log.iter().map(weight).sum::<u64>() > source.snapshot.rdb_bytes.max(LEAST_LOG_PER_SNAPSHOT);
    has_outgrown || (last_write > source.snapshot.time && source.time.since(source.snapshot.time) >= WEEK)
}

/// The source of the shard's latest state, or why there is none that would restore.
fn judge(shard: &Shard, unsupported: Option<&Unsupported>) -> std::result::Result<Source, String> {
    let Some(source) = shard.latest() else {
        let lost = shard.faults.iter().map(|fault| fault.message.clone()).chain(shard.lost_log()).last();
        return Err(lost.unwrap_or_else(|| "no snapshot leads to the end of its log".into()));
    };
    match unsupported.filter(|write| write.time >= source.snapshot.time) {
        Some(write) => Err(write.to_string()),
        None => source.obstacle().map_or(Ok(source), Err),
    }
}

impl Upkeep {
    /// Never ends.
    pub(super) async fn audit_shard(&self) {
        let began = Instant::now();
        let mut unsupported = self.unsupported.clone();
        let mut next_look = began;
        let mut sound: Option<(Duty, Source, Instant)> = None;
        let mut last_mend: Option<(Instant, Duration)> = None;
        let mut audited = None;
        loop {
            let (duty, _) = self.next_tick().await;
            let is_news = unsupported.has_changed().unwrap_or(false) || audited.as_ref() != Some(&duty);
            let write = unsupported.borrow_and_update().clone();
            let is_known_unsound = sound.is_none() && audited.as_ref() == Some(&duty);
            if Instant::now() < next_look && (!is_news || is_known_unsound) {
                continue;
            }
            audited = Some(duty.clone());
            next_look = Instant::now() + (began.elapsed() / 10).clamp(SHORTEST_INTERVAL, LONGEST_INTERVAL);
            if let Some((_, source, next_listing)) = sound.as_ref().filter(|(known, ..)| *known == duty && !is_news)
                && Instant::now() < *next_listing
                && self.has_snapshot(&duty, source).await.unwrap_or(false)
            {
                continue;
            }
            sound = None;
            let outcome = self.audit_and_mend(&duty, write.as_ref(), &mut last_mend).await;
            let last_write = self.options.progress.borrow().last_write;
            let is_log_long = outcome.as_ref().is_ok_and(|source| needs_snapshot(source, last_write));
            self.needs_snapshot.store(is_log_long, Relaxed);
            let outcome = outcome.map(|source| {
                let log_length = source.time.since(source.snapshot.time);
                let pause = (log_length / LOG_LENGTH_PER_LISTING).min(LONGEST_LISTING_INTERVAL);
                sound = Some((duty, source, Instant::now() + pause));
            });
            if !self.report(Chore::Audit, outcome) {
                next_look = next_look.min(Instant::now() + super::upkeep::RETRY);
            }
        }
    }

    async fn has_snapshot(&self, duty: &Duty, source: &Source) -> Result<bool> {
        let manifests = self.recent_manifests(duty).await?;
        let (snapshots, _) = self.archive.usable_snapshots(&duty.history, &duty.shard, &manifests).await?;
        Ok(snapshots.iter().any(|snapshot| snapshot.file == source.snapshot.file))
    }

    async fn audit(&self, duty: &Duty, write: Option<&Unsupported>) -> Result<Source> {
        let manifests = self.recent_manifests(duty).await?;
        let shard = self.archive.load_shard(&duty.history, &duty.shard, &manifests, &Depth::latest()).await?;
        judge(&shard, write).map_err(|problem| {
            let place = self.archive.store.locate(&layout::history(&duty.history));
            Error::Unrestorable(format!("shard {} cannot be restored from {place}: {problem}", duty.shard))
        })
    }

    async fn audit_and_mend(
        &self,
        duty: &Duty,
        write: Option<&Unsupported>,
        last_mend: &mut Option<(Instant, Duration)>,
    ) -> Result<Source> {
        let problem = match self.audit(duty, write).await {
            Err(problem @ Error::Unrestorable(_)) => problem,
            other => return other,
        };
        if last_mend.is_some_and(|(time, rest)| time.elapsed() < rest) {
            return Err(problem);
        }
        self.report(Chore::Audit, Err(problem));
        sleep(MEND_DELAY).await;
        // A listing beside a prune can see a fault that is none.
        if let Ok(source) = self.audit(duty, write).await {
            return Ok(source);
        }
        let recent = last_mend.filter(|(time, rest)| time.elapsed() < *rest * 4);
        let rest = recent.map_or(SHORTEST_REST, |(_, rest)| (rest * 2).min(LONGEST_REST));
        *last_mend = Some((Instant::now(), rest));
        self.add_snapshot(duty, Occasion::Base).await?;
        let write = self.unsupported.borrow().clone();
        self.audit(duty, write.as_ref()).await
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Snapshot;

    #[test]
    fn a_snapshot_is_due_when_the_log_has_outgrown_the_last_or_has_a_week_of_writes() {
        let needs = |snapshot_mib: u64, log_mib: u64, pieces, days: u64, last_write| {
            let stretch = Segment { pieces, ..Segment::starting(Default::default(), 0, Time(0)) };
            let snapshot = Snapshot { rdb_bytes: snapshot_mib << 20, time: Time(5), ..Snapshot::default() };
            let time = Time(5 + days * 24 * 3_600_000);
            let source = Source { snapshot, time, log: vec![(stretch, 0..log_mib << 20)], ..Source::default() };
            needs_snapshot(&source, Time(last_write))
        };
        assert_eq!([needs(1, 250, 90, 1, 9), needs(1, 257, 90, 1, 9)], [false, true]);
        assert_eq!([needs(900, 800, 90, 1, 9), needs(900, 901, 90, 1, 9)], [false, true]);
        assert_eq!([needs(1, 1, 10_000, 1, 9), needs(1, 1, 20_000, 1, 9)], [false, true]);
        assert_eq!([needs(1, 1, 9, 6, 9), needs(1, 1, 9, 7, 9), needs(1, 1, 9, 30, 4)], [false, true, false]);
    }
}
