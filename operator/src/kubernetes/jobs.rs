//! How a Job has fared.

use anyhow::Context;
use k8s_openapi::{
    api::{batch::v1::Job, core::v1::Pod},
    jiff::Timestamp,
};
use kube::core::ObjectMeta;
use russet_plan::Outcome;

use super::{
    Namespace, blocked,
    object::{is_foreign, name_of},
    pods,
    render::AGENT,
};
use crate::summary::Summary;

const POD_PATIENCE_SECONDS: i64 = 20;

pub struct Observed {
    pub metadata: ObjectMeta,
    pub outcome: Outcome,
    /// Empty until it has ended.
    pub summary: Summary,
    pub ended: Option<Timestamp>,
    /// It was created suspended, and its spec has not changed since.
    pub is_unreleased: bool,
    last_pod: Option<String>,
}

impl Observed {
    pub async fn log(&self, namespace: &Namespace) -> anyhow::Result<String> {
        namespace.log(self.last_pod.as_ref().context("the Job's pod has gone")?, AGENT).await
    }
}

pub async fn observe(namespace: &Namespace, name: &str, owner: &ObjectMeta) -> anyhow::Result<Option<Observed>> {
    let Some(Job { metadata, spec, status }) = namespace.get(name).await? else { return Ok(None) };
    if metadata.owner_references.is_none() || is_foreign(&metadata, owner) {
        return Err(blocked("NameTaken", format!("the Job {name} belongs to another resource")));
    }
    let uid = metadata.uid.as_deref().unwrap_or_default();
    let pods: Vec<Pod> = namespace.list(&format!("batch.kubernetes.io/controller-uid={uid}")).await?;
    let last = pods.iter().max_by_key(|pod| &pod.metadata.creation_timestamp);
    let conditions = status.and_then(|status| status.conditions).unwrap_or_default();
    let end = conditions.iter().find(|it| it.status == "True" && matches!(it.type_.as_str(), "Complete" | "Failed"));

    let mut summary = Summary::default();
    let outcome = match end.filter(|_| metadata.deletion_timestamp.is_none()) {
        None if last.is_none() && is_overdue(&metadata) => Outcome::Stalled(format!(
            "the Job {name} has no pod; its events say why, such as a quota that asks for a memory limit"
        )),
        None => last
            .filter(|pod| last_words(pod).is_none())
            .and_then(pods::failure)
            .map_or(Outcome::Running, Outcome::Stalled),
        Some(end) => {
            let said = last.and_then(last_words).or(end.message.clone()).unwrap_or_default();
            summary = Summary::read(&said);
            match summary.outcome() {
                Outcome::Failed(cause) => Outcome::Failed(format!("the Job {} failed: {cause}", name_of(&metadata))),
                outcome => outcome,
            }
        }
    };
    Ok(Some(Observed {
        ended: end.and_then(|end| end.last_transition_time.as_ref()).map(|time| time.0),
        is_unreleased: metadata.generation == Some(1) && spec.and_then(|spec| spec.suspend) == Some(true),
        last_pod: last.and_then(|pod| pod.metadata.name.clone()),
        metadata,
        outcome,
        summary,
    }))
}

fn is_overdue(job: &ObjectMeta) -> bool {
    let age = job.creation_timestamp.as_ref().map(|created| Timestamp::now().duration_since(created.0));
    job.deletion_timestamp.is_none() && age.is_some_and(|age| age.as_secs() > POD_PATIENCE_SECONDS)
}

pub fn last_words(pod: &Pod) -> Option<String> {
    let end = pods::containers(pod).find(|container| container.name == AGENT)?.state.as_ref()?.terminated.as_ref()?;
    let was_killed = end.reason.as_deref() == Some("OOMKilled");
    end.message.clone().filter(|_| !was_killed).or(end.reason.clone())
}
