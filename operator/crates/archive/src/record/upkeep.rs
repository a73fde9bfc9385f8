//! What an archiver does beside following the log: the audit, snapshots and compaction of its shard and, in the one
//! archiver that has the lowest slot, pruning, the restore window and scheduled verification for the whole history.

use std::{
    sync::atomic::{AtomicBool, Ordering::Relaxed},
    time::Duration,
};

use tokio::{
    sync::{Mutex, watch},
    time::{Instant, sleep},
};

use super::{
    Archiving,
    recorder::Unsupported,
    status::{Chore, Verification},
};
use crate::{
    Archive, Manifest, ManifestKind, Pruned, Restorer, Result, Retention, Schedule, ServerCommand, Target, Time,
    backup::{
        Origin,
        snapshot::{check_time, default_id},
        snapshot_shard,
        timeline::Timeline,
    },
    catalog::{Depth, RecentManifests},
    count, find_plan,
    format::layout,
    verification_due,
};

const TICK: Duration = Duration::from_millis(500);
/// Also how often the manifests are listed, to see whether another shard has added one.
pub(super) const RETRY: Duration = Duration::from_secs(60);
/// Listing a long log takes many requests. A young archiver waits for its own age, within these limits.
const SHORTEST_SURVEY_INTERVAL: Duration = Duration::from_secs(300);
const LONGEST_SURVEY_INTERVAL: Duration = Duration::from_secs(3600);
const FIRST_SURVEY_INTERVAL: Duration = Duration::from_secs(2);
/// A survey reads every manifest, and a busy shard adds many. So one that has taken long is followed by a longer rest.
const LONG_SURVEY: Duration = Duration::from_secs(10);
const REST_PER_SURVEY: u32 = 200;
const DAY: Duration = Duration::from_secs(24 * 3600);

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Policy {
    pub schedule: Option<Schedule>,
    pub retention: Retention,
    /// With none, once a week.
    pub verify_schedule: Option<Schedule>,
    pub skips_verification: bool,
    /// How often the log is uploaded while there are writes.
    pub interval: Option<Duration>,
}

/// The shard that a follower is archiving.
#[derive(Clone, PartialEq)]
pub(super) struct Duty {
    pub history: String,
    pub shard: String,
}

/// Why an archiver takes a snapshot.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Occasion {
    /// The log before it cannot be restored.
    Base,
    /// The log since the last one would take too long to replay.
    LongLog,
    /// It was due at this time.
    Schedule(Time),
}

pub(super) struct Upkeep {
    pub archive: Archive,
    pub origin: Origin,
    pub options: Archiving,
    pub duty: watch::Receiver<Option<Duty>>,
    pub timeline: Timeline,
    pub unsupported: watch::Receiver<Option<Unsupported>>,
    /// The audit has found the log since the last snapshot too long.
    pub needs_snapshot: AtomicBool,
    pub manifests: Mutex<Option<RecentManifests>>,
}

impl Policy {
    fn verification_due(&self, history: &str, now: Time) -> Option<Time> {
        if self.skips_verification {
            return None;
        }
        verification_due(self.verify_schedule.as_ref(), history, now)
    }

    /// Log can be removed only up to a snapshot, so retention with no schedule implies one.
    fn snapshot_due(&self, now: Time) -> Option<Time> {
        let period = self.retention.age.unwrap_or(DAY).clamp(Duration::from_secs(1), DAY).as_millis() as u64;
        match &self.schedule {
            Some(schedule) => schedule.last_due(now),
            None => (self.retention != Retention::default()).then(|| Time(now.0 / period * period)),
        }
    }
}

impl Upkeep {
    /// Never ends.
    pub async fn run(self) {
        tokio::join!(
            self.audit_shard(),
            self.take_snapshots(),
            self.compact_log(),
            self.survey_history(),
            self.verify_history()
        );
    }

