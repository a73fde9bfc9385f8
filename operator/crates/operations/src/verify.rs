//! A deployment's scheduled trial restores: a Job for each of its archives, one at a time.
//!
//! Each Job stays until the next is due, and the condition keeps the last result while that one runs.

use russet_api::{ARCHIVING, BackupTarget, Deployment, Finding, VERIFIED, condition, counted, holds};
use russet_protocol::job::VerifyResult;

use crate::job::JobState;

#[derive(Clone, Debug)]
pub struct Trial {
    pub state: JobState<VerifyResult>,
    /// When it came due.
    pub due: Option<String>,
}

/// A target's Job, or why it cannot be read.
pub type Observed = (BackupTarget, Result<Option<Trial>, String>);

/// When a trial last came due.
#[derive(Clone, Copy)]
pub struct Due<'a> {
    pub time: &'a str,
    /// A deployment's first trial waits for the next time otherwise, so that a new operator does not begin them all.
    pub may_be_first: bool,
}

#[derive(Debug, PartialEq)]
pub enum Step<'a> {
    StartJob {
        target: &'a BackupTarget,
        history: &'a str,
        due: &'a str,
    },
    /// Make room for the next.
    DropJob {
        target: &'a BackupTarget,
    },
}

#[derive(Debug, Default, PartialEq)]
pub struct Plan<'a> {
    pub step: Option<Step<'a>>,
    /// The condition Verified.
    pub finding: Option<Finding>,
}

pub fn plan<'a>(deployment: &'a Deployment, due: Option<Due<'a>>, observed: &'a [Observed]) -> Plan<'a> {
    if !deployment.spec.backup.as_ref().is_some_and(|policy| policy.verifies()) {
        return Plan::default();
    }
    let conditions = &deployment.status.conditions;
    let earlier = condition(conditions, VERIFIED).map(|it| finding(it.status == "True", it.message.clone()));
    let unchanged = Plan { step: None, finding: earlier.clone() };
    let Some((due, history)) = due.zip(deployment.status.deployment_id.as_deref()) else { return unchanged };
    let has_begun = earlier.is_some() || observed.iter().any(|(_, trial)| matches!(trial, Ok(Some(_))));
    let may_begin = due.may_be_first && holds(conditions, ARCHIVING);
    if !(has_begun || may_begin) || deployment.is_paused() {
        return unchanged;
    }

    let is_one_running = observed.iter().any(|(_, it)| matches!(it, Ok(Some(Trial { state: JobState::Running, .. }))));
    let mut steps = Vec::new();
    let mut results = Vec::new();
    for (target, trial) in observed {
        match trial {
            // A mirror that has just been added holds nothing yet.
            Ok(None) if target.is_mirror() && !is_streamed_to(deployment, target) => continue,
            Ok(None) if !is_one_running => steps.push(Step::StartJob { target, history, due: due.time }),
            Ok(Some(Trial { state: JobState::Running, .. })) => {}
            Ok(Some(trial)) if trial.due.as_deref() != Some(due.time) => steps.push(Step::DropJob { target }),
            _ => {}
        }
        results.push(result_of(target, trial));
    }
    Plan { step: steps.into_iter().next(), finding: summarize(results).or(earlier) }
}

fn is_streamed_to(deployment: &Deployment, mirror: &BackupTarget) -> bool {
    deployment.status.mirrors.iter().any(|it| it.destination == mirror.destination && it.problem.is_none())
}

/// `None` until its Job has one.
fn result_of(target: &BackupTarget, trial: &Result<Option<Trial>, String>) -> Option<Finding> {
    let mut result = match trial.as_ref().map(|trial| trial.as_ref().map(|trial| &trial.state)) {
        Ok(None | Some(JobState::Running)) => return None,
        Ok(Some(JobState::Stalled(cause))) => finding(false, cause.clone()),
        Ok(Some(JobState::Failed(failure))) => finding(false, failure.error.clone()),
        Ok(Some(JobState::Succeeded(VerifyResult { keys, time, .. }))) => {
            finding(true, format!("restored {} as of {time}", counted(*keys, "key")))
        }
        Err(cause) => cannot_run(cause),
    };
    if target.is_mirror() {
        result.message = format!("{}: {}", target.destination, result.message);
    }
    Some(result)
}

/// One failure decides. Success needs every result.
fn summarize(results: Vec<Option<Finding>>) -> Option<Finding> {
    if let Some(failure) = results.iter().flatten().find(|result| !result.holds) {
        return Some(failure.clone());
    }
    let messages: Vec<String> = results.into_iter().map(|result| Some(result?.message)).collect::<Option<_>>()?;
    (!messages.is_empty()).then(|| finding(true, messages.join("; ")))
}

/// A Job that cannot be run is a failed trial, and holds up nothing else.
pub fn cannot_run(cause: &str) -> Finding {
    finding(false, format!("cannot run the trial restore: {cause}"))
}

fn finding(holds: bool, message: String) -> Finding {
    Finding::new(VERIFIED, holds, if holds { "Restored" } else { "VerifyFailed" }, message)
}
