//! `russet restore`

use std::{path::PathBuf, time::Duration};

use anyhow::{Context, ensure};
use clap::ArgGroup;
use russet_api::{DeploymentRef, Expiry, RestoreChoice};
use russet_archive::{
    Archive, Conflict, FileForm, Restored, Restorer, Target, Time, WritePosition, parse_duration, with_password,
};
use russet_client::Endpoint;
use russet_resp::SlotSet;
use serde::Serialize;

use super::{
    Output,
    archive_options::{ArchiveOptions, TargetOptions},
    archive_summary::{Outcome, SummaryOptions},
    in_cluster,
    progress::with_progress,
};
use crate::{shutdown::unless_interrupted, tasks::server_command};

/// An idle shard's log is this far behind a busy one's in the ordinary course.
const USUAL_SPREAD: Duration = Duration::from_secs(10);
const DESTINATIONS: [&str; 4] = ["into", "into_node", "to_rdb", "to_aof"];

#[derive(clap::Args)]
#[command(group = ArgGroup::new("destination").args(DESTINATIONS))]
#[command(group = ArgGroup::new("action").args(DESTINATIONS).arg("dry_run").multiple(true).required(true))]
#[command(mut_arg("archive", |it| it.help("s3://bucket/prefix, a directory, a deployment such as rediscluster/shop, or your own RDB or AOF")))]
pub struct Args {
    #[command(flatten)]
    archive: ArchiveOptions,

    #[command(flatten)]
    target: TargetOptions,

    /// Leave out this write, from `russet log`, and keep the later ones; it may be repeated
    #[arg(long, value_name = "POSITION", conflicts_with = "backup")]
    skip: Vec<WritePosition>,

    /// Restore only keys that match, as in KEYS; it may be repeated. With --into, the target may hold other data
    #[arg(long, value_name = "PATTERN")]
    keys: Vec<String>,

    /// Keep each key's absolute expiry time, or the time that it had left at the target
    #[arg(long, value_parser = ["absolute", "remaining"], default_value = "absolute", ignore_case = true)]
    expiry: String,

    /// How long to wait for the archived log to reach the time
    #[arg(long, value_name = "DURATION", default_value = "30s", value_parser = parse_duration)]
    wait: Duration,

    /// The redis:// URL of a server, or of any node of a cluster. Or a deployment, which is created if it is missing
    #[arg(long, value_name = "TARGET")]
    into: Option<String>,

    /// Replace what the target of --into holds, after a safety backup of it
    #[arg(long, requires = "into")]
    overwrite: bool,

    /// Where that backup goes [default: ARCHIVE/safety]
    #[arg(long, value_name = "ARCHIVE", requires = "overwrite")]
    safety_archive: Option<String>,

    /// A fenced Russet node and, in a cluster, the slots that it will own; repeat it for each shard
    #[arg(long, value_name = "URL[=SLOTS]", num_args = 1..)]
    into_node: Vec<String>,

    /// Write one plain RDB file for each shard
    #[arg(long, value_name = "DIR")]
    to_rdb: Option<PathBuf>,

    /// Write one plain AOF directory for each shard
    #[arg(long, value_name = "DIR")]
    to_aof: Option<PathBuf>,

    /// Write hash fields' expiry times as Valkey stores them, in place of Redis's form
    #[arg(long, conflicts_with_all = ["into", "into_node"])]
    for_valkey: bool,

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
    /// `None` for a user's own files.
    deployment_id: Option<String>,
    time: Time,
    shards: usize,
    dry_run: bool,
    #[serde(flatten)]
    restored: Option<Restored>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    warnings: Vec<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    spec: Option<serde_json::Value>,
    #[serde(skip)]
    steps: Vec<String>,
}

