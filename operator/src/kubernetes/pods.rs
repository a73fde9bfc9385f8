//! What a deployment's pods are doing.

use std::collections::BTreeMap;

use k8s_openapi::api::core::v1::{ContainerStatus, Pod};
use kube::core::ObjectMeta;
use russet_api::Deployment;
use russet_plan::NodeId;

use super::{
    Namespace,
    object::{annotation, label, name_of},
    render::{self, labels},
};

/// Waits that are part of every start.
const NORMAL_WAITS: [&str; 2] = ["ContainerCreating", "PodInitializing"];

pub struct PodView {
    name: String,
    uid: Option<String>,
    pub ip: Option<String>,
    pub node: Option<String>,
    pub node_ip: Option<String>,
    pub role: Option<String>,
    pub config: String,
    pub credentials: Option<String>,
    pub is_outdated: bool,
    pub is_pending: bool,
    pub is_ready: bool,
    pub is_terminating: bool,
    /// Why its server does not run.
    pub failure: Option<String>,
}

pub async fn read(namespace: &Namespace, deployment: &Deployment) -> anyhow::Result<BTreeMap<NodeId, PodView>> {
    let pods: Vec<Pod> = namespace.list(&labels::node_selector(&deployment.reference())).await?;
    let view = |pod: &Pod| name_of(&pod.metadata).parse().ok().map(|id| (id, PodView::new(deployment, id, pod)));
    Ok(pods.iter().filter_map(view).collect())
}

impl PodView {
    fn new(deployment: &Deployment, id: NodeId, pod: &Pod) -> Self {
        let (metadata, status) = (&pod.metadata, pod.status.clone().unwrap_or_default());
        let server = containers(pod).find(|it| it.name == render::container_name(id.shard));
        let runs = server.is_some_and(|it| it.state.as_ref().is_some_and(|state| state.running.is_some()));
        Self {
            name: name_of(metadata).into(),
            uid: metadata.uid.clone(),
            role: label(metadata, labels::ROLE).map(Into::into),
            config: annotation(metadata, render::CONFIG).unwrap_or_default().into(),
            credentials: annotation(metadata, render::CREDENTIALS).map(Into::into),
            is_outdated: annotation(metadata, render::REVISION) != Some(&render::revision(deployment, id.shard)),
            is_pending: !runs && status.phase.as_deref() == Some("Pending"),
            is_ready: status.conditions.iter().flatten().any(|it| it.type_ == "Ready" && it.status == "True"),
            is_terminating: metadata.deletion_timestamp.is_some(),
            failure: failure(pod).filter(|_| !runs),
            ip: status.pod_ip,
            node: pod.spec.as_ref().and_then(|spec| spec.node_name.clone()),
            node_ip: status.host_ip,
        }
    }

    /// Enough to change or delete this pod, and never a later one of its name.
    pub fn identity(&self) -> ObjectMeta {
        ObjectMeta { name: Some(self.name.clone()), uid: self.uid.clone(), ..ObjectMeta::default() }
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
