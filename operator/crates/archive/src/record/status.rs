use serde::Serialize;

use crate::Time;

/// How archiving is going.
#[derive(Clone, Debug, Default)]
pub struct Progress {
    pub(super) active: bool,
    pub(super) archived_to: Option<Time>,
    pub(super) source_problem: Option<String>,
    pub(super) store_problem: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Status {
    /// The node was its shard's primary when last seen.
    pub active: bool,
    /// The time of the last record that the store has taken.
    pub archived_to: Option<Time>,
    pub error: Option<String>,
}

impl Progress {
    pub fn status(&self) -> Status {
        let error = self.store_problem.clone().or(self.source_problem.clone());
        Status { active: self.active, archived_to: self.archived_to, error }
    }
}
