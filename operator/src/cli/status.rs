//! `russet status`.

use anyhow::Context;
use comfy_table::{Table, presets};
use futures::future::join_all;
use russet_api::{Deployment, DeploymentRef, Kind, format_bytes};
use russet_client::{Connection, Endpoint, Info, Role, Timeouts};
use serde::Serialize;
use serde_json::json;

use super::{Cluster, Output, cluster::existing};

#[derive(clap::Args)]
pub struct Args {
    /// A deployment such as rediscluster/shop, or the redis:// URL of any node. When absent, the whole namespace
    source: Option<String>,
    #[command(flatten)]
    cluster: Cluster,
}

impl Args {
    pub async fn run(self, output: Output) -> anyhow::Result<()> {
        if let Some(url) = self.source.as_ref().filter(|source| source.contains("://")) {
            let nodes = ask_nodes(&url.parse()?).await?;
            return output.print(&nodes, || describe_nodes(&nodes));
        }
        let named: Option<DeploymentRef> = self.source.as_deref().map(str::parse).transpose()?;
        let namespace = self.cluster.connect().await?;
        let mut deployments = Vec::new();
        match &named {
            Some(named) => deployments.push(existing(&namespace, named).await?),
            None => {
                for kind in Kind::ALL {
                    for object in namespace.find_all(&kind.resource(), "").await? {
                        deployments.push(Deployment::from_stored(&json!(object))?);
                    }
                }
            }
        }
        let listed = deployments.iter().map(|it| json!({"kind": it.kind, "name": it.name(), "status": it.status}));
        output.print(&listed.collect::<Vec<_>>(), || match &deployments[..] {
            [] => format!("no deployments in namespace {}", namespace.name),
            _ => deployments.iter().map(describe).collect::<Vec<_>>().join("\n\n"),
        })
    }
}

fn table<const N: usize>(header: [&str; N], rows: impl IntoIterator<Item = [String; N]>) -> String {
    Table::new().load_style(presets::NOTHING).set_header(header).add_rows(rows).trim_fmt()
}

fn or_dash(value: Option<impl ToString>) -> String {
    value.map(|value| value.to_string()).filter(|text| !text.is_empty()).unwrap_or_else(|| "-".into())
}

fn describe(deployment: &Deployment) -> String {
    let status = &deployment.status;
    let shards =
        status.shards.iter().map(|it| [it.name.clone(), or_dash(it.primary.as_ref()), or_dash(it.slots.as_ref())]);
    let conditions = status.conditions.iter().map(|it| [&it.type_, &it.status, &it.message].map(String::clone));
    format!(
        "{}: {} nodes in sync, image {}, backlog {}\n\n{}\n\n{}",
        deployment.reference(),
        or_dash(status.nodes.as_ref()),
        or_dash(deployment.spec.image.as_ref().or(status.image.as_ref())),
        or_dash(status.backlog_bytes.map(format_bytes)),
        table(["SHARD", "PRIMARY", "SLOTS"], shards),
        table(["CONDITION", "STATUS", "MESSAGE"], conditions),
    )
}

#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
struct Node {
    address: String,
    shard: Option<String>,
    role: Option<&'static str>,
    /// `node_state`, or why the node could not be asked.
    state: Option<String>,
    slots: Option<String>,
    keys: Option<u64>,
    used_memory: Option<u64>,
    max_memory: Option<u64>,
    /// How far a replica is behind its primary.
    lag_bytes: Option<u64>,
    #[serde(skip)]
    position: Option<(String, u64)>,
}

async fn ask_nodes(first: &Endpoint) -> anyhow::Result<Vec<Node>> {
    let mut connection = Connection::open(first, Timeouts::default()).await?;
    let mut members = vec![(first.address.clone(), None)];
    if connection.info(&["cluster"]).await?.flag("cluster_enabled") {
        let known = connection.cluster_nodes().await.context("cannot list the cluster's nodes")?;
        members = known.iter().map(|node| (node.address(), Some(node.slots.to_string()))).collect();
    }
    let ask = async |(address, slots)| {
        let endpoint = first.at(address);
        let info = async { Connection::open(&endpoint, Timeouts::default()).await?.info(&["all"]).await }.await;
        let node = info.map_or_else(|error| Node { state: Some(error.to_string()), ..Node::default() }, |it| read(&it));
        Node { address: endpoint.address.to_string(), slots, ..node }
    };
    let mut nodes = join_all(members.into_iter().map(ask)).await;
    let heads: Vec<_> =
        nodes.iter().filter(|it| it.role == Some("primary")).filter_map(|it| it.position.clone()).collect();
    for node in nodes.iter_mut().filter(|node| node.role == Some("replica")) {
        let Some((id, offset)) = &node.position else { continue };
        node.lag_bytes = heads.iter().find(|head| head.0 == *id).map(|head| head.1.saturating_sub(*offset));
    }
    nodes.sort_by_key(|node| {
        (node.shard.as_ref().map(|name| (name.len(), name.clone())), node.role, node.address.clone())
    });
    Ok(nodes)
}

fn read(info: &Info) -> Node {
    Node {
        shard: info.get("shard_name"),
        role: info.role().map(|role| if role == Role::Primary { "primary" } else { "replica" }),
        state: info.get("node_state"),
        keys: Some(info.keys()),
        used_memory: info.get("used_memory"),
        max_memory: info.get("maxmemory").filter(|bytes| *bytes > 0),
        position: info.get("master_replid").zip(info.get("master_repl_offset")),
        ..Node::default()
    }
}

fn describe_nodes(nodes: &[Node]) -> String {
    let row = |node: &Node| {
        let [used, most, lag] =
            [node.used_memory, node.max_memory, node.lag_bytes].map(|it| or_dash(it.map(format_bytes)));
        let [shard, slots, state] = [&node.shard, &node.slots, &node.state].map(|text| or_dash(text.as_ref()));
        [shard, node.address.clone(), or_dash(node.role), slots, or_dash(node.keys), used, most, lag, state]
    };
    table(["SHARD", "NODE", "ROLE", "SLOTS", "KEYS", "MEMORY", "MAXMEMORY", "LAG", "STATE"], nodes.iter().map(row))
}
