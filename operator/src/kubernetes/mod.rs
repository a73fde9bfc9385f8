//! The Kubernetes runtime: `russet operator`.

mod actor;
mod backup;
mod children;
mod controller;
mod deployment;
mod jobs;
mod memo;
mod metrics;
mod namespace;
mod object;
mod operation;
mod pods;
mod relay;
mod render;
mod restore;
mod secrets;
mod stub;
mod survey;
mod verify;
mod volumes;

use std::sync::Arc;

use anyhow::{Context as _, bail};
use controller::Operator;
use kube::Client;
use kube_lease_manager::LeaseManagerBuilder;
pub use namespace::Namespace;
pub use object::Stored;
pub use relay::run_once;
pub use render::{AGENT_PORT, HEALTH_PORT};

const LEASE: &str = "russet-operator";

#[derive(clap::Args)]
pub struct Args {
    /// The image for jobs that read an archive, and for new deployments with no spec.image
    #[arg(long, env = "RUSSET_IMAGE")]
    image: String,
    /// Watch only this namespace
    #[arg(long)]
    watch_namespace: Option<String>,
    /// Answer GET /metrics on this port
    #[arg(long, value_name = "PORT")]
    metrics_port: Option<u16>,
    /// Hold the Lease under this name, so that a restart need not wait it out. No two running operators may share one
    #[arg(long, env = "RUSSET_IDENTITY")]
    identity: Option<String>,
}

impl Args {
    pub async fn run(self) -> anyhow::Result<()> {
        let stop = crate::shutdown::requested()?;
        let client = Client::try_default().await.context("cannot find a Kubernetes cluster")?;
        // Operators that watch different namespaces are not rivals.
        let name = self.watch_namespace.as_ref().map_or(LEASE.into(), |watched| format!("{LEASE}-{watched}"));
        let mut lease = LeaseManagerBuilder::new(client.clone(), name).with_namespace(client.default_namespace());
        if let Some(identity) = self.identity {
            lease = lease.with_identity(identity);
        }
        let operator = Arc::new(Operator::new(client, self.image, self.watch_namespace));
        operator.check_definitions().await?;
        self.metrics_port.map(|port| operator.metrics.serve(port)).transpose()?;

        let lease = lease.with_duration(15).with_grace(5).build().await.context("cannot read the operator's Lease")?;
        let (mut leading, renewal) = lease.watch().await;
        let lead = async {
            tracing::info!("waiting to be the leader");
            leading.wait_for(|leading| *leading).await?;
            tracing::info!("leading");
            operator.metrics.leading.set(1);
            tokio::select! {
                () = operator.run() => bail!("the controllers have stopped"),
                _ = leading.wait_for(|leading| !leading) => bail!("no longer the leader"),
            }
        };
        let result = tokio::select! {
            result = lead => result,
            () = stop => Ok(()),
        };
        // With no one watching, the lease is given up, and the next operator need not wait it out.
        drop(leading);
        tokio::time::timeout(std::time::Duration::from_secs(5), renewal).await.ok();
        result
    }
}

/// A failure that is the user's to mend, with the reason that its condition gets.
#[derive(Debug, thiserror::Error)]
#[error("{message}")]
struct Blocked {
    reason: &'static str,
    message: String,
}

fn blocked(reason: &'static str, message: impl ToString) -> anyhow::Error {
    Blocked { reason, message: message.to_string() }.into()
}
