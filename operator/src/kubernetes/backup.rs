//! A RedisBackup, which is one Job that takes a snapshot of every shard; and a deployment's scheduled verification.

use std::time::Duration;

use k8s_openapi::api::batch::v1::Job;
use russet_api::{AVAILABLE, Deployment, Finding, Phase, RedisBackup, VERIFIED, condition, holds};
use russet_archive::{Schedule, Time};
use russet_plan::Outcome;

use super::{
    Namespace, Operator, jobs,
    object::{Stored, annotation},
    operation::{self, Progress},
    render, restore,
};

/// An annotation on the verifying Job: when it came due.
const DUE: &str = "russet.dev/due";

pub async fn pass(operator: &Operator, namespace: &Namespace, name: &str) -> anyhow::Result<Option<Duration>> {
    let Some(backup) = namespace.get::<RedisBackup>(name).await? else { return Ok(None) };
    let status = backup.status.clone().unwrap_or_default();
    if status.phase.is_final() || backup.metadata.deletion_timestamp.is_some() {
        return Ok(None);
    }
    let progress = advance(namespace, &backup).await;
    operation::report(operator, namespace, &backup, &status, progress).await
}

async fn advance(namespace: &Namespace, backup: &RedisBackup) -> anyhow::Result<Progress> {
    let running = || Progress::new(Phase::Running, "taking a snapshot of every shard");
    if let Some(job) = jobs::observe(namespace, &render::operation_job_name(&backup.metadata), &backup.metadata).await?
    {
        return Ok(match job.outcome {
            Outcome::Running => running(),
            Outcome::Stalled(cause) => Progress::new(Phase::Running, cause),
            Outcome::Failed(cause) => Progress::new(Phase::Failed, cause),
            Outcome::Succeeded { time, .. } => {
                Progress::new(Phase::Completed, "the backup is stored").of(None, Some(&time))
            }
        });
    }
    let reference = &backup.spec.source;
    let Some(source) = namespace.deployment(reference).await? else {
        return Ok(Progress::new(Phase::Pending, format!("waiting for {reference}, which does not exist")));
    };
    let policy = source.spec.backup.as_ref();
    let Some(archive) = backup.spec.destination.as_ref().or(policy.map(|policy| &policy.destination)) else {
        return Ok(Progress::new(
            Phase::Failed,
            format!("no destination is given, and {reference} has no spec.backup"),
        ));
    };
    if !holds(&source.status.conditions, AVAILABLE) {
        return Ok(Progress::new(Phase::Pending, format!("waiting for {reference} to be Available")));
    }
    let s3 = backup.spec.s3.as_ref().or(policy.and_then(|policy| policy.s3.as_ref()));
    namespace.create(&Job::resource(), render::backup_job(backup, &source, archive, s3)?).await?;
    Ok(running().of(Some(archive), None))
}

/// What a deployment's conditions must say of its archive, beyond what its agents report.
pub async fn findings(namespace: &Namespace, deployment: &Deployment) -> anyhow::Result<Vec<Finding>> {
    let (verified, overwritten) =
        (verify(namespace, deployment).await?, restore::unfinished(namespace, deployment).await?);
    Ok(verified.into_iter().chain(overwritten).collect())
}

/// One Job stays until the next is due, and the condition keeps the last result while that one runs.
async fn verify(namespace: &Namespace, deployment: &Deployment) -> anyhow::Result<Option<Finding>> {
    let Some(policy) = &deployment.spec.backup else { return Ok(None) };
    let Some(schedule) = policy.verify_schedule.as_ref().and_then(|text| text.parse::<Schedule>().ok()) else {
        return Ok(None);
    };
    let finding = |holds: bool, message: String| {
        Finding::new(VERIFIED, holds, if holds { "Restored" } else { "VerifyFailed" }, message)
    };
    let earlier =
        condition(&deployment.status.conditions, VERIFIED).map(|it| finding(it.status == "True", it.message.clone()));
    // Nothing is due from before there was anything to restore.
    let since = deployment.metadata.creation_timestamp.as_ref().map_or(0, |time| time.0.as_millisecond() as u64);
    let due = schedule.last_due(Time::now()).filter(|due| due.0 > since).map(|due| due.to_string());
    let is_archived = earlier.is_some() || holds(&deployment.status.conditions, russet_api::ARCHIVING);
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
