//! What the API server says of a deployment. It is small, as one is kept for every deployment that is at rest.

use std::{
    collections::{BTreeMap, BTreeSet},
    time::Instant,
};

use anyhow::Context;
use futures::future::join_all;
use k8s_openapi::api::{
    apps::v1::StatefulSet,
    core::v1::{PersistentVolumeClaim, Service},
};
use kube::{api::DynamicObject, core::ObjectMeta};
use russet_api::{Deployment, Kind};
use russet_client::Address;
use russet_plan::{Instance, Node, NodeId, Plan, Server, Settings, World};

use super::{
    Blocked, Namespace, blocked,
    children::Children,
    jobs,
    memo::Memo,
    object::{annotation, label, name_of},
    pods::{self, PodView},
    render::{self, AGENT_PORT, labels},
    secrets, volumes,
};
use crate::{
    credentials::Credentials,
    nodes::{Nodes, observe_agent},
};

pub struct Survey {
    /// With its identity and its image.
    pub deployment: Deployment,
    pub credentials: Credentials,
    pub secret_versions: secrets::Versions,
    pub pods: BTreeMap<NodeId, PodView>,
    pub job: Option<(ObjectMeta, russet_plan::Job)>,
    /// The nodes that StatefulSets keep up, or that their claims say should be.
    kept: BTreeSet<NodeId>,
    outside: BTreeMap<NodeId, Address>,
}

/// The objects that both a survey and the steps after it need.
pub struct Objects {
    pub sets: Children,
    pub claims: Children,
    pub services: Children,
}

impl Survey {
    pub async fn take(
        namespace: &Namespace,
        mut deployment: Deployment,
        image: &str,
    ) -> anyhow::Result<(Self, Objects)> {
        deployment.metadata.managed_fields = None;
        let claims = Children::read::<PersistentVolumeClaim>(namespace, &deployment).await?;
        deployment.status = volumes::identify(&deployment, &claims.live)?;
        deployment.status.image = Some(Some(deployment.image()).filter(|own| !own.is_empty()).unwrap_or(image).into());
        deployment.status.selector = Some(labels::server_selector(&deployment.reference()));

        let sets = Children::read::<StatefulSet>(namespace, &deployment).await?;
        let may_make = sets.live.is_empty() && !deployment.is_paused();
        let (credentials, secret_versions) = secrets::read(namespace, &deployment, may_make).await?;
        let pods = pods::read(namespace, &deployment).await?;
        let services = Children::read::<Service>(namespace, &deployment).await?;
        let outside = |(id, pod): (&NodeId, &PodView)| {
            let service = services.named(&render::outside_name(&deployment, *id))?;
            Some((*id, render::outside_address(&deployment, *id, &service.data, pod.node_ip.as_deref())?))
        };
        let outside = pods.iter().filter_map(outside).collect();
        let members = claims.live.iter().filter(|claim| label(&claim.metadata, labels::MEMBER) == Some("true"));
        let members = members.filter_map(|claim| name_of(&claim.metadata).parse().ok());
        let kept = sets.live.iter().flat_map(kept_nodes).chain(members).collect();
        let job = restore_job(namespace, &deployment).await?;
        let survey = Self { deployment, credentials, secret_versions, pods, job, kept, outside };
        Ok((survey, Objects { sets, claims, services }))
    }

    pub fn pod(&self, id: NodeId) -> anyhow::Result<&PodView> {
        self.pods.get(&id).context("it has no pod")
    }

    /// By IP address, as a name may lag behind its pod.
    fn address(&self, id: NodeId, port: u16) -> anyhow::Result<Address> {
        Ok(Address::new(self.pod(id)?.ip.as_ref().context("its pod has not started")?, port))
    }

    pub fn nodes(&self) -> Nodes<'_> {
        let address = Box::new(|id| self.address(id, render::port(id)));
        Nodes { deployment: &self.deployment, credentials: &self.credentials, address }
    }

    /// Asks the servers, and then the planner.
    pub async fn plan(&self, memo: &mut Memo) -> anyhow::Result<(World, Plan)> {
        let nodes = self.nodes();
        let running = self.pods.iter().filter(|(id, pod)| self.kept.contains(id) && !pod.is_terminating);
        let present = running.map(async |(&id, pod)| (id, Node::Present(self.instance(&nodes, id, pod).await.into())));
        let mut world = World {
            nodes: self.pods.keys().map(|id| (*id, Node::Leaving)).collect(),
            job: self.job.as_ref().map(|(_, job)| job.clone()),
            credentials: self.credentials.digest.clone(),
            ..World::default()
        };
        world.nodes.extend(self.kept.iter().map(|id| (*id, Node::Absent)));
        world.nodes.extend(join_all(present).await);
        world.traffic = memo.meter.measure(&world, Instant::now());
        world.weights = memo.scales.weigh(&nodes, &world).await;
        let plan = russet_plan::plan(&self.deployment, &world, &|id| render::address(&self.deployment, id));
        Ok((world, plan.map_err(|invalid| blocked("InvalidSpec", invalid))?))
    }

    async fn instance(&self, nodes: &Nodes<'_>, id: NodeId, pod: &PodView) -> Instance {
        let (server, spec) = (nodes.observe(id).await, &self.deployment.spec);
        let is_primary = server.as_ref().is_ok_and(Server::is_primary);
        let agent = match self.address(id, AGENT_PORT) {
            Ok(address) if is_primary && spec.backup.is_some() => Some(observe_agent(address).await),
            _ => None,
        };
        let is_routed_by_role = self.deployment.kind == Kind::RedisSentinel && !id.is_sentinel();
        let outside = || self.outside.get(&id).cloned().ok_or_else(|| "its Service has no outside address yet".into());
        Instance {
            outdated: pod.is_outdated,
            machine: pod.node.clone(),
            settings: Settings::parse(&pod.config),
            pending: pod.is_pending,
            failure: pod.failure.clone().filter(|_| server.is_err()),
            routed: pod.is_ready && (!is_routed_by_role || pod.role.as_deref() == Some(labels::role(is_primary))),
            outside: spec.external_access.as_ref().map(|_| outside()),
            server,
            agent,
        }
    }
}

fn kept_nodes(set: &DynamicObject) -> impl Iterator<Item = NodeId> {
    let count = set.data["spec"]["replicas"].as_u64().filter(|_| set.metadata.deletion_timestamp.is_none());
    (0..count.unwrap_or(0)).map_while(|ordinal| format!("{}-{ordinal}", name_of(&set.metadata)).parse().ok())
}

async fn restore_job(
    namespace: &Namespace,
    deployment: &Deployment,
) -> anyhow::Result<Option<(ObjectMeta, russet_plan::Job)>> {
    let name = render::restore_job_name(deployment);
    let needs_the_name = deployment.spec.restore_from.is_some() && !deployment.status.formed;
    let job = match jobs::observe(namespace, &name, &deployment.metadata).await {
        Err(error) if error.is::<Blocked>() && !needs_the_name => None,
        found => found?,
    };
    let Some(job) = job else { return Ok(None) };
    let task = serde_json::from_str(annotation(&job.metadata, render::TASK).unwrap_or_default());
    Ok(Some((
        job.metadata,
        russet_plan::Job { task: task.context("cannot read the Job's task")?, outcome: job.outcome },
    )))
}
