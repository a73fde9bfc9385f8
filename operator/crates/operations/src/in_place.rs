//! A RedisRestore into a deployment that exists: a Job writes the keys into it.
//!
//! A Job is created suspended, counted in the status, and only then released. So one that is counted and cannot be
//! found may have run, and one that is not counted has not.

use russet_api::{AVAILABLE, Deployment, Finding, Phase, READY, RedisRestore, RestoreFrom, TargetState, holds};
use russet_plan::reason;
use russet_protocol::job::{self as wire, Failure, RestoreResult};

use crate::{
    dry_run::{self, Stage, StartDryRun},
    job::{JobState, describe},
    progress::{Decision, Progress},
    restore::{has_made, phase},
};

const MAX_ATTEMPTS: u8 = 5;
/// Times the count of attempts so far.
const PAUSE_SECONDS: i64 = 5;

pub struct Observed {
    pub dry_run: dry_run::Observed,
    /// The Job of the last attempt that the status counts.
    pub counted: Option<Attempt>,
    /// The Job of the attempt after that exists.
    pub has_uncounted: bool,
    /// Every RedisRestore that names the same deployment.
    pub restores: Vec<RedisRestore>,
}

pub struct Attempt {
    pub state: JobState<RestoreResult>,
    /// It was created suspended, and its spec has not changed since.
    pub is_unreleased: bool,
    pub seconds_since_end: Option<i64>,
}

#[derive(Debug, PartialEq)]
pub enum Step {
    StartDryRun(StartDryRun),
    /// Create this attempt's Job, suspended.
    StartAttempt {
        attempt: u8,
        from: RestoreFrom,
    },
    /// Let the counted attempt's Job run.
    Release,
}

pub fn counted_attempts(restore: &RedisRestore) -> u8 {
    restore.status.as_ref().and_then(|status| status.attempts).unwrap_or(0)
}

pub fn next_attempt(restore: &RedisRestore) -> u8 {
    counted_attempts(restore).saturating_add(1)
}

pub fn plan(restore: &RedisRestore, into: &Deployment, observed: &Observed) -> Decision<Step> {
    let counted = counted_attempts(restore);
    let running = Progress::new(Phase::Running, format!("restoring into {}", into.reference()));
    if observed.has_uncounted {
        return Decision::report(Progress { attempts: Some(next_attempt(restore)), ..running });
    }
    if counted == 0 {
        return begin(restore, into, observed);
    }
    let Some(attempt) = &observed.counted else {
        return Decision::report(failed("its Job was deleted", TargetState::Unknown, into));
    };
    if attempt.is_unreleased {
        return Decision::take(Step::Release, running);
    }
    let progress = match &attempt.state {
        JobState::Running => running,
        JobState::Stalled(cause) => Progress::new(Phase::Running, cause),
        JobState::Succeeded(result) => {
            Progress { time: Some(result.time.clone()), ..Progress::new(Phase::Completed, describe(result)) }
        }
        JobState::Failed(failure) if may_retry(failure, counted) => {
            let pause = PAUSE_SECONDS * i64::from(counted);
            if attempt.seconds_since_end.is_none_or(|waited| waited >= pause) {
                return begin(restore, into, observed);
            }
            Progress::new(Phase::Running, format!("{}; nothing has changed, and it is tried again", failure.error))
        }
        JobState::Failed(failure) => failed(&failure.error, target_state(failure), into),
    };
    Decision::report(progress)
}

