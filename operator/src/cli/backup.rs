//! `russet backup`

use std::path::PathBuf;

use anyhow::Context;
use bytesize::ByteSize;
use clap::builder::NonEmptyStringValueParser;
use russet_api::DeploymentRef;
use russet_archive::{Archive, backup, count};
use russet_protocol::job::{BackupResult, flag};

use super::{
    archive_options::LoginOptions,
    archive_summary::{Outcome, SummaryOptions},
    backup_list::{self, Backup},
    backup_prune, backup_verify, in_cluster,
};
use crate::{output::Output, shutdown::unless_interrupted};

#[derive(clap::Args)]
#[command(args_conflicts_with_subcommands = true, subcommand_negates_reqs = true)]
pub struct Args {
    #[command(subcommand)]
    command: Option<Command>,

    /// redis[s]://[user[:password]@]host[:port]; in a cluster, any node. Or a deployment, such as rediscluster/shop
    #[arg(required = true)]
    source: Option<String>,

    /// s3://bucket/prefix or a directory
    #[arg(long = flag::TO, value_name = "ARCHIVE")]
    to: Option<String>,

    /// The backup's name [default: its time]
    #[arg(long, value_parser = NonEmptyStringValueParser::new())]
    id: Option<String>,

    /// The deployment's spec as JSON, to keep in the archive
    #[arg(long = flag::SPEC_FILE, value_name = "FILE")]
    spec_file: Option<PathBuf>,

    #[command(flatten)]
    login: LoginOptions,

    #[command(flatten)]
    summary: SummaryOptions,

    #[command(flatten)]
    in_cluster: in_cluster::Options,
}

#[derive(clap::Subcommand)]
enum Command {
    /// Show an archive's backups, and the times that it can restore
    List(backup_list::Args),
    /// Restore for real, in a child process, and check the result
    Verify(backup_verify::Args),
    /// Remove what no retained moment needs
    Prune(backup_prune::Args),
}

impl Args {
    pub async fn run(self, output: Output) -> anyhow::Result<()> {
        if let Some(source) = self.source.as_deref().filter(|source| DeploymentRef::is_meant_by(source)) {
            let flags = [("--id", self.id.is_some()), ("--spec-file", self.spec_file.is_some())];
            in_cluster::refuse_flags(flags).and(in_cluster::refuse_flags(self.login.flags()))?;
            return self.summary.finish(self.in_cluster.backup(source, self.to.clone()).await, output);
        }
        self.in_cluster.refuse_if_given()?;
        match self.command {
            Some(Command::List(list)) => list.run(output).await,
            Some(Command::Verify(verify)) => verify.run(output).await,
            Some(Command::Prune(prune)) => prune.run(output).await,
            None => self.summary.finish(self.take().await, output),
        }
    }

    async fn take(&self) -> anyhow::Result<BackupResult> {
        let origin = self.login.origin(self.source.as_deref().unwrap_or_default())?;
        let spec = self.spec_file.as_ref().map(|file| {
            let read = || anyhow::Ok(serde_json::from_slice(&std::fs::read(file)?)?);
            read().with_context(|| format!("cannot read the spec in {}", file.display()))
        });
        let spec: Option<serde_json::Value> = spec.transpose()?;
        let archive = Archive::open(self.to.as_ref().context("say where the backup goes, with --to ARCHIVE")?).await?;
        let outcome = unless_interrupted(async {
            let (deployment_id, manifest) = backup(&archive, &origin, self.id.clone()).await?;
            if let Some(spec) = &spec {
                archive.keep_spec(&deployment_id, spec).await?;
            }
            let Backup { id, time, shards, keys, stored_bytes } = Backup::from(&manifest);
            let time = time.to_string();
            Ok(BackupResult { archive: archive.location(), deployment_id, id, time, shards, keys, stored_bytes })
        })
        .await;
        archive.close().await;
        outcome
    }
}

impl Outcome for BackupResult {
    fn text(&self) -> String {
        let Self { archive, deployment_id, id, time, keys, stored_bytes, .. } = self;
        let size = ByteSize(*stored_bytes);
        let keys = count(*keys, "key");
        format!("Backed up {keys} of '{deployment_id}' as of {time} to {archive}: backup {id}, {size}")
    }
}
