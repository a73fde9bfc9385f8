//! The first part of every RedisRestore: a Job that changes nothing finds the exact moment and history.

use russet_api::{Deployment, Phase, RestoreFrom, RestoreSpec};
use russet_protocol::job::RestoreResult;
use serde_json::Value;

use crate::{job::JobState, progress::Progress};

pub struct Observed {
    pub job: Option<JobState<RestoreResult>>,
    /// The deployment that `spec.source` names.
    pub source: Option<Deployment>,
}

#[derive(Debug, PartialEq)]
pub struct StartDryRun {
    pub from: RestoreFrom,
    /// For its pod.
    pub overrides: Option<Value>,
}

pub(crate) enum Stage<'a> {
    Start(StartDryRun, Progress),
    Waiting(Progress),
    Failed(String),
    /// The request, as every later Job is to be given it.
    Pinned(RestoreFrom, &'a RestoreResult),
}

pub(crate) fn stage<'a>(spec: &RestoreSpec, observed: &'a Observed) -> Stage<'a> {
    if let Err(invalid) = spec.validate() {
        return Stage::Failed(invalid.to_string());
    }
    let source = observed.source.as_ref();
    let Some(from) = request(spec, source) else {
        let problem = "the source does not exist, or has no spec.backup; give the archive's s3:// URL instead";
        return Stage::Failed(problem.into());
    };
    let reading = Progress::new(Phase::Pending, format!("reading the archive {}", from.source));
    match &observed.job {
        None => {
            let overrides = spec.pod_template.clone().or_else(|| source?.spec.pod_template.clone());
            Stage::Start(StartDryRun { from, overrides }, reading)
        }
        Some(JobState::Running) => Stage::Waiting(reading),
        Some(JobState::Stalled(cause)) => Stage::Waiting(Progress::new(Phase::Pending, cause)),
        Some(JobState::Failed(failure)) => Stage::Failed(failure.error.clone()),
        Some(JobState::Succeeded(found)) => {
            Stage::Pinned(from.pinned(found.time.clone(), found.deployment_id.clone()), found)
        }
    }
}

fn request(spec: &RestoreSpec, source: Option<&Deployment>) -> Option<RestoreFrom> {
    let policy = source.and_then(|source| source.spec.backup.as_ref());
    Some(RestoreFrom {
        source: spec.archive.clone().or_else(|| Some(policy?.destination.clone()))?,
        time: spec.time.clone(),
        choice: spec.choice.clone(),
        deployment_id: spec.deployment_id.clone().or_else(|| source?.status.deployment_id.clone()),
        s3: spec.s3.clone().or_else(|| policy?.s3.clone()),
    })
}
