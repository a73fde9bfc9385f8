//! A RedisRestore into a deployment that exists: a Job writes the keys into it.
//!
//! A Job is created suspended, counted in the status, and only then released. So one that is counted and cannot be
//! found may have run, and one that is not counted has not.

use std::ops::ControlFlow;

use k8s_openapi::{api::batch::v1::Job, jiff::Timestamp};
use russet_api::{AVAILABLE, Deployment, Finding, Phase, READY, RedisRestore, TargetState, holds};
use russet_plan::{Outcome, reason};
use serde_json::json;

use super::{
    Namespace, Operator, jobs,
    object::{Stored, name_of},
    operation::Progress,
    recreate, render,
    restore::pin,
};
use crate::summary::Summary;

const MAX_ATTEMPTS: u8 = 5;
/// Times the count of attempts so far.
const PAUSE_SECONDS: i64 = 5;

pub async fn advance(
    operator: &Operator,
    namespace: &Namespace,
    restore: &RedisRestore,
    into: &Deployment,
) -> anyhow::Result<Progress> {
    let observe =
        async |attempt| jobs::observe(namespace, &render::in_place_job_name(restore, attempt), &restore.metadata).await;
    let counted = restore.status.as_ref().and_then(|status| status.attempts).unwrap_or(0);
    let next = counted.saturating_add(1);
    let running = Progress::new(Phase::Running, format!("restoring into {}", into.reference()));
    if observe(next).await?.is_some() {
        return Ok(Progress { attempts: Some(next), ..running });
    }
    if counted == 0 {
        return begin(operator, namespace, restore, into, next).await;
    }
    let Some(job) = observe(counted).await? else {
        return Ok(failure("its Job was deleted", TargetState::Unknown, into));
    };
    if job.is_unreleased {
        namespace.patch(&Job::resource(), &job.metadata, json!({"spec": {"suspend": false}})).await?;
        return Ok(running);
    }
    Ok(match job.outcome {
        Outcome::Running => running,
        Outcome::Stalled(cause) => Progress::new(Phase::Running, cause),
        Outcome::Succeeded(success) => {
            Progress::new(Phase::Completed, job.summary.describe()).of(None, Some(&success.time))
        }
        Outcome::Failed(cause) if may_retry(&job.summary, counted) => {
            let waited = job.ended.map_or(i64::MAX, |ended| Timestamp::now().duration_since(ended).as_secs());
            match waited < PAUSE_SECONDS * i64::from(counted) {
                true => Progress::new(Phase::Running, format!("{cause}; nothing has changed, and it is tried again")),
                false => begin(operator, namespace, restore, into, next).await?,
            }
        }
        Outcome::Failed(cause) => failure(&cause, job.summary.target(), into),
    })
}

fn may_retry(summary: &Summary, attempts: u8) -> bool {
    summary.target() == TargetState::Untouched && summary.is_transient() && attempts < MAX_ATTEMPTS
}

fn failure(cause: &str, target: TargetState, into: &Deployment) -> Progress {
    let state = match target {
        TargetState::Untouched => "was not changed",
        TargetState::PutBack => "has its old data back",
        TargetState::Partial => "holds only part of the data",
        TargetState::Unknown => "may hold only part of the data",
    };
    Progress { target: Some(target), ..Progress::failed(format!("{cause}; {} {state}", into.reference())) }
}

async fn begin(
    operator: &Operator,
    namespace: &Namespace,
    restore: &RedisRestore,
    into: &Deployment,
    attempt: u8,
) -> anyhow::Result<Progress> {
    let status = restore.status.clone().unwrap_or_default();
    let waiting = |what: String| Ok(Progress::new(status.phase, format!("waiting for {what}")));
    let mut from = match pin(operator, namespace, restore, false).await? {
        ControlFlow::Continue(pin) => pin.from,
        ControlFlow::Break(progress) if progress.phase == Phase::Failed => {
            return Ok(failure(&progress.message, TargetState::Untouched, into));
        }
        ControlFlow::Break(progress) => return Ok(Progress { phase: status.phase, ..progress }),
    };
    // Every attempt means the same moment by "10m ago". With no time, the Job takes all writes up to its own start.
    from.time = from.time.map(|time| status.time.clone().unwrap_or(time));
    if let Some(other) = ahead_of(restore, &into_same(namespace, into).await?) {
        return waiting(format!("redisrestore/{}", name_of(&other.metadata)));
    }
    if !holds(&into.status.conditions, AVAILABLE) {
        return waiting(format!("{} to be Available", into.reference()));
    }
    namespace.create(&Job::resource(), render::in_place_job(restore, attempt, &operator.image, into, &from)?).await?;
    let begun = Progress { attempts: Some(attempt), ..Progress::new(Phase::Running, "starting its Job") };
    Ok(begun.of(Some(&from.source), from.time.as_deref()))
}

