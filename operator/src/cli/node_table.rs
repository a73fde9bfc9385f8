//! Each node's role, data and lag, as the nodes themselves give them.

use anyhow::Context;
use futures::future::join_all;
use russet_api::{Deployment, Topology, format_bytes};
use russet_client::{Address, Connection, Endpoint, Info, NodeState, Role, Timeouts};
use russet_plan::NodeId;
use russet_protocol::NodeReport;
use serde::Serialize;

use crate::{
    kubernetes::{HEALTH_PORT, Namespace},
    nodes::is_left_out,
    output::{or_dash, table},
};

#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Node {
    /// Its pod's name, or its host and port.
    address: String,
    pub shard: Option<String>,
    role: Option<&'static str>,
    /// `node_state`, or why the node could not be asked.
    state: Option<String>,
    slots: Option<String>,
    keys: Option<u64>,
    pub used_memory: Option<u64>,
    max_memory: Option<u64>,
    /// How far a replica is behind its primary.
    lag_bytes: Option<u64>,
    /// It holds its shard's data and gets every write, or is a Sentinel that runs.
    pub in_sync: bool,
    #[serde(skip)]
    pub is_witness: bool,
    #[serde(skip)]
    has_data: bool,
    #[serde(skip)]
    position: Option<(String, u64)>,
}

impl Node {
    pub fn new(address: String, info: Result<Info, String>) -> Self {
        let info = match info {
            Ok(info) => info,
            Err(error) => return Self { address, state: Some(error), ..Self::default() },
        };
        let role = match info.role() {
            _ if info.text("node_name").is_some_and(|name| name.parse().is_ok_and(NodeId::is_sentinel)) => "sentinel",
            _ if info.flag("is_primary") => "primary",
            Some(Role::Primary) if info.node_state().is_none() || info.text("node_name") == Some("") => "primary",
            _ => "replica",
        };
        let holds_data = role != "sentinel";
        let is_whole = info.node_state().is_none_or(|state| state == NodeState::Serving && info.flag("ready"));
        let is_linked = role != "replica" || info.text("master_link_status") == Some("up");
        let is_counted = !matches!(NodeReport::read(&info), Ok(Some(report)) if is_left_out(&report));
        Self {
            address,
            in_sync: is_whole && is_linked && is_counted,
            is_witness: false,
            has_data: is_whole && holds_data,
            shard: info.get("shard_name").filter(|name: &String| !name.is_empty()),
            role: Some(role),
            state: info.get("node_state"),
            slots: info.get("slots").filter(|_| role == "primary"),
            keys: holds_data.then(|| info.keys()),
            used_memory: info.get("used_memory"),
            max_memory: info.get("maxmemory").filter(|bytes| *bytes > 0),
            lag_bytes: None,
            position: info.get("master_replid").zip(info.get("master_repl_offset")),
        }
    }

    /// A witness calls itself a Sentinel.
    pub fn into_witness(self) -> Self {
        Self { is_witness: true, role: self.role.and(Some("witness")), ..self }
    }

    pub fn is_primary(&self) -> bool {
        self.role == Some("primary")
    }

    pub fn is_unreachable(&self) -> bool {
        self.role.is_none()
    }
}

/// Through the API server, which can reach pods when this machine cannot.
pub async fn of_deployment(namespace: &Namespace, deployment: &Deployment) -> Vec<Node> {
    let ask = async |id: NodeId| {
        let pod = id.name(deployment);
        let info = namespace.ask_pod(&pod, HEALTH_PORT, "info").await.map_err(|error| format!("{error:#}"));
        let shard = (!id.is_sentinel()).then(|| id.shard.to_string());
        let node = Node { shard, ..Node::new(pod, info.map(|text| Info::parse(&text))) };
        if id.is_witness(deployment) { node.into_witness() } else { node }
    };
    arrange(join_all(pods_of(deployment).map(ask)).await)
}

