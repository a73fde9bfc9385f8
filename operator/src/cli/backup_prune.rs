//! `russet backup prune`

use anyhow::ensure;
use russet_archive::{Pruned, Retention, find_history};

use super::{
    Cluster, Output,
    archive_options::{ArchiveOptions, RetentionOptions},
};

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
    cluster: Cluster,
}

impl Args {
    pub async fn run(self, output: Output) -> anyhow::Result<()> {
        let retention = self.retention.retention();
        ensure!(retention != Retention::default(), "say what to keep, with --retention, --keep-backups or both");
        let Some(options) = self.archive.resolve(&self.cluster).await? else { return Ok(()) };
        let archive = options.open().await?;
        let name = find_history(&archive, options.deployment_id.as_deref()).await?;
        let pruned = archive.prune(&archive.outline(&name).await?, retention, self.dry_run).await?;
        let (Pruned { snapshots, segments, uploads }, verb) =
            (pruned, if self.dry_run { "Would remove" } else { "Removed" });
        let uploads = if uploads > 0 { format!(", and {uploads} unfinished uploads") } else { String::new() };
        output
            .print(&pruned, || format!("{verb} {snapshots} snapshots and {segments} log segments of '{name}'{uploads}"))
    }
}
