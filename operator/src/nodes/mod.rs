//! Asking and telling a deployment's servers. Both runtimes do it the same way.

mod admission;
mod agent;
mod observe;
mod weigh;

use std::time::Duration;

pub use admission::admit;
pub use agent::{AgentStatus, observe_agent};
use anyhow::Context;
pub use observe::is_left_out;
use russet_api::Deployment;
use russet_client::{Address, Connection, Endpoint, Timeouts};
use russet_plan::{NodeId, Step};
pub use russet_protocol::SYSTEM_USER;
use russet_protocol::{Info, MountReport, NodeReport};
pub use weigh::Scales;

use crate::credentials::Credentials;

const PATIENCE: Duration = Duration::from_secs(2);
const HANDOVER_PATIENCE: Duration = Duration::from_secs(15);
const HANDOVER_POLL: Duration = Duration::from_millis(10);

pub fn bus_port(port: u16) -> u16 {
    port.saturating_add(10_000)
}

pub struct Nodes<'a> {
    pub deployment: &'a Deployment,
    pub credentials: &'a Credentials,
    /// Where this runtime reaches a node.
    pub address: Box<dyn Fn(NodeId) -> anyhow::Result<Address> + Send + Sync + 'a>,
}

/// A connection to a node, and what the node said of itself when it was opened.
struct Contact {
    connection: Connection,
    info: Info,
    report: NodeReport,
}

impl Nodes<'_> {
    /// An address may have passed to another deployment's server, so each connection checks who answers.
    async fn open(&self, id: NodeId) -> anyhow::Result<Contact> {
        let Credentials { system_password, tls, .. } = self.credentials.clone();
        let endpoint = Endpoint {
            address: (self.address)(id)?,
            user: Some(SYSTEM_USER.into()),
            password: Some(system_password),
            tls,
        };
        let mut connection = Connection::open(&endpoint, Timeouts { connect: PATIENCE, reply: PATIENCE }).await?;
        let sections = ["server", NodeReport::SECTION, MountReport::SECTION, "replication", "memory", "persistence"];
        let info = connection.info(&sections).await?;
        let is_meant = |report: &NodeReport| {
            self.deployment.status.deployment_id.as_ref() == Some(&report.deployment_id)
                && report.node_name == id.to_string()
        };
        let report = NodeReport::read(&info)?.filter(is_meant);
        let report = report.with_context(|| format!("another server answers at {}", endpoint.address))?;
        Ok(Contact { connection, info, report })
    }

    /// Sends a step's command, if it has one. A handover is also waited for, so that clients can be rerouted at once.
    pub async fn tell(&self, step: &Step) -> anyhow::Result<()> {
        let Some((node, command)) = step.command() else { return Ok(()) };
        self.open(node).await?.connection.call(&command).await?;
        if let Step::HandOver { to, .. } = step {
            tokio::time::timeout(HANDOVER_PATIENCE, self.await_primary(*to))
                .await
                .context("the roles did not swap")??;
        }
        Ok(())
    }

    /// Unlike a signal, this makes no primary hand over. It returns once the server has gone, or has not in time.
    pub async fn shut_down(&self, id: NodeId) {
        if let Ok(mut contact) = self.open(id).await {
            _ = contact.connection.call(&["SHUTDOWN"]).await;
        }
    }

    async fn await_primary(&self, id: NodeId) -> anyhow::Result<()> {
        while !self.open(id).await?.report.is_primary() {
            tokio::time::sleep(HANDOVER_POLL).await;
        }
        Ok(())
    }
}
