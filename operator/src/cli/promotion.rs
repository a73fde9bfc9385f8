//! Asking the operator for a new primary, and waiting for one.

use std::time::Duration;

use anyhow::Context;
use russet_api::Deployment;

use crate::kubernetes::{MetadataPatch, Namespace};

const POLL: Duration = Duration::from_millis(100);
const PATIENCE: Duration = Duration::from_secs(60);

pub async fn annotate(
    namespace: &Namespace,
    deployment: &Deployment,
    name: &str,
    value: Option<String>,
) -> anyhow::Result<()> {
    let patch = MetadataPatch::default().annotation(name, value.as_deref());
    namespace.patch(&deployment.kind.resource(), &deployment.metadata, &patch).await
}

pub async fn poll<T>(look: impl AsyncFn() -> anyhow::Result<Option<T>>) -> anyhow::Result<T> {
    let wait = async {
        loop {
            match look().await? {
                Some(found) => return Ok(found),
                None => tokio::time::sleep(POLL).await,
            }
        }
    };
    tokio::time::timeout(PATIENCE, wait).await.with_context(|| format!("the roles did not swap within {PATIENCE:?}"))?
}
