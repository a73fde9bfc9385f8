//! What a runtime observed.

use std::{collections::BTreeMap, fmt, time::Duration};

use russet_api::{Deployment, RestoreFrom, Topology};
use russet_client::{ClusterNode, NodeState, Role};
use russet_resp::SlotSet;
use serde::{Deserialize, Serialize};

use crate::{Settings, Traffic};

/// A node's place. It says nothing of its role.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct NodeId {
    pub shard: u16,
    pub ordinal: u16,
}

impl NodeId {
    pub fn all(topology: Topology) -> impl Iterator<Item = Self> {
        (0..topology.shards).flat_map(move |shard| (0..=topology.replicas).map(move |ordinal| Self { shard, ordinal }))
    }

    pub fn name(self, deployment: &Deployment) -> String {
        format!("{}-{self}", deployment.name())
    }
}

impl fmt::Display for NodeId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}-{}", self.shard, self.ordinal)
    }
}

#[derive(Clone, Debug, Default)]
pub struct World {
    /// Every node that the runtime is keeping up, whether or not it runs just now.
    pub nodes: BTreeMap<NodeId, Node>,
    /// The deployment's one restore job.
    pub job: Option<Job>,
    pub traffic: Traffic,
}

#[derive(Clone, Debug)]
pub enum Node {
    /// It does not exist yet, or is on its way out.
    Absent,
    Present(Box<Instance>),
}

/// A pod, or a local process.
#[derive(Clone, Debug)]
pub struct Instance {
    /// It differs from the spec in a way that only a new instance can mend, such as its image.
    pub outdated: bool,
    /// Its config file.
    pub settings: Settings,
    /// Its server is known never to have started.
    pub pending: bool,
    /// Why its server is known not to run, where that is more than a normal start.
    pub failure: Option<String>,
    /// Whether the runtime sends clients to it.
    pub routed: bool,
    /// What its server says, or why it could not be asked.
    pub server: Result<Server, String>,
    /// What its agent says, or why it could not be asked. Only primaries' agents are asked.
    pub agent: Option<Result<Agent, String>>,
}

#[derive(Clone, Debug)]
pub struct Server {
    pub state: NodeState,
    pub role: Role,
    /// Why it does not hold its shard's data.
    pub unready: Option<String>,
    /// For a replica, whether it is connected to its primary.
    pub linked: bool,
    pub replication_id: String,
    pub offset: u64,
    pub used_memory: u64,
    /// Zero for no bound.
    pub max_memory: u64,
    pub cluster: Option<ClusterView>,
}

#[derive(Clone, Debug)]
pub struct ClusterView {
    /// `cluster_state` is `ok`.
    pub ok: bool,
    pub nodes: Vec<ClusterNode>,
}

#[derive(Clone, Debug)]
pub struct Agent {
    /// The age of the last moment that is in the archive, if there is one.
    pub lag: Option<Duration>,
    pub error: Option<String>,
}

#[derive(Clone, Debug)]
pub struct Job {
    pub task: Task,
    pub outcome: Outcome,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Task {
    /// Find the exact time and history that a request means, and change nothing.
    Pin(RestoreFrom),
    /// Replay the archive into fenced nodes.
    Load(RestoreFrom),
}

#[derive(Clone, Debug, PartialEq)]
pub enum Outcome {
    Running,
    /// It cannot start just now.
    Stalled(String),
    Succeeded {
        time: String,
        deployment_id: Option<String>,
    },
    Failed(String),
}

impl Server {
    pub fn is_primary(&self) -> bool {
        self.role == Role::Primary && self.is_in_sync()
    }

    /// It has its shard's data, and is getting every write.
    pub fn is_in_sync(&self) -> bool {
        self.state == NodeState::Serving && self.unready.is_none() && (self.role == Role::Primary || self.linked)
    }

    pub fn slots(&self) -> Option<&SlotSet> {
        self.known_nodes().iter().find(|node| node.is_myself()).map(|node| &node.slots)
    }

    pub fn known_nodes(&self) -> &[ClusterNode] {
        self.cluster.as_ref().map_or(&[], |cluster| &cluster.nodes)
    }
}

impl World {
    pub fn instance(&self, id: NodeId) -> Option<&Instance> {
        match self.nodes.get(&id)? {
            Node::Absent => None,
            Node::Present(instance) => Some(instance),
        }
    }

    pub fn server(&self, id: NodeId) -> Option<&Server> {
        self.instance(id)?.server.as_ref().ok()
    }

    pub fn servers(&self) -> impl Iterator<Item = (NodeId, &Server)> {
        self.nodes.keys().filter_map(|&id| Some((id, self.server(id)?)))
    }

    pub fn servers_of(&self, shard: u16) -> impl Iterator<Item = (NodeId, &Server)> {
        let ids = self.nodes.range(NodeId { shard, ordinal: 0 }..=NodeId { shard, ordinal: u16::MAX });
        ids.filter_map(|(&id, _)| Some((id, self.server(id)?)))
    }

    pub fn primary(&self, shard: u16) -> Option<(NodeId, &Server)> {
        self.servers_of(shard).find(|(_, server)| server.is_primary())
    }
}
