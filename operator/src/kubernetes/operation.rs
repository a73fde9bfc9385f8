//! What a RedisBackup and a RedisRestore share: each runs once, and ends as Completed or Failed.

use std::time::Duration;

use k8s_openapi::jiff::Timestamp;
use kube::runtime::events::EventType;
use russet_api::{COMPLETE, FAILED, Finding, OperationStatus, Phase};

use super::{Namespace, Operator, object::Stored};

const POLL: Duration = Duration::from_secs(2);

pub struct Progress {
    phase: Phase,
    message: String,
    archive: Option<String>,
    time: Option<String>,
}

impl Progress {
    pub fn new(phase: Phase, message: impl Into<String>) -> Self {
        Self { phase, message: message.into(), archive: None, time: None }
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
    let Progress { phase, message, archive, time } =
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
    };
    if status != *earlier {
        namespace.set_status(&K::resource(), operation.meta(), &status).await?;
        let level = if phase == Phase::Failed { EventType::Warning } else { EventType::Normal };
        operator.announce(&K::resource(), operation.meta(), level, reason, &message).await;
    }
    Ok((!phase.is_final()).then_some(POLL))
}
