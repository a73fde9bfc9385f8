//! `russet backup list`

use bytesize::ByteSize;
use comfy_table::Table;
use russet_archive::{Archive, Manifest, Time, Window};
use serde::Serialize;

use super::{
    Output,
    archive_summary::{Outcome, SummaryOptions},
};

#[derive(clap::Args)]
pub struct Args {
    /// s3://bucket/prefix or a directory
    archive: String,

    /// Show only this history
    #[arg(long, value_name = "ID")]
    deployment_id: Option<String>,

    #[command(flatten)]
    summary: SummaryOptions,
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
        let is_deployment = russet_api::DeploymentRef::is_meant_by(&self.archive);
        anyhow::ensure!(!is_deployment, "this release cannot list by a deployment's name; give its backup.destination");
        self.summary.finish(self.list().await, output)
    }

    async fn list(&self) -> anyhow::Result<Listing> {
        let (archive, mut histories) = (Archive::open(&self.archive).await?, Vec::new());
        for deployment_id in archive.deployments().await? {
            if self.deployment_id.as_ref().is_none_or(|wanted| *wanted == deployment_id) {
                let history = archive.history(&deployment_id).await?;
                let backups = history.backups().map(Backup::from).collect();
                histories.push(History { deployment_id, windows: history.windows(), backups });
            }
        }
        Ok(Listing { archive: archive.location(), histories })
    }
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
        for (index, Window { from, to }) in self.windows.iter().enumerate() {
            if index > 0 {
                lines.push("  (hole)".into());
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
        if !self.backups.is_empty() {
            let mut table = Table::new();
            table.load_style(comfy_table::presets::NOTHING).set_header(["BACKUP", "TIME", "SHARDS", "KEYS", "SIZE"]);
            table.add_rows(self.backups.iter().map(|Backup { id, time, shards, keys, stored_bytes }| {
                [
                    id.clone(),
                    time.to_string(),
                    shards.to_string(),
                    keys.to_string(),
                    ByteSize(*stored_bytes).to_string(),
                ]
            }));
            lines.push(String::new());
            lines.extend(table.trim_fmt().lines().map(|line| format!(" {line}")));
        }
        lines.join("\n")
    }
}
