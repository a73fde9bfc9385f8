//! The Job with which every RedisRestore begins.

use anyhow::Context as _;
use k8s_openapi::{api::core::v1::Pod, jiff::Timestamp};
use russet_api::RedisRestore;
use russet_operations::{
    dry_run::{Observed, StartDryRun},
    job::JobState,
};
use russet_protocol::job::RestoreResult;
use serde::Deserialize;

use crate::kubernetes::{
    context::Context,
    jobs,
    namespace::Namespace,
    object::name_of,
    render::{self, AGENT},
    view::View,
};

/// Whether the manifest that the archive keeps is wanted, whatever its size.
#[derive(Clone, Copy, PartialEq)]
pub enum Spec {
    Needed,
    NotNeeded,
}

pub async fn start(
    context: &Context,
    view: &View<'_>,
    restore: &RedisRestore,
    StartDryRun { from, overrides }: &StartDryRun,
    spec: Spec,
) -> anyhow::Result<()> {
    let job = render::dry_run_job(restore, context.image(), from, overrides.as_ref(), spec == Spec::Needed)?;
    view.create(&job).await.map(drop)
}

pub async fn observe(view: &View<'_>, restore: &RedisRestore, spec: Spec) -> anyhow::Result<Observed> {
    let source = match &restore.spec.source {
        Some(reference) => view.deployment(reference).await?,
        None => None,
    };
    let Some(job) = jobs::find(view, &render::operation_job_name(&restore.metadata), &restore.metadata).await? else {
        return Ok(Observed { job: None, source });
    };
    let pod = jobs::last_pod(view.namespace(), &job).await?;
    let mut state = jobs::state_of::<RestoreResult>(&job, pod.as_ref(), Timestamp::now());
    if let JobState::Succeeded(result) = &mut state {
        let lacks_spec = spec == Spec::Needed && result.truncated && result.spec.is_none();
        if lacks_spec {
            *result = whole_result(view.namespace(), pod.as_ref()).await?;
        }
    }
    Ok(Observed { job: Some(state), source })
}

async fn whole_result(namespace: &Namespace, pod: Option<&Pod>) -> anyhow::Result<RestoreResult> {
    let pod = pod.context("the Job's pod has gone")?;
    result_in(&namespace.log(name_of(&pod.metadata), AGENT).await?)
}

/// The result is indented JSON. Lines of progress, which are not, may come anywhere between its lines.
fn result_in(log: &str) -> anyhow::Result<RestoreResult> {
    let lines = log.lines().skip_while(|line| *line != "{");
    let json: String = lines.filter(|line| ["{", "}"].contains(line) || line.starts_with("  ")).collect();
    let result = RestoreResult::deserialize(&mut serde_json::Deserializer::from_str(&json));
    result.context("cannot read the spec in the Job's log")
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_spec_of_any_size_is_read_from_a_log_that_has_other_lines_too() {
        let result = RestoreResult { spec: Some(json!({"note": "x".repeat(100_000)})), ..RestoreResult::default() };
        let printed = serde_json::to_string_pretty(&result).unwrap();
        let log = format!("INFO waiting\n{}\nWARN late", printed.replacen(",\n", ",\n{\"level\":\"WARN\"}\n", 1));
        assert_eq!(result_in(&log).unwrap(), result);
        assert!(result_in(&log[..5000]).is_err());
    }
}
