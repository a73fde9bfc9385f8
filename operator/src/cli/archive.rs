//! `russet archive`

use russet_archive::{Archive, archive_deployment};

use super::archive_options::{ArchiverOptions, SourceOptions};
use crate::shutdown;

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    source: SourceOptions,

    /// s3://bucket/prefix or a directory
    #[arg(long, value_name = "ARCHIVE")]
    to: String,

    #[command(flatten)]
    archiver: ArchiverOptions,
}

impl Args {
    pub async fn run(self) -> anyhow::Result<()> {
        let stop = shutdown::requested()?;
        let origin = self.source.origin()?;
        let archive = Archive::open(&self.to).await?;
        let outcome = archive_deployment(&archive, &origin, &self.archiver.archiving(), stop).await;
        archive.close().await;
        Ok(outcome?)
    }
}
