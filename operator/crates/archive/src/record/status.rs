use std::{
    fmt,
    time::{Duration, Instant},
};

use serde::Serialize;

use crate::{Time, Usage, Window};

/// Beyond the interval between uploads. One of them may hang and be tried again.
const LAG_ALLOWANCE: Duration = Duration::from_secs(14);

/// How archiving is going.
#[derive(Clone, Debug, Default)]
pub struct Progress {
    pub(super) active: bool,
    pub(super) archived_to: Option<Time>,
    /// The last moment at which the archive had every write, by a clock that never jumps.
    pub(super) archived_as_of: Option<Instant>,
    pub(super) interval: Duration,
    pub(super) last_write: Time,
    pub(super) segments_stored: u64,
    pub(super) is_undated: bool,
    pub(super) spooled_bytes: u64,
    pub(super) source_problem: Option<String>,
    pub(super) store_problem: Option<String>,
    pub(super) chore_problems: [Option<String>; 4],
    pub(super) last_snapshot: Option<Time>,
    /// As they were when last surveyed.
    pub(super) windows: Vec<Window>,
    pub(super) usage: Option<Usage>,
    pub(super) verification: Option<Verification>,
}

#[derive(Clone, Copy)]
pub(super) enum Chore {
    Snapshot,
    Survey,
    Compaction,
    Audit,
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
    /// How long ago the archive last had every write. An idle shard's stays low, though its log is stored seldom.
    pub lag_millis: Option<u64>,
    /// The compressed log that waits for the store.
    pub spooled_bytes: u64,
    /// Why the present might not be restorable.
    pub error: Option<String>,
    /// A snapshot, compaction or pruning failed.
    pub upkeep_error: Option<String>,
    pub last_snapshot: Option<Time>,
    /// The start of the history's last unbroken window, and the holes before it. One archiver of a history gives them.
    pub restorable_from: Option<Time>,
    pub holes: Option<usize>,
    /// Of the whole history, from the same archiver.
    pub usage: Option<Usage>,
    pub verification: Option<Verification>,
}

impl fmt::Display for Chore {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Snapshot => "take the snapshot that is due",
            Self::Survey => "survey and prune the archive",
            Self::Compaction => "compact the log",
            Self::Audit => "vouch for the archive",
        })
    }
}

impl Progress {
    fn problem(&self) -> Option<String> {
        let problem = self.store_problem.clone().or(self.source_problem.clone());
        if problem.is_some() || !self.active {
            return problem;
        }
        let lag = self.archived_as_of.map(|as_of| as_of.elapsed());
        let most_lag = self.interval + LAG_ALLOWANCE;
        match (&self.chore_problems[Chore::Audit as usize], lag) {
            (Some(problem), _) => Some(problem.clone()),
            _ if self.is_undated => {
                Some("the shard's clock is wrong or has jumped, so these times will be a hole".into())
            }
            (_, None) => Some("none of the log has been stored yet".into()),
            (_, Some(lag)) if lag > most_lag => {
                Some(format!("the archived log is over {}s behind", most_lag.as_secs()))
            }
            _ => None,
        }
    }

    pub fn status(&self) -> Status {
        let is_sound = self.active && self.chore_problems[Chore::Audit as usize].is_none();
        // A backup that is kept without its log makes no hole.
        let windows: Vec<_> = self.windows.iter().filter(|window| is_sound && window.from < window.to).collect();
        Status {
            active: self.active,
            archived_to: self.archived_to,
            lag_millis: self.archived_as_of.map(|as_of| as_of.elapsed().as_millis() as u64),
            spooled_bytes: self.spooled_bytes,
            error: self.problem(),
            upkeep_error: self.chore_problems[..Chore::Audit as usize].iter().flatten().find(|_| self.active).cloned(),
            last_snapshot: self.last_snapshot,
            restorable_from: windows.last().map(|window| window.from),
            holes: windows.len().checked_sub(1),
            usage: self.usage.filter(|_| self.active),
            verification: self.verification.clone(),
        }
    }
}
