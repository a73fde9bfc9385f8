//! `russet archive`

use russet_archive::{Archive, archive_deployment};

use super::archive_options::{SourceOptions, SpoolOptions};
use crate::shutdown;

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    source: SourceOptions,

    /// s3://bucket/prefix or a directory
    #[arg(long, value_name = "ARCHIVE")]
    to: String,

    #[command(flatten)]
    spool: SpoolOptions,
}

impl Args {
    pub async fn run(self) -> anyhow::Result<()> {
        let (stop, origin) = (shutdown::requested()?, self.source.origin()?);
        let archive = Archive::open(&self.to).await?;
        let outcome = archive_deployment(&archive, &origin, &self.spool.archiving(None), stop).await;
        archive.close().await;
        Ok(outcome?)
    }
}
