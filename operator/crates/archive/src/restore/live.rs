//! A restore into a running server or cluster: check, hold the writers, back up, write, and put back on a failure.

use std::time::Duration;

use russet_client::Endpoint;
use tokio::time::{Instant, sleep};
use tokio_util::sync::CancellationToken;

use super::{
    Restored, Restorer,
    keys::{Action, Loader},
    stage::{KeyMatcher, Staged},
    target::{Mode, Target},
};
use crate::{Archive, Error, Origin, Result, TargetState, WritePosition, backup, error::shell_word};

/// Long enough for a failover or a restart.
const RETURN_PATIENCE: Duration = Duration::from_secs(60);
const RETRY_DELAY: Duration = Duration::from_secs(1);
const PUT_BACK_ATTEMPTS: u32 = 3;

pub struct Live<'a> {
    /// A server, or any node of a cluster.
    pub endpoint: &'a Endpoint,
    /// With one, what the target holds is backed up there and overwritten. Without, it must be empty; or, where only
    /// some keys are restored, it keeps those that it has.
    pub safety: Option<&'a Archive>,
    /// No time was named, so the user means the present.
    pub means_now: bool,
    pub skips: &'a [WritePosition],
    pub key_matches: KeyMatcher,
    /// Ends the restore as a failure would.
    pub stop: CancellationToken,
}

/// One restore into one target.
struct Run<'a> {
    restorer: &'a Restorer,
    live: &'a Live<'a>,
    mode: Mode,
    /// Names this restore's hold on the writers.
    token: String,
}

/// A target that has passed every check.
struct Checked {
    target: Target,
    /// The one that staged `new`.
    restorer: Restorer,
    new: Staged,
    can_hold: bool,
}

/// What the target held, and the arguments of the restore that gives that.
struct Safety {
    old: Staged,
    arguments: String,
}

impl Restorer {
    /// Does all that [`Self::into_server`] does before it touches the target.
    pub async fn check_server(&self, live: &Live<'_>) -> Result<()> {
        let run = Run::new(self, live);
        run.unless_stopped(run.check()).await.map(drop)
    }

    pub async fn into_server(&self, live: &Live<'_>) -> Result<Restored> {
        let run = Run::new(self, live);
        let mut checked = run.unless_stopped(run.check()).await?;
        let outcome = run.write(&mut checked).await;
        checked.target.release().await;
        outcome
    }
}

impl<'a> Run<'a> {
    fn new(restorer: &'a Restorer, live: &'a Live<'a>) -> Self {
        let mode = match (restorer.patterns.is_empty(), live.safety.is_some()) {
            (true, false) => Mode::Fill,
            (true, true) => Mode::ReplaceAll,
            (false, false) => Mode::AddKeys,
            (false, true) => Mode::ReplaceKeys,
        };
        let token = format!("{:016x}", getrandom::u64().unwrap_or_else(|_| std::process::id().into()));
        Self { restorer, live, mode, token }
    }

    async fn unless_stopped<T>(&self, work: impl Future<Output = Result<T>>) -> Result<T> {
        self.live.stop.run_until_cancelled(work).await.unwrap_or(Err(Error::Interrupted))
    }

    /// An undo of the target's own history must keep every write that it has acknowledged.
    fn catches_up(&self, target: &Target) -> bool {
        let is_undo = self.mode.overwrites() && self.live.means_now && !self.live.skips.is_empty();
        is_undo && self.restorer.is_history_of(&target.as_it_is())
    }

