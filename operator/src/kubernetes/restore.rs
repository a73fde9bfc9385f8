//! A RedisRestore: a Job finds the exact moment, and a new deployment then restores it through `spec.restoreFrom`.
//! For a deployment that exists, a second Job writes the keys into it.

use std::{ops::ControlFlow, time::Duration};

use k8s_openapi::api::{batch::v1::Job, core::v1::PersistentVolumeClaim};
use russet_api::{
    API_VERSION, AVAILABLE, COMPLETE, Deployment, Finding, Invalid, Phase, READY, RESTORED, RedisRestore, RestoreFrom,
    RestoreSpec, condition, holds,
};
use russet_plan::{Outcome, reason};
use serde_json::{Value, json};

use super::{
    Namespace, Operator, jobs,
    object::{Stored, annotation, name_of},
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
        Some(live) if restore.spec.overwrite || !restore.spec.keys.is_empty() => {
            in_place(operator, namespace, &restore, &live).await
        }
        Some(_) => {
            Ok(failed(format!("{into} exists; give a new name, or confirm with overwrite that its data is to go")))
        }
        None if !restore.spec.keys.is_empty() => {
            Ok(failed(format!("keys go into a live deployment, and {into} does not exist")))
        }
        None if status.phase == Phase::Running => Ok(failed(format!("{into} was deleted"))),
        None => start(operator, namespace, &restore).await,
    };
    let next = operation::report(operator, namespace, &restore, &status, progress).await;
    if restore.spec.overwrite {
        operator.memos.mark_stale(&(namespace.name.clone(), into.clone()));
    }
    next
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
    let (pinned, _, kept) = match pin(operator, namespace, restore).await? {
        ControlFlow::Continue(found) => found,
        ControlFlow::Break(progress) => return Ok(progress),
    };
    // A user's own files come with no spec.
    let kept = kept.or(pinned.deployment_id.is_none().then(|| json!({"spec": {}})));
    let Some(kept) = kept else {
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

/// Runs a dry run. Goes on with the exact request, its time, and the manifest of the deployment that was archived.
async fn pin(
    operator: &Operator,
    namespace: &Namespace,
    restore: &RedisRestore,
) -> anyhow::Result<ControlFlow<Progress, (RestoreFrom, String, Option<Value>)>> {
    let spec = &restore.spec;
    let source = match &spec.source {
        Some(reference) => namespace.deployment(reference).await?,
        None => None,
    };
    let Some(request) = request(spec, source.as_ref()) else {
        let problem = "the source does not exist, or has no spec.backup; give the archive's s3:// URL instead";
        return Ok(ControlFlow::Break(failed(problem)));
    };
    let reading = Progress::new(Phase::Pending, format!("reading the archive {}", request.source));
    let Some(job) = jobs::observe(namespace, &render::operation_job_name(&restore.metadata), &restore.metadata).await?
    else {
        let overrides = spec.pod_template.as_ref().or(source.as_ref().and_then(|it| it.spec.pod_template.as_ref()));
        namespace.create(&Job::resource(), render::dry_run_job(restore, &operator.image, &request, overrides)?).await?;
        return Ok(ControlFlow::Break(reading));
    };
    Ok(match job.outcome {
        Outcome::Running => ControlFlow::Break(reading),
        Outcome::Stalled(cause) => ControlFlow::Break(Progress::new(Phase::Pending, cause)),
        Outcome::Failed(cause) => ControlFlow::Break(failed(cause)),
        Outcome::Succeeded { time, deployment_id } => {
            let kept = job.summary.spec.or(source.map(|source| source.manifest()));
            ControlFlow::Continue((request.pinned(time.clone(), deployment_id), time, kept))
        }
    })
}

async fn in_place(
    operator: &Operator,
    namespace: &Namespace,
    restore: &RedisRestore,
    into: &Deployment,
) -> anyhow::Result<Progress> {
    let (status, writing) =
        (restore.status.clone().unwrap_or_default(), format!("restoring into {}", into.reference()));
    let running = Progress::new(Phase::Running, &writing);
    if let Some(job) = jobs::observe(namespace, &render::in_place_job_name(restore), &restore.metadata).await? {
        return Ok(match job.outcome {
            Outcome::Running => running,
            Outcome::Stalled(cause) => Progress::new(Phase::Running, cause),
            Outcome::Failed(cause) => failed(cause),
            Outcome::Succeeded { time, .. } => {
                Progress::new(Phase::Completed, job.summary.describe()).of(None, Some(&time))
            }
        });
    }
    if condition(&status.conditions, COMPLETE).is_some_and(|it| it.message == writing) {
        return Ok(failed("its Job was deleted, and may have written part of the data"));
    }
    let (pinned, time, _) = match pin(operator, namespace, restore).await? {
        ControlFlow::Continue(found) => found,
        ControlFlow::Break(progress) => return Ok(progress),
    };
    // The status goes first, so that the deployment is not Ready by the time that anything changes.
    let progress = if status.phase == Phase::Running {
        namespace.create(&Job::resource(), render::in_place_job(restore, into, &pinned)?).await?;
        running
    } else if holds(&into.status.conditions, AVAILABLE) {
        Progress::new(Phase::Running, "starting its Job")
    } else {
        return Ok(Progress::new(Phase::Pending, format!("waiting for {} to be Available", into.reference())));
    };
    Ok(progress.of(Some(&pinned.source), Some(&time)))
}

/// Keeps a deployment from being Ready while a restore that replaces all of its data has begun and not completed.
pub async fn unfinished(namespace: &Namespace, deployment: &Deployment) -> anyhow::Result<Option<Finding>> {
    let replaces = |restore: &RedisRestore| {
        (restore.spec.into == deployment.reference() && restore.spec.overwrite && restore.spec.keys.is_empty())
            && restore.status.as_ref().is_some_and(|status| status.time.is_some())
            && annotation(&deployment.metadata, CREATED_BY) != restore.metadata.uid.as_deref()
            && restore.metadata.creation_timestamp >= deployment.metadata.creation_timestamp
    };
    let restores = namespace.list::<RedisRestore>("").await?.into_iter().filter(replaces);
    let Some(last) = restores.max_by_key(|restore| restore.metadata.creation_timestamp.clone()) else {
        return Ok(None);
    };
    let name = format!("redisrestore/{}", name_of(&last.metadata));
    Ok(match last.status.unwrap_or_default().phase {
        Phase::Completed => None,
        Phase::Failed => {
            let message = format!(
                "{name} failed, and may have left part of the data; restore again, or delete it to accept that"
            );
            Some(Finding::new(READY, false, reason::RESTORE_FAILED, message))
        }
        Phase::Pending | Phase::Running => {
            Some(Finding::new(READY, false, reason::RESTORING, format!("{name} is replacing the data")))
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

/// The copy gets no `backup`, as it would write a second history beside the one that it came from.
fn derive(spec: &RestoreSpec, kept: Value, pinned: RestoreFrom) -> Result<Deployment, Invalid> {
    let mut manifest = json!({"apiVersion": API_VERSION, "kind": spec.into.kind, "metadata": {"name": spec.into.name}});
    manifest["spec"] = kept["spec"].clone();
    let mut made = Deployment::from_stored(&manifest)?;
    (made.spec.backup, made.spec.replica_of, made.spec.restore_from) = (None, None, Some(pinned));
    made.spec.pod_template = made.spec.pod_template.or(spec.pod_template.clone());
    made.validate()?;
    Ok(made)
}
