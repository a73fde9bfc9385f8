//! One pass over a deployment: observe, plan, act, report.

use std::time::{Duration, Instant};

use anyhow::Context;
use k8s_openapi::{
    api::{
        apps::v1::StatefulSet,
        batch::v1::Job,
        core::v1::{ConfigMap, PersistentVolumeClaim, Pod, Service},
        networking::v1::NetworkPolicy,
        policy::v1::PodDisruptionBudget,
    },
    jiff::Timestamp,
};
use kube::{api::DynamicObject, runtime::events::EventType};
use russet_api::{ARCHIVING, Deployment, DeploymentRef, DeploymentStatus, Finding, READY, condition};
use russet_plan::{Meter, NodeId, Plan, Step, World};
use serde_json::json;

use super::{
    Blocked, Namespace, Operator, blocked,
    children::{Applied, Children},
    jobs,
    namespace::{Stored, annotation, label, name_of},
    pods::Pods,
    render::{self, PORT, labels},
    secrets, volumes,
};
use crate::nodes::Nodes;

/// What the operator remembers between passes. It saves work, and holds no progress.
#[derive(Default)]
pub struct Memo {
    applied: Applied,
    meter: Meter,
}

/// Gives the time until the next pass.
pub async fn pass(
    operator: &Operator,
    namespace: &Namespace,
    reference: &DeploymentRef,
) -> anyhow::Result<Option<Duration>> {
    let found = namespace.deployment(reference).await?;
    let Some(stored) = found.filter(|found| found.metadata.deletion_timestamp.is_none()) else { return Ok(None) };
    let uid = stored.metadata.uid.clone().unwrap_or_default();
    let mut memo = operator.take_memo(&uid);
    let planned = converge(operator, namespace, stored.clone(), &mut memo).await;
    operator.keep_memo(uid, memo);

    let (earlier, generation) = (&stored.status.conditions, stored.metadata.generation);
    let stamp = |finding: Finding| finding.stamp(earlier, generation, Timestamp::now());
    let status = match planned {
        Ok(plan) => {
            // An image from the spec is kept only once it has worked, so that taking a bad one out again undoes it.
            let is_on_trial = stored.spec.image.is_some() && !plan.is_ready();
            let image = if is_on_trial { &stored.status.image } else { &plan.status.image }.clone();
            DeploymentStatus { conditions: plan.findings.into_iter().map(stamp).collect(), image, ..plan.status }
        }
        Err(error) => {
            let others = earlier.iter().filter(|condition| condition.type_ != READY).cloned();
            let conditions = [stamp(not_ready(&error))].into_iter().chain(others).collect();
            DeploymentStatus { conditions, observed_generation: generation, ..stored.status.clone() }
        }
    };
    if status != stored.status {
        namespace.set_status(&stored.kind.resource(), &stored.metadata, &status).await?;
        announce_changes(operator, &stored, &status).await;
    }
    Ok(Some(pause(&status)))
}

fn not_ready(error: &anyhow::Error) -> Finding {
    let reason = error.downcast_ref::<Blocked>().map_or("StepFailed", |blocked| blocked.reason);
    Finding::new(READY, false, reason, format!("{error:#}"))
}

/// Servers send no events, so a change that is under way is polled closely, and one that is stuck less so.
fn pause(status: &DeploymentStatus) -> Duration {
    let awaited = [READY, ARCHIVING].into_iter().filter_map(|kind| condition(&status.conditions, kind));
    let since = awaited.filter(|it| it.status != "True").map(|it| it.last_transition_time.0).max();
    match since.map(|since| Timestamp::now().duration_since(since).as_secs()) {
        Some(..120) => Duration::from_secs(1),
        Some(_) => Duration::from_secs(5),
        None => Duration::from_secs(10),
    }
}

async fn announce_changes(operator: &Operator, stored: &Deployment, status: &DeploymentStatus) {
    for now in &status.conditions {
        let before = condition(&stored.status.conditions, &now.type_);
        if before.map_or(now.type_ == READY, |before| before.reason != now.reason) {
            let is_good = (now.status == "True") != (now.type_ == russet_api::MEMORY_PRESSURE);
            let is_routine = matches!(now.reason.as_str(), "Forming" | "Updating" | "Restoring" | "Waiting");
            let level = if is_good || is_routine { EventType::Normal } else { EventType::Warning };
            operator.announce(&stored.kind.resource(), &stored.metadata, level, &now.reason, &now.message).await;
        }
    }
}

async fn converge(
    operator: &Operator,
    namespace: &Namespace,
    mut deployment: Deployment,
    memo: &mut Memo,
) -> anyhow::Result<Plan> {
    let invalid = |invalid| blocked("InvalidSpec", invalid);
    deployment.validate().map_err(invalid)?;
    let claims = Children::read::<PersistentVolumeClaim>(namespace, &deployment).await?.live;
    deployment.status = volumes::identify(&deployment, &claims)?;
    let image = deployment.spec.image.as_ref().or(deployment.status.image.as_ref()).unwrap_or(&operator.image);
    deployment.status.image = Some(image.clone());
    let deployment = &deployment;

    let sets = Children::read::<StatefulSet>(namespace, deployment).await?;
    let may_make = sets.live.is_empty() && !deployment.is_paused();
    secrets::password(namespace, deployment, &render::auth_secret(deployment), may_make).await?;
    let system_password =
        secrets::password(namespace, deployment, &render::system_secret(deployment), may_make).await?;
    let nodes = Nodes { deployment, system_password: &system_password };

    let pods = Pods::new(namespace.list(&labels::server_selector(&deployment.reference())).await?);
    let kept: Vec<_> = sets.live.iter().flat_map(kept_nodes).collect();
    let mut world = World { nodes: pods.observe(&nodes, kept.into_iter()).await, ..World::default() };
    world.traffic = memo.meter.measure(&world, Instant::now());
    let job = jobs::observe(namespace, &render::restore_job_name(deployment), &deployment.metadata).await?;
    if let Some(job) = &job {
        let task = serde_json::from_str(annotation(&job.metadata, render::TASK).unwrap_or_default());
        world.job =
            Some(russet_plan::Job { task: task.context("cannot read the Job's task")?, outcome: job.outcome.clone() });
    }

    let mut plan = russet_plan::plan(deployment, &world, &|id| render::address(deployment, id)).map_err(invalid)?;
    if deployment.is_paused() {
        plan.note(Finding::new(READY, false, "Paused", format!("the annotation {} is set", russet_api::PAUSED)));
        return Ok(plan);
    }
    let mut actor = Actor { operator, namespace, nodes, pods, sets, job };
    if let Err(error) = actor.act(&mut plan, &mut memo.applied).await {
        plan.note(not_ready(&error));
    }
    Ok(plan)
}