    async fn check(&self) -> Result<Checked> {
        let mut target = Target::survey(self.live.endpoint).await?;
        if self.mode == Mode::Fill {
            target.require_empty()?;
        }
        let hold_obstacle = target.hold_obstacle(&self.token).await?;
        if let Some(obstacle) = hold_obstacle.as_ref().filter(|_| self.mode.overwrites()) {
            let help = "allow that; or restore into an empty server, or with --to-rdb";
            return Err(Error::Usage(format!("{obstacle}, so writes could be lost\nhelp: {help}")));
        }
        let has_time = !self.restorer.plan.is_of_files();
        if self.mode.overwrites() && self.live.means_now && has_time && target.has_keys() && !self.catches_up(&target) {
            self.restorer.check_archive_is_current(&target.as_it_is()).await?;
        }
        let restorer = match self.live.skips.iter().map(|skip| skip.time).min() {
            Some(mistake) if self.catches_up(&target) => self.restorer.with_checkpoints(mistake).await?,
            _ => self.restorer.clone(),
        };
        let new = restorer.stage().await?;
        // The replay may have taken long.
        let mut target = Target::survey(self.live.endpoint).await?;
        target.check(&new.needs, self.mode).await?;
        Ok(Checked { target, restorer, new, can_hold: hold_obstacle.is_none() })
    }

    async fn write(&self, checked: &mut Checked) -> Result<Restored> {
        let Checked { target, restorer, new, can_hold } = checked;
        let staged_plan = restorer.plan.clone();
        if self.catches_up(target) {
            self.unless_stopped(restorer.keep_up_with(&target.as_it_is(), self.live.skips)).await?;
        }
        if *can_hold && self.mode != Mode::AddKeys {
            target.hold(&self.token).await?;
            tracing::info!("the writers of {} wait from now on", self.live.endpoint.address);
        }
        if self.mode == Mode::Fill {
            target.require_empty()?;
        }
        let mut caught_up_to = None;
        if self.catches_up(target) {
            let held = target.as_it_is();
            let catching_up = self.unless_stopped(restorer.caught_up(&staged_plan, &held, self.live.skips));
            if let Some(later) = target.while_held(catching_up).await? {
                *new = target.while_held(self.unless_stopped(later.stage())).await?;
                target.check_limits(&new.needs, self.mode).await?;
                caught_up_to = Some(later.plan.time());
            }
        }
        let safety = match self.live.safety {
            Some(archive) => Some(self.back_up(target, archive).await?),
            None => None,
        };
        let mut loader = Loader::new(target, self.live.stop.clone());
        let outcome = self.load(&mut loader, new).await;
        let Loader { kept, has_written, .. } = loader;
        match outcome {
            Ok(()) => {
                let mut restored = new.counts.clone();
                restored.keys = restored.keys.saturating_sub(kept.conflict_count);
                restored.add(kept);
                Ok(Restored { safety_backup: safety.map(|safety| safety.arguments), caught_up_to, ..restored })
            }
            Err(cause) if has_written => Err(self.recover(cause, target, new, safety.as_ref()).await),
            Err(cause) => Err(cause),
        }
    }

    async fn load(&self, loader: &mut Loader<'_>, data: &Staged) -> Result<()> {
        if self.mode == Mode::ReplaceAll {
            loader.flush_all().await?;
        }
        loader.load(&data.parts, if self.mode == Mode::AddKeys { Action::Add } else { Action::Replace }).await
    }

    async fn back_up(&self, target: &mut Target, archive: &Archive) -> Result<Safety> {
        let work = async {
            let (history, manifest) =
                backup(archive, &Origin::new(self.live.endpoint.clone(), None, None), None).await?;
            let old = self.restorer.stage_backup(archive, &history, &manifest, self.live.key_matches).await?;
            Ok(Safety { old, arguments: self.arguments_for(archive, &history, &manifest.id) })
        };
        let safety = target.while_held(self.unless_stopped(work)).await?;
        for primary in &mut target.primaries {
            if let Some(obstacle) = safety.old.needs.size_obstacle(&primary.limits(self.mode).await?) {
                let address = &primary.server.address;
                return Err(Error::Usage(format!(
                    "the data of {address} could not be put back after a failure: it {obstacle}"
                )));
            }
        }
        tracing::info!("what {} holds is in the safety backup {}", self.live.endpoint.address, safety.arguments);
        Ok(safety)
    }

    fn arguments_for(&self, archive: &Archive, history: &str, id: &str) -> String {
        let location = archive.location();
        let mut words = vec![location.as_str(), "--deployment-id", history, "--backup", id];
        words.extend(self.restorer.patterns.iter().flat_map(|pattern| ["--keys", pattern]));
        words.into_iter().map(shell_word).collect::<Vec<_>>().join(" ")
    }