    /// Nothing is done while the clock is in doubt.
    pub(super) async fn next_tick(&self) -> (Duty, Policy) {
        loop {
            sleep(TICK).await;
            if let Some(duty) = self.duty.borrow().clone()
                && self.timeline.now().is_sure
            {
                return (duty, self.options.policy.borrow().clone());
            }
        }
    }

    /// Returns whether it went well.
    pub(super) fn report(&self, chore: Chore, outcome: Result<()>) -> bool {
        let problem = outcome.err().map(|error| format!("cannot {chore}: {error}"));
        self.options.progress.send_modify(|progress| {
            let known = &mut progress.chore_problems[chore as usize];
            if let Some(problem) = problem.as_ref().filter(|problem| known.as_ref() != Some(problem)) {
                tracing::warn!("{problem}");
            }
            known.clone_from(&problem);
        });
        problem.is_none()
    }

    /// The shard's last few, oldest first.
    pub(super) async fn recent_manifests(&self, Duty { history, shard }: &Duty) -> Result<Vec<Manifest>> {
        let mut reader = self.manifests.lock().await;
        reader.take_if(|reader| !reader.is_of(history, shard));
        reader.get_or_insert_with(|| RecentManifests::new(history, shard)).read(&self.archive).await
    }

    pub(super) async fn add_snapshot(&self, duty: &Duty, occasion: Occasion) -> Result<Time> {
        let began = self.timeline.now().time;
        let snapshot = snapshot_shard(&self.archive, &self.origin, &duty.history).await?;
        check_time(&snapshot, began, self.timeline.now().time)?;
        let time = snapshot.time;
        let mut manifest = match occasion {
            Occasion::Schedule(due) => Manifest::new(default_id(due), ManifestKind::Scheduled, vec![snapshot]),
            Occasion::Base | Occasion::LongLog => Manifest::new(default_id(time), ManifestKind::Base, vec![snapshot]),
        };
        manifest.shortens_replay = occasion == Occasion::LongLog;
        self.archive.write_json(&layout::manifests(&duty.history), time, &manifest).await?;
        self.options.progress.send_modify(|progress| progress.last_snapshot = Some(time));
        self.needs_snapshot.store(false, Relaxed);
        Ok(time)
    }

    async fn take_snapshots(&self) {
        let mut handled = None;
        loop {
            let (duty, policy) = self.next_tick().await;
            let due = Some(policy.snapshot_due(self.timeline.now().time));
            let outcome = if due != handled {
                self.take_snapshot(&duty, due.flatten()).await.map(|()| handled = due)
            } else if self.needs_snapshot.load(Relaxed) {
                self.add_snapshot(&duty, Occasion::LongLog).await.map(drop)
            } else {
                continue;
            };
            if !self.report(Chore::Snapshot, outcome) {
                sleep(RETRY).await;
            }
        }
    }

    /// The archive says whether it is still owed, so a missed one is made up for once, and a failover repeats none.
    async fn take_snapshot(&self, duty: &Duty, due: Option<Time>) -> Result<()> {
        let manifests = self.recent_manifests(duty).await?;
        let own = manifests.iter().flat_map(|manifest| &manifest.snapshots).filter(|it| it.shard == duty.shard);
        let last_stored = own.map(|snapshot| snapshot.time).max();
        let is_owed = |due: &Time| {
            manifests.iter().any(|manifest| manifest.time() < *due)
                && manifests.iter().all(|it| it.id != default_id(*due))
        };
        let last = match due.filter(is_owed) {
            Some(due) => Some(self.add_snapshot(duty, Occasion::Schedule(due)).await?),
            None => last_stored,
        };
        self.options.progress.send_modify(|progress| progress.last_snapshot = last);
        Ok(())
    }

    async fn is_steward(&self) -> Result<bool> {
        let (server, _) = self.origin.connect().await?;
        Ok(server.cluster.is_none_or(|it| it.cluster_slots.iter().next().is_some_and(|first| it.slots.contains(first))))
    }

