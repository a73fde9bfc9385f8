//! A command that reads a deployment's archive, which only pods can reach.

use anyhow::Context;
use russet_api::DeploymentRef;
use russet_protocol::job::{ARCHIVE_VARIABLE, HISTORY_VARIABLE};

use super::cluster::{JobOptions, existing};
use crate::{kubernetes::run_once, output::Output};

/// Runs this very command in a Job that can reach the deployment's archive, and prints what it prints.
pub async fn relay(job: &JobOptions, source: &str) -> anyhow::Result<()> {
    let source: DeploymentRef = source.parse()?;
    let namespace = job.cluster.connect().await?;
    let deployment = existing(&namespace, &source).await?;
    let backup = deployment.spec.backup.as_ref().with_context(|| format!("{source} has no spec.backup"))?;
    let history = deployment.status.deployment_id.as_deref().unwrap_or_default();
    let variables = [(ARCHIVE_VARIABLE, &*backup.destination), (HISTORY_VARIABLE, history), ("RUSSET_LOG", "off")];
    let arguments: Vec<String> = std::env::args_os().skip(1).map(|word| word.to_string_lossy().into()).collect();
    tracing::info!("reading {} in a Job", backup.destination);
    let printed = run_once(&namespace, &deployment, &arguments, &variables, job.service_account.as_deref()).await?;
    Output::Text.print(&(), || printed)
}