/// The restores that write, or wrote, into this deployment while it served.
async fn into_same(namespace: &Namespace, deployment: &Deployment) -> anyhow::Result<Vec<RedisRestore>> {
    let is_meant = |restore: &RedisRestore| {
        restore.spec.into == deployment.reference()
            && !recreate::has_made(restore, deployment)
            && restore.metadata.creation_timestamp >= deployment.metadata.creation_timestamp
    };
    Ok(namespace.list("").await?.into_iter().filter(is_meant).collect())
}

fn phase(restore: &RedisRestore) -> Phase {
    restore.status.as_ref().map(|status| status.phase).unwrap_or_default()
}

/// Restores into one deployment take turns, oldest first.
fn ahead_of<'a>(restore: &RedisRestore, all: &'a [RedisRestore]) -> Option<&'a RedisRestore> {
    let rank = |it: &RedisRestore| {
        (phase(it) != Phase::Running, it.metadata.creation_timestamp.clone(), it.metadata.name.clone())
    };
    all.iter().find(|other| !phase(other).is_final() && rank(other) < rank(restore))
}

/// Keeps a deployment from being Ready while a restore writes to it, or has left it with part of the data.
pub async fn unfinished(namespace: &Namespace, deployment: &Deployment) -> anyhow::Result<Option<Finding>> {
    Ok(aftermath(&into_same(namespace, deployment).await?))
}

fn aftermath(restores: &[RedisRestore]) -> Option<Finding> {
    let name = |restore: &RedisRestore| format!("redisrestore/{}", name_of(&restore.metadata));
    if let Some(running) = restores.iter().find(|restore| phase(restore) == Phase::Running) {
        return Some(Finding::new(READY, false, reason::RESTORING, format!("{} is writing the data", name(running))));
    }
    let has_replaced = |restore: &&RedisRestore| {
        let has_written = restore.status.as_ref().is_some_and(|status| match status.target {
            Some(TargetState::Untouched | TargetState::PutBack) => false,
            Some(TargetState::Partial | TargetState::Unknown) => true,
            None => status.time.is_some(),
        });
        restore.spec.overwrite && restore.spec.keys.is_empty() && has_written
    };
    let last = restores.iter().filter(has_replaced).max_by_key(|restore| &restore.metadata.creation_timestamp)?;
    let message = format!(
        "{} failed, and may have left part of the data; restore again, or delete it to accept that",
        name(last)
    );
    (phase(last) == Phase::Failed).then(|| Finding::new(READY, false, reason::RESTORE_FAILED, message))
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, from_value};

    use super::*;

    /// In the order in which they were created.
    fn restores(statuses: &[Value]) -> Vec<RedisRestore> {
        let restore = |(second, status)| {
            let metadata =
                json!({"name": format!("r{second}"), "creationTimestamp": Timestamp::from_second(second).unwrap()});
            let spec = json!({"into": {"kind": "RedisCluster", "name": "shop"}, "overwrite": true});
            from_value(json!({"metadata": metadata, "spec": spec, "status": status})).unwrap()
        };
        (0..).zip(statuses).map(restore).collect()
    }

    #[test]
    fn only_a_passing_failure_that_changed_nothing_is_tried_again() {
        let retries = |target: Value, transient: bool, attempts| {
            let summary = json!({"error": "timed out", "target": target, "transient": transient});
            may_retry(&Summary::read(&summary.to_string()), attempts)
        };
        assert!(retries(json!("untouched"), true, 1));
        assert!(!retries(json!("untouched"), false, 1) && !retries(json!("untouched"), true, MAX_ATTEMPTS));
        assert!([json!("putBack"), json!("partial"), Value::Null].into_iter().all(|it| !retries(it, true, 1)));
        assert!(!may_retry(&Summary::read("OOMKilled"), 1));
    }

    #[test]
    fn a_deployment_is_marked_only_while_it_may_hold_part_of_the_data() {
        let reason = |statuses: &[Value]| aftermath(&restores(statuses)).map(|finding| finding.reason);
        let failed = |target| json!({"phase": "Failed", "time": "T", "target": target});
        assert_eq!(reason(&[failed("Untouched"), failed("PutBack")]), None);
        assert_eq!(reason(&[failed("Unknown")]), Some(reason::RESTORE_FAILED));
        assert_eq!(reason(&[failed("Partial"), failed("PutBack")]), Some(reason::RESTORE_FAILED));
        assert_eq!(reason(&[failed("Partial"), json!({"phase": "Completed", "time": "T"})]), None);
        assert_eq!(reason(&[json!({"phase": "Running"})]), Some(reason::RESTORING));
    }

    #[test]
    fn restores_into_one_deployment_take_turns() {
        let waits = |phases: [&str; 2]| {
            let all = restores(&phases.map(|phase| json!({"phase": phase})));
            [0, 1].map(|at| ahead_of(&all[at], &all).is_some())
        };
        assert_eq!(waits(["Pending", "Pending"]), [false, true]);
        assert_eq!(waits(["Pending", "Running"]), [true, false]);
        assert!(!waits(["Completed", "Pending"])[1]);
    }
}
