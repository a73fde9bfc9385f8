//! What a deployment's pods, and the servers in them, are doing.

use std::collections::BTreeMap;

use futures::future::join_all;
use k8s_openapi::api::core::v1::{ContainerStatus, Pod};
use russet_client::Address;
use russet_plan::{Instance, Node, NodeId, Server, Settings};

use super::{
    namespace::{annotation, name_of},
    render::{self, AGENT_PORT, PORT, SERVER},
};
use crate::nodes::{Nodes, observe_agent};

/// Waits that are part of every start.
const NORMAL_WAITS: [&str; 2] = ["ContainerCreating", "PodInitializing"];

pub struct Pods(BTreeMap<NodeId, Pod>);

impl Pods {
    pub fn new(pods: Vec<Pod>) -> Self {
        Self(pods.into_iter().filter_map(|pod| Some((render::node_in(name_of(&pod.metadata))?, pod))).collect())
    }

    pub fn get(&self, id: NodeId) -> anyhow::Result<&Pod> {
        self.0.get(&id).ok_or_else(|| anyhow::anyhow!("it has no pod"))
    }

    /// By IP address, as a name may lag behind its pod.
    pub fn address(&self, id: NodeId, port: u16) -> anyhow::Result<Address> {
        let ip = self.get(id)?.status.as_ref().and_then(|status| status.pod_ip.as_ref());
        Ok(Address::new(ip.ok_or_else(|| anyhow::anyhow!("its pod has not started"))?, port))
    }

    /// Every node that has a pod, or that a StatefulSet is about to give one.
    pub async fn observe(&self, nodes: &Nodes<'_>, kept: impl Iterator<Item = NodeId>) -> BTreeMap<NodeId, Node> {
        let revision = render::revision(nodes.deployment);
        let staying = self.0.iter().filter(|(_, pod)| pod.metadata.deletion_timestamp.is_none());
        let present = join_all(staying.map(async |(&id, pod)| (id, self.instance(nodes, id, pod, &revision).await)));
        let absent = kept.chain(self.0.keys().copied()).map(|id| (id, Node::Absent)).collect::<Vec<_>>();
        absent.into_iter().chain(present.await.into_iter().map(|(id, it)| (id, Node::Present(it.into())))).collect()
    }

    async fn instance(&self, nodes: &Nodes<'_>, id: NodeId, pod: &Pod, revision: &str) -> Instance {
        let server = match self.address(id, PORT) {
            Ok(address) => nodes.observe(id, address).await,
            Err(error) => Err(error.to_string()),
        };
        let mut agent = None;
        if nodes.deployment.spec.backup.is_some()
            && server.as_ref().is_ok_and(Server::is_primary)
            && let Ok(address) = self.address(id, AGENT_PORT)
        {
            agent = Some(observe_agent(address).await);
        }
        let status = pod.status.clone().unwrap_or_default();
        let runs =
            containers(pod).any(|it| it.name == SERVER && it.state.as_ref().is_some_and(|it| it.running.is_some()));
        Instance {
            outdated: annotation(&pod.metadata, render::REVISION) != Some(revision),
            settings: Settings::parse(annotation(&pod.metadata, render::CONFIG).unwrap_or_default()),
            pending: !runs && status.phase.as_deref() == Some("Pending"),
            failure: failure(pod).filter(|_| !runs && server.is_err()),
            routed: status.conditions.iter().flatten().any(|it| it.type_ == "Ready" && it.status == "True"),
            server,
            agent,
        }
    }
}

pub fn containers(pod: &Pod) -> impl Iterator<Item = &ContainerStatus> {
    let lists = pod.status.iter().flat_map(|status| [&status.container_statuses, &status.init_container_statuses]);
    lists.flatten().flatten()
}

/// Why a pod has no node, or a container of it cannot start or has crashed.
pub fn failure(pod: &Pod) -> Option<String> {
    let mut conditions = pod.status.as_ref()?.conditions.iter().flatten();
    let unscheduled = conditions.find(|it| it.type_ == "PodScheduled" && it.reason.as_deref() == Some("Unschedulable"));
    let unscheduled = unscheduled.map(|it| format!("Unschedulable: {}", it.message.as_deref().unwrap_or_default()));
    unscheduled.or_else(|| containers(pod).find_map(container_failure))
}

fn container_failure(container: &ContainerStatus) -> Option<String> {
    let state = container.state.as_ref().filter(|state| state.running.is_none())?;
    let death = state.terminated.as_ref().or_else(|| container.last_state.as_ref()?.terminated.as_ref());
    if let Some(death) = death.filter(|death| death.exit_code != 0) {
        let last_words = death.message.as_deref().and_then(|log| log.trim().lines().next_back());
        let cause = last_words.filter(|_| death.reason.as_deref() == Some("Error")).or(death.reason.as_deref());
        return Some(format!("{} exited with {}: {}", container.name, death.exit_code, cause.unwrap_or_default()));
    }
    let waiting = state.waiting.as_ref()?;
    let reason = waiting.reason.as_deref().filter(|reason| !NORMAL_WAITS.contains(reason))?;
    Some(format!("{reason}: {}", waiting.message.as_deref().unwrap_or_default()))
}
