//! `russet backup verify`

use std::time::Duration;

use russet_archive::{Restorer, Verified, count};
use serde::Serialize;

use super::{
    archive_options::{ArchiveOptions, TargetOptions},
    archive_summary::{Outcome, SummaryOptions},
    cluster::Cluster,
    progress::with_progress,
};
use crate::{output::Output, shutdown::unless_interrupted, tasks::server_command};

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    archive: ArchiveOptions,

    #[command(flatten)]
    target: TargetOptions,

    /// Also read every other snapshot and log segment of the history
    #[arg(long)]
    all: bool,

    #[command(flatten)]
    summary: SummaryOptions,

    #[command(flatten)]
    cluster: Cluster,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Report {
    deployment_id: String,
    #[serde(flatten)]
    verified: Verified,
    #[serde(skip_serializing_if = "Option::is_none")]
    objects: Option<usize>,
}

impl Args {
    pub async fn run(self, output: Output) -> anyhow::Result<()> {
        let Some(options) = self.archive.resolve(&self.cluster).await? else { return Ok(()) };
        let verify = async {
            let (archive, plan) = options.plan(&self.target.target()?, &[], Duration::ZERO).await?;
            let objects = if self.all { Some(archive.check_objects(&plan.deployment).await?) } else { None };
            let restorer = Restorer::new(archive, plan, server_command);
            let verified = with_progress(&restorer, restorer.verify()).await?;
            Ok(Report { deployment_id: restorer.plan.deployment.clone(), verified, objects })
        };
        self.summary.finish(unless_interrupted(verify).await, output)
    }
}

impl Outcome for Report {
    fn text(&self) -> String {
        let Verified { time, shards, keys, compared_shards } = self.verified;
        let (keys, shards) = (count(keys, "key"), count(shards, "shard"));
        let restored = format!("Restored and read back {keys} of '{}' as of {time}.", self.deployment_id);
        let compared = format!("In {compared_shards} of {shards}, an earlier snapshot and its log gave the same data.");
        let objects =
            self.objects.map(|read| format!("Every snapshot and segment is sound: {}.", count(read, "object")));
        [Some(restored), (compared_shards > 0).then_some(compared), objects]
            .into_iter()
            .flatten()
            .collect::<Vec<_>>()
            .join("\n")
    }
}
