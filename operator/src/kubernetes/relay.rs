//! A command of the user's, run in a Job because only pods can reach the archive.

use std::time::Duration;

use anyhow::{Context, bail};
use k8s_openapi::api::batch::v1::Job;
use russet_api::Deployment;

use super::{
    jobs::{last_pod, last_words},
    namespace::Namespace,
    object::name_of,
    pods,
    render::{self, AGENT},
};

const POLL: Duration = Duration::from_millis(500);

/// Runs `russet` with access to a deployment's archive, and returns what it printed.
pub async fn run_once(
    namespace: &Namespace,
    deployment: &Deployment,
    arguments: &[String],
    variables: &[(&str, &str)],
    service_account: Option<&str>,
) -> anyhow::Result<String> {
    let job = namespace.create(&render::relay_job(deployment, arguments, variables, service_account)?).await?;
    let printed = await_output(namespace, &job).await;
    namespace.delete::<Job>(&job.metadata).await.and(printed)
}

async fn await_output(namespace: &Namespace, job: &Job) -> anyhow::Result<String> {
    let mut shown = None;
    loop {
        tokio::time::sleep(POLL).await;
        namespace.get::<Job>(name_of(&job.metadata)).await?.context("its Job was deleted")?;
        let Some(pod) = last_pod(namespace, job).await? else { continue };
        match pods::phase(&pod) {
            Some("Succeeded") => return namespace.log(name_of(&pod.metadata), AGENT).await,
            Some("Failed") => {
                let said = last_words(&pod).unwrap_or("its pod failed".into());
                bail!("{}", said.trim().trim_start_matches("error: "));
            }
            _ => {}
        }
        let stall = pods::failure(&pod);
        if stall != shown
            && let Some(cause) = &stall
        {
            tracing::warn!("{cause}");
        }
        shown = stall;
    }
}
