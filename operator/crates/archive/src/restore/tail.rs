//! The writes that a live target has made since its archive ends, when it is restored from its own latest state.

use std::{sync::Arc, time::Duration};

use russet_client::{Connection, Endpoint, Timeouts};
use russet_resp::SlotSet;
use tokio::time::{Instant, sleep, timeout};

use super::{Restorer, find_plan, target::Target};
use crate::{
    Error, Plan, Result, Source, Time, WritePosition,
    catalog::Target as Moment,
    pace::LONGEST_INTERVAL,
    scratch::{Scratch, ScratchWriter},
    source::{Link, SILENCE_LIMIT, Scanner, Server, Started, Unit},
};

const TIMES_TO_NAME: &str = "one that `russet backup list` shows, or for a redis:// target --time latest";
/// An archive that is older than this, and than the longest time between segments, has stopped.
const STALE_AFTER: Duration = Duration::from_secs(60);
/// A running archiver stores a write well within this.
const ARCHIVER_PATIENCE: Duration = Duration::from_secs(10);
const POLL_INTERVAL: Duration = Duration::from_millis(500);

/// A primary as it was when it was last asked.
#[derive(Clone)]
pub struct Held {
    endpoint: Endpoint,
    server: Server,
}

impl Held {
    async fn ask_again(&mut self) -> Result<()> {
        self.server = Server::ask(&mut Connection::open(&self.endpoint, Timeouts::default()).await?).await?;
        Ok(())
    }
}

struct Tail {
    log: Scratch,
    has_writes: bool,
}

fn has_log_after(server: &Server, source: &Source) -> bool {
    let slots = server.cluster.as_ref().map_or_else(SlotSet::all, |cluster| cluster.slots.clone());
    server.descends_from(source.tip)
        && source.slots.as_ref().is_none_or(|own| *own == slots)
        && server.backlog.as_ref().is_some_and(|it| (it.start..=it.end).contains(&source.tip.offset))
}

impl Target {
    pub fn as_it_is(&self) -> Vec<Held> {
        let with_slots = self.primaries.iter().filter(|primary| !primary.slots.is_empty());
        with_slots.map(|primary| Held { endpoint: primary.endpoint.clone(), server: primary.server.clone() }).collect()
    }
}

impl Restorer {
    pub(super) fn is_history_of(&self, primaries: &[Held]) -> bool {
        let goes_on = |server: &Server| self.plan.sources.iter().any(|source| server.descends_from(source.tip));
        primaries.iter().any(|it| it.server.deployment.as_ref() == Some(&self.plan.deployment) || goes_on(&it.server))
    }

    /// Refuses to overwrite data with the end of an archive that has stopped.
    pub(super) async fn check_archive_is_current(&self, primaries: &[Held]) -> Result<()> {
        let end = self.plan.earliest_time();
        let has_log = self.plan.sources.iter().any(Source::has_log);
        let most_age = if has_log { STALE_AFTER + LONGEST_INTERVAL } else { STALE_AFTER };
        let mut has_stopped = Time::now().since(end) > most_age;
        if !has_stopped && has_log && self.is_history_of(primaries) {
            has_stopped = !self.gets_every_write_of(primaries).await?;
        }
        if !has_stopped {
            return Ok(());
        }
        Err(Error::Usage(format!(
            "the archive of '{}' ends at {end}, and whatever the target has written since would be overwritten\n\
             help: if that is meant, name the time: {TIMES_TO_NAME}",
            self.plan.deployment
        )))
    }

    /// Whether the archive has the writes that the primaries have made so far, or soon does.
    async fn gets_every_write_of(&self, primaries: &[Held]) -> Result<bool> {
        let asked = Time::now();
        let deadline = Instant::now() + ARCHIVER_PATIENCE;
        let tails = self.tails(primaries).await?.unwrap_or_default();
        // An idle shard's next segment may be a minute away, and is not needed.
        let without_writes = self.plan.sources.iter().zip(&tails).filter(|(_, tail)| !tail.has_writes);
        let idle: Vec<&str> = without_writes.map(|(source, _)| source.snapshot.shard.as_str()).collect();
        let has_them = |source: &Source| source.time > asked || idle.contains(&source.snapshot.shard.as_str());
        let mut plan = self.plan.clone();
        while !plan.sources.iter().all(has_them) {
            if Instant::now() > deadline {
                return Ok(false);
            }
            sleep(POLL_INTERVAL).await;
            plan = find_plan(&self.archive, Some(&plan.deployment), &Moment::Latest, &[], Duration::ZERO).await?;
        }
        Ok(true)
    }