    async fn survey_history(&self) {
        let (mut next_look, mut next_survey) = (Time(0), Time(0));
        let started = Instant::now();
        let mut rests_until = Time(0);
        let (mut known_manifests, mut occasion) = (Vec::new(), None);
        loop {
            let (Duty { history, .. }, Policy { retention, .. }) = self.next_tick().await;
            let now = (retention, self.options.progress.borrow().last_snapshot, history.clone());
            if self.timeline.now().time < rests_until {
                continue;
            } else if occasion.replace(now.clone()) != Some(now) {
                next_survey = Time(0);
            } else if self.timeline.now().time < next_look {
                continue;
            }
            next_look = self.timeline.now().time.plus(RETRY);
            let work = async {
                if !self.is_steward().await? {
                    self.options.progress.send_modify(|progress| {
                        progress.windows.clear();
                        progress.usage = None;
                    });
                    next_survey = Time(0);
                    return Ok(());
                }
                let manifests = self.archive.names(&layout::manifests(&history)).await?;
                if manifests != known_manifests || self.timeline.now().time >= next_survey {
                    let began = Instant::now();
                    let is_settled = self.survey(&history, retention).await?;
                    if is_settled && began.elapsed() > LONG_SURVEY {
                        rests_until = self.timeline.now().time.plus((began.elapsed() * REST_PER_SURVEY).min(DAY));
                    }
                    let interval = started.elapsed().clamp(SHORTEST_SURVEY_INTERVAL, LONGEST_SURVEY_INTERVAL);
                    next_survey =
                        self.timeline.now().time.plus(if is_settled { interval } else { FIRST_SURVEY_INTERVAL });
                    (known_manifests, next_look) = (manifests, next_look.min(next_survey));
                }
                Ok(())
            };
            let outcome = work.await;
            self.report(Chore::Survey, outcome);
        }
    }

    /// Prunes, and notes the windows and the usage. Returns false while a young history waits for its first log.
    async fn survey(&self, name: &str, retention: Retention) -> Result<bool> {
        let depth = Depth { is_sampled: retention == Retention::default(), ..Depth::default() };
        let mut history = self.archive.load_history(name, &depth).await?;
        let pruned = self.archive.prune(&history, retention, false).await;
        if let Some(Pruned { snapshots, segments, .. }) = pruned.as_ref().ok().filter(|it| **it != Pruned::default()) {
            tracing::info!(
                "removed {} and {} of '{name}' that are past retention",
                count(*snapshots, "snapshot"),
                count(*segments, "log segment")
            );
            history = self.archive.history(name).await?;
        }
        let windows = history.windows();
        let is_young = history.manifests.iter().any(|manifest| manifest.time() > self.timeline.now().time.minus(RETRY));
        let is_settled = !is_young || windows.last().is_some_and(|last| last.from < last.to);
        let usage = self.archive.usage(&history).await;
        self.options.progress.send_modify(|progress| {
            progress.windows = windows;
            progress.usage = usage.as_ref().ok().copied();
        });
        pruned.and(usage).map(|_| is_settled)
    }

    async fn verify_history(&self) {
        let Some(server_command) = self.options.server_command else { return };
        let mut handled = Time::now();
        loop {
            let (duty, policy) = self.next_tick().await;
            let Some(due) = policy.verification_due(&duty.history, self.timeline.now().time) else { continue };
            if due > std::mem::replace(&mut handled, due) && self.is_steward().await.unwrap_or(false) {
                let error = self.verify(&duty.history, server_command).await.err().map(|error| error.to_string());
                match &error {
                    Some(error) => tracing::error!("the archive failed its verification: {error}"),
                    None => tracing::info!("the archive passed its verification"),
                }
                let verification = Some(Verification { time: self.timeline.now().time, error });
                self.options.progress.send_modify(|progress| progress.verification = verification);
            }
        }
    }

    async fn verify(&self, history: &str, server_command: ServerCommand) -> Result<()> {
        let plan = find_plan(&self.archive, Some(history), &Target::Latest, &[], Duration::ZERO).await?;
        Restorer::new(self.archive.clone(), plan, server_command).verify().await.map(drop)
    }
}
