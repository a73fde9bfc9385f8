//! How a Job has fared.

use std::time::Duration;

use anyhow::{Context, bail};
use k8s_openapi::api::{batch::v1::Job, core::v1::Pod};
use kube::{Api, api::LogParams, core::ObjectMeta};
use russet_api::Deployment;
use russet_plan::Outcome;

use super::{
    Namespace, blocked,
    namespace::plain,
    object::{Stored, is_foreign, name_of},
    pods,
    render::{self, AGENT},
};
use crate::tasks::Summary;

const POLL: Duration = Duration::from_millis(500);
/// For a Job whose command was interrupted before it could delete it.
const LINGER_SECONDS: u32 = 600;

pub struct Observed {
    pub metadata: ObjectMeta,
    pub outcome: Outcome,
    /// Empty until it has succeeded.
    pub summary: Summary,
}

pub async fn observe(namespace: &Namespace, name: &str, owner: &ObjectMeta) -> anyhow::Result<Option<Observed>> {
    let Some(Job { metadata, status, .. }) = namespace.get(name).await? else { return Ok(None) };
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
    Ok(Some(Observed { metadata, outcome, summary }))
}

/// Runs `russet` with access to a deployment's archive, and returns what it printed.
pub async fn run_once(
    namespace: &Namespace,
    deployment: &Deployment,
    arguments: &[String],
    variables: &[(&str, &str)],
) -> anyhow::Result<String> {
    let mut job = render::reading_job(deployment, "", arguments, variables)?;
    job["metadata"]["name"].take();
    job["metadata"]["generateName"] = format!("{}-read-", deployment.name()).into();
    job["spec"]["ttlSecondsAfterFinished"] = LINGER_SECONDS.into();
    let made = namespace.create(&Job::resource(), job).await?.metadata;
    let printed = await_output(namespace, &made).await;
    namespace.delete(&Job::resource(), &made).await.and(printed)
}

async fn await_output(namespace: &Namespace, job: &ObjectMeta) -> anyhow::Result<String> {
    let (selector, mut shown) = (format!("batch.kubernetes.io/job-name={}", name_of(job)), None);
    loop {
        tokio::time::sleep(POLL).await;
        namespace.get::<Job>(name_of(job)).await?.context("its Job was deleted")?;
        let Some(pod) = namespace.list::<Pod>(&selector).await?.pop() else { continue };
        let phase = pod.status.as_ref().and_then(|status| status.phase.as_deref());
        if phase == Some("Failed") {
            bail!("{}", last_words(&pod).unwrap_or("its pod failed".into()).trim().trim_start_matches("error: "));
        } else if phase == Some("Succeeded") {
            let pods = Api::<Pod>::namespaced(namespace.client.clone(), &namespace.name);
            let of_agent = LogParams { container: Some(AGENT.into()), ..LogParams::default() };
            return pods.logs(name_of(&pod.metadata), &of_agent).await.map_err(plain);
        }
        let stall = pods::failure(&pod);
        stall.iter().filter(|_| stall != shown).for_each(|cause| tracing::warn!("{cause}"));
        shown = stall;
    }
}

fn last_words(pod: &Pod) -> Option<String> {
    let end = pods::containers(pod).find(|container| container.name == AGENT)?.state.as_ref()?.terminated.as_ref()?;
    let was_killed = end.reason.as_deref() == Some("OOMKilled");
    end.message.clone().filter(|_| !was_killed).or(end.reason.clone())
}
