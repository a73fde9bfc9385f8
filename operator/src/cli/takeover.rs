//! `russet failover --force`: the way out when too few voters are left to elect a primary.

use std::collections::BTreeMap;

use anyhow::{Context, bail, ensure};
use russet_api::{DeploymentRef, READY, TAKE_OVER, condition};
use russet_client::{Connection, Endpoint, Timeouts};
use russet_plan::reason;

use super::{
    cluster::existing,
    failover::{annotate, poll},
    node_table::{self, Node},
};
use crate::{kubernetes::Namespace, shutdown::unless_interrupted};

/// Gives the node's name.
pub async fn at_node(endpoint: &Endpoint) -> anyhow::Result<String> {
    let mut connection = Connection::open(endpoint, Timeouts::default()).await?;
    let info = connection.info(&["russet", "replication"]).await?;
    let name: String = info.get("node_name").context("it is not a Russet server")?;
    let is_served = info.flag("is_primary") || info.text("master_link_status") == Some("up");
    ensure!(
        !is_served || !info.flag("has_majority"),
        "its shard has a primary and a majority; for a change that loses no write, give the primary's URL and no --force"
    );
    connection.call(&["RUSSET", "TAKEOVER"]).await?;
    let leads = async || {
        let info = async { Connection::open(endpoint, Timeouts::default()).await?.info(&["russet"]).await }.await;
        Ok(info.is_ok_and(|info| info.flag("is_primary")).then_some(()))
    };
    poll(leads).await.map(|()| name)
}

/// Gives the pods that now lead.
pub async fn in_kubernetes(
    namespace: &Namespace,
    reference: &DeploymentRef,
    shard: Option<u16>,
    to: Option<&str>,
) -> anyhow::Result<Vec<String>> {
    let deployment = existing(namespace, reference).await?;
    ensure!(!deployment.is_paused(), "{reference} is paused");
    let nodes = node_table::of_deployment(namespace, &deployment).await;
    let chosen = choose(&nodes, shard, to)?;
    let mut words: Vec<_> = chosen.iter().map(|node| format!("{}@{}", node.address, node.epoch)).collect();
    // The operator acts once on each value.
    words.push(crate::random::token::<4>()?);
    let request = Some(words.join(","));
    annotate(namespace, &deployment, TAKE_OVER, request.clone()).await?;
    let is_done = async || {
        let status = existing(namespace, reference).await?.status;
        let is_heard = status.taken_over == request;
        if let Some(failure) =
            condition(&status.conditions, READY).filter(|it| is_heard && it.reason == reason::STEP_FAILED)
        {
            bail!("{}", failure.message);
        }
        let leads = |node: &&Node| status.shards.iter().any(|shard| shard.primary.as_ref() == Some(&node.address));
        Ok((is_heard && chosen.iter().all(leads)).then_some(()))
    };
    let done = unless_interrupted(poll(is_done)).await;
    let done = done.with_context(|| format!("an operator must be running; see: russet status {reference}"));
    annotate(namespace, &deployment, TAKE_OVER, None).await.and(done)?;
    Ok(chosen.iter().map(|node| node.address.clone()).collect())
}

/// For each shard that needs it: its primary if that still answers, and otherwise its fullest copy.
fn choose<'a>(nodes: &'a [Node], only_shard: Option<u16>, only_pod: Option<&str>) -> anyhow::Result<Vec<&'a Node>> {
    let mut shards = BTreeMap::<u16, Vec<&Node>>::new();
    for node in nodes {
        let shard = node.shard.as_ref().and_then(|shard| shard.parse().ok());
        shard.into_iter().for_each(|shard| shards.entry(shard).or_default().push(node));
    }
    shards.retain(|shard, _| only_shard.is_none_or(|only| only == *shard));
    shards.retain(|_, members| only_pod.is_none_or(|pod| members.iter().any(|node| node.address == pod)));
    ensure!(!shards.is_empty(), "there is no such shard or pod");
    let mut chosen = Vec::new();
    for (shard, mut copies) in shards {
        copies.retain(|node| node.has_data);
        let primary = copies.iter().copied().filter(|node| node.is_primary()).max_by_key(|node| node.epoch);
        // A replica that is in sync has a primary, even if that cannot be reached from here.
        if copies.iter().any(|node| node.in_sync && (node.has_majority || primary.is_none())) {
            continue;
        }
        copies.retain(|node| only_pod.is_none_or(|pod| node.address == pod));
        let fullest = copies.into_iter().max_by_key(|node| (node.epoch, node.offset()));
        let problem =
            format!("no such node of shard {shard} answers with data; bring one back, or name another --shard");
        chosen.push(primary.or(fullest).context(problem)?);
    }
    ensure!(!chosen.is_empty(), "no shard needs that; for a change of primary that loses no write, leave out --force");
    Ok(chosen)
}

#[cfg(test)]
mod tests {
    use russet_client::Info;

    use super::*;

    fn node(pod: &str, fields: &str) -> Node {
        let shard = pod.split('-').nth(1).unwrap();
        let info = format!("node_state:serving ready:1 master_replid:a shard_name:{shard} {fields}");
        Node::new(pod.into(), Ok(Info::parse(&info.replace(' ', "\n"))))
    }

    #[test]
    fn only_shards_that_cannot_help_themselves_are_forced_each_onto_its_fullest_copy() {
        let nodes = [
            node("shop-0-1", "has_majority:0 master_repl_offset:5"),
            node("shop-0-2", "has_majority:0 master_repl_offset:9"),
            node("shop-1-0", "has_majority:0 master_repl_offset:1 is_primary:1"),
            node("shop-1-1", "has_majority:0 master_repl_offset:2 master_link_status:up"),
            node("shop-2-0", "has_majority:1 is_primary:1"),
            node("shop-3-1", "has_majority:0 master_link_status:up"),
        ];
        let chosen =
            |shard, pod| choose(&nodes, shard, pod).map(|all| all.iter().map(|it| &*it.address).collect::<Vec<_>>());
        assert_eq!(chosen(None, None).unwrap(), ["shop-0-2", "shop-1-0"]);
        assert_eq!(chosen(None, Some("shop-0-1")).unwrap(), ["shop-0-1"]);
        assert!(chosen(Some(2), None).unwrap_err().to_string().contains("leave out --force"));
    }
}