fn kept_nodes(set: &DynamicObject) -> impl Iterator<Item = NodeId> {
    let shard = label(&set.metadata, labels::SHARD).and_then(|shard| shard.parse().ok());
    let count = set.data["spec"]["replicas"].as_u64().and_then(|count| count.try_into().ok()).unwrap_or(0);
    shard.into_iter().flat_map(move |shard| (0..count).map(move |ordinal| NodeId { shard, ordinal }))
}

struct Actor<'a> {
    operator: &'a Operator,
    namespace: &'a Namespace,
    nodes: Nodes<'a>,
    pods: Pods,
    sets: Children<'a>,
    job: Option<jobs::Observed>,
}

impl Actor<'_> {
    async fn act(&mut self, plan: &mut Plan, applied: &mut Applied) -> anyhow::Result<()> {
        self.apply(plan, applied).await?;
        let deployment = self.nodes.deployment;
        for step in &plan.steps {
            let (reason, sentence) = step.describe(deployment);
            if self.must_wait(step) {
                break;
            }
            self.take(step, plan).await.with_context(|| format!("cannot {sentence}"))?;
            let resource = deployment.kind.resource();
            self.operator.announce(&resource, &deployment.metadata, EventType::Normal, reason, &sentence).await;
        }
        Ok(())
    }

    async fn apply(&mut self, plan: &mut Plan, applied: &mut Applied) -> anyhow::Result<()> {
        let namespace = self.namespace;
        let deployment = &Deployment { status: plan.status.clone(), ..self.nodes.deployment.clone() };
        Children::read::<Service>(namespace, deployment).await?.apply(applied, &render::services(deployment)).await?;
        let manifest = [render::manifest(deployment)];
        Children::read::<ConfigMap>(namespace, deployment).await?.apply(applied, &manifest).await?;
        let policy = Vec::from_iter(render::network_policy(deployment, self.operator.own_namespace()));
        Children::read::<NetworkPolicy>(namespace, deployment).await?.replace(applied, &policy).await?;

        let mut claims = Children::read::<PersistentVolumeClaim>(namespace, deployment).await?;
        let wanted = render::claims(deployment, &plan.members, &claims.live);
        claims.apply(applied, &wanted).await?;
        claims.live.sort_by(|a, b| name_of(&a.metadata).cmp(name_of(&b.metadata)));
        plan.note(volumes::grow(namespace, deployment, &claims.live).await);

        let shards = 0..deployment.topology.shards;
        let set = |shard| {
            render::stateful_set(deployment, shard, plan, self.sets.named(&render::shard_name(deployment, shard)))
        };
        let sets = shards.clone().map(set).collect::<anyhow::Result<Vec<_>>>()?;
        self.sets.apply(applied, &sets).await?;
        let budgets: Vec<_> = shards.map(|shard| render::disruption_budget(deployment, shard)).collect();
        Children::read::<PodDisruptionBudget>(namespace, deployment).await?.apply(applied, &budgets).await
    }

    fn must_wait(&self, step: &Step) -> bool {
        match step {
            // A StatefulSet that has not seen its new template would make the pod from the old one.
            Step::Restart { node, .. } => {
                let set = self.sets.named(&render::shard_name(self.nodes.deployment, node.shard));
                set.is_none_or(|set| set.data["status"]["observedGeneration"].as_i64() != set.metadata.generation)
            }
            Step::DropJob => self.job.as_ref().is_some_and(|job| job.metadata.deletion_timestamp.is_some()),
            _ => false,
        }
    }

    async fn take(&self, step: &Step, plan: &Plan) -> anyhow::Result<()> {
        let Self { namespace, nodes, pods, .. } = self;
        match step {
            Step::Bootstrap { node, slots } => nodes.bootstrap(*node, pods.address(*node, PORT)?, slots.as_ref()).await,
            Step::Forget { node, stranger } => nodes.forget(*node, pods.address(*node, PORT)?, stranger).await,
            Step::Configure { node, changes } => {
                nodes.configure(*node, pods.address(*node, PORT)?, changes).await?;
                let patch = json!({"metadata": {"annotations": {render::CONFIG: plan.settings.to_string()}}});
                namespace.patch(&Pod::resource(), &pods.get(*node)?.metadata, patch).await
            }
            Step::Restart { node, .. } => namespace.delete(&Pod::resource(), &pods.get(*node)?.metadata).await,
            Step::StartJob { task, targets } => namespace
                .create(&Job::resource(), render::restore_job(nodes.deployment, task, targets)?)
                .await
                .map(drop),
            Step::DropJob => {
                namespace.delete(&Job::resource(), &self.job.as_ref().context("it has gone")?.metadata).await
            }
        }
    }
}