/// Only the status knows whether a cluster has a witness now, or a stand-in.
pub fn pods_of(deployment: &Deployment) -> impl Iterator<Item = NodeId> {
    let status = &deployment.status;
    let shards = deployment.topology.shards.max(status.shards.len() as u16);
    let stand_in = status.spread.as_ref().and_then(|spread| spread.moving.as_ref()?.stand_in.as_ref());
    let others = status.witness.iter().chain(stand_in).filter_map(|pod| pod.parse().ok());
    NodeId::all(Topology { shards, ..deployment.topology }).filter(|id| !id.is_witness(deployment)).chain(others)
}

/// The node at a URL, and those that it knows.
pub async fn around(first: &Endpoint) -> anyhow::Result<Vec<Node>> {
    let ask = async |(address, slots): (Address, Option<String>)| {
        let info = info_at(&first.at(address.clone())).await.map_err(|error| error.to_string());
        let node = Node::new(address.to_string(), info);
        Node { slots: slots.or(node.slots), ..node }
    };
    Ok(arrange(join_all(members(first).await?.into_iter().map(ask)).await))
}

async fn info_at(endpoint: &Endpoint) -> Result<Info, russet_client::Error> {
    Connection::open(endpoint, Timeouts::default()).await?.info(&["all"]).await
}

async fn members(first: &Endpoint) -> anyhow::Result<Vec<(Address, Option<String>)>> {
    let mut connection = Connection::open(first, Timeouts::default()).await?;
    let own = connection.info(&["all"]).await?;
    if own.flag("cluster_enabled") {
        let known = connection.cluster_nodes().await.context("cannot list the cluster's nodes")?;
        return Ok(known.iter().map(|node| (node.address(), Some(node.slots.to_string()))).collect());
    }
    let upstream = own.text("master_host").zip(own.get("master_port")).filter(|_| !own.flag("is_primary"));
    let primary = upstream.map_or(first.address.clone(), |(host, port)| Address::new(host, port));
    let Ok(info) = info_at(&first.at(primary.clone())).await else {
        return Ok(vec![(primary, None), (first.address.clone(), None)]);
    };
    let replica = |number: u32| {
        let fields = Info::parse(&info.text(&format!("slave{number}"))?.replace(',', "\n").replace('=', ":"));
        Some(Address::new(fields.text("ip")?, fields.get("port")?))
    };
    Ok([primary].into_iter().chain((0..).map_while(replica)).map(|address| (address, None)).collect())
}

fn arrange(mut nodes: Vec<Node>) -> Vec<Node> {
    let heads: Vec<_> = nodes.iter().filter(|it| it.is_primary()).filter_map(|it| it.position.clone()).collect();
    for node in nodes.iter_mut().filter(|node| node.role == Some("replica")) {
        let Some((id, offset)) = &node.position else { continue };
        node.lag_bytes = heads.iter().find(|head| head.0 == *id).map(|head| head.1.saturating_sub(*offset));
    }
    let shard =
        |node: &Node| node.shard.as_ref().map_or((usize::MAX, String::new()), |name| (name.len(), name.clone()));
    nodes.sort_by_key(|node| (shard(node), node.role, node.address.clone()));
    nodes
}

pub fn describe(nodes: &[Node]) -> String {
    let row = |node: &Node| {
        let [used, most, lag] =
            [node.used_memory, node.max_memory, node.lag_bytes].map(|it| or_dash(it.map(format_bytes)));
        let [shard, mut state] = [&node.shard, &node.state].map(|text| or_dash(text.as_ref()));
        state.extend((node.has_data && !node.in_sync).then_some(", not in sync"));
        let slots = or_dash(node.slots.as_deref().map(abridged));
        [shard, node.address.clone(), or_dash(node.role), slots, or_dash(node.keys), used, most, lag, state]
    };
    table(["SHARD", "NODE", "ROLE", "SLOTS", "KEYS", "MEMORY", "MAXMEMORY", "LAG", "STATE"], nodes.iter().map(row))
}

fn abridged(slots: &str) -> String {
    match slots.parse::<russet_resp::SlotSet>() {
        Ok(set) if set.ranges().len() > 3 => format!("{} in {} ranges", set.len(), set.ranges().len()),
        _ => slots.into(),
    }
}
