//! Asking and telling a deployment's servers. Both runtimes do it the same way.

use std::time::Duration;

use anyhow::{Context, ensure};
use http_body_util::{BodyExt, Empty, Limited};
use hyper_util::{client::legacy::Client, rt::TokioExecutor};
use jiff::Timestamp;
use russet_api::Deployment;
use russet_client::{Address, Connection, Endpoint, Info, Timeouts};
use russet_plan::{Agent, ClusterView, NodeId, Server};
use russet_resp::SlotSet;
use serde::Deserialize;

pub const SYSTEM_USER: &str = "russet-system";
const PATIENCE: Duration = Duration::from_secs(2);
const MAX_AGENT_REPLY: usize = 64 << 10;

pub struct Nodes<'a> {
    pub deployment: &'a Deployment,
    pub system_password: &'a str,
}

impl Nodes<'_> {
    /// An address may have passed to another deployment's server, so each connection checks who answers.
    async fn open(&self, id: NodeId, address: Address) -> anyhow::Result<(Connection, Info)> {
        let endpoint = Endpoint {
            address,
            user: Some(SYSTEM_USER.into()),
            password: Some(self.system_password.into()),
            tls: None,
        };
        let mut connection = Connection::open(&endpoint, Timeouts { connect: PATIENCE, reply: PATIENCE }).await?;
        let info = connection.info(&["russet", "replication", "memory"]).await?;
        let is_meant = info.text("deployment_id") == self.deployment.status.deployment_id.as_deref()
            && info.text("node_name") == Some(&node_name(id));
        ensure!(is_meant, "another server answers at {}", endpoint.address);
        Ok((connection, info))
    }

    pub async fn observe(&self, id: NodeId, address: Address) -> Result<Server, String> {
        self.read(id, address).await.map_err(|error| format!("{error:#}"))
    }

    async fn read(&self, id: NodeId, address: Address) -> anyhow::Result<Server> {
        let (mut connection, info) = self.open(id, address).await?;
        let mut cluster = None;
        if self.deployment.is_cluster() {
            let state = Info::parse(&connection.call_text(&["CLUSTER", "INFO"]).await?);
            let ok = state.text("cluster_state") == Some("ok");
            cluster = Some(ClusterView { ok, nodes: connection.cluster_nodes().await? });
        }
        let text = |field| info.text(field).unwrap_or_default().to_string();
        Ok(Server {
            state: info.node_state().context("its node_state is one that this operator does not know")?,
            role: info.role().context("its role is one that this operator does not know")?,
            unready: (!info.flag("ready")).then(|| text("unready_reason")),
            linked: info.text("master_link_status") == Some("up"),
            replication_id: text("master_replid"),
            offset: info.get("master_repl_offset").unwrap_or(0),
            used_memory: info.get("used_memory").unwrap_or(0),
            max_memory: info.get("maxmemory").unwrap_or(0),
            cluster,
        })
    }

    pub async fn bootstrap(&self, id: NodeId, address: Address, slots: Option<&SlotSet>) -> anyhow::Result<()> {
        let slots = slots.map(ToString::to_string);
        self.tell(id, address, ["RUSSET", "BOOTSTRAP"].into_iter().chain(slots.as_deref()).collect()).await
    }

    pub async fn configure(&self, id: NodeId, address: Address, changes: &[(String, String)]) -> anyhow::Result<()> {
        let pairs = changes.iter().flat_map(|(name, value)| [name.as_str(), value]);
        self.tell(id, address, ["CONFIG", "SET"].into_iter().chain(pairs).collect()).await
    }

    pub async fn forget(&self, id: NodeId, address: Address, stranger: &str) -> anyhow::Result<()> {
        self.tell(id, address, vec!["CLUSTER", "FORGET", stranger]).await
    }

    async fn tell(&self, id: NodeId, address: Address, command: Vec<&str>) -> anyhow::Result<()> {
        self.open(id, address).await?.0.call(&command).await?;
        Ok(())
    }
}

/// The password that a server reads from a file with this text, unless that is empty.
pub fn password_in(text: &str) -> Option<&str> {
    Some(text.strip_suffix("\r\n").or(text.strip_suffix('\n')).unwrap_or(text)).filter(|password| !password.is_empty())
}

/// It leaves out the deployment's name, so that data keeps its node ids wherever it is mounted.
pub fn node_name(id: NodeId) -> String {
    id.to_string()
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct AgentStatus {
    archived_to: Option<Timestamp>,
    error: Option<String>,
}

pub async fn observe_agent(address: Address) -> Result<Agent, String> {
    let ask = async {
        let client = Client::builder(TokioExecutor::new()).build_http::<Empty<&[u8]>>();
        let reply = client.get(format!("http://{address}/status").parse()?).await?;
        let body =
            Limited::new(reply.into_body(), MAX_AGENT_REPLY).collect().await.map_err(anyhow::Error::from_boxed)?;
        anyhow::Ok(serde_json::from_slice::<AgentStatus>(&body.to_bytes())?)
    };
    let status = tokio::time::timeout(PATIENCE, ask).await.map_err(anyhow::Error::from).flatten();
    let status = status.map_err(|error| format!("cannot ask the agent at {address}: {}", error.root_cause()))?;
    let lag = status.archived_to.map(|time| Timestamp::now().duration_since(time).try_into().unwrap_or_default());
    Ok(Agent { lag, error: status.error })
}
