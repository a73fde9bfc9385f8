//! `russet check`

use std::path::PathBuf;

use anyhow::{Context, ensure};
use bytesize::ByteSize;
use russet_archive::{Restorer, Survey, count, plan_files, with_password};
use russet_client::Endpoint;
use russet_protocol::job::flag;
use serde::Serialize;

use super::check_advice::{Advice, Origin, advise};
use crate::{output::Output, shutdown::unless_interrupted, tasks::server_command};

#[derive(clap::Args)]
pub struct Args {
    /// redis[s]://[user[:password]@]host[:port], of any node in a cluster; or RDB files or an AOF, here or in S3
    source: String,

    /// Read the server's password from this file
    #[arg(long = flag::PASSWORD_FILE, value_name = "FILE")]
    password_file: Option<PathBuf>,
}

#[derive(Serialize)]
struct Checked {
    #[serde(flatten)]
    survey: Survey,
    #[serde(flatten)]
    advice: Advice,
}

impl Args {
    pub async fn run(self, output: Output) -> anyhow::Result<()> {
        let (survey, origin) = unless_interrupted(self.survey()).await?;
        let checked = Checked { advice: advise(&survey, &origin)?, survey };
        let manifest = russet_api::yaml::write(&checked.advice.manifest)?;
        output.print(&checked, || report(&checked) + &manifest)?;
        ensure!(checked.advice.obstacles.is_empty(), "not all of it would move");
        Ok(())
    }

    async fn survey(&self) -> anyhow::Result<(Survey, Origin)> {
        if self.source.contains("://") && !self.source.starts_with("s3://") {
            let endpoint: Endpoint = self.source.parse().context("bad SOURCE")?;
            let endpoint = with_password(&endpoint, self.password_file.as_deref()).await?;
            return Ok((Survey::of_server(&endpoint).await?, Origin::Server(endpoint.into())));
        }
        ensure!(self.password_file.is_none(), "--password-file goes only with a server's URL");
        let files = plan_files(&self.source, None).await?;
        let (archive, plan) = files.with_context(|| format!("{} has no RDB file and no AOF", self.source))?;
        let survey = Survey::of_files(&Restorer::new(archive, plan, server_command)).await?;
        Ok((survey, Origin::Files(self.source.clone())))
    }
}

/// As comments, so that the whole output is a manifest.
fn report(Checked { survey, advice }: &Checked) -> String {
    let keys = count(survey.types.values().chain(survey.foreign_types.values()).sum::<u64>(), "key");
    let shards = count(survey.shard_memory.len() as u64, "shard");
    let memory = ByteSize(survey.shard_memory.iter().sum());
    let types: Vec<_> = survey.types.iter().map(|(kind, keys)| format!("{keys} {kind}")).collect();
    let mut lines = vec![format!("{}: {keys} in {shards}, and {memory} of memory.", survey.version)];
    lines.extend((!types.is_empty()).then(|| format!("These would move: {}.", types.join(", "))));
    lines.extend(advice.obstacles.iter().map(|obstacle| format!("WOULD NOT MOVE: {obstacle}")));
    lines.extend(advice.notes.iter().map(|note| format!("Note: {note}")));
    lines.iter().flat_map(|text| text.lines()).map(|line| format!("# {line}\n")).collect()
}
