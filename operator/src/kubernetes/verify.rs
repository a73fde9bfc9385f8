//! A deployment's scheduled trial restore, which is a Job.

use k8s_openapi::api::batch::v1::Job;
use russet_api::{ARCHIVING, Deployment, Finding, VERIFIED, condition, counted, holds};
use russet_archive::{Schedule, Time};
use russet_plan::Outcome;

use super::{
    Namespace, jobs,
    object::{Stored, annotation},
    render,
};

/// An annotation on the verifying Job: when it came due.
const DUE: &str = "russet.dev/due";

pub struct Trial {
    pub finding: Option<Finding>,
    /// One is due, and has no result yet.
    pub is_pending: bool,
}

/// One Job stays until the next is due, and the condition keeps the last result while that one runs.
/// A Job that cannot be run is a failed trial, and holds up nothing else.
pub async fn verify(namespace: &Namespace, deployment: &Deployment) -> Trial {
    let outcome = tend_job(namespace, deployment).await;
    outcome.unwrap_or_else(|error| pending(Some(finding(false, format!("cannot run the trial restore: {error:#}")))))
}

/// Nothing is due from before there was anything to restore.
pub fn last_due(deployment: &Deployment) -> Option<String> {
    let schedule: Schedule = deployment.spec.backup.as_ref()?.verify_schedule.as_ref()?.parse().ok()?;
    let since = deployment.metadata.creation_timestamp.as_ref().map_or(0, |time| time.0.as_millisecond() as u64);
    schedule.last_due(Time::now()).filter(|due| due.0 > since).map(|due| due.to_string())
}

fn finding(holds: bool, message: String) -> Finding {
    Finding::new(VERIFIED, holds, if holds { "Restored" } else { "VerifyFailed" }, message)
}

fn pending(finding: Option<Finding>) -> Trial {
    Trial { finding, is_pending: true }
}

fn settled(finding: Option<Finding>) -> Trial {
    Trial { finding, is_pending: false }
}

async fn tend_job(namespace: &Namespace, deployment: &Deployment) -> anyhow::Result<Trial> {
    let Some(policy) = deployment.spec.backup.as_ref().filter(|policy| policy.verify_schedule.is_some()) else {
        return Ok(settled(None));
    };
    let earlier =
        condition(&deployment.status.conditions, VERIFIED).map(|it| finding(it.status == "True", it.message.clone()));
    let (Some(due), Some(history)) = (last_due(deployment), &deployment.status.deployment_id) else {
        return Ok(settled(earlier));
    };
    let is_archived = earlier.is_some() || holds(&deployment.status.conditions, ARCHIVING);
    if !is_archived || deployment.is_paused() {
        return Ok(pending(earlier));
    }

    let Some(job) = jobs::observe(namespace, &render::verify_job_name(deployment), &deployment.metadata).await? else {
        let mut job = render::verify_job(deployment, &policy.destination, history)?;
        job["metadata"]["annotations"] = serde_json::json!({DUE: due});
        return namespace.create(&Job::resource(), job).await.map(|_| pending(earlier));
    };
    let trial = match job.outcome {
        Outcome::Running => return Ok(pending(earlier)),
        Outcome::Stalled(cause) => pending(Some(finding(false, cause))),
        Outcome::Failed(cause) => settled(Some(finding(false, cause))),
        Outcome::Succeeded(success) => {
            let keys = counted(job.summary.keys.unwrap_or_default(), "key");
            settled(Some(finding(true, format!("restored {keys} as of {}", success.time))))
        }
    };
    if annotation(&job.metadata, DUE) != Some(&due) {
        namespace.delete(&Job::resource(), &job.metadata).await?;
    }
    Ok(trial)
}
