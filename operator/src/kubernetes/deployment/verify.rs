//! Observes and acts for a deployment's scheduled trial restores.

use std::{collections::BTreeMap, time::Duration};

use k8s_openapi::api::batch::v1::Job;
use kube::core::ObjectMeta;
use russet_api::{Deployment, Finding};
use russet_archive::{Schedule, Time, verification_due};
use russet_operations::verify::{Due, Step, Trial, cannot_run, plan};

use crate::kubernetes::{
    jobs,
    object::annotation,
    render,
    view::{NeedsLiveView, View, unless_stale},
};

/// With no schedule, a deployment's first trial begins only this soon after it came due.
const FIRST_TRIAL_WITHIN: Duration = Duration::from_secs(3600);

/// By the number of the backup target. A Job stays until the next is due, and its pod need be read only once.
#[derive(Default)]
pub struct EndedTrials(BTreeMap<usize, EndedTrial>);

struct EndedTrial {
    job_version: Option<String>,
    trial: Trial,
}

/// Gives the condition Verified, where there is one.
pub async fn verify(
    view: &View<'_>,
    deployment: &Deployment,
    ended: &mut EndedTrials,
) -> Result<Option<Finding>, NeedsLiveView> {
    let due = last_due(deployment, Time::now());
    let targets = if due.is_some() { deployment.spec.backup_targets() } else { Vec::new() };
    let mut jobs = BTreeMap::new();
    let mut observed = Vec::new();
    for target in targets {
        let trial = match observe(view, deployment, target.number, ended).await {
            Ok(Some((job, trial))) => {
                jobs.insert(target.number, job);
                Ok(Some(trial))
            }
            Ok(None) => Ok(None),
            Err(error) => Err(format!("{error:#}")),
        };
        observed.push((target, trial));
    }
    let due = due.as_ref().map(|(time, may_be_first)| Due { time, may_be_first: *may_be_first });
    let plan = plan(deployment, due, &observed);
    if let Some(step) = plan.step
        && let Err(error) = unless_stale(take(view, deployment, step, &jobs).await)?
    {
        return Ok(Some(cannot_run(&format!("{error:#}"))));
    }
    Ok(plan.finding)
}

/// Also whether that may be the deployment's first trial. Nothing is due from before there was anything to restore.
fn last_due(deployment: &Deployment, now: Time) -> Option<(String, bool)> {
    let policy = deployment.spec.backup.as_ref().filter(|policy| policy.verifies())?;
    let schedule: Option<Schedule> = policy.verify_schedule.as_deref().map(str::parse).transpose().ok()?;
    let since = deployment.metadata.creation_timestamp.as_ref().map_or(0, |time| time.0.as_millisecond() as u64);
    let due = verification_due(schedule.as_ref(), deployment.status.deployment_id.as_ref()?, now)?;
    (due.0 > since).then(|| (due.to_string(), schedule.is_some() || now.since(due) < FIRST_TRIAL_WITHIN))
}

async fn observe(
    view: &View<'_>,
    deployment: &Deployment,
    target: usize,
    EndedTrials(ended): &mut EndedTrials,
) -> anyhow::Result<Option<(ObjectMeta, Trial)>> {
    let Some(job) = jobs::find(view, &render::verify_job_name(deployment, target), &deployment.metadata).await? else {
        return Ok(None);
    };
    let job_version = job.metadata.resource_version.clone();
    if let Some(ended) = ended.get(&target).filter(|ended| ended.job_version == job_version) {
        return Ok(Some((job.metadata, ended.trial.clone())));
    }
    let state = jobs::state(view.namespace(), &job).await?;
    let trial = Trial { state, due: annotation(&job.metadata, render::DUE).map(Into::into) };
    if trial.state.has_ended() {
        ended.insert(target, EndedTrial { job_version, trial: trial.clone() });
    }
    Ok(Some((job.metadata, trial)))
}

async fn take(
    view: &View<'_>,
    deployment: &Deployment,
    step: Step<'_>,
    jobs: &BTreeMap<usize, ObjectMeta>,
) -> anyhow::Result<()> {
    match step {
        Step::StartJob { target, history, due } => {
            view.create(&render::verify_job(deployment, target, history, due)?).await.map(drop)
        }
        Step::DropJob { target } => match jobs.get(&target.number) {
            Some(job) => view.delete::<Job>(job).await,
            None => Ok(()),
        },
    }
}
