//! One replication connection, from the start of its log until it ends.

use std::time::Duration;

use tokio::{
    sync::watch,
    time::{Instant, sleep_until},
};
use tokio_util::sync::CancellationToken;

use super::{Policy, Progress, recorder::Recorder, watch::Watcher};
use crate::{
    Error, Result,
    pace::{USUAL_INTERVAL, time_between_segments},
    source::{Link, SILENCE_LIMIT, Server},
};

pub const TICK: Duration = Duration::from_millis(250);
const TICKS_PER_CHECK: u32 = 4;
const CATCH_UP_LIMIT: Duration = Duration::from_secs(5);

pub struct Session<'a> {
    pub recorder: Recorder<'a>,
    pub watcher: Watcher,
    pub link: Link,
    pub progress: &'a watch::Sender<Progress>,
    pub policy: &'a watch::Receiver<Policy>,
    pub only_while_primary: bool,
}

impl Session<'_> {
    /// Returns `Ok` when stopped, or when the server is no longer the one to follow. However it ends, every whole
    /// unit that has arrived is in the spool.
    pub async fn run(mut self, stop: &CancellationToken) -> Result<()> {
        let outcome = self.follow(stop).await;
        let sealed = self.recorder.seal();
        outcome.and(sealed)
    }

    async fn follow(&mut self, stop: &CancellationToken) -> Result<()> {
        let mut next_tick = Instant::now();
        let mut heard = Instant::now();
        let mut ticks = 0u32;
        let mut sealed_at = Instant::now();
        let mut busy_at = Instant::now();
        loop {
            if Instant::now() >= next_tick {
                next_tick = Instant::now() + TICK;
                ticks = ticks.wrapping_add(1);
                if !self.tick(ticks.is_multiple_of(TICKS_PER_CHECK)).await? {
                    return Ok(());
                }
            }
            let interval = self.interval();
            let recorder = &mut self.recorder;
            recorder.cut()?;
            let is_idle = recorder.cutter.is_idle();
            if !is_idle {
                busy_at = Instant::now();
            }
            let due = sealed_at + time_between_segments(interval, is_idle.then(|| busy_at.elapsed()));
            let is_due = Instant::now() >= due;
            // While uploads are behind, segments grow instead of multiplying.
            if is_due && recorder.cutter.is_between_units() && recorder.spool.is_empty() {
                recorder.seal()?;
                sealed_at = Instant::now();
            }
            if recorder.spool.is_full(recorder.cutter.open_length()) {
                let problem = "is not followed until uploads resume: the spool is full";
                return Err(Error::at(&recorder.server.address, problem));
            }
            let wake_at = if is_due { next_tick } else { next_tick.min(due) };
            tokio::select! {
                biased;
                () = stop.cancelled() => return self.catch_up().await,
                received = self.link.receive(&mut self.recorder.cutter.held, u64::MAX) => {
                    received?;
                    heard = Instant::now();
                }
                () = sleep_until(wake_at) => if heard.elapsed() > SILENCE_LIMIT {
                    return Err(self.link.silent());
                }
            }
        }
    }

    fn interval(&self) -> Duration {
        self.policy.borrow().interval.unwrap_or(USUAL_INTERVAL)
    }

    fn publish_progress(&self) {
        let Recorder { cutter, spool, timeline, .. } = &self.recorder;
        // With every write stored, the archive is not behind, though the time marks since then wait.
        let has_every_write = cutter.is_idle() && spool.is_empty();
        let heard_as_of = std::time::Instant::now().checked_sub(timeline.now().time.since(cutter.time()));
        self.progress.send_modify(|progress| {
            progress.is_undated = cutter.is_undated();
            progress.last_write = cutter.last_write();
            progress.interval = self.interval();
            if has_every_write && progress.archived_as_of.is_some() {
                progress.archived_as_of = heard_as_of;
            }
        });
    }

    /// Whether to go on.
    async fn tick(&mut self, checks: bool) -> Result<bool> {
        // Offset 0 satisfies no WAIT.
        self.link.acknowledge(0).await?;
        if checks || !self.watcher.has_marks {
            let look = self.watcher.look().await?;
            if look.is_stopping {
                return self.catch_up().await.map(|()| false);
            }
            self.recorder.server.has_evicted |= look.has_evicted;
            look.probe.into_iter().for_each(|probe| self.recorder.cutter.add_probe(probe));
        }
        if checks { self.check().await } else { Ok(true) }
    }

    /// Whether to go on. A change of slots is noted for the next segment's claim.
    async fn check(&mut self) -> Result<bool> {
        self.publish_progress();
        let now = Server::ask(&mut self.watcher.connection).await?;
        if now.lacks_replicas {
            return self.catch_up().await.map(|()| false);
        }
        let known = &self.recorder.server;
        let same_branch = now.position.id == self.recorder.cutter.position().id && now.has_marks == known.has_marks;
        let go_on = same_branch && now.is_current() && (now.is_primary || !self.only_while_primary);
        if go_on {
            self.recorder.server = now;
        }
        Ok(go_on)
    }

    /// Reads every write that the server has made by now.
    async fn catch_up(&mut self) -> Result<()> {
        let work = async {
            // So that the probe proves the millisecond of the stop complete.
            tokio::time::sleep(Duration::from_millis(4)).await;
            let last = self.watcher.look().await?;
            self.recorder.server.has_evicted |= last.has_evicted;
            last.probe.into_iter().for_each(|probe| self.recorder.cutter.add_probe(probe));
            self.recorder.cut()?;
            while self.recorder.cutter.position().offset < last.offset {
                self.link.acknowledge(0).await?;
                let receiving = self.link.receive(&mut self.recorder.cutter.held, u64::MAX);
                if let Ok(received) = tokio::time::timeout(TICK, receiving).await {
                    received?;
                    self.recorder.cut()?;
                }
            }
            Ok(())
        };
        let outcome = tokio::time::timeout(CATCH_UP_LIMIT, work).await;
        let unread = || Err(Error::at(&self.recorder.server.address, "has writes that were not read before the stop"));
        outcome.unwrap_or_else(|_| unread())
    }
}
