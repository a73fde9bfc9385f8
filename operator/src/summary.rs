//! What a job says as it ends: the reader of the file that `--summary-file` names.

use russet_plan::Outcome;
use serde::Deserialize;
use serde_json::Value;

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Summary {
    time: Option<String>,
    deployment_id: Option<String>,
    error: Option<String>,
    /// The manifest that the archive keeps, from a dry run.
    pub spec: Option<Value>,
    pub keys: Option<u64>,
    expired: Option<u64>,
    conflict_count: Option<u64>,
    safety_backup: Option<String>,
}

impl Summary {
    /// A task that died before it wrote a summary leaves its last words, or its cause of death.
    pub fn read(text: &str) -> Self {
        serde_json::from_str(text).unwrap_or_else(|_| Self { error: Some(text.trim().into()), ..Self::default() })
    }

    /// What a restore did, for a status.
    pub fn describe(&self) -> String {
        let counts = [
            (self.expired, "of them have expired since"),
            (self.conflict_count, "writes did not take effect, as the Job's log lists"),
        ];
        let counts =
            counts.into_iter().filter_map(|(count, what)| Some(format!("; {} {what}", count.filter(|it| *it > 0)?)));
        let safety = self.safety_backup.iter().map(|undo| format!("; the safety backup is {undo}"));
        format!("{} keys are restored{}", self.keys.unwrap_or_default(), counts.chain(safety).collect::<String>())
    }

    pub fn outcome(&self) -> Outcome {
        match (&self.error, &self.time) {
            (None, Some(time)) => Outcome::Succeeded { time: time.clone(), deployment_id: self.deployment_id.clone() },
            (error, _) => Outcome::Failed(error.clone().unwrap_or_else(|| "the job gave no result".into())),
        }
    }
}
