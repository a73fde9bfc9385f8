//! What a restore, or its dry run, tells the user.

use std::{path::Path, time::Duration};

use russet_archive::{Error, Restorer, Side, Target, count, shell_word};
use russet_client::Endpoint;
use russet_protocol::job::{Conflict, RestoreResult, Restored, ShardTime};
use serde::Serialize;

use crate::cli::archive_summary::Outcome;

/// An idle shard's log is this far behind a busy one's in the ordinary course.
const USUAL_SPREAD: Duration = Duration::from_secs(10);

#[derive(Serialize)]
#[serde(transparent)]
pub struct Report {
    result: RestoreResult,
    #[serde(skip)]
    steps: Vec<String>,
    #[serde(skip)]
    side: Option<Side>,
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
        let mut result = RestoreResult {
            archive: restorer.archive.location(),
            time: plan.time().to_string(),
            shards: plan.sources.len(),
            dry_run: true,
            warnings,
            ..RestoreResult::default()
        };
        if !plan.is_of_files() {
            result.deployment_id = Some(plan.deployment.clone());
            for source in &plan.sources {
                result
                    .shard_times
                    .push(ShardTime { shard: source.snapshot.shard.clone(), time: source.time.to_string() });
            }
        }
        Self { result, steps: plan.sources.iter().map(ToString::to_string).collect(), side: restorer.side }
    }

    /// The data does not need the spec, so damage to that is only reported.
    pub async fn add_spec(&mut self, restorer: &Restorer) -> anyhow::Result<()> {
        let Some(history) = &self.result.deployment_id else { return Ok(()) };
        match restorer.archive.spec(history, restorer.plan.time()).await {
            Err(error @ Error::Damaged { .. }) => self.result.warnings.push(error.to_string()),
            other => self.result.spec = other?,
        }
        Ok(())
    }

    pub fn finish(
        &mut self,
        restored: russet_archive::Restored,
        server: Option<&Endpoint>,
        password_file: Option<&Path>,
    ) {
        let result = &mut self.result;
        if restored.bloom_filters > 0 && !restored.files.is_empty() {
            let filters = count(restored.bloom_filters, "Bloom filter");
            result.warnings.push(format!("the data has {filters}, so Redis cannot load it without its Bloom module"));
        }
        if let Some(time) = restored.caught_up_to {
            result.time = time.to_string();
            result.shard_times.iter_mut().for_each(|shard| shard.time = time.to_string());
        }
        if let (Some(backup), Some(server)) = (&restored.safety_backup, server) {
            let login = match password_file {
                Some(file) => format!(" --password-file {}", shell_word(&file.to_string_lossy())),
                None if server.password.is_some() => " --password-file FILE-WITH-THE-PASSWORD".into(),
                None => String::new(),
            };
            let url = shell_word(&server.to_string());
            result.undo_command = Some(format!("russet restore {backup} --into {url}{login} --overwrite"));
        }
        let conflict = |russet_archive::Conflict { key, db, command, reason }| Conflict { key, db, command, reason };
        result.dry_run = false;
        result.restored = Some(Restored {
            keys: restored.keys,
            expired: restored.expired,
            conflict_count: restored.conflict_count,
            conflicts: restored.conflicts.into_iter().map(conflict).collect(),
            files: restored.files.iter().map(|file| file.display().to_string()).collect(),
            safety_backup: restored.safety_backup,
        });
    }

    fn result_lines(&self, restored: &Restored, of: &str) -> Vec<String> {
        let Restored { keys, expired, conflict_count, conflicts, files, .. } = restored;
        let expired = if *expired > 0 { format!("; {expired} expired since") } else { String::new() };
        let mut lines = vec![format!("Restored {}{of}{expired}", count(*keys, "key"))];
        if self.result.shard_times.iter().any(|shard| shard.time != self.result.time) {
            lines.extend(
                self.result.shard_times.iter().map(|ShardTime { shard, time }| format!("  shard {shard} as of {time}")),
            );
        }
        lines.extend(files.iter().map(|file| format!("  {file}")));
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
        lines.extend(
            self.result.undo_command.iter().map(|command| format!("To bring back what was overwritten: {command}")),
        );
        lines
    }
}

impl Outcome for Report {
    fn text(&self) -> String {
        let of = self
            .result
            .deployment_id
            .as_ref()
            .map(|name| format!(" of '{name}' as of {}", self.result.time))
            .unwrap_or_default();
        let mut lines = match &self.result.restored {
            Some(restored) => self.result_lines(restored, &of),
            None => {
                let steps = self.steps.iter().map(|step| format!("  {step}"));
                [format!("Would restore the data{of}")].into_iter().chain(steps).collect()
            }
        };
        lines.extend(self.result.warnings.iter().map(|warning| format!("Warning: {warning}")));
        lines.join("\n")
    }
}
