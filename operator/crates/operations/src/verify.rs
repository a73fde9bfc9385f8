//! A deployment's scheduled trial restore, which is a Job.
//!
//! One Job stays until the next is due, and the condition keeps the last result while that one runs.

use russet_api::{ARCHIVING, Deployment, Finding, VERIFIED, condition, counted, holds};
use russet_protocol::job::VerifyResult;

use crate::job::JobState;

#[derive(Clone, Debug)]
pub struct Trial {
    pub state: JobState<VerifyResult>,
    /// When it came due.
    pub due: Option<String>,
}

#[derive(Debug, PartialEq)]
pub enum Step<'a> {
    StartJob {
        archive: &'a str,
        history: &'a str,
        due: &'a str,
    },
    /// Make room for the next.
    DropJob,
}

#[derive(Debug, Default, PartialEq)]
pub struct Plan<'a> {
    pub step: Option<Step<'a>>,
    /// The condition Verified.
    pub finding: Option<Finding>,
}

/// `due` is when a trial last came due. `trial` is the Job, or why it cannot be read.
pub fn plan<'a>(deployment: &'a Deployment, due: Option<&'a str>, trial: Result<Option<Trial>, String>) -> Plan<'a> {
    let Some(policy) = deployment.spec.backup.as_ref().filter(|policy| policy.verify_schedule.is_some()) else {
        return Plan::default();
    };
    let conditions = &deployment.status.conditions;
    let earlier = condition(conditions, VERIFIED).map(|it| finding(it.status == "True", it.message.clone()));
    let report = |finding| Plan { step: None, finding };
    let Some((due, history)) = due.zip(deployment.status.deployment_id.as_deref()) else { return report(earlier) };
    let is_archived = earlier.is_some() || holds(conditions, ARCHIVING);
    if !is_archived || deployment.is_paused() {
        return report(earlier);
    }
    let trial = match trial {
        Ok(Some(trial)) => trial,
        Ok(None) => {
            let start = Step::StartJob { archive: &policy.destination, history, due };
            return Plan { step: Some(start), finding: earlier };
        }
        Err(cause) => return report(Some(cannot_run(&cause))),
    };
    let result = match trial.state {
        JobState::Running => return report(earlier),
        JobState::Stalled(cause) => finding(false, cause),
        JobState::Failed(failure) => finding(false, failure.error),
        JobState::Succeeded(VerifyResult { keys, time, .. }) => {
            finding(true, format!("restored {} as of {time}", counted(keys, "key")))
        }
    };
    let step = if trial.due.as_deref() == Some(due) { None } else { Some(Step::DropJob) };
    Plan { step, finding: Some(result) }
}

/// A Job that cannot be run is a failed trial, and holds up nothing else.
pub fn cannot_run(cause: &str) -> Finding {
    finding(false, format!("cannot run the trial restore: {cause}"))
}

fn finding(holds: bool, message: String) -> Finding {
    Finding::new(VERIFIED, holds, if holds { "Restored" } else { "VerifyFailed" }, message)
}
