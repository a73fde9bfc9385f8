//! What a job says as it ends: the reader of the file that `--summary-file` names.

use russet_api::{TargetState, counted};
use russet_plan::{Outcome, Success};
use serde::Deserialize;
use serde_json::Value;

const MAX_LISTED: usize = 20;

/// A field that did not fit is null.
#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Summary {
    time: Option<String>,
    deployment_id: Option<String>,
    error: Option<String>,
    target: Option<String>,
    transient: Option<bool>,
    /// The manifest that the archive keeps, from a dry run.
    pub spec: Option<Value>,
    pub truncated: Option<bool>,
    pub keys: Option<u64>,
    expired: Option<u64>,
    conflict_count: Option<u64>,
    conflicts: Option<Vec<Conflict>>,
    shard_times: Option<Vec<ShardTime>>,
    safety_backup: Option<String>,
    warnings: Option<Vec<String>>,
}

#[derive(Deserialize)]
struct Conflict {
    key: String,
}

#[derive(Deserialize)]
struct ShardTime {
    shard: String,
    time: String,
}

impl Summary {
    /// A task that died before it wrote a summary leaves its last words, or its cause of death.
    pub fn read(text: &str) -> Self {
        serde_json::from_str(text).unwrap_or_else(|_| Self { error: Some(text.trim().into()), ..Self::default() })
    }

    /// What a restore did, for a status.
    pub fn describe(&self) -> String {
        let restored = format!("restored {}", counted(self.keys.unwrap_or_default(), "key"));
        let safety = self.safety_backup.as_ref().map(|undo| format!("the safety backup is {undo}"));
        [Some(restored), self.remarks(), safety].into_iter().flatten().collect::<Vec<_>>().join("; ")
    }

    fn remarks(&self) -> Option<String> {
        let expired = self.expired.filter(|count| *count > 0);
        let expired = expired.map(|count| format!("{} expired since", counted(count, "key")));
        let mut remarks: Vec<_> =
            [expired, self.listed_conflicts(), self.uneven_times()].into_iter().flatten().collect();
        remarks.extend(self.warnings.iter().flatten().map(|warning| format!("warning: {warning}")));
        (!remarks.is_empty()).then(|| remarks.join("; "))
    }

    fn listed_conflicts(&self) -> Option<String> {
        let count = self.conflict_count.filter(|count| *count > 0)?;
        let mut keys: Vec<_> = self.conflicts.iter().flatten().take(MAX_LISTED).map(|it| it.key.as_str()).collect();
        keys.extend((count > keys.len() as u64).then_some("see the Job's log for all"));
        Some(format!("{} ({})", counted(count, "conflict"), keys.join(", ")))
    }

    fn uneven_times(&self) -> Option<String> {
        let shards = self.shard_times.as_ref()?;
        let is_uneven = shards.iter().any(|shard| Some(&shard.time) != self.time.as_ref());
        let each = shards.iter().map(|ShardTime { shard, time }| format!("shard {shard} is as of {time}"));
        is_uneven.then(|| each.collect::<Vec<_>>().join(", "))
    }

    /// What a restore that failed has left in a live target.
    pub fn target(&self) -> TargetState {
        match self.target.as_deref() {
            Some("untouched") => TargetState::Untouched,
            Some("putBack") => TargetState::PutBack,
            Some("partial") => TargetState::Partial,
            _ => TargetState::Unknown,
        }
    }

    /// It failed in a connection or in the store, so another try may work.
    pub fn is_transient(&self) -> bool {
        self.transient == Some(true)
    }

    pub fn outcome(&self) -> Outcome {
        match (&self.error, self.time.clone()) {
            (None, Some(time)) => {
                Outcome::Succeeded(Success { time, deployment_id: self.deployment_id.clone(), remarks: self.remarks() })
            }
            (error, _) => Outcome::Failed(error.clone().unwrap_or_else(|| "the job gave no result".into())),
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_result_names_its_conflicts_and_each_shard_s_time_and_counts_one_as_one() {
        let describe = |summary: Value| Summary::read(&summary.to_string()).describe();
        let times = |second| json!([{"shard": "0", "time": "T1"}, {"shard": "1", "time": second}]);
        assert_eq!(describe(json!({"keys": 1, "time": "T1", "shardTimes": times("T1")})), "restored 1 key");
        assert_eq!(describe(json!({"keys": 0, "warnings": ["late"]})), "restored 0 keys; warning: late");
        assert_eq!(
            describe(
                json!({"keys": 2, "time": "T2", "shardTimes": times("T2"), "conflictCount": 1, "conflicts": [{"key": "b"}]})
            ),
            "restored 2 keys; 1 conflict (b); shard 0 is as of T1, shard 1 is as of T2"
        );
    }
}
