//! `russet restore`

use std::{path::PathBuf, time::Duration};

use anyhow::Context;
use clap::ArgGroup;
use russet_api::DeploymentRef;
use russet_archive::{Archive, Restored, Restorer, Target, Time, find_plan, parse_duration, parse_time, with_password};
use russet_client::Endpoint;
use russet_resp::SlotSet;
use serde::Serialize;

use super::{
    Output,
    archive_summary::{Outcome, SummaryOptions, unless_interrupted},
    in_cluster,
};

#[derive(clap::Args)]
#[command(group = ArgGroup::new("destination").args(["into", "into_node", "to_rdb"]))]
#[command(group = ArgGroup::new("action").args(["into", "into_node", "to_rdb", "dry_run"]).multiple(true).required(true))]
pub struct Args {
    /// s3://bucket/prefix, a directory, or a deployment such as rediscluster/shop
    archive: String,

    /// Such as 2026-12-25T10:15:30.250Z, '2026-12-25 18:15:30+08:00' or '10m ago' [default: the latest state]
    #[arg(long)]
    time: Option<String>,

    /// Restore this backup, and no log
    #[arg(long, value_name = "ID", conflicts_with = "time")]
    backup: Option<String>,

    /// The history to restore, where the archive has several
    #[arg(long, value_name = "ID")]
    deployment_id: Option<String>,

    /// How long to wait for the archived log to reach the time
    #[arg(long, value_name = "DURATION", default_value = "30s", value_parser = parse_duration)]
    wait: Duration,

    /// The redis:// URL of an empty server, or of any node of an empty cluster. Or a deployment to create
    #[arg(long, value_name = "TARGET")]
    into: Option<String>,

    /// A fenced Russet node and, in a cluster, the slots that it will own; repeat it for each shard
    #[arg(long, value_name = "URL[=SLOTS]", num_args = 1..)]
    into_node: Vec<String>,

    /// Write one plain RDB file for each shard
    #[arg(long, value_name = "DIR")]
    to_rdb: Option<PathBuf>,

    /// Say what would be restored, and change nothing
    #[arg(long)]
    dry_run: bool,

    /// Read the target's password from this file
    #[arg(long, value_name = "FILE")]
    password_file: Option<PathBuf>,

    #[command(flatten)]
    summary: SummaryOptions,

    #[command(flatten)]
    in_cluster: in_cluster::Options,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Report {
    archive: String,
    deployment_id: String,
    time: Time,
    shards: usize,
    dry_run: bool,
    keys: Option<u64>,
    expired: Option<u64>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    files: Vec<PathBuf>,
    #[serde(skip_serializing_if = "Option::is_none")]
    spec: Option<serde_json::Value>,
    #[serde(skip)]
    steps: Vec<String>,
}

impl Args {
    pub async fn run(self, output: Output) -> anyhow::Result<()> {
        let into = self.into.as_deref();
        if DeploymentRef::is_meant_by(&self.archive) || into.is_some_and(DeploymentRef::is_meant_by) {
            in_cluster::refuse_flags([("--dry-run", self.dry_run), ("--password-file", self.password_file.is_some())])?;
            let restore = self.in_cluster.restore(&self.archive, self.target()?, self.deployment_id.clone(), into);
            return self.summary.finish(restore.await, output);
        }
        self.in_cluster.refuse_if_given()?;
        self.summary.finish(unless_interrupted(self.restore()).await, output)
    }

    fn target(&self) -> anyhow::Result<Target> {
        Ok(match (&self.time, &self.backup) {
            (Some(time), _) => Target::Time(parse_time(time, Time::now())?),
            (None, Some(id)) => Target::Backup(id.clone()),
            (None, None) => Target::Latest,
        })
    }

    async fn endpoint(&self, url: &str) -> anyhow::Result<Endpoint> {
        Ok(with_password(&url.parse().context("bad target")?, self.password_file.as_deref()).await?)
    }

    async fn restore(&self) -> anyhow::Result<Report> {
        let (target, mut nodes, mut server) = (self.target()?, Vec::new(), None);
        for node in &self.into_node {
            let (url, slots) = split_slots(node)?;
            nodes.push((self.endpoint(url).await?, slots));
        }
        if let Some(url) = &self.into {
            server = Some(self.endpoint(url).await?);
        }
        let archive = Archive::open(&self.archive).await?;
        let plan = find_plan(&archive, self.deployment_id.as_deref(), &target, self.wait).await?;
        let report = Report {
            archive: archive.location(),
            deployment_id: plan.deployment.clone(),
            time: plan.time(),
            shards: plan.sources.len(),
            dry_run: self.dry_run,
            keys: None,
            expired: None,
            files: Vec::new(),
            spec: None,
            steps: plan.sources.iter().map(ToString::to_string).collect(),
        };
        if self.dry_run {
            return Ok(Report { spec: archive.spec(&plan.deployment, plan.time()).await?, ..report });
        }
        let restorer = Restorer { archive, plan, server_command };
        let Restored { keys, expired, files } = match (&server, &self.to_rdb) {
            (Some(server), _) => restorer.into_server(server).await?,
            (None, Some(directory)) => restorer.to_rdb(directory).await?,
            (None, None) => restorer.into_nodes(&nodes).await?,
        };
        Ok(Report { keys: Some(keys), expired: Some(expired), files, ..report })
    }
}

/// The server holds a shard in memory, so it must not outlive a restore that is killed.
fn server_command() -> std::io::Result<std::process::Command> {
    let mut command = std::process::Command::new(std::env::current_exe()?);
    command.arg("server").env(crate::local::SUPERVISED, "1");
    Ok(command)
}

/// A password may hold `=` too, but the host comes after it.
fn split_slots(node: &str) -> anyhow::Result<(&str, Option<SlotSet>)> {
    match node.rsplit_once('=').filter(|(_, slots)| !slots.contains('@')) {
        Some((url, slots)) => Ok((url, Some(slots.parse().context("bad --into-node")?))),
        None => Ok((node, None)),
    }
}

impl Outcome for Report {
    fn text(&self) -> String {
        let Self { deployment_id, time, .. } = self;
        let Some(keys) = self.keys else {
            return format!("Would restore '{deployment_id}' to {time}\n  {}", self.steps.join("\n  "));
        };
        let expired =
            self.expired.filter(|count| *count > 0).map(|count| format!("; {count} of them have expired since"));
        let files: String = self.files.iter().map(|file| format!("\n  {}", file.display())).collect();
        format!("Restored {keys} keys of '{deployment_id}' as of {time}{}{files}", expired.unwrap_or_default())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn slots_are_told_from_a_password_that_has_an_equals_sign() {
        let split = |node| split_slots(node).map(|(url, slots)| (url, slots.map(|slots| slots.to_string()))).unwrap();
        assert_eq!(split("redis://:a=1@host=0-5,9"), ("redis://:a=1@host", Some("0-5,9".into())));
        assert_eq!(split("redis://:a=1@host"), ("redis://:a=1@host", None));
        assert!(split_slots("redis://host=0-99999").is_err());
    }
}
