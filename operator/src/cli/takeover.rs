//! `russet failover --force`: the way out when too few voters are left to elect a primary.

use anyhow::{Context, bail, ensure};
use russet_api::{DeploymentRef, DeploymentStatus, READY, TAKE_OVER, Takeover, condition};
use russet_client::{Connection, Endpoint, Timeouts};
use russet_plan::reason;

use super::{
    cluster::existing,
    promotion::{annotate, poll},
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

/// The operator chooses the nodes. Gives the pods that now lead.
pub async fn in_kubernetes(
    namespace: &Namespace,
    reference: &DeploymentRef,
    shard: Option<u16>,
    to: Option<&str>,
) -> anyhow::Result<Vec<String>> {
    let deployment = existing(namespace, reference).await?;
    ensure!(!deployment.is_paused(), "{reference} is paused");
    let scope = to.map(String::from).or(shard.map(|shard| shard.to_string()));
    let request = format!("{}@{}", scope.as_deref().unwrap_or("all"), crate::random::token::<4>()?);
    annotate(namespace, &deployment, TAKE_OVER, Some(request.clone())).await?;
    let look = async || outcome(&existing(namespace, reference).await?.status, &request, scope.is_none());
    let done = unless_interrupted(poll(look)).await.with_context(|| format!("see: russet status {reference}"));
    annotate(namespace, &deployment, TAKE_OVER, None).await.and(done)
}

/// `None` while the request is under way.
fn outcome(status: &DeploymentStatus, request: &str, is_for_all: bool) -> anyhow::Result<Option<Vec<String>>> {
    let Some(Takeover { pods, .. }) = status.taken_over.as_ref().filter(|it| it.request == request) else {
        return Ok(None);
    };
    if let Some(failure) = condition(&status.conditions, READY).filter(|it| it.reason == reason::STEP_FAILED) {
        bail!("{}", failure.message);
    }
    ensure!(
        !pods.is_empty(),
        "nothing was forced, as no such node has data and needs it; for a planned change of primary, leave out --force"
    );
    if !pods.iter().all(|pod| status.shards.iter().any(|shard| shard.primary.as_ref() == Some(pod))) {
        return Ok(None);
    }
    match status.shards.iter().find(|shard| is_for_all && shard.primary.is_none() && shard.slots.is_some()) {
        Some(left) => bail!("{} now lead, but shard {} has no node that can", pods.join(", "), left.name),
        None => Ok(Some(pods.clone())),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{from_value, json};

    use super::*;

    #[test]
    fn it_succeeds_only_once_every_shard_that_was_asked_for_has_a_primary() {
        let after = |pods: &[&str], first: Option<&str>, is_for_all| {
            let shards = json!([{"name": "0", "primary": first, "slots": "0"}, {"name": "1", "slots": "1"}]);
            let status = from_value(json!({"takenOver": {"request": "r", "pods": pods}, "shards": shards})).unwrap();
            outcome(&status, "r", is_for_all).map_err(|error| error.to_string())
        };
        assert_eq!(after(&["a"], None, false), Ok(None));
        assert_eq!(after(&["a"], Some("a"), false), Ok(Some(vec!["a".into()])));
        assert!(after(&["a"], Some("a"), true).unwrap_err().contains("shard 1 has no node"));
        assert!(after(&[], None, true).unwrap_err().contains("leave out --force"));
    }
}
