//! `russet backup prune`

use anyhow::ensure;
use russet_archive::{Pruned, Retention, count, find_history};

use super::{
    archive_options::{ArchiveOptions, RetentionOptions},
    cluster::JobOptions,
};
use crate::output::Output;

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    archive: ArchiveOptions,

    #[command(flatten)]
    retention: RetentionOptions,

    /// Count what would be removed, and remove nothing
    #[arg(long)]
    dry_run: bool,

    #[command(flatten)]
    job: JobOptions,
}

impl Args {
    pub async fn run(self, output: Output) -> anyhow::Result<()> {
        let retention = self.retention.retention();
        ensure!(retention != Retention::default(), "say what to keep, with --retention, --keep-backups or both");
        let Some(options) = self.archive.resolve(&self.job).await? else { return Ok(()) };
        let archive = options.open().await?;
        let name = find_history(&archive, options.deployment_id.as_deref()).await?;
        let pruned = archive.prune(&archive.history(&name).await?, retention, self.dry_run).await?;
        let Pruned { snapshots, segments, uploads } = pruned;
        let verb = if self.dry_run { "Would remove" } else { "Removed" };
        let snapshots = count(snapshots, "snapshot");
        let segments = count(segments, "log segment");
        let uploads =
            if uploads > 0 { format!(", and {}", count(uploads, "unfinished upload")) } else { String::new() };
        output.print(&pruned, || format!("{verb} {snapshots} and {segments} of '{name}'{uploads}"))
    }
}
