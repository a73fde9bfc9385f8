//! Stores how far a backup or a restore has come.

use std::time::Duration;

use k8s_openapi::jiff::Timestamp;
use kube::runtime::events::EventType;
use russet_api::{OperationStatus, Phase};
use russet_operations::progress::Progress;

use crate::kubernetes::{
    context::Context,
    object::Stored,
    view::{View, unless_stale},
};

const POLL: Duration = Duration::from_secs(2);

/// Gives the time until the next pass. An error may pass, so it ends nothing.
pub async fn report<K: Stored>(
    context: &Context,
    view: &View<'_>,
    operation: &K,
    earlier: &OperationStatus,
    progress: anyhow::Result<Progress>,
) -> anyhow::Result<Option<Duration>> {
    let progress = unless_stale(progress)?.unwrap_or_else(|error| Progress::new(earlier.phase, format!("{error:#}")));
    // An end cannot be taken back. What a store lacks, such as a Job, may only not have reached it yet.
    if progress.phase.is_final() {
        view.require_live()?;
    }
    let status = progress.status(earlier, operation.meta().generation, Timestamp::now());
    if status != *earlier && view.namespace().set_status(&K::resource(), operation.meta(), &status).await? {
        let level = if status.phase == Phase::Failed { EventType::Warning } else { EventType::Normal };
        context.announce(&K::resource(), operation.meta(), level, progress.reason(), &progress.message).await;
    }
    Ok(if status.phase.is_final() { None } else { Some(POLL) })
}
