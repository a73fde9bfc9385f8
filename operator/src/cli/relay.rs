//! A command that reads a deployment's archive, which only pods can reach.

use anyhow::Context;
use russet_api::{Deployment, DeploymentRef, check_s3_url};
use russet_protocol::job::{ARCHIVE_VARIABLE, HISTORY_VARIABLE, PROGRESS_VARIABLE};

use super::{
    cluster::{JobOptions, existing},
    progress::with_bar,
};
use crate::{
    kubernetes::{Namespace, Relayed},
    output::Output,
    shutdown::unless_interrupted,
};

/// Runs this very command in a Job that can reach the deployment's archive, and prints what it prints.
pub async fn relay(job: &JobOptions, source: &str) -> anyhow::Result<()> {
    let printed = run_to_end(start(job, source, None, &own_arguments()).await?).await?;
    Output::Text.print(&(), || printed)
}

pub fn own_arguments() -> Vec<String> {
    std::env::args_os().skip(1).map(|word| word.to_string_lossy().into()).collect()
}

/// Whether this process is such a Job.
pub fn is_relayed() -> bool {
    std::env::var_os(ARCHIVE_VARIABLE).is_some()
}

/// `archive` is a deployment, or a URL in the store of the deployment `into`, to which the Job can then write.
pub async fn start(
    job: &JobOptions,
    archive: &str,
    into: Option<&str>,
    arguments: &[String],
) -> anyhow::Result<Relayed> {
    let namespace = job.cluster.connect().await?;
    let into = match into {
        Some(into) => Some(named(&namespace, into).await?),
        None => None,
    };
    let (deployment, location) = match &into {
        Some(into) if !DeploymentRef::is_meant_by(archive) => {
            check_s3_url(archive).map_err(|problem| anyhow::anyhow!("an archive that pods are to reach {problem}"))?;
            (into.clone(), archive.to_owned())
        }
        _ => {
            let deployment = named(&namespace, archive).await?;
            let backup = deployment.spec.backup.clone().with_context(|| format!("{archive} has no spec.backup"))?;
            (deployment, backup.destination)
        }
    };
    let history = deployment.status.deployment_id.as_deref().unwrap_or_default();
    let variables =
        [(ARCHIVE_VARIABLE, &*location), (HISTORY_VARIABLE, history), (PROGRESS_VARIABLE, "1"), ("RUSSET_LOG", "off")];
    tracing::info!("reading {location} in a Job");
    Relayed::start(namespace, &deployment, into.as_ref(), arguments, &variables, job.service_account.as_deref()).await
}

async fn named(namespace: &Namespace, name: &str) -> anyhow::Result<Deployment> {
    existing(namespace, &name.parse()?).await
}

/// Returns what it printed. The Job is deleted however this ends.
pub async fn run_to_end(relayed: Relayed) -> anyhow::Result<String> {
    let printed = unless_interrupted(output(&relayed, |_| false)).await;
    let deleted = relayed.delete().await;
    printed.and_then(|(_, printed)| deleted.map(|()| printed))
}

/// As [`Relayed::output`], with a progress bar.
pub async fn output(relayed: &Relayed, is_last: impl Fn(&str) -> bool) -> anyhow::Result<(String, String)> {
    let progress = || {
        let line = relayed.progress();
        (line.done, line.total)
    };
    with_bar(progress, relayed.output(is_last)).await
}
