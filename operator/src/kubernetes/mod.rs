//! The Kubernetes runtime: `russet operator`.

mod actor;
mod backup;
mod children;
mod controller;
mod deployment;
mod in_place;
mod jobs;
mod lease;
mod memo;
mod metrics;
mod namespace;
mod object;
mod operation;
mod pods;
mod recreate;
mod relay;
mod render;
mod restore;
mod secrets;
mod spec;
mod stub;
mod survey;
mod verify;
mod volumes;

use std::sync::Arc;

use anyhow::Context as _;
use controller::Operator;
use kube::Client;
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
        let identity = self.identity.map_or_else(crate::random::token::<16>, Ok)?;
        let operator = Arc::new(Operator::new(client.clone(), self.image, self.watch_namespace));
        operator.check_definitions().await?;
        self.metrics_port.map(|port| operator.metrics.serve(port)).transpose()?;

        let work = async {
            tracing::info!("leading");
            operator.metrics.leading.set(1);
            operator.run().await;
        };
        lease::lead(client, &name, &identity, work, stop).await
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
