//! What a restore, or its dry run, tells the user.

use std::{path::Path, time::Duration};

use russet_archive::{Error, Restored, Restorer, Side, Target, Time, count, shell_word};
use russet_client::Endpoint;
use serde::Serialize;

use crate::cli::archive_summary::Outcome;

/// An idle shard's log is this far behind a busy one's in the ordinary course.
const USUAL_SPREAD: Duration = Duration::from_secs(10);

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Report {
    archive: String,
    /// `None` for a user's own files.
    deployment_id: Option<String>,
    time: Time,
    shards: usize,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    shard_times: Vec<ShardTime>,
    dry_run: bool,
    #[serde(flatten)]
    restored: Option<Restored>,
    /// The command that brings back what was overwritten.
    #[serde(skip_serializing_if = "Option::is_none")]
    undo_command: Option<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    warnings: Vec<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    spec: Option<serde_json::Value>,
    #[serde(skip)]
    steps: Vec<String>,
    #[serde(skip)]
    side: Option<Side>,
}

#[derive(Serialize)]
struct ShardTime {
    shard: String,
    time: Time,
}

impl Report {
    /// That of a dry run, until it is finished.
    pub fn new(restorer: &Restorer, target: &Target, has_skips: bool) -> Self {
        let plan = &restorer.plan;
        let mut warnings = Vec::new();
        if *target == Target::Latest && plan.time().since(plan.earliest_time()) > USUAL_SPREAD {
            warnings.push(format!("the log of some slots ends as early as {}", plan.earliest_time()));
        }
        if has_skips && plan.sources.iter().any(|source| source.snapshot.stamped) {
            let unseen = "a key that a script computed from one that the skip changes is not noticed";
            warnings.push(format!("this server does not log what scripts read, so {unseen}"));
        }
        let archived = plan.sources.iter().filter(|_| !plan.is_of_files());
        Self {
            archive: restorer.archive.location(),
            deployment_id: (!plan.is_of_files()).then(|| plan.deployment.clone()),
            time: plan.time(),
            shards: plan.sources.len(),
            shard_times: archived.map(|it| ShardTime { shard: it.snapshot.shard.clone(), time: it.time }).collect(),
            dry_run: true,
            restored: None,
            undo_command: None,
            warnings,
            spec: None,
            steps: plan.sources.iter().map(ToString::to_string).collect(),
            side: restorer.side,
        }
    }

    /// The data does not need the spec, so damage to that is only reported.
    pub async fn add_spec(&mut self, restorer: &Restorer) -> anyhow::Result<()> {
        let Some(history) = &self.deployment_id else { return Ok(()) };
        match restorer.archive.spec(history, self.time).await {
            Err(error @ Error::Damaged { .. }) => self.warnings.push(error.to_string()),
            other => self.spec = other?,
        }
        Ok(())
    }

    pub fn finish(&mut self, restored: Restored, server: Option<&Endpoint>, password_file: Option<&Path>) {
        if restored.bloom_filters > 0 && !restored.files.is_empty() {
            let filters = count(restored.bloom_filters, "Bloom filter");
            self.warnings.push(format!("the data has {filters}, so Redis cannot load it without its Bloom module"));
        }
        if let Some(time) = restored.caught_up_to {
            self.time = time;
            self.shard_times.iter_mut().for_each(|shard| shard.time = time);
        }
        if let (Some(backup), Some(server)) = (&restored.safety_backup, server) {
            let login = match password_file {
                Some(file) => format!(" --password-file {}", shell_word(&file.to_string_lossy())),
                None if server.password.is_some() => " --password-file FILE-WITH-THE-PASSWORD".into(),
                None => String::new(),
            };
            let url = shell_word(&server.to_string());
            self.undo_command = Some(format!("russet restore {backup} --into {url}{login} --overwrite"));
        }
        self.dry_run = false;
        self.restored = Some(restored);
    }

    fn result_lines(&self, restored: &Restored, of: &str) -> Vec<String> {
        let Restored { keys, expired, conflict_count, conflicts, files, .. } = restored;
        let expired = if *expired > 0 { format!("; {expired} expired since") } else { String::new() };
        let mut lines = vec![format!("Restored {}{of}{expired}", count(*keys, "key"))];
        if self.shard_times.iter().any(|shard| shard.time != self.time) {
            lines.extend(
                self.shard_times.iter().map(|ShardTime { shard, time }| format!("  shard {shard} as of {time}")),
            );
        }
        lines.extend(files.iter().map(|file| format!("  {}", file.display())));
        if *conflict_count > 0 {
            let outcome = match self.side {
                Some(Side::Earlier) => "got the earlier value, or stayed as in the target",
                Some(Side::Later) => "got the later value, or stayed as in the target",
                None => "stayed as in the target",
            };
            lines.push(format!("{} {outcome}:", count(*conflict_count, "key")));
        }
        lines.extend(conflicts.iter().map(|conflict| format!("  {conflict}")));
        if *conflict_count > conflicts.len() as u64 {
            lines.push("  ...".into());
        }
        lines.extend(self.undo_command.iter().map(|command| format!("To bring back what was overwritten: {command}")));
        lines
    }
}

impl Outcome for Report {
    fn text(&self) -> String {
        let of =
            self.deployment_id.as_ref().map(|name| format!(" of '{name}' as of {}", self.time)).unwrap_or_default();
        let mut lines = match &self.restored {
            Some(restored) => self.result_lines(restored, &of),
            None => {
                let steps = self.steps.iter().map(|step| format!("  {step}"));
                [format!("Would restore the data{of}")].into_iter().chain(steps).collect()
            }
        };
        lines.extend(self.warnings.iter().map(|warning| format!("Warning: {warning}")));
        lines.join("\n")
    }
}
