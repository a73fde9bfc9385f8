//! How a Job has fared.

use k8s_openapi::{
    api::{
        batch::v1::{Job, JobCondition},
        core::v1::Pod,
    },
    jiff::Timestamp,
};
use kube::core::ObjectMeta;
use russet_operations::job::JobState;
use russet_protocol::job::{Failure, read_summary};
use serde::de::DeserializeOwned;

use super::{
    blocked::blocked,
    namespace::Namespace,
    object::{is_owned_by, name_of},
    pods,
    render::AGENT,
    view::View,
};

const POD_PATIENCE_SECONDS: i64 = 20;

/// The Job of this name, which must be `owner`'s.
pub async fn find(view: &View<'_>, name: &str, owner: &ObjectMeta) -> anyhow::Result<Option<Job>> {
    match view.get::<Job>(name).await? {
        Some(job) if !is_owned_by(&job.metadata, owner) => {
            Err(blocked("NameTaken", format!("the Job {name} belongs to another resource")))
        }
        found => Ok(found),
    }
}

/// Not every Job's pod has the labels that are watched, so this always asks the API server.
pub async fn last_pod(namespace: &Namespace, job: &Job) -> anyhow::Result<Option<Pod>> {
    let uid = job.metadata.uid.as_deref().unwrap_or_default();
    let pods: Vec<Pod> = namespace.list(&format!("batch.kubernetes.io/controller-uid={uid}")).await?;
    Ok(pods.into_iter().max_by_key(|pod| pod.metadata.creation_timestamp.clone()))
}

pub async fn state<T: DeserializeOwned>(namespace: &Namespace, job: &Job) -> anyhow::Result<JobState<T>> {
    let pod = last_pod(namespace, job).await?;
    Ok(state_of(job, pod.as_ref(), Timestamp::now()))
}

/// One that is being deleted counts as running, as its pod may be.
pub fn state_of<T: DeserializeOwned>(job: &Job, last_pod: Option<&Pod>, now: Timestamp) -> JobState<T> {
    let name = name_of(&job.metadata);
    let is_deleted = job.metadata.deletion_timestamp.is_some();
    if !is_deleted && let Some(end) = end(job) {
        let summary = last_pod.and_then(last_words).or(end.message.clone()).unwrap_or_default();
        let named =
            |failure: Failure| Failure { error: format!("the Job {name} failed: {}", failure.error), ..failure };
        return JobState::ended(read_summary(&summary).map_err(named));
    }
    let age = job.metadata.creation_timestamp.as_ref().map(|created| now.duration_since(created.0).as_secs());
    match last_pod {
        None if !is_deleted && age > Some(POD_PATIENCE_SECONDS) => JobState::Stalled(format!(
            "the Job {name} has no pod; its events say why, such as a quota that asks for a memory limit"
        )),
        Some(pod) if last_words(pod).is_none() => pods::failure(pod).map_or(JobState::Running, JobState::Stalled),
        _ => JobState::Running,
    }
}

fn end(job: &Job) -> Option<&JobCondition> {
    let mut conditions = job.status.as_ref()?.conditions.iter().flatten();
    conditions.find(|it| it.status == "True" && matches!(it.type_.as_str(), "Complete" | "Failed"))
}

pub fn seconds_since_end(job: &Job, now: Timestamp) -> Option<i64> {
    Some(now.duration_since(end(job)?.last_transition_time.as_ref()?.0).as_secs())
}

/// It was created suspended, and its spec has not changed since.
pub fn is_unreleased(job: &Job) -> bool {
    job.metadata.generation == Some(1) && job.spec.as_ref().and_then(|spec| spec.suspend) == Some(true)
}

pub fn last_words(pod: &Pod) -> Option<String> {
    let end = pods::containers(pod).find(|container| container.name == AGENT)?.state.as_ref()?.terminated.as_ref()?;
    if end.reason.as_deref() == Some("OOMKilled") {
        return end.reason.clone();
    }
    end.message.clone().or(end.reason.clone())
}

#[cfg(test)]
mod tests {
    use russet_protocol::job::BackupResult;
    use serde_json::{Value, from_value, json};

    use super::*;

    #[test]
    fn a_job_has_ended_only_once_kubernetes_says_so_and_its_pod_says_how() {
        let pod = |state: Value| {
            let status = json!({"containerStatuses": [{"name": AGENT, "state": state}]});
            Some(from_value::<Pod>(json!({"status": status})).unwrap())
        };
        let ended = |reason, message| pod(json!({"terminated": {"exitCode": 1, "reason": reason, "message": message}}));
        let cases = [
            ("", None, 0, "running"),
            ("", None, 21, "stalled: the Job j has no pod"),
            ("", pod(json!({"waiting": {"reason": "ErrImagePull"}})), 0, "stalled: ErrImagePull"),
            ("", ended("Error", "a first try"), 0, "running"),
            ("Complete", ended("Completed", r#"{"time":"T"}"#), 0, "succeeded at T"),
            ("Failed", ended("Error", r#"{"error":"no bucket"}"#), 0, "the Job j failed: no bucket"),
            ("Failed", ended("OOMKilled", "half a line"), 0, "the Job j failed: OOMKilled"),
            ("Failed", None, 0, "the Job j failed: too many tries"),
        ];
        for (end, pod, second, expected) in cases {
            let metadata = json!({"name": "j", "creationTimestamp": Timestamp::UNIX_EPOCH});
            let conditions = json!([{"type": end, "status": "True", "message": "too many tries"}]);
            let job = from_value(json!({"metadata": metadata, "status": {"conditions": conditions}})).unwrap();
            let state = match state_of(&job, pod.as_ref(), Timestamp::from_second(second).unwrap()) {
                JobState::Running => "running".into(),
                JobState::Stalled(cause) => format!("stalled: {cause}"),
                JobState::Succeeded(BackupResult { time, .. }) => format!("succeeded at {time}"),
                JobState::Failed(failure) => failure.error,
            };
            assert!(state.starts_with(expected), "{state}, in place of {expected}");
        }
    }
}
