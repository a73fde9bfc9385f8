//! What a RedisBackup and a RedisRestore share: each runs once, and ends as Completed or Failed.

use k8s_openapi::jiff::Timestamp;
use russet_api::{COMPLETE, FAILED, Finding, OperationStatus, Phase, TargetState};

/// A planner's answer. The progress is stored only after the step, if there is one, has been taken.
#[derive(Debug, PartialEq)]
pub struct Decision<Step> {
    pub step: Option<Step>,
    pub progress: Progress,
}

impl<Step> Decision<Step> {
    pub(crate) fn take(step: Step, progress: Progress) -> Self {
        Self { step: Some(step), progress }
    }

    pub(crate) fn report(progress: Progress) -> Self {
        Self { step: None, progress }
    }
}

/// What is `None` stays as the status has it.
#[derive(Debug, Default, PartialEq)]
pub struct Progress {
    pub phase: Phase,
    pub message: String,
    pub archive: Option<String>,
    pub time: Option<String>,
    pub attempts: Option<u8>,
    pub target: Option<TargetState>,
}

impl Progress {
    pub fn new(phase: Phase, message: impl Into<String>) -> Self {
        Self { phase, message: message.into(), ..Self::default() }
    }

    pub(crate) fn failed(message: impl Into<String>) -> Self {
        Self::new(Phase::Failed, message)
    }

    /// For its conditions and its event.
    pub fn reason(&self) -> &'static str {
        match self.phase {
            Phase::Pending => "Pending",
            Phase::Running => "Running",
            Phase::Completed => "Completed",
            Phase::Failed => FAILED,
        }
    }

    pub fn status(&self, earlier: &OperationStatus, generation: Option<i64>, now: Timestamp) -> OperationStatus {
        let mut findings = vec![Finding::new(COMPLETE, self.phase == Phase::Completed, self.reason(), &self.message)];
        if self.phase == Phase::Failed {
            findings.push(Finding::new(FAILED, true, self.reason(), &self.message));
        }
        let stamp = |finding: Finding| finding.stamp(&earlier.conditions, generation, now);
        OperationStatus {
            phase: self.phase,
            conditions: findings.into_iter().map(stamp).collect(),
            archive: self.archive.clone().or(earlier.archive.clone()),
            time: self.time.clone().or(earlier.time.clone()),
            attempts: self.attempts.or(earlier.attempts),
            target: self.target,
        }
    }
}
