//! A command of the user's, run in a Job because only pods can reach the archive.

use std::time::Duration;

use anyhow::{Context, bail};
use k8s_openapi::api::{batch::v1::Job, core::v1::Pod};
use kube::core::ObjectMeta;
use russet_api::Deployment;

use super::{
    Namespace,
    jobs::last_words,
    object::{Stored, name_of},
    pods,
    render::{self, AGENT},
};

const POLL: Duration = Duration::from_millis(500);
/// For a Job whose command was interrupted before it could delete it.
const LINGER_SECONDS: u32 = 600;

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
            return namespace.log(name_of(&pod.metadata), AGENT).await;
        }
        let stall = pods::failure(&pod);
        stall.iter().filter(|_| stall != shown).for_each(|cause| tracing::warn!("{cause}"));
        shown = stall;
    }
}