    /// Puts the target back as it was, and gives the error that says whether that worked.
    async fn recover(&self, cause: Error, target: &mut Target, new: &Staged, safety: Option<&Safety>) -> Error {
        let unfinished = |state, outcome: String| Error::Unfinished { cause: Box::new(cause), state, outcome };
        let address = &self.live.endpoint.address;
        if self.mode == Mode::AddKeys {
            let outcome =
                format!("{address} has lost nothing, and may have some of the keys: run this again for the rest");
            return unfinished(TargetState::Partial, outcome);
        }
        tracing::warn!("the restore has failed, so {address} is being put back as it was");
        let mut later_writes = String::new();
        let mut outcome = Ok(());
        for _ in 0..PUT_BACK_ATTEMPTS {
            outcome = self.put_back(target, new, safety, &mut later_writes).await;
            if !outcome.as_ref().is_err_and(Error::is_transient) {
                break;
            }
        }
        match (outcome, safety) {
            (Ok(()), _) => {
                unfinished(TargetState::PutBack, format!("{address} holds what it held before{later_writes}"))
            }
            (Err(error), None) => unfinished(
                TargetState::Partial,
                format!("{address} may hold part of the data ({error}): run this again with --overwrite"),
            ),
            (Err(error), Some(Safety { arguments, .. })) => unfinished(
                TargetState::Partial,
                format!(
                    "{address} holds part of the data, and could not be put back ({error}){later_writes}\n\
                     help: this brings back what it held: russet restore {arguments} --into {} --overwrite",
                    shell_word(&self.live.endpoint.to_string())
                ),
            ),
        }
    }

    async fn put_back(
        &self,
        target: &mut Target,
        new: &Staged,
        safety: Option<&Safety>,
        later_writes: &mut String,
    ) -> Result<()> {
        let were_kept_out = self.hold_again(target).await?;
        match self.live.safety {
            _ if were_kept_out => {}
            Some(archive) => {
                let origin = Origin::new(self.live.endpoint.clone(), None, None);
                let (history, manifest) = target.while_held(backup(archive, &origin, None)).await?;
                let arguments = self.arguments_for(archive, &history, &manifest.id);
                *later_writes +=
                    &format!(". Clients could write for a time; what they left is in the backup {arguments}");
            }
            None => return Err(Error::Restore("other clients may have written to it".into())),
        }
        let limits = target.lend_memory().await?;
        let mut loader = Loader::new(target, CancellationToken::new());
        let outcome = async {
            if self.mode != Mode::ReplaceAll {
                loader.load(&new.parts, Action::Remove).await?;
            }
            match safety {
                Some(safety) => self.load(&mut loader, &safety.old).await,
                None => Ok(()),
            }
        };
        let outcome = outcome.await;
        outcome.and(target.set_memory_limits(&limits).await)
    }

    /// Connects anew. Returns whether the same servers have held their writers all along.
    async fn hold_again(&self, target: &mut Target) -> Result<bool> {
        let deadline = Instant::now() + RETURN_PATIENCE;
        let mut again = loop {
            match self.survey_from_any(target).await {
                Err(error) if error.is_transient() && Instant::now() < deadline => sleep(RETRY_DELAY).await,
                other => break other?,
            }
        };
        let held = again.hold(&self.token).await;
        let processes = |target: &Target| {
            let mut ids: Vec<_> = target.primaries.iter().map(|primary| primary.server.run_id.clone()).collect();
            ids.sort();
            ids
        };
        let is_unbroken = target.is_held() && processes(target) == processes(&again);
        if held.is_ok() {
            *target = again;
        }
        held.map(|()| is_unbroken)
    }

    async fn survey_from_any(&self, target: &Target) -> Result<Target> {
        let mut outcome = Target::survey(self.live.endpoint).await;
        for primary in &target.primaries {
            if outcome.is_err() && primary.server.cluster.is_some() {
                outcome = Target::survey(&primary.endpoint).await;
            }
        }
        outcome
    }
}
