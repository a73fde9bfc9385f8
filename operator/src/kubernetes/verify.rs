//! A deployment's scheduled trial restore, which is a Job.

use k8s_openapi::api::batch::v1::Job;
use russet_api::{ARCHIVING, Deployment, Finding, VERIFIED, condition, holds};
use russet_archive::{Schedule, Time};
use russet_plan::Outcome;

use super::{
    Namespace, jobs,
    object::{Stored, annotation},
    render,
};

/// An annotation on the verifying Job: when it came due.
const DUE: &str = "russet.dev/due";

/// One Job stays until the next is due, and the condition keeps the last result while that one runs.
/// A Job that cannot be run is a failed trial, and holds up nothing else.
pub async fn verify(namespace: &Namespace, deployment: &Deployment) -> Option<Finding> {
    let outcome = tend_job(namespace, deployment).await;
    outcome.unwrap_or_else(|error| Some(finding(false, format!("cannot run the trial restore: {error:#}"))))
}

fn finding(holds: bool, message: String) -> Finding {
    Finding::new(VERIFIED, holds, if holds { "Restored" } else { "VerifyFailed" }, message)
}

async fn tend_job(namespace: &Namespace, deployment: &Deployment) -> anyhow::Result<Option<Finding>> {
    let Some(policy) = &deployment.spec.backup else { return Ok(None) };
    let Some(schedule) = policy.verify_schedule.as_ref().and_then(|text| text.parse::<Schedule>().ok()) else {
        return Ok(None);
    };
    let earlier =
        condition(&deployment.status.conditions, VERIFIED).map(|it| finding(it.status == "True", it.message.clone()));
    // Nothing is due from before there was anything to restore.
    let since = deployment.metadata.creation_timestamp.as_ref().map_or(0, |time| time.0.as_millisecond() as u64);
    let due = schedule.last_due(Time::now()).filter(|due| due.0 > since).map(|due| due.to_string());
    let is_archived = earlier.is_some() || holds(&deployment.status.conditions, ARCHIVING);
    let may_start = is_archived && !deployment.is_paused();
    let (Some(due), Some(history), true) = (due, &deployment.status.deployment_id, may_start) else {
        return Ok(earlier);
    };

    let Some(job) = jobs::observe(namespace, &render::verify_job_name(deployment), &deployment.metadata).await? else {
        let mut job = render::verify_job(deployment, &policy.destination, history)?;
        job["metadata"]["annotations"] = serde_json::json!({DUE: due});
        return namespace.create(&Job::resource(), job).await.map(|_| earlier);
    };
    let found = match job.outcome {
        Outcome::Running => return Ok(earlier),
        Outcome::Stalled(cause) | Outcome::Failed(cause) => finding(false, cause),
        Outcome::Succeeded { time, .. } => {
            finding(true, format!("{} keys were restored as of {time}", job.summary.keys.unwrap_or_default()))
        }
    };
    if annotation(&job.metadata, DUE) != Some(&due) {
        namespace.delete(&Job::resource(), &job.metadata).await?;
    }
    Ok(Some(found))
}
