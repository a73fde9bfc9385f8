//! `russet backup verify`

use std::time::Duration;

use russet_archive::{Restorer, Verified, count};
use russet_protocol::job::VerifyResult;

use super::{
    archive_options::{ArchiveOptions, TargetOptions},
    archive_summary::{Outcome, SummaryOptions},
    cluster::JobOptions,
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
    job: JobOptions,
}

impl Args {
    pub async fn run(self, output: Output) -> anyhow::Result<()> {
        let Some(options) = self.archive.resolve(&self.job).await? else { return Ok(()) };
        let verify = async {
            let (archive, plan) = options.plan(&self.target.target()?, &[], Duration::ZERO).await?;
            let objects = if self.all { Some(archive.check_objects(&plan.deployment).await?) } else { None };
            let restorer = Restorer::new(archive, plan, server_command);
            let Verified { time, shards, keys, compared_shards } = with_progress(&restorer, restorer.verify()).await?;
            let deployment_id = restorer.plan.deployment.clone();
            Ok(VerifyResult { deployment_id, time: time.to_string(), shards, keys, compared_shards, objects })
        };
        self.summary.finish(unless_interrupted(verify).await, output)
    }
}

impl Outcome for VerifyResult {
    fn text(&self) -> String {
        let Self { deployment_id, time, compared_shards, .. } = self;
        let keys = count(self.keys, "key");
        let mut lines = vec![format!("Restored and read back {keys} of '{deployment_id}' as of {time}.")];
        if *compared_shards > 0 {
            let shards = count(self.shards, "shard");
            lines
                .push(format!("In {compared_shards} of {shards}, an earlier snapshot and its log gave the same data."));
        }
        if let Some(objects) = self.objects {
            lines.push(format!("Every snapshot and segment is sound: {}.", count(objects, "object")));
        }
        lines.join("\n")
    }
}
