//! `russet backup list`

use bytesize::ByteSize;
use russet_archive::{Manifest, Time, Usage, Window};
use serde::Serialize;

use super::{
    archive_options::ArchiveOptions,
    archive_summary::{Outcome, SummaryOptions},
    cluster::JobOptions,
};
use crate::output::{Output, table};

const TIMELINE_WIDTH: u64 = 64;

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    archive: ArchiveOptions,

    #[command(flatten)]
    summary: SummaryOptions,

    #[command(flatten)]
    job: JobOptions,
}

#[derive(Serialize)]
struct Listing {
    archive: String,
    histories: Vec<History>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct History {
    deployment_id: String,
    windows: Vec<Window>,
    backups: Vec<Backup>,
    usage: Usage,
    /// Objects that are damaged, missing or unreadable.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    faults: Vec<String>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Backup {
    pub id: String,
    pub time: Time,
    pub shards: usize,
    pub keys: u64,
    pub stored_bytes: u64,
}

impl From<&Manifest> for Backup {
    fn from(manifest: &Manifest) -> Self {
        Self {
            id: manifest.id.clone(),
            time: manifest.time(),
            shards: manifest.snapshots.len(),
            keys: manifest.keys(),
            stored_bytes: manifest.stored_bytes(),
        }
    }
}

impl Args {
    pub async fn run(self, output: Output) -> anyhow::Result<()> {
        let Some(options) = self.archive.resolve(&self.job).await? else { return Ok(()) };
        self.summary.finish(list(&options).await, output)
    }
}

async fn list(options: &ArchiveOptions) -> anyhow::Result<Listing> {
    let archive = options.open().await?;
    let mut histories = Vec::new();
    for deployment_id in archive.deployments().await? {
        if options.deployment_id.as_ref().is_none_or(|wanted| *wanted == deployment_id) {
            let history = archive.history(&deployment_id).await?;
            let backups = history.backups().map(Backup::from).collect();
            let faults = history.faults().map(String::from).collect();
            let usage = archive.usage(&history).await?;
            histories.push(History { deployment_id, windows: history.windows(), backups, usage, faults });
        }
    }
    Ok(Listing { archive: archive.location(), histories })
}

impl Outcome for Listing {
    fn text(&self) -> String {
        if self.histories.is_empty() {
            return format!("No backups found in {}", self.archive);
        }
        self.histories.iter().map(History::text).collect::<Vec<_>>().join("\n\n")
    }
}

impl History {
    fn text(&self) -> String {
        let mut lines = vec![format!("History {}", self.deployment_id)];
        lines
            .extend(timeline(&self.windows, self.backups.iter().map(|backup| backup.time)).map(|it| format!("  {it}")));
        for (index, Window { from, to }) in self.windows.iter().enumerate() {
            if index > 0 {
                lines.push(format!(
                    "  hole of {:#}",
                    jiff::SignedDuration::from_millis((from.0 - self.windows[index - 1].to.0 - 1) as i64)
                ));
            }
            lines.push(if from == to {
                format!("  restorable at {from}")
            } else {
                format!("  restorable from {from} to {to}")
            });
        }
        if self.windows.is_empty() {
            lines.push("  no time is restorable yet".into());
        }
        let Usage { stored_bytes, requests_per_month, restore_seconds } = self.usage;
        lines.push(format!("  {}", describe_usage(stored_bytes, requests_per_month, restore_seconds)));
        lines.extend(self.faults.iter().map(|fault| format!("  Warning: {fault}")));
        if !self.backups.is_empty() {
            let rows = self.backups.iter().map(|Backup { id, time, shards, keys, stored_bytes }| {
                [
                    id.clone(),
                    time.to_string(),
                    shards.to_string(),
                    keys.to_string(),
                    ByteSize(*stored_bytes).to_string(),
                ]
            });
            lines.push(String::new());
            lines.extend(
                table(["BACKUP", "TIME", "SHARDS", "KEYS", "SIZE"], rows).lines().map(|line| format!(" {line}")),
            );
        }
        lines.join("\n")
    }
}

pub fn describe_usage(stored_bytes: u64, requests_per_month: u64, restore_seconds: Option<u64>) -> String {
    let mut parts = vec![format!("{} stored", ByteSize(stored_bytes))];
    if requests_per_month > 0 {
        parts.push(format!("about {:.1} million requests a month", requests_per_month as f64 / 1e6));
    }
    if let Some(seconds) = restore_seconds {
        let time = jiff::SignedDuration::from_secs(seconds.try_into().unwrap_or(i64::MAX));
        parts.push(format!("a restore takes about {time:#}"));
    }
    parts.join("; ")
}

/// A line to scale, in which even the shortest hole shows.
fn timeline(windows: &[Window], backups: impl Iterator<Item = Time>) -> Option<String> {
    let start = windows.first()?.from.0;
    let end = windows.last()?.to.0;
    let column = |time: Time| {
        Some(((time.0.clamp(start, end) - start) * (TIMELINE_WIDTH - 1)).checked_div(end - start)? as usize)
    };
    let mut line = ['━'; TIMELINE_WIDTH as usize];
    let mut holes = Vec::new();
    for pair in windows.windows(2) {
        let after = column(pair[0].to)? + 1;
        let before = column(pair[1].from)?;
        holes.extend(if after < before { after..before } else { before..before + 1 });
    }
    column(Time(end))?;
    backups.filter_map(column).for_each(|index| line[index] = '●');
    holes.into_iter().for_each(|index| line[index] = '·');
    Some(format!("{}   ━ restorable  ● backup  · hole", String::from_iter(line)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_timeline_is_to_scale_and_shows_every_hole() {
        let windows =
            [(0, 1000), (1002, 2000), (4000, 6300)].map(|(from, to)| Window { from: Time(from), to: Time(to) });
        let expected = format!("●{}·{}{}{}●", "━".repeat(9), "━".repeat(10), "·".repeat(19), "━".repeat(23));
        assert!(timeline(&windows, [Time(0), Time(6300)].into_iter()).unwrap().starts_with(&expected));
        assert_eq!(timeline(&[Window { from: Time(5), to: Time(5) }], [].into_iter()), None);
    }
}
