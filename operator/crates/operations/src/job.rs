//! How a Job has fared, and a restore's result in words.

use russet_api::counted;
use russet_plan::{Outcome, Success};
use russet_protocol::job::{Failure, RestoreResult, Restored, ShardTime};

const MAX_LISTED: usize = 20;

/// `T` is its result.
#[derive(Clone, Debug, PartialEq)]
pub enum JobState<T> {
    Running,
    /// It cannot start just now.
    Stalled(String),
    Succeeded(T),
    Failed(Failure),
}

impl<T> JobState<T> {
    pub fn ended(ending: Result<T, Failure>) -> Self {
        ending.map_or_else(Self::Failed, Self::Succeeded)
    }

    pub fn has_ended(&self) -> bool {
        matches!(self, Self::Succeeded(_) | Self::Failed(_))
    }
}

impl JobState<RestoreResult> {
    /// For the planner of a deployment that the Job fills.
    pub fn into_outcome(self) -> Outcome {
        match self {
            Self::Running => Outcome::Running,
            Self::Stalled(cause) => Outcome::Stalled(cause),
            Self::Failed(failure) => Outcome::Failed(failure.error),
            Self::Succeeded(result) => {
                let remarks = remarks(&result);
                Outcome::Succeeded(Success { time: result.time, deployment_id: result.deployment_id, remarks })
            }
        }
    }
}

/// What a restore did, for a status.
pub(crate) fn describe(result: &RestoreResult) -> String {
    let restored = result.restored.as_ref();
    let keys = restored.map_or(0, |restored| restored.keys);
    let mut parts = vec![format!("restored {}", counted(keys, "key"))];
    parts.extend(remarks(result));
    if let Some(safety) = restored.and_then(|restored| restored.safety_backup.as_ref()) {
        parts.push(format!("the safety backup is {safety}"));
    }
    parts.join("; ")
}

fn remarks(result: &RestoreResult) -> Option<String> {
    let mut remarks = Vec::new();
    if let Some(restored) = &result.restored {
        if restored.expired > 0 {
            remarks.push(format!("{} expired since", counted(restored.expired, "key")));
        }
        if restored.conflict_count > 0 {
            remarks.push(list_conflicts(restored));
        }
    }
    if result.shard_times.iter().any(|shard| shard.time != result.time) {
        let as_of = |ShardTime { shard, time }: &ShardTime| format!("shard {shard} is as of {time}");
        remarks.push(result.shard_times.iter().map(as_of).collect::<Vec<_>>().join(", "));
    }
    remarks.extend(result.warnings.iter().map(|warning| format!("warning: {warning}")));
    if remarks.is_empty() { None } else { Some(remarks.join("; ")) }
}

fn list_conflicts(restored: &Restored) -> String {
    let mut keys: Vec<_> = restored.conflicts.iter().take(MAX_LISTED).map(|conflict| conflict.key.as_str()).collect();
    if restored.conflict_count > keys.len() as u64 {
        keys.push("see the Job's log for all");
    }
    format!("{} ({})", counted(restored.conflict_count, "conflict"), keys.join(", "))
}

#[cfg(test)]
mod tests {
    use serde_json::{from_value, json};

    use super::*;

    #[test]
    fn a_result_names_its_conflicts_and_each_shard_s_time_and_counts_one_as_one() {
        let times = |second| json!([{"shard": "0", "time": "T1"}, {"shard": "1", "time": second}]);
        let cases = [
            (json!({"keys": 1, "time": "T1", "shardTimes": times("T1")}), "restored 1 key"),
            (json!({"keys": 0, "warnings": ["late"]}), "restored 0 keys; warning: late"),
            (
                json!({"keys": 2, "time": "T2", "shardTimes": times("T2")}),
                "restored 2 keys; shard 0 is as of T1, shard 1 is as of T2",
            ),
            (json!({"keys": 2, "conflictCount": 1, "conflicts": [{"key": "b"}]}), "restored 2 keys; 1 conflict (b)"),
            (json!({"keys": 2, "conflictCount": 2}), "restored 2 keys; 2 conflicts (see the Job's log for all)"),
            (
                json!({"keys": 2, "expired": 1, "safetyBackup": "S"}),
                "restored 2 keys; 1 key expired since; the safety backup is S",
            ),
        ];
        for (result, words) in cases {
            assert_eq!(describe(&from_value(result).unwrap()), words);
        }
    }
}
