//! `russet status`.

use futures::future::join_all;
use jiff::Timestamp;
use russet_api::{Deployment, DeploymentRef, DeploymentStatus, Kind, READY, counted, format_bytes, holds};
use serde::Serialize;

use super::{
    backup_list::describe_usage,
    cluster::{Cluster, existing},
    node_table::{self, Node},
};
use crate::{
    kubernetes::{AGENT_PORT, Namespace},
    nodes::AgentStatus,
    output::{Output, or_dash, table},
};

#[derive(clap::Args)]
pub struct Args {
    /// A deployment such as rediscluster/shop, or the redis:// URL of any node. When absent, the whole namespace
    source: Option<String>,
    #[command(flatten)]
    cluster: Cluster,
}

struct Report {
    deployment: Deployment,
    nodes: Vec<Node>,
    restorable_to: Option<Timestamp>,
}

/// A report as JSON.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Listed<'a> {
    kind: Kind,
    name: &'a str,
    nodes: &'a [Node],
    restorable_to: Option<Timestamp>,
    status: &'a DeploymentStatus,
    status_disagrees: bool,
}

impl Args {
    pub async fn run(self, output: Output) -> anyhow::Result<()> {
        if let Some(url) = self.source.as_ref().filter(|source| source.contains("://")) {
            let nodes = node_table::around(&url.parse()?).await?;
            return output.print(&nodes, || node_table::describe(&nodes));
        }
        let named: Option<DeploymentRef> = self.source.as_deref().map(str::parse).transpose()?;
        let namespace = self.cluster.connect().await?;
        let mut reports = Vec::new();
        match &named {
            Some(named) => reports.push(Report::of(&namespace, existing(&namespace, named).await?).await),
            None => {
                for kind in Kind::ALL {
                    for deployment in namespace.deployments(kind).await? {
                        reports.push(Report::of(&namespace, deployment).await);
                    }
                }
            }
        }
        let listed = reports.iter().map(|report| Listed {
            kind: report.deployment.kind,
            name: report.deployment.name(),
            nodes: &report.nodes,
            restorable_to: report.restorable_to,
            status: &report.deployment.status,
            status_disagrees: report.disagrees(),
        });
        output.print(&serde_json::to_value(listed.collect::<Vec<_>>())?, || match &reports[..] {
            [] => format!("no deployments in namespace {}", namespace.name()),
            _ => reports.iter().map(Report::describe).collect::<Vec<_>>().join("\n\n"),
        })
    }
}

impl Report {
    async fn of(namespace: &Namespace, deployment: Deployment) -> Self {
        let archived_to = async |primary: &Option<String>| {
            let status = namespace.ask_pod(primary.as_ref()?, AGENT_PORT, "status").await.ok()?;
            serde_json::from_str::<AgentStatus>(&status).ok()?.archived_to
        };
        let archived = if deployment.spec.backup.is_some() { &deployment.status.shards[..] } else { &[] };
        // The window ends where the shard that is furthest behind does.
        let restorable_to =
            join_all(archived.iter().map(|shard| archived_to(&shard.primary))).await.into_iter().min().flatten();
        Self { nodes: node_table::of_deployment(namespace, &deployment).await, restorable_to, deployment }
    }

    /// The stored status says Ready, and the nodes do not. It is only as fresh as an operator's last pass.
    fn disagrees(&self) -> bool {
        holds(&self.deployment.status.conditions, READY) && !self.nodes.iter().all(|node| node.in_sync)
    }

    /// As in `status.nodes`, a witness does not count.
    fn count_nodes(&self) -> String {
        let nodes = || self.nodes.iter().filter(|node| !node.is_witness);
        let in_sync = nodes().filter(|node| node.in_sync).count();
        let count = format!("{in_sync}/{} in sync", counted(nodes().count() as u64, "node"));
        match nodes().filter(|node| node.is_unreachable()).count() {
            0 => count,
            unreachable => format!("{count}, {unreachable} unreachable"),
        }
    }

