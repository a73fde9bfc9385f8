//! When an archiver compacts its shard's log.

use std::time::Duration;

use tokio::time::{Instant, sleep};

use super::{
    status::Chore,
    upkeep::{Duty, Occasion, Upkeep},
};
use crate::{Result, Time, compact::Compactor};

const MINUTE: Duration = Duration::from_secs(60);
/// By then the log has gone far enough past the last minute for all of that to be merged.
const PAST_THE_MINUTE: Duration = Duration::from_secs(7);
/// A pass costs two listings, so it waits for this many new segments, or for an hour.
const SEGMENTS_PER_PASS: u64 = 45;
const LONGEST_PAUSE: Duration = Duration::from_secs(3600);
/// The archiver before this one may still be storing the end of its log, so the first pass leaves this much alone.
const LEFT_TO_PREDECESSOR: Duration = Duration::from_secs(3600);

impl Upkeep {
    /// Never ends.
    pub(super) async fn compact_log(&self) {
        // It outlasts a lost connection, as a new one would list the whole log.
        let mut known: Option<(Duty, Compactor)> = None;
        loop {
            let (duty, _) = self.next_tick().await;
            known.take_if(|(former, _)| *former != duty);
            let new = || (duty.clone(), Compactor::new(self.archive.clone(), &duty.history, &duty.shard));
            let (_, compactor) = known.get_or_insert_with(new);
            let mut duties = self.duty.clone();
            tokio::select! {
                () = self.compact_while_on(&duty, compactor) => {}
                _ = duties.wait_for(|now| now.as_ref() != Some(&duty)) => {}
            }
            self.report(Chore::Compaction, Ok(()));
        }
    }

    async fn compact_while_on(&self, duty: &Duty, compactor: &mut Compactor) {
        let segments_stored = || self.options.progress.borrow().segments_stored;
        let mut known_obstacle = None;
        let mut now = self.timeline.now().time.minus(LEFT_TO_PREDECESSOR);
        loop {
            let (began, stored_before) = (Instant::now(), segments_stored());
            let outcome = self.compact_once(compactor, duty, now).await.map(|obstacle| {
                if let Some(obstacle) = obstacle.as_ref().filter(|_| obstacle != known_obstacle) {
                    tracing::warn!("the log is not compacted, as {obstacle}; snapshots are taken more often instead");
                }
                known_obstacle = obstacle;
            });
            let has_failed = !self.report(Chore::Compaction, outcome);
            let is_busy = || known_obstacle.is_none() && segments_stored() >= stored_before + SEGMENTS_PER_PASS;
            self.next_minute().await;
            while !has_failed && !is_busy() && began.elapsed() < LONGEST_PAUSE {
                self.next_minute().await;
            }
            self.next_tick().await;
            now = self.timeline.now().time;
        }
    }

    async fn next_minute(&self) {
        let into_minute = self.timeline.now().time.minus(PAST_THE_MINUTE).0 % MINUTE.as_millis() as u64;
        sleep(MINUTE - Duration::from_millis(into_minute)).await;
    }

    /// Returns why the store does not allow it, if so.
    async fn compact_once(&self, compactor: &mut Compactor, duty: &Duty, now: Time) -> Result<Option<String>> {
        let compacted = compactor.run(now).await?;
        tracing::debug!("compaction wrote {} segments and removed {}", compacted.written, compacted.removed);
        if compacted.damaged.iter().any(|(segment, _)| compactor.is_after_last_snapshot(segment)) {
            // The audit reads only names, and would go on vouching for a present that this log leads to.
            self.add_snapshot(duty, Occasion::Base).await?;
        }
        compacted.damaged.into_iter().next().map_or(Ok(compacted.obstacle), |(_, error)| Err(error))
    }
}
