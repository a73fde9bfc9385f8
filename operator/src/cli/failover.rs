//! `russet failover`: a planned change of primary, which loses no write.

use anyhow::{Context, bail, ensure};
use russet_api::{Deployment, DeploymentRef, PROMOTE, ShardStatus};
use russet_client::{Connection, Endpoint, Timeouts};
use russet_plan::NodeId;
use serde::Serialize;

use super::{
    cluster::{Cluster, existing},
    promotion::{annotate, poll},
    takeover,
};
use crate::output::Output;

#[derive(clap::Args)]
pub struct Args {
    /// A deployment such as redissentinel/shop, or the redis:// URL of a primary
    source: String,
    /// The shard, where a deployment has several
    #[arg(long, conflicts_with = "to")]
    shard: Option<u16>,
    /// The replica to promote, such as shop-0-1 [default: one that is in sync]
    #[arg(long, value_name = "POD")]
    to: Option<String>,
    /// Where the majority is lost: let the fullest node of each shard lead with no election, or the node at the URL.
    /// Writes that only the missing nodes have are lost, so be sure that those are down
    #[arg(long)]
    force: bool,
    #[command(flatten)]
    cluster: Cluster,
}

#[derive(Serialize)]
struct Swap {
    from: String,
    to: String,
}

#[derive(Serialize)]
struct Forced<'a> {
    primaries: &'a [String],
}

impl Args {
    pub async fn run(self, output: Output) -> anyhow::Result<()> {
        if self.force {
            return self.take_over(output).await;
        }
        let swap = match self.source.contains("://") {
            true => self.at_node(&self.source.parse()?).await?,
            false => self.in_kubernetes(&self.source.parse()?).await?,
        };
        output.print(&swap, || format!("{} is now the primary, in place of {}", swap.to, swap.from))
    }

    async fn take_over(&self, output: Output) -> anyhow::Result<()> {
        let leaders = if self.source.contains("://") {
            ensure!(
                self.shard.is_none() && self.to.is_none(),
                "with --force, give the URL of the node that is to lead"
            );
            vec![takeover::at_node(&self.source.parse()?).await?]
        } else {
            let namespace = self.cluster.connect().await?;
            takeover::in_kubernetes(&namespace, &self.source.parse()?, self.shard, self.to.as_deref()).await?
        };
        let lines = leaders.iter().map(|leader| format!("{leader} now leads its shard"));
        output.print(&Forced { primaries: &leaders }, || lines.collect::<Vec<_>>().join("\n"))
    }

    async fn at_node(&self, primary: &Endpoint) -> anyhow::Result<Swap> {
        ensure!(self.shard.is_none(), "--shard does not go with a URL; give the URL of that shard's primary");
        let to = self.to.as_deref().map(str::parse::<NodeId>).transpose().context("--to must end in SHARD-N")?;
        let mut connection = Connection::open(primary, Timeouts::default()).await?;
        let from: String = connection.info(&["russet"]).await?.get("node_name").context("it is not a Russet server")?;
        let command = ["RUSSET".into(), "HANDOVER".into()].into_iter().chain(to.map(|id| id.to_string()));
        connection.call(&command.collect::<Vec<String>>()).await?;
        // The old primary closes its clients' connections.
        let successor = async || {
            let info = async { Connection::open(primary, Timeouts::default()).await?.info(&["russet"]).await }.await;
            Ok(info
                .ok()
                .and_then(|it| it.get("shard_primary"))
                .filter(|name: &String| !name.is_empty() && *name != from))
        };
        Ok(Swap { to: poll(successor).await?, from })
    }

    async fn in_kubernetes(&self, reference: &DeploymentRef) -> anyhow::Result<Swap> {
        let namespace = self.cluster.connect().await?;
        let deployment = existing(&namespace, reference).await?;
        ensure!(!deployment.is_paused(), "{reference} is paused");
        let (shard, swap) = self.choose(&deployment)?;
        annotate(&namespace, &deployment, PROMOTE, Some(format!("{}@{}", swap.to, shard.epoch.unwrap_or(0)))).await?;
        let is_done = async || {
            let shards = existing(&namespace, reference).await?.status.shards;
            Ok(shards.iter().any(|shard| shard.primary.as_ref() == Some(&swap.to)).then_some(()))
        };
        let done = poll(is_done).await.with_context(|| format!("see: russet status {reference}"));
        annotate(&namespace, &deployment, PROMOTE, None).await.and(done).map(|()| swap)
    }

    fn choose<'a>(&self, deployment: &'a Deployment) -> anyhow::Result<(&'a ShardStatus, Swap)> {
        let shard = match (&deployment.status.shards[..], &self.to, self.shard) {
            (shards, Some(to), _) => {
                let shard = shards.iter().find(|shard| shard.replicas.contains(to));
                shard.with_context(|| format!("{to} is not a replica that is in sync"))?
            }
            (shards, None, Some(number)) => shards.get(usize::from(number)).context("there is no such shard")?,
            ([only], None, None) => only,
            ([], ..) => bail!("it has no shards yet"),
            _ => bail!("it has several shards; give --shard or --to"),
        };
        let from = shard.primary.clone().context("the shard has no primary to hand over from; see --force")?;
        let to = self.to.as_ref().or(shard.replicas.first()).context("the shard has no replica that is in sync")?;
        Ok((shard, Swap { from, to: to.clone() }))
    }
}
