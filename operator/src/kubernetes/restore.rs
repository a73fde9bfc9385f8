//! A RedisRestore: a Job finds the exact moment, and a new deployment then restores it through `spec.restoreFrom`.

use std::time::Duration;

use k8s_openapi::api::{batch::v1::Job, core::v1::PersistentVolumeClaim};
use russet_api::{
    API_VERSION, Deployment, Invalid, Phase, READY, RESTORED, RedisRestore, RestoreFrom, RestoreSpec, condition, holds,
};
use russet_plan::{Outcome, reason};
use serde_json::{Value, json};

use super::{
    Namespace, Operator, jobs,
    namespace::{Stored, annotation, name_of},
    operation::{self, Progress},
    render::{self, labels},
};

/// An annotation on a deployment: the UID of the RedisRestore that created it.
const CREATED_BY: &str = "russet.dev/restore";

pub async fn pass(operator: &Operator, namespace: &Namespace, name: &str) -> anyhow::Result<Option<Duration>> {
    let Some(restore) = namespace.get::<RedisRestore>(name).await? else { return Ok(None) };
    let status = restore.status.clone().unwrap_or_default();
    if status.phase.is_final() || restore.metadata.deletion_timestamp.is_some() {
        return Ok(None);
    }
    let into = &restore.spec.into;
    let progress = match namespace.deployment(into).await? {
        Some(made) if annotation(&made.metadata, CREATED_BY) == restore.metadata.uid.as_deref() => Ok(follow(&made)),
        Some(_) => Ok(failed(format!("{into} exists, and a restore never overwrites data; give a new name"))),
        None if status.phase == Phase::Running => Ok(failed(format!("{into} was deleted"))),
        None => start(operator, namespace, &restore).await,
    };
    operation::report(operator, namespace, &restore, &status, progress).await
}

fn failed(message: impl Into<String>) -> Progress {
    Progress::new(Phase::Failed, message)
}

fn follow(made: &Deployment) -> Progress {
    let conditions = &made.status.conditions;
    let has_failed =
        |it: &&russet_api::Condition| [reason::RESTORE_FAILED, reason::RESTORE_SKIPPED].contains(&&*it.reason);
    let progress = match condition(conditions, RESTORED).filter(has_failed) {
        Some(failure) => failed(&failure.message),
        None if holds(conditions, RESTORED) && holds(conditions, READY) => {
            Progress::new(Phase::Completed, format!("{} is restored and Ready", made.reference()))
        }
        None => Progress::new(Phase::Running, condition(conditions, READY).map_or("starting", |it| &it.message)),
    };
    let from = made.spec.restore_from.as_ref();
    let loaded = made.status.restore.as_ref().and_then(|restore| restore.time.as_deref());
    progress.of(from.map(|from| from.source.as_str()), loaded.or(from.and_then(|from| from.time.as_deref())))
}

/// Nothing is created until the archive is known to hold the moment.
async fn start(operator: &Operator, namespace: &Namespace, restore: &RedisRestore) -> anyhow::Result<Progress> {
    let spec = &restore.spec;
    let claims = namespace.find_all(&PersistentVolumeClaim::resource(), &labels::selector(&spec.into)).await?;
    if let Some(kept) = claims.iter().find(|claim| claim.metadata.deletion_timestamp.is_none()) {
        let name = name_of(&kept.metadata);
        return Ok(failed(format!(
            "the claim {name} is kept from an earlier {}; give a new name, or delete it",
            spec.into
        )));
    }
    let source = match &spec.source {
        Some(reference) => namespace.deployment(reference).await?,
        None => None,
    };
    let Some(request) = request(spec, source.as_ref()) else {
        return Ok(failed("the source does not exist, or has no spec.backup; give the archive's s3:// URL instead"));
    };
    let reading = Progress::new(Phase::Pending, format!("reading the archive {}", request.source));
    let Some(job) = jobs::observe(namespace, &render::operation_job_name(&restore.metadata), &restore.metadata).await?
    else {
        let overrides = spec.pod_template.as_ref().or(source.as_ref().and_then(|it| it.spec.pod_template.as_ref()));
        namespace.create(&Job::resource(), render::dry_run_job(restore, &operator.image, &request, overrides)?).await?;
        return Ok(reading);
    };
    let pinned = match job.outcome {
        Outcome::Running => return Ok(reading),
        Outcome::Stalled(cause) => return Ok(Progress::new(Phase::Pending, cause)),
        Outcome::Failed(cause) => return Ok(failed(cause)),
        Outcome::Succeeded { time, deployment_id } => request.pinned(time, deployment_id),
    };
    let Some(kept) = job.summary.spec.or(source.map(|source| source.manifest())) else {
        return Ok(failed("the archive keeps no usable spec; create the deployment yourself, with spec.restoreFrom"));
    };
    let made = match derive(spec, kept, pinned) {
        Ok(made) => made,
        Err(invalid) => return Ok(failed(format!("the spec that the archive keeps is not valid: {invalid}"))),
    };
    let mut manifest = made.manifest();
    manifest["metadata"]["annotations"] = json!({CREATED_BY: restore.metadata.uid});
    namespace.create(&made.kind.resource(), manifest).await?;
    Ok(follow(&made))
}

fn request(spec: &RestoreSpec, source: Option<&Deployment>) -> Option<RestoreFrom> {
    let policy = source.and_then(|source| source.spec.backup.as_ref());
    Some(RestoreFrom {
        source: spec.archive.clone().or(policy.map(|policy| policy.destination.clone()))?,
        time: spec.time.clone(),
        deployment_id: spec.deployment_id.clone().or(source.and_then(|source| source.status.deployment_id.clone())),
        s3: spec.s3.clone().or(policy.and_then(|policy| policy.s3.clone())),
    })
}

/// The copy gets no `backup`, as it would write a second history beside the one that it came from.
fn derive(spec: &RestoreSpec, kept: Value, pinned: RestoreFrom) -> Result<Deployment, Invalid> {
    let mut manifest = json!({"apiVersion": API_VERSION, "kind": spec.into.kind, "metadata": {"name": spec.into.name}});
    manifest["spec"] = kept["spec"].clone();
    let mut made = Deployment::from_stored(&manifest)?;
    (made.spec.backup, made.spec.restore_from) = (None, Some(pinned));
    made.spec.pod_template = made.spec.pod_template.or(spec.pod_template.clone());
    made.validate()?;
    Ok(made)
}