impl Args {
    pub async fn run(mut self, output: Output) -> anyhow::Result<()> {
        let is_from_deployment = DeploymentRef::is_meant_by(&self.archive.archive);
        if is_from_deployment && self.dry_run {
            let Some(archive) = self.archive.resolve(&self.in_cluster.cluster).await? else { return Ok(()) };
            (self.archive, self.into) = (archive, None);
        } else if is_from_deployment || self.into.as_deref().is_some_and(DeploymentRef::is_meant_by) {
            return self.summary.finish(self.restore_in_cluster().await, output);
        } else {
            self.in_cluster.refuse_if_given()?;
        }
        self.summary.finish(unless_interrupted(self.restore()).await, output)
    }

    fn keeps_remaining(&self) -> bool {
        self.expiry.eq_ignore_ascii_case("remaining")
    }

    async fn restore_in_cluster(&self) -> anyhow::Result<in_cluster::Done> {
        in_cluster::refuse_flags([
            ("--dry-run", self.dry_run),
            ("--password-file", self.password_file.is_some()),
            ("--safety-archive", self.safety_archive.is_some()),
        ])?;
        let (skip, expiry) =
            (self.skip.iter().map(ToString::to_string).collect(), self.keeps_remaining().then_some(Expiry::Remaining));
        let (mut choice, mut time) = (RestoreChoice { skip, expiry, ..RestoreChoice::default() }, None);
        match self.target.target()? {
            Target::Latest => {}
            Target::Time(moment) => time = Some(moment.to_string()),
            Target::Backup(id) => choice.backup = Some(id),
            Target::Before(position) => choice.before = Some(position.to_string()),
        }
        let request = in_cluster::Request { time, choice, keys: self.keys.clone(), overwrite: self.overwrite };
        self.in_cluster.restore(&self.archive, request, self.into.as_deref()).await
    }

    async fn endpoint(&self, url: &str) -> anyhow::Result<Endpoint> {
        Ok(with_password(&url.parse().context("bad target")?, self.password_file.as_deref()).await?)
    }

    async fn restore(&self) -> anyhow::Result<Report> {
        let (target, mut nodes, mut server) = (self.target.target()?, Vec::new(), None);
        for node in &self.into_node {
            let (url, slots) = split_slots(node)?;
            nodes.push((self.endpoint(url).await?, slots));
        }
        if let Some(url) = &self.into {
            server = Some(self.endpoint(url).await?);
        }
        let (archive, plan) = self.archive.plan(&target, &self.skip, self.wait).await?;
        ensure!(
            !(plan.is_of_files() && self.keeps_remaining()),
            "--expiry remaining needs an archive, which knows its times"
        );
        let (earliest, time) = (plan.earliest_time(), plan.time());
        let uneven = format!("the log of some slots ends as early as {earliest}; --dry-run shows each shard's");
        let mut report = Report {
            archive: archive.location(),
            deployment_id: (!plan.is_of_files()).then(|| plan.deployment.clone()),
            time,
            shards: plan.sources.len(),
            dry_run: self.dry_run,
            restored: None,
            warnings: Vec::from_iter(
                (target == Target::Latest && time.since(earliest) > USUAL_SPREAD).then_some(uneven),
            ),
            spec: None,
            steps: plan.sources.iter().map(ToString::to_string).collect(),
        };
        if self.dry_run {
            let spec = if plan.is_of_files() { None } else { archive.spec(&plan.deployment, time).await? };
            return Ok(Report { spec, ..report });
        }
        let (patterns, keeps_remaining, for_valkey) = (self.keys.clone(), self.keeps_remaining(), self.for_valkey);
        let restorer =
            Restorer { patterns, keeps_remaining, for_valkey, ..Restorer::new(archive, plan, server_command) };
        let restored = with_progress(&restorer, self.deliver(&restorer, server.as_ref(), &nodes)).await?;
        if restored.bloom_filters > 0 && !restored.files.is_empty() {
            let count = restored.bloom_filters;
            report
                .warnings
                .push(format!("the data has {count} Bloom filters, so Redis cannot load it without its Bloom module"));
        }
        Ok(Report { restored: Some(restored), ..report })
    }

