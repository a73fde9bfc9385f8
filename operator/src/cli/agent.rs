//! `russet agent`: the archiver that runs beside one server.

use std::{
    net::SocketAddr,
    path::{Path, PathBuf},
    sync::atomic::AtomicU64,
    time::Duration,
};

use anyhow::{Context, anyhow};
use prometheus_client::{encoding::text::encode, metrics::gauge::Gauge, registry::Registry};
use russet_api::BackupPolicy;
use russet_archive::{
    Archive, Archiving, Policy, Progress, Status, Time, archive_node, parse_duration, parse_interval,
};
use russet_protocol::job::flag;
use tokio::sync::watch;

use super::archive_options::{ArchiverOptions, SourceOptions};
use crate::{http, shutdown};

const SPEC_INTERVAL: Duration = Duration::from_secs(1);

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    source: SourceOptions,

    /// s3://bucket/prefix or a directory
    #[arg(long = flag::TO, value_name = "ARCHIVE")]
    to: String,

    /// The deployment's manifest as JSON, to keep in the archive. Its spec.backup gives the interval, schedules and
    /// retention that no flag does. It may change while this runs
    #[arg(long = flag::SPEC_FILE, value_name = "FILE")]
    spec_file: Option<PathBuf>,

    /// Verify the archive here, in a child process that needs the memory of one shard. --verify-schedule implies it
    #[arg(long)]
    verify_here: bool,

    /// Answer GET /status and /metrics here
    #[arg(long, value_name = "IP:PORT")]
    status_address: Option<SocketAddr>,

    #[command(flatten)]
    archiver: ArchiverOptions,
}

impl Args {
    pub async fn run(self) -> anyhow::Result<()> {
        let stop = shutdown::requested()?;
        let origin = self.source.origin()?;
        let (changes, policy) = watch::channel(self.archiver.policy());
        let mut options = Archiving { spec_file: self.spec_file.clone(), policy, ..self.archiver.archiving() };
        // Beside a server, there is seldom memory for a second copy of its data.
        if !self.verify_here && self.archiver.policy().verify_schedule.is_none() {
            options.server_command = None;
        }
        if let Some(file) = self.spec_file {
            tokio::spawn(follow_policy(file, self.archiver.policy(), changes));
        }
        if let Some(address) = self.status_address {
            let progress = options.progress.subscribe();
            http::serve(address, move |url| page(url, &progress))
                .map_err(|error| anyhow!("cannot listen on {address}: {error}"))?;
        }
        let archive = Archive::open(&self.to).await?;
        let outcome = archive_node(&archive, &origin, &options, stop).await;
        archive.close().await;
        Ok(outcome?)
    }
}

/// A manifest that cannot be used leaves the last good policy in force.
async fn follow_policy(file: PathBuf, flags: Policy, changes: watch::Sender<Policy>) {
    let mut last_problem = None;
    loop {
        let problem = read_policy(&file, flags.clone()).map(|policy| changes.send_replace(policy)).err();
        let problem = problem.map(|error| format!("cannot read spec.backup in {}: {error:#}", file.display()));
        if problem != last_problem
            && let Some(problem) = &problem
        {
            tracing::warn!("{problem}");
        }
        last_problem = problem;
        tokio::time::sleep(SPEC_INTERVAL).await;
    }
}

fn read_policy(file: &Path, mut policy: Policy) -> anyhow::Result<Policy> {
    let mut manifest: serde_json::Value = serde_json::from_slice(&std::fs::read(file)?)?;
    let Some(backup) = manifest.pointer_mut("/spec/backup").map(serde_json::Value::take) else { return Ok(policy) };
    let backup: BackupPolicy = serde_json::from_value(backup)?;
    policy.skips_verification |= !backup.verifies() && policy.verify_schedule.is_none();
    let schedule = |text: Option<String>| text.map(|text| text.parse().map_err(anyhow::Error::msg)).transpose();
    policy.schedule = policy.schedule.or(schedule(backup.schedule)?);
    policy.verify_schedule = policy.verify_schedule.or(schedule(backup.verify_schedule)?);
    let age = backup.retention.as_deref().map(parse_duration).transpose().context("retention")?;
    policy.retention.age = policy.retention.age.or(age);
    policy.retention.backups = policy.retention.backups.or(backup.keep_backups.map(usize::from));
    let interval = backup.interval.as_deref().map(parse_interval).transpose();
    policy.interval = policy.interval.or(interval.map_err(anyhow::Error::msg).context("interval")?);
    Ok(policy)
}

fn page(url: &str, progress: &watch::Receiver<Progress>) -> Option<(&'static str, String)> {
    let status = progress.borrow().status();
    match url {
        "/status" => Some(("application/json", serde_json::to_string(&status).ok()?)),
        "/metrics" => Some((http::OPEN_METRICS, metrics(&status)?)),
        _ => None,
    }
}

/// A figure that this agent does not have, as beside a replica, is left out.
fn metrics(status: &Status) -> Option<String> {
    let flag = |holds: bool| f64::from(u8::from(holds));
    let seconds = |time: Time| time.0 as f64 / 1000.0;
    let if_active = |time: Option<Time>| if status.active { time } else { None };
    let end = if_active(status.archived_to);
    let lag = status.lag_millis.filter(|_| status.active).map(|millis| millis as f64 / 1000.0);
    let is_healthy = status.error.is_none() && status.upkeep_error.is_none();
    let figures = [
        ("active", "Whether this node is the one that archives its shard", Some(flag(status.active))),
        ("healthy", "Whether the log, snapshots, compaction and pruning all work", Some(flag(is_healthy))),
        ("lag_seconds", "How long ago the archive last had every write", lag),
        ("spooled_bytes", "Compressed log that waits for the store", Some(status.spooled_bytes as f64)),
        (
            "restorable_from_timestamp_seconds",
            "The start of the last unbroken window",
            status.restorable_from.map(seconds),
        ),
        ("restorable_to_timestamp_seconds", "The end of this shard's archived log", end.map(seconds)),
        ("stored_bytes", "The size of the history", status.usage.map(|usage| usage.stored_bytes as f64)),
        (
            "requests_per_month",
            "An estimate, at the rate of five minutes",
            status.usage.map(|usage| usage.requests_per_month as f64),
        ),
        (
            "restore_estimate_seconds",
            "How long a restore of the latest state would take",
            status.usage.and_then(|usage| Some(usage.restore_seconds? as f64)),
        ),
        (
            "verified",
            "Whether this agent's last trial restore worked",
            status.verification.as_ref().map(|last| flag(last.error.is_none())),
        ),
        ("heap_bytes", "The memory that this agent has allocated", Some(russet_server::used_memory() as f64)),
        ("holes", "Holes before that window", status.holes.map(|holes| holes as f64)),
        (
            "last_snapshot_timestamp_seconds",
            "This shard's newest snapshot",
            if_active(status.last_snapshot).map(seconds),
        ),
    ];
    let mut registry = Registry::with_prefix("russet_archive");
    for (name, help, value) in figures.into_iter().filter_map(|(name, help, value)| Some((name, help, value?))) {
        let gauge = Gauge::<f64, AtomicU64>::default();
        gauge.set(value);
        registry.register(name, help, gauge);
    }
    let mut text = String::new();
    encode(&mut text, &registry).ok().map(|()| text)
}
