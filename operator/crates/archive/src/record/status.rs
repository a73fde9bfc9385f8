use std::fmt;

use serde::Serialize;

use crate::{Time, Window};

/// How archiving is going.
#[derive(Clone, Debug, Default)]
pub struct Progress {
    pub(super) active: bool,
    pub(super) archived_to: Option<Time>,
    pub(super) spooled_bytes: u64,
    pub(super) source_problem: Option<String>,
    pub(super) store_problem: Option<String>,
    pub(super) chore_problems: [Option<String>; 2],
    pub(super) last_snapshot: Option<Time>,
    /// As they were when last surveyed.
    pub(super) windows: Vec<Window>,
    pub(super) verification: Option<Verification>,
}

#[derive(Clone, Copy)]
pub(super) enum Chore {
    Snapshot,
    Survey,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Verification {
    pub time: Time,
    pub error: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Status {
    /// The node was its shard's primary when last seen.
    pub active: bool,
    /// The time of the last record that the store has taken.
    pub archived_to: Option<Time>,
    /// The compressed log that waits for the store.
    pub spooled_bytes: u64,
    pub error: Option<String>,
    /// A scheduled snapshot or pruning failed.
    pub upkeep_error: Option<String>,
    pub last_snapshot: Option<Time>,
    /// The start of the history's last unbroken window, and the holes before it. One archiver of a history gives them.
    pub restorable_from: Option<Time>,
    pub holes: Option<usize>,
    pub verification: Option<Verification>,
}

impl fmt::Display for Chore {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Snapshot => "take the scheduled snapshot",
            Self::Survey => "survey and prune the archive",
        })
    }
}

impl Progress {
    pub fn status(&self) -> Status {
        // A backup that is kept without its log makes no hole.
        let windows: Vec<_> = self.windows.iter().filter(|window| self.active && window.from < window.to).collect();
        Status {
            active: self.active,
            archived_to: self.archived_to,
            spooled_bytes: self.spooled_bytes,
            error: self.store_problem.clone().or(self.source_problem.clone()),
            upkeep_error: self.chore_problems.iter().flatten().find(|_| self.active).cloned(),
            last_snapshot: self.last_snapshot,
            restorable_from: windows.last().map(|window| window.from),
            holes: windows.len().checked_sub(1),
            verification: self.verification.clone(),
        }
    }
}