    fn describe(&self) -> String {
        let deployment = &self.deployment;
        let status = &self.deployment.status;
        let covered = status.backlog_seconds.map(|seconds| format!(" ({seconds} s of writes)")).unwrap_or_default();
        let mut heading = format!(
            "{}: {}, image {}, backlog {}{covered}",
            deployment.reference(),
            self.count_nodes(),
            or_dash(Some(deployment.image())),
            or_dash(status.backlog_bytes.map(format_bytes)),
        );
        if deployment.spec.backup.is_some() {
            let from = or_dash(status.restorable_from.as_ref());
            let to = or_dash(self.restorable_to);
            heading += &format!("\nrestorable from {from} to {to}");
        }
        if let Some(usage) = status.archive {
            heading +=
                &format!("\n{}", describe_usage(usage.stored_bytes, usage.requests_per_month, usage.restore_seconds));
        }
        for mirror in &status.mirrors {
            let window = || format!("restorable from {}", or_dash(mirror.restorable_from.as_ref()));
            heading += &format!("\nmirror {}: {}", mirror.destination, mirror.problem.clone().unwrap_or_else(window));
        }
        let conditions = status.conditions.iter().map(|it| [&it.type_, &it.status, &it.message].map(String::clone));
        let mut conditions = table(["CONDITION", "STATUS", "MESSAGE"], conditions);
        if self.disagrees() {
            let warning = "The nodes do not bear out these conditions, which an operator last wrote. Is one running?";
            conditions = format!("{warning}\n{conditions}");
        }
        format!("{heading}\n\n{}\n\n{conditions}", node_table::describe(&self.nodes))
    }
}

#[cfg(test)]
mod tests {
    use russet_client::Info;
    use russet_plan::NodeId;
    use serde_json::json;

    use super::*;

    #[test]
    fn the_count_is_of_what_answers_now_and_not_of_what_was_stored() {
        let ready = json!({"type": READY, "status": "True", "reason": READY, "message": "", "lastTransitionTime": "2026-01-01T00:00:00Z"});
        let stored = json!({"kind": "RedisCluster", "status": {"nodes": "3/3", "conditions": [ready]}});
        let answer = |field| Ok(Info::parse(&format!("node_state:serving\nready:1\n{field}")));
        let answers = [answer("is_primary:1"), answer("master_link_status:down"), Err("timed out".into())];
        let nodes = answers.map(|answer| Node::new("pod".into(), answer)).into();
        let text =
            Report { deployment: Deployment::from_stored(&stored).unwrap(), nodes, restorable_to: None }.describe();
        assert!(text.contains("1/3 nodes in sync, 1 unreachable") && text.contains("do not bear out"), "{text}");
    }

    #[test]
    fn a_witness_is_listed_while_the_status_has_one_and_a_replica_outside_the_set_is_not_in_sync() {
        let shop = |status| {
            let stored = json!({"kind": "RedisCluster", "spec": {"shards": 1}, "status": status});
            Deployment::from_stored(&stored).unwrap()
        };
        assert_eq!(node_table::pods_of(&shop(json!({}))).count(), 2);
        let deployment = shop(json!({"witness": "shop-sentinel-0"}));
        let answer = |id: NodeId| {
            let own = format!("node_name:{id}\nis_primary:{}", u8::from(id == NodeId { shard: 0, ordinal: 0 }));
            let info = Info::parse(&format!("node_state:serving\nready:1\nmaster_link_status:up\nin_sync:0-0\n{own}"));
            let node = Node::new(id.to_string(), Ok(info));
            if id.is_sentinel() { node.into_witness() } else { node }
        };
        let nodes: Vec<_> = node_table::pods_of(&deployment).map(answer).collect();
        assert_eq!(Vec::from_iter(nodes.iter().map(|node| node.in_sync)), [true, false, true]);
        let text = Report { deployment, nodes, restorable_to: None }.describe();
        assert!(text.contains("1/2 nodes in sync") && text.contains("witness"), "{text}");
    }
}
