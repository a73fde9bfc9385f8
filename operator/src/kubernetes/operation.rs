//! What a RedisBackup and a RedisRestore share: each runs once, and ends as Completed or Failed.

use std::time::Duration;

use k8s_openapi::jiff::Timestamp;
use kube::runtime::events::EventType;
use russet_api::{COMPLETE, FAILED, Finding, OperationStatus, Phase, TargetState};

use super::{Namespace, Operator, object::Stored};

const POLL: Duration = Duration::from_secs(2);

/// What is `None` stays as the status has it.
#[derive(Default)]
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

    pub fn failed(message: impl Into<String>) -> Self {
        Self::new(Phase::Failed, message)
    }

    pub fn of(self, archive: Option<&str>, time: Option<&str>) -> Self {
        Self { archive: archive.map(Into::into), time: time.map(Into::into), ..self }
    }
}

/// Stores the progress, and gives the time until the next pass. An error may pass, so it ends nothing.
pub async fn report<K: Stored>(
    operator: &Operator,
    namespace: &Namespace,
    operation: &K,
    earlier: &OperationStatus,
    progress: anyhow::Result<Progress>,
) -> anyhow::Result<Option<Duration>> {
    let Progress { phase, message, archive, time, attempts, target } =
        progress.unwrap_or_else(|error| Progress::new(earlier.phase, format!("{error:#}")));
    let reason = match phase {
        Phase::Pending => "Pending",
        Phase::Running => "Running",
        Phase::Completed => "Completed",
        Phase::Failed => FAILED,
    };
    let mut findings = vec![Finding::new(COMPLETE, phase == Phase::Completed, reason, &message)];
    findings.extend((phase == Phase::Failed).then(|| Finding::new(FAILED, true, reason, &message)));
    let stamp = |finding: Finding| finding.stamp(&earlier.conditions, operation.meta().generation, Timestamp::now());
    let status = OperationStatus {
        phase,
        conditions: findings.into_iter().map(stamp).collect(),
        archive: archive.or(earlier.archive.clone()),
        time: time.or(earlier.time.clone()),
        attempts: attempts.or(earlier.attempts),
        target,
    };
    if status != *earlier {
        namespace.set_status(&K::resource(), operation.meta(), &status).await?;
        let level = if phase == Phase::Failed { EventType::Warning } else { EventType::Normal };
        operator.announce(&K::resource(), operation.meta(), level, reason, &message).await;
    }
    Ok((!phase.is_final()).then_some(POLL))
}
