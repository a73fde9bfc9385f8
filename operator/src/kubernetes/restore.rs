//! A RedisRestore: a Job finds the exact moment, and then `recreate` makes a deployment or `in_place` fills one.

use std::{ops::ControlFlow, time::Duration};

use k8s_openapi::api::batch::v1::Job;
use russet_api::{Deployment, Phase, RedisRestore, RestoreFrom, RestoreSpec};
use russet_plan::Outcome;

use super::{
    Namespace, Operator, in_place, jobs,
    object::Stored,
    operation::{self, Progress},
    recreate, render,
};

/// What a dry run found.
pub struct Pin {
    pub from: RestoreFrom,
    pub job: jobs::Observed,
    pub source: Option<Deployment>,
}

pub async fn pass(operator: &Operator, namespace: &Namespace, name: &str) -> anyhow::Result<Option<Duration>> {
    let Some(restore) = namespace.get::<RedisRestore>(name).await? else { return Ok(None) };
    let status = restore.status.clone().unwrap_or_default();
    if status.phase.is_final() || restore.metadata.deletion_timestamp.is_some() {
        return Ok(None);
    }
    let into = &restore.spec.into;
    let progress = match namespace.deployment(into).await? {
        Some(made) if recreate::has_made(&restore, &made) => recreate::follow(namespace, &restore, &made).await,
        Some(live) if restore.spec.overwrite || !restore.spec.keys.is_empty() => {
            in_place::advance(operator, namespace, &restore, &live).await
        }
        Some(_) => Ok(Progress::failed(format!(
            "{into} exists; give a new name, or confirm with overwrite that its data is to go"
        ))),
        None if !restore.spec.keys.is_empty() => {
            Ok(Progress::failed(format!("keys go into a live deployment, and {into} does not exist")))
        }
        None if status.phase == Phase::Running => Ok(Progress::failed(format!("{into} was deleted"))),
        None => recreate::start(operator, namespace, &restore).await,
    };
    let next = operation::report(operator, namespace, &restore, &status, progress).await;
    operator.memos.mark_stale(&(namespace.name.clone(), into.clone()));
    next
}

/// Runs a dry run, and goes on once it has ended well.
pub async fn pin(
    operator: &Operator,
    namespace: &Namespace,
    restore: &RedisRestore,
    needs_spec: bool,
) -> anyhow::Result<ControlFlow<Progress, Pin>> {
    let spec = &restore.spec;
    if let Err(invalid) = spec.validate() {
        return Ok(ControlFlow::Break(Progress::failed(invalid.to_string())));
    }
    let source = match &spec.source {
        Some(reference) => namespace.deployment(reference).await?,
        None => None,
    };
    let Some(request) = request(spec, source.as_ref()) else {
        let problem = "the source does not exist, or has no spec.backup; give the archive's s3:// URL instead";
        return Ok(ControlFlow::Break(Progress::failed(problem)));
    };
    let reading = Progress::new(Phase::Pending, format!("reading the archive {}", request.source));
    let Some(job) = jobs::observe(namespace, &render::operation_job_name(&restore.metadata), &restore.metadata).await?
    else {
        let overrides = spec.pod_template.as_ref().or(source.as_ref().and_then(|it| it.spec.pod_template.as_ref()));
        let job = render::dry_run_job(restore, &operator.image, &request, overrides, needs_spec)?;
        namespace.create(&Job::resource(), job).await?;
        return Ok(ControlFlow::Break(reading));
    };
    Ok(match job.outcome.clone() {
        Outcome::Running => ControlFlow::Break(reading),
        Outcome::Stalled(cause) => ControlFlow::Break(Progress::new(Phase::Pending, cause)),
        Outcome::Failed(cause) => ControlFlow::Break(Progress::failed(cause)),
        Outcome::Succeeded(found) => {
            ControlFlow::Continue(Pin { from: request.pinned(found.time, found.deployment_id), job, source })
        }
    })
}

fn request(spec: &RestoreSpec, source: Option<&Deployment>) -> Option<RestoreFrom> {
    let policy = source.and_then(|source| source.spec.backup.as_ref());
    Some(RestoreFrom {
        source: spec.archive.clone().or(policy.map(|policy| policy.destination.clone()))?,
        time: spec.time.clone(),
        choice: spec.choice.clone(),
        deployment_id: spec.deployment_id.clone().or(source.and_then(|source| source.status.deployment_id.clone())),
        s3: spec.s3.clone().or(policy.and_then(|policy| policy.s3.clone())),
    })
}
