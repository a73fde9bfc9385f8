//! One pass over a RedisBackup.

use std::time::Duration;

use russet_api::RedisBackup;
use russet_operations::{
    backup::{Observed, StartJob, plan},
    progress::Progress,
};

use super::report::report;
use crate::kubernetes::{context::Context, jobs, render, view::View};

pub async fn pass(context: &Context, view: &View<'_>, name: &str) -> anyhow::Result<Option<Duration>> {
    let Some(backup) = view.get::<RedisBackup>(name).await? else { return Ok(None) };
    let status = backup.status.clone().unwrap_or_default();
    if status.phase.is_final() || backup.metadata.deletion_timestamp.is_some() {
        return Ok(None);
    }
    let progress = advance(view, &backup).await;
    report(context, view, &backup, &status, progress).await
}

async fn advance(view: &View<'_>, backup: &RedisBackup) -> anyhow::Result<Progress> {
    let observed = observe(view, backup).await?;
    let decision = plan(&backup.spec, &observed);
    if let Some(StartJob { source, archive, s3 }) = decision.step {
        view.create(&render::backup_job(backup, source, archive, s3)?).await?;
    }
    Ok(decision.progress)
}

async fn observe(view: &View<'_>, backup: &RedisBackup) -> anyhow::Result<Observed> {
    let job = match jobs::find(view, &render::operation_job_name(&backup.metadata), &backup.metadata).await? {
        Some(job) => Some(jobs::state(view.namespace(), &job).await?),
        None => None,
    };
    Ok(Observed { job, source: view.deployment(&backup.spec.source).await? })
}