    async fn deliver(
        &self,
        restorer: &Restorer,
        server: Option<&Endpoint>,
        nodes: &[(Endpoint, Option<SlotSet>)],
    ) -> anyhow::Result<Restored> {
        Ok(match (server, &self.to_rdb, &self.to_aof) {
            (Some(server), ..) if self.overwrite => {
                let beside = format!("{}/safety", restorer.archive.location().trim_end_matches('/'));
                let safety = Archive::open(self.safety_archive.as_ref().unwrap_or(&beside)).await?;
                let restored = restorer.into_server(server, Some(&safety)).await;
                safety.close().await;
                restored?
            }
            (Some(server), ..) => restorer.into_server(server, None).await?,
            (_, Some(directory), _) => restorer.to_files(directory, FileForm::Rdb).await?,
            (.., Some(directory)) => restorer.to_files(directory, FileForm::Aof).await?,
            _ => restorer.into_nodes(nodes).await?,
        })
    }
}

/// A password may hold `=` too, but the host comes after it. So do a TLS URL's options, whose values are no slots.
fn split_slots(node: &str) -> anyhow::Result<(&str, Option<SlotSet>)> {
    let is_option = |url: &str| url.rsplit_once(['?', '&']).is_some_and(|(_, last)| !last.contains('='));
    match node.rsplit_once('=').filter(|(url, slots)| !slots.contains('@') && !is_option(url)) {
        Some((url, slots)) => Ok((url, Some(slots.parse().context("bad --into-node")?))),
        None => Ok((node, None)),
    }
}

impl Outcome for Report {
    fn text(&self) -> String {
        let of =
            self.deployment_id.as_ref().map(|name| format!(" of '{name}' as of {}", self.time)).unwrap_or_default();
        let mut lines = match &self.restored {
            None => [format!("Would restore the data{of}")]
                .into_iter()
                .chain(self.steps.iter().map(|it| format!("  {it}")))
                .collect(),
            Some(restored) => result_lines(restored, &of),
        };
        lines.extend(self.warnings.iter().map(|warning| format!("Warning: {warning}")));
        lines.join("\n")
    }
}

fn result_lines(restored: &Restored, of: &str) -> Vec<String> {
    let Restored { keys, expired, conflict_count, conflicts, files, safety_backup, .. } = restored;
    let expired = if *expired > 0 { format!("; {expired} of them have expired since") } else { String::new() };
    let mut lines = vec![format!("Restored {keys} keys{of}{expired}")];
    lines.extend(files.iter().map(|file| format!("  {}", file.display())));
    lines.extend((*conflict_count > 0).then(|| format!("{conflict_count} writes did not take effect:")));
    lines.extend(
        conflicts.iter().map(|Conflict { key, db, command, reason }| format!("  {key} (db {db}): {command}: {reason}")),
    );
    lines.extend((*conflict_count > conflicts.len() as u64).then(|| "  ...".into()));
    lines.extend(safety_backup.iter().map(|undo| format!("To bring back what was overwritten: russet restore {undo}")));
    lines
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn slots_are_told_from_other_text_that_has_an_equals_sign() {
        let split = |node| split_slots(node).map(|(url, slots)| (url, slots.map(|slots| slots.to_string()))).unwrap();
        assert_eq!(split("redis://:a=1@host=0-5,9"), ("redis://:a=1@host", Some("0-5,9".into())));
        assert_eq!(split("redis://:a=1@host"), ("redis://:a=1@host", None));
        assert_eq!(split("rediss://host?ssl_ca_certs=/ca"), ("rediss://host?ssl_ca_certs=/ca", None));
        assert_eq!(split("rediss://host?ssl_ca_certs=/ca=7"), ("rediss://host?ssl_ca_certs=/ca", Some("7".into())));
        assert!(split_slots("redis://host=0-99999").is_err());
    }
}
