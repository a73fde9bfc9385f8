//! A RedisBackup, which is one Job that takes a snapshot of every shard.

use std::time::Duration;

use k8s_openapi::api::batch::v1::Job;
use russet_api::{AVAILABLE, Phase, RedisBackup, holds};
use russet_plan::Outcome;

use super::{
    Namespace, Operator, jobs,
    object::Stored,
    operation::{self, Progress},
    render,
};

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
            Outcome::Succeeded(success) => {
                Progress::new(Phase::Completed, "the backup is stored").of(None, Some(&success.time))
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
