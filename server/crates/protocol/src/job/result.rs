//! A Job's result, and its *summary*: the same as JSON that fits a container's termination message.
//!
//! Times are RFC 3339 text. A field that a summary had no room for is read as its default.

use std::fmt;

use serde::{Deserialize, Serialize, de::DeserializeOwned};
use serde_json::{Map, Value};

/// Kubernetes keeps 4,096 bytes.
const MAX_SUMMARY: usize = 4000;
/// A text that is no longer than this is dropped rather than shortened.
const SHORTEST_TEXT: usize = 200;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct BackupResult {
    pub archive: String,
    pub deployment_id: String,
    pub id: String,
    pub time: String,
    pub shards: usize,
    pub keys: u64,
    pub stored_bytes: u64,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct VerifyResult {
    pub deployment_id: String,
    pub time: String,
    pub shards: usize,
    pub keys: u64,
    /// The shards whose snapshot was also rebuilt from an earlier one and the log, with the same result.
    pub compared_shards: usize,
    /// How many were read, where all were asked for.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub objects: Option<usize>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct RestoreResult {
    pub archive: String,
    /// `None` for a user's own files.
    pub deployment_id: Option<String>,
    pub time: String,
    pub shards: usize,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub shard_times: Vec<ShardTime>,
    pub dry_run: bool,
    /// `None` in a dry run.
    #[serde(flatten)]
    pub restored: Option<Restored>,
    /// The command that brings back what was overwritten.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub undo_command: Option<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub warnings: Vec<String>,
    /// In a dry run: the manifest that the archive keeps.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub spec: Option<Value>,
    /// It was read from a summary that had no room for all of it.
    #[serde(skip_serializing)]
    pub truncated: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ShardTime {
    pub shard: String,
    pub time: String,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Restored {
    pub keys: u64,
    /// Those of `keys` whose time had run out when the restore ran.
    #[serde(default)]
    pub expired: u64,
    #[serde(default)]
    pub conflict_count: u64,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub conflicts: Vec<Conflict>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub files: Vec<String>,
    /// The arguments of the restore that brings back what this one overwrote.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub safety_backup: Option<String>,
}

/// A key whose value is in doubt after a skip, or that the target already has and keeps.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Conflict {
    pub key: String,
    pub db: u32,
    pub command: String,
    pub reason: String,
}

impl fmt::Display for Conflict {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { key, db, command, reason } = self;
        write!(f, "{key} (db {db}): {command}: {reason}")
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Failure {
    pub error: String,
    pub target: TargetState,
    /// It failed in a connection or in the store, so another try may work.
    pub transient: bool,
}

impl Failure {
    /// One of which only the cause is known.
    pub fn new(error: impl Into<String>) -> Self {
        Self { error: error.into(), ..Self::default() }
    }
}

/// What a restore that failed has left in a live target.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum TargetState {
    Untouched,
    PutBack,
    Partial,
    /// The Job did not say, or said it in a later release's word.
    #[default]
    #[serde(other)]
    Unknown,
}

/// Shortens or drops the longest fields until it fits, and then sets `truncated`.
pub fn write_summary(ending: Result<&impl Serialize, &Failure>) -> serde_json::Result<String> {
    let mut summary = match ending {
        Ok(result) => serde_json::to_value(result)?,
        Err(failure) => serde_json::to_value(failure)?,
    };
    while summary.to_string().len() > MAX_SUMMARY {
        let Some(fields) = summary.as_object_mut() else { break };
        let Some(longest) = fields.values_mut().max_by_key(|value| value.to_string().len()) else { break };
        *longest = shortened(longest);
        fields.insert("truncated".into(), true.into());
    }
    Ok(summary.to_string())
}

fn shortened(value: &Value) -> Value {
    match value.as_str() {
        Some(text) if text.len() > SHORTEST_TEXT => {
            let length = (text.len() * 7 / 8).min(MAX_SUMMARY);
            text[..text.floor_char_boundary(length)].into()
        }
        _ => Value::Null,
    }
}

/// A Job that died before it wrote a summary leaves its last words, or its cause of death, and those are its failure.
pub fn read_summary<T: DeserializeOwned>(text: &str) -> Result<T, Failure> {
    let last_words = |_| Failure::new(text.trim());
    let mut fields: Map<String, Value> = serde_json::from_str(text).map_err(last_words)?;
    fields.retain(|_, value| !value.is_null());
    if fields.contains_key("error") {
        return Err(Failure::deserialize(Value::Object(fields)).map_err(last_words)?);
    }
    // Every result has a time.
    if !fields.contains_key("time") {
        return Err(Failure::new("the job gave no result"));
    }
    T::deserialize(Value::Object(fields)).map_err(last_words)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn summary_of(failure: &Failure) -> String {
        write_summary(Err::<&(), _>(failure)).unwrap()
    }

    #[test]
    fn a_restore_s_result_keeps_its_names() {
        let wire = json!({
            "archive": "s3://b", "deploymentId": null, "time": "T", "shards": 1, "dryRun": false,
            "shardTimes": [{"shard": "0", "time": "T"}], "keys": 2, "expired": 1, "conflictCount": 1,
            "conflicts": [{"key": "k", "db": 0, "command": "GETDEL", "reason": "r"}], "files": ["f"],
            "safetyBackup": "s", "undoCommand": "u", "warnings": ["w"],
        });
        let result: RestoreResult = read_summary(&wire.to_string()).unwrap();
        assert_eq!(write_summary(Ok(&result)).unwrap(), wire.to_string());
    }

    #[test]
    fn a_result_that_is_too_long_keeps_its_short_fields() {
        let short = RestoreResult { time: "T".into(), dry_run: true, ..RestoreResult::default() };
        let spec = Some(json!({"note": "x".repeat(5000)}));
        let long = RestoreResult { spec, warnings: vec!["y".repeat(5000)], ..short.clone() };
        let read = |result: &RestoreResult| read_summary(&write_summary(Ok(result)).unwrap());
        assert_eq!(read(&short), Ok(short.clone()));
        assert_eq!(read(&long), Ok(RestoreResult { truncated: true, ..short }));
    }

    #[test]
    fn a_long_error_keeps_its_start() {
        for (character, least) in [("\u{1}", 500), ("é", 1500), ("x", 3000)] {
            let summary = summary_of(&Failure::new(character.repeat(5000)));
            assert!(summary.len() <= MAX_SUMMARY);
            assert!(read_summary::<BackupResult>(&summary).unwrap_err().error.starts_with(&character.repeat(least)));
        }
    }

    #[test]
    fn whatever_is_not_a_result_is_a_failure() {
        let put_back = Failure { error: "full".into(), target: TargetState::PutBack, transient: true };
        let wire = r#"{"error":"full","target":"putBack","transient":true}"#;
        assert_eq!(summary_of(&put_back), wire);
        let cases = [
            (wire, put_back),
            (r#"{"error":"full","target":"elsewhere"}"#, Failure::new("full")),
            (r#"{"keys":7}"#, Failure::new("the job gave no result")),
            (r#"{"time":7}"#, Failure::new(r#"{"time":7}"#)),
            ("OOMKilled\n", Failure::new("OOMKilled")),
        ];
        for (summary, failure) in cases {
            assert_eq!(read_summary::<VerifyResult>(summary), Err(failure), "{summary}");
        }
    }
}
