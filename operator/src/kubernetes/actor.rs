//! Makes Kubernetes and the servers follow a plan.

use anyhow::Context;
use k8s_openapi::{
    api::{
        batch::v1::Job,
        core::v1::{ConfigMap, Pod},
        networking::v1::NetworkPolicy,
        policy::v1::PodDisruptionBudget,
    },
    jiff::Timestamp,
};
use kube::runtime::events::EventType;
use russet_api::Deployment;
use russet_plan::{NodeId, Plan, Step, World};
use serde_json::{Value, json};

use super::{
    Namespace, Operator,
    children::{Applied, Children},
    object::{Stored, name_of},
    render::{self, labels},
    survey::{Objects, Survey},
    volumes,
};

pub struct Actor<'a> {
    pub operator: &'a Operator,
    pub namespace: &'a Namespace,
    pub survey: &'a Survey,
    pub objects: Objects,
}

/// The patches that give pods their roles, by which Services find them, and the digest of the Secrets. Any change to
/// a pod makes its kubelet refresh the Secrets' files now, and not within a minute or two.
pub fn marks<'a>(survey: &'a Survey, world: &'a World) -> impl Iterator<Item = (NodeId, Value)> + 'a {
    survey.pods.iter().filter(|(id, _)| world.instance(**id).is_some()).filter_map(|(&id, pod)| {
        let (primary, server) = (world.primary(id.shard).map(|(primary, _)| primary), world.server(id));
        let role = match primary {
            _ if id.is_sentinel() => None,
            Some(primary) if primary == id => Some(labels::role(true)),
            // What cannot be seen may be serving as it was.
            None if server.is_none() => pod.role.as_deref(),
            _ => Some(labels::role(false)),
        };
        let digest = &survey.credentials.digest;
        let is_stale = server.is_none_or(|it| it.credentials != *digest) && pod.credentials.as_ref() != Some(digest);
        let metadata = json!({"labels": {labels::ROLE: role}, "annotations": {render::CREDENTIALS: digest}});
        (role != pod.role.as_deref() || is_stale).then(|| (id, json!({"metadata": metadata})))
    })
}

impl Actor<'_> {
    pub async fn act(&mut self, world: &World, plan: &mut Plan, applied: &mut Applied) -> anyhow::Result<()> {
        for (id, patch) in marks(self.survey, world).collect::<Vec<_>>() {
            self.patch(id, patch).await?;
        }
        self.apply(plan, applied).await?;
        let deployment = &self.survey.deployment;
        for step in plan.steps.iter() {
            let (reason, sentence) = step.describe(deployment);
            if self.must_wait(step) {
                break;
            }
            self.take(step).await.with_context(|| format!("cannot {sentence}"))?;
            self.operator.metrics.steps.get_or_create(&[("step", reason.into())]).inc();
            let resource = deployment.kind.resource();
            self.operator.announce(&resource, &deployment.metadata, EventType::Normal, reason, &sentence).await;
        }
        Ok(())
    }

    async fn apply(&mut self, plan: &mut Plan, applied: &mut Applied) -> anyhow::Result<()> {
        let (namespace, Objects { sets, claims, services }) = (self.namespace, &mut self.objects);
        let deployment = &Deployment { status: plan.status.clone(), ..self.survey.deployment.clone() };
        services.replace(applied, &render::services(deployment, &plan.members)).await?;
        let manifest = [render::manifest(deployment)];
        Children::read::<ConfigMap>(namespace, deployment).await?.apply(applied, &manifest).await?;
        let policy = Vec::from_iter(render::network_policy(deployment, self.operator.own_namespace()));
        Children::read::<NetworkPolicy>(namespace, deployment).await?.replace(applied, &policy).await?;

        if deployment.spec.persistence.enabled {
            let wanted = render::claims(deployment, &plan.members, &claims.live);
            claims.apply(applied, &wanted).await?;
            claims.live.sort_by(|a, b| name_of(&a.metadata).cmp(name_of(&b.metadata)));
            plan.note(volumes::grow(namespace, deployment, &claims.live).await);
        }

        let mut groups: Vec<_> = plan.members.iter().map(|id| id.shard).collect();
        groups.dedup();
        let set =
            |&shard| render::stateful_set(deployment, shard, plan, sets.named(&render::shard_name(deployment, shard)));
        let wanted = groups.iter().map(set).collect::<anyhow::Result<Vec<_>>>()?;
        let due = render::due_now(wanted, &sets.live, Timestamp::now());
        sets.replace(applied, &due).await?;
        let budget = |shard: &u16| render::disruption_budget(deployment, *shard, plan.fragile.contains(shard));
        let budgets: Vec<_> = groups.iter().map(budget).collect();
        Children::read::<PodDisruptionBudget>(namespace, deployment).await?.replace(applied, &budgets).await
    }

    fn must_wait(&self, step: &Step) -> bool {
        match step {
            // A StatefulSet that has not seen its new template would make the pod from the old one.
            Step::Restart { node, .. } => {
                let set = self.objects.sets.named(&render::shard_name(&self.survey.deployment, node.shard));
                set.is_none_or(|set| set.data["status"]["observedGeneration"].as_i64() != set.metadata.generation)
            }
            Step::DropJob => self.survey.job.as_ref().is_some_and(|(job, _)| job.deletion_timestamp.is_some()),
            _ => false,
        }
    }

    async fn take(&self, step: &Step) -> anyhow::Result<()> {
        let Self { namespace, survey, .. } = self;
        survey.nodes().tell(step).await?;
        match step {
            Step::Configure { node, file, .. } => {
                self.patch(*node, json!({"metadata": {"annotations": {render::CONFIG: file.to_string()}}})).await
            }
            Step::HandOver { node, to, .. } => {
                let role = |is_primary| json!({"metadata": {"labels": {labels::ROLE: labels::role(is_primary)}}});
                self.patch(*to, role(true)).await?;
                self.patch(*node, role(false)).await
            }
            Step::Restart { node, .. } => namespace.delete(&Pod::resource(), &survey.pod(*node)?.identity()).await,
            Step::StartJob { task, targets } => {
                let job = render::restore_job(&survey.deployment, task, targets)?;
                namespace.create(&Job::resource(), job).await.map(drop)
            }
            Step::DropJob => namespace.delete(&Job::resource(), &survey.job.as_ref().context("it has gone")?.0).await,
            _ => Ok(()),
        }
    }

    async fn patch(&self, id: NodeId, patch: Value) -> anyhow::Result<()> {
        self.namespace.patch(&Pod::resource(), &self.survey.pod(id)?.identity(), patch).await
    }
}