    /// Plans again if the target's backlog has left the plan behind. That may take long, so it comes before the hold.
    pub(super) async fn keep_up_with(&mut self, primaries: &[Held], skips: &[WritePosition]) -> Result<()> {
        if self.plan.sources.iter().any(|source| !primaries.iter().any(|it| has_log_after(&it.server, source))) {
            let history = Some(self.plan.deployment.as_str());
            self.plan = find_plan(&self.archive, history, &Moment::Latest, skips, Duration::ZERO).await?;
        }
        Ok(())
    }

    /// The same restore with every write up to the hold, or `None` if the plan that was staged has them all.
    pub(super) async fn caught_up(
        &self,
        staged: &Plan,
        primaries: &[Held],
        skips: &[WritePosition],
    ) -> Result<Option<Self>> {
        let deadline = Instant::now() + ARCHIVER_PATIENCE;
        let mut later = self.clone();
        let mut primaries = primaries.to_vec();
        let tails = loop {
            if let Some(tails) = later.tails(&primaries).await? {
                break tails;
            } else if Instant::now() > deadline {
                return Err(Error::Usage(format!(
                    "the archive of '{}' ends at {}, and the target no longer has its log since then\n\
                     help: see that its archiver runs. To give up the later writes, name the time: {TIMES_TO_NAME}",
                    self.plan.deployment,
                    later.plan.earliest_time()
                )));
            }
            sleep(POLL_INTERVAL).await;
            let history = Some(self.plan.deployment.as_str());
            later.plan = find_plan(&self.archive, history, &Moment::Latest, skips, Duration::ZERO).await?;
            // A server that is held still logs the time, so the archive can pass the place where the hold began.
            for primary in &mut primaries {
                primary.ask_again().await?;
            }
        };
        if later.plan == *staged && tails.iter().all(|tail| !tail.has_writes) {
            return Ok(None);
        }
        let has_evicted = primaries.iter().any(|primary| primary.server.has_evicted);
        for (source, tail) in later.plan.sources.iter_mut().zip(tails) {
            source.time = source.time.max(Time::now());
            source.may_evict |= has_evicted;
            later.tails.insert(source.snapshot.shard.clone(), Arc::new(tail.log));
        }
        Ok(Some(later))
    }

    /// One for each source. `None` unless the sources and the primaries match one to one, and each still has that log.
    async fn tails(&self, primaries: &[Held]) -> Result<Option<Vec<Tail>>> {
        let mut tails = Vec::new();
        for source in &self.plan.sources {
            let Some(primary) = primaries.iter().find(|primary| has_log_after(&primary.server, source)) else {
                return Ok(None);
            };
            let Some(tail) = self.read_tail(primary, source).await? else { return Ok(None) };
            tails.push(tail);
        }
        Ok((tails.len() == primaries.len()).then_some(tails))
    }

    async fn read_tail(&self, primary: &Held, source: &Source) -> Result<Option<Tail>> {
        let mut link = Link::open(Connection::open(&primary.endpoint, Timeouts::default()).await?, None).await?;
        let Started::Log(_) = link.start(Some(source.tip)).await? else { return Ok(None) };
        link.acknowledge(0).await?;
        let mut log = ScratchWriter::new(&self.archive.keys)?;
        let mut scanner = Scanner::default();
        let mut unscanned = Vec::new();
        let mut has_writes = false;
        let mut left = primary.server.position.offset - source.tip.offset;
        while left > 0 {
            let before = unscanned.len();
            timeout(SILENCE_LIMIT, link.receive(&mut unscanned, left)).await.map_err(|_| link.silent())??;
            log.write(&unscanned[before..])?;
            left -= (unscanned.len() - before) as u64;
            let mut input = &unscanned[..];
            while let Some(unit) = scanner.scan(&mut input).map_err(|fault| Error::Restore(fault.to_string()))? {
                has_writes |= matches!(unit, Unit::Write | Unit::Slots);
            }
            let scanned = unscanned.len() - input.len();
            unscanned.drain(..scanned);
        }
        Ok(Some(Tail { log: log.finish()?, has_writes }))
    }
}
