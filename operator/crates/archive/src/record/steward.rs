//! What the one archiver that has the lowest slot does for the whole history: surveys, pruning and verification.

use std::time::Duration;

use tokio::time::Instant;

use super::{
    status::{Chore, Verification},
    upkeep::{DAY, Duty, Policy, RETRY, Upkeep},
};
use crate::{
    Pruned, Restorer, Result, Retention, ServerCommand, Target, Time, backwards::Backwards, catalog::Depth, count,
    find_plan, format::layout,
};

/// Listing a long log takes many requests. A young archiver waits for its own age, within these limits.
const SHORTEST_SURVEY_INTERVAL: Duration = Duration::from_secs(300);
const LONGEST_SURVEY_INTERVAL: Duration = Duration::from_secs(3600);
const FIRST_SURVEY_INTERVAL: Duration = Duration::from_secs(2);
/// A survey reads every manifest, and a busy shard adds many. So one that has taken long is followed by a longer rest.
const LONG_SURVEY: Duration = Duration::from_secs(10);
const REST_PER_SURVEY: u32 = 200;
/// A change among this many of the newest calls for a survey at once.
const WATCHED_MANIFESTS: usize = 64;

impl Upkeep {
    async fn is_steward(&self) -> Result<bool> {
        let (server, _) = self.origin.connect().await?;
        Ok(server.cluster.is_none_or(|it| it.cluster_slots.iter().next().is_some_and(|first| it.slots.contains(first))))
    }

    pub(super) async fn survey_history(&self) {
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
                let manifests = self.newest_manifests(&history).await?;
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

    /// Their names.
    async fn newest_manifests(&self, history: &str) -> Result<Vec<String>> {
        let folder = layout::manifests(history);
        let mut listing = Backwards::new(&self.archive.store, folder, layout::JSON_SUFFIX, None).await?;
        let mut names = Vec::new();
        while names.len() < WATCHED_MANIFESTS
            && let Some((_, name)) = listing.next().await?
        {
            names.push(name);
        }
        Ok(names)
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

    pub(super) async fn verify_history(&self) {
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
