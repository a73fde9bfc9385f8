//! Observes and acts for a deployment's scheduled trial restore.

use k8s_openapi::api::batch::v1::Job;
use kube::core::ObjectMeta;
use russet_api::{Deployment, Finding};
use russet_archive::{Schedule, Time};
use russet_operations::verify::{Step, Trial, cannot_run, plan};

use crate::kubernetes::{
    jobs,
    object::annotation,
    render,
    view::{NeedsLiveView, View, unless_stale},
};

/// Its Job stays until the next is due, and its pod need be read only once in that time.
pub struct EndedTrial {
    job_version: Option<String>,
    trial: Trial,
}

/// Gives the condition Verified, where there is one.
pub async fn verify(
    view: &View<'_>,
    deployment: &Deployment,
    ended: &mut Option<EndedTrial>,
) -> Result<Option<Finding>, NeedsLiveView> {
    let due = last_due(deployment);
    let observed = if due.is_some() { observe(view, deployment, ended).await } else { Ok(None) };
    let (job, trial) = match observed {
        Ok(Some((job, trial))) => (Some(job), Ok(Some(trial))),
        Ok(None) => (None, Ok(None)),
        Err(error) => (None, Err(format!("{error:#}"))),
    };
    let plan = plan(deployment, due.as_deref(), trial);
    if let Some(step) = plan.step
        && let Err(error) = unless_stale(take(view, deployment, step, job).await)?
    {
        return Ok(Some(cannot_run(&format!("{error:#}"))));
    }
    Ok(plan.finding)
}

/// Nothing is due from before there was anything to restore.
fn last_due(deployment: &Deployment) -> Option<String> {
    let schedule: Schedule = deployment.spec.backup.as_ref()?.verify_schedule.as_ref()?.parse().ok()?;
    let since = deployment.metadata.creation_timestamp.as_ref().map_or(0, |time| time.0.as_millisecond() as u64);
    schedule.last_due(Time::now()).filter(|due| due.0 > since).map(|due| due.to_string())
}

async fn observe(
    view: &View<'_>,
    deployment: &Deployment,
    ended: &mut Option<EndedTrial>,
) -> anyhow::Result<Option<(ObjectMeta, Trial)>> {
    let Some(job) = jobs::find(view, &render::verify_job_name(deployment), &deployment.metadata).await? else {
        return Ok(None);
    };
    let job_version = job.metadata.resource_version.clone();
    if let Some(ended) = ended
        && ended.job_version == job_version
    {
        return Ok(Some((job.metadata, ended.trial.clone())));
    }
    let state = jobs::state(view.namespace(), &job).await?;
    let trial = Trial { state, due: annotation(&job.metadata, render::DUE).map(Into::into) };
    if trial.state.has_ended() {
        *ended = Some(EndedTrial { job_version, trial: trial.clone() });
    }
    Ok(Some((job.metadata, trial)))
}

async fn take(view: &View<'_>, deployment: &Deployment, step: Step<'_>, job: Option<ObjectMeta>) -> anyhow::Result<()> {
    match (step, job) {
        (Step::StartJob { archive, history, due }, _) => {
            view.create(&render::verify_job(deployment, archive, history, due)?).await.map(drop)
        }
        (Step::DropJob, Some(job)) => view.delete::<Job>(&job).await,
        (Step::DropJob, None) => Ok(()),
    }
}