fn begin(restore: &RedisRestore, into: &Deployment, observed: &Observed) -> Decision<Step> {
    let phase = phase(restore);
    let waiting = |what: String| Decision::report(Progress::new(phase, format!("waiting for {what}")));
    let mut from = match dry_run::stage(&restore.spec, &observed.dry_run) {
        Stage::Start(start, progress) => {
            return Decision::take(Step::StartDryRun(start), Progress { phase, ..progress });
        }
        Stage::Waiting(progress) => return Decision::report(Progress { phase, ..progress }),
        Stage::Failed(cause) => return Decision::report(failed(&cause, TargetState::Untouched, into)),
        Stage::Pinned(from, _) => from,
    };
    // Every attempt means the same moment by "10m ago". With no time, the Job takes all writes up to its own start.
    let first_time = restore.status.as_ref().and_then(|status| status.time.clone());
    from.time = from.time.map(|time| first_time.unwrap_or(time));
    if let Some(other) = writers(&observed.restores, into).find(|other| goes_first(other, restore)) {
        return waiting(title(other));
    }
    if !holds(&into.status.conditions, AVAILABLE) {
        return waiting(format!("{} to be Available", into.reference()));
    }
    let attempt = next_attempt(restore);
    let progress = Progress {
        attempts: Some(attempt),
        archive: Some(from.source.clone()),
        time: from.time.clone(),
        ..Progress::new(Phase::Running, "starting its Job")
    };
    Decision::take(Step::StartAttempt { attempt, from }, progress)
}

fn may_retry(failure: &Failure, attempts: u8) -> bool {
    failure.target == wire::TargetState::Untouched && failure.transient && attempts < MAX_ATTEMPTS
}

fn target_state(failure: &Failure) -> TargetState {
    match failure.target {
        wire::TargetState::Untouched => TargetState::Untouched,
        wire::TargetState::PutBack => TargetState::PutBack,
        wire::TargetState::Partial => TargetState::Partial,
        wire::TargetState::Unknown => TargetState::Unknown,
    }
}

fn failed(cause: &str, target: TargetState, into: &Deployment) -> Progress {
    let state = match target {
        TargetState::Untouched => "was not changed",
        TargetState::PutBack => "has its old data back",
        TargetState::Partial => "holds only part of the data",
        TargetState::Unknown => "may hold only part of the data",
    };
    Progress { target: Some(target), ..Progress::failed(format!("{cause}; {} {state}", into.reference())) }
}

/// The restores that write, or wrote, into this deployment while it served.
fn writers<'a>(restores: &'a [RedisRestore], deployment: &Deployment) -> impl Iterator<Item = &'a RedisRestore> {
    restores.iter().filter(|restore| {
        restore.spec.into == deployment.reference()
            && !has_made(restore, deployment)
            && restore.metadata.creation_timestamp >= deployment.metadata.creation_timestamp
    })
}

/// Restores into one deployment take turns, oldest first.
fn goes_first(other: &RedisRestore, restore: &RedisRestore) -> bool {
    let rank = |it: &RedisRestore| {
        let is_waiting = phase(it) != Phase::Running;
        (is_waiting, it.metadata.creation_timestamp.clone(), it.metadata.name.clone())
    };
    !phase(other).is_final() && rank(other) < rank(restore)
}

/// Keeps a deployment from being Ready while a restore writes to it, or has left it with part of the data.
pub fn unfinished(restores: &[RedisRestore], deployment: &Deployment) -> Option<Finding> {
    if let Some(running) = writers(restores, deployment).find(|restore| phase(restore) == Phase::Running) {
        return Some(Finding::new(READY, false, reason::RESTORING, format!("{} is writing the data", title(running))));
    }
    let replacements = writers(restores, deployment).filter(|restore| has_replaced_data(restore));
    let last = replacements.max_by_key(|restore| &restore.metadata.creation_timestamp)?;
    if phase(last) != Phase::Failed {
        return None;
    }
    let advice = "restore again, or delete it to accept that";
    let message = format!("{} failed, and may have left part of the data; {advice}", title(last));
    Some(Finding::new(READY, false, reason::RESTORE_FAILED, message))
}

fn has_replaced_data(restore: &RedisRestore) -> bool {
    let has_written = restore.status.as_ref().is_some_and(|status| match status.target {
        Some(TargetState::Untouched | TargetState::PutBack) => false,
        Some(TargetState::Partial | TargetState::Unknown) => true,
        None => status.time.is_some(),
    });
    restore.spec.overwrite && restore.spec.keys.is_empty() && has_written
}

fn title(restore: &RedisRestore) -> String {
    format!("redisrestore/{}", restore.metadata.name.as_deref().unwrap_or_default())
}
