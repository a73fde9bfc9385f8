//! A RedisRestore into a deployment that exists.

use anyhow::Context as _;
use k8s_openapi::{
    api::batch::v1::{Job, JobSpec},
    jiff::Timestamp,
};
use russet_api::{Deployment, RedisRestore};
use russet_operations::{
    in_place::{Attempt, Observed, Step, counted_attempts, next_attempt, plan},
    progress::Progress,
};

use super::dry_run::{self, Spec};
use crate::kubernetes::{context::Context, jobs, render, view::View};

pub async fn advance(
    context: &Context,
    view: &View<'_>,
    restore: &RedisRestore,
    into: &Deployment,
) -> anyhow::Result<Progress> {
    let counted = match counted_attempts(restore) {
        0 => None,
        attempt => job_of(view, restore, attempt).await?,
    };
    let observed = observe(view, restore, counted.as_ref()).await?;
    let decision = plan(restore, into, &observed);
    match decision.step {
        None => {}
        Some(Step::StartDryRun(start)) => dry_run::start(context, view, restore, &start, Spec::NotNeeded).await?,
        Some(Step::StartAttempt { attempt, from }) => {
            view.create(&render::in_place_job(restore, attempt, context.image(), into, &from)?).await?;
        }
        Some(Step::Release) => {
            view.require_live()?;
            let patch = Job { spec: Some(JobSpec { suspend: Some(false), ..JobSpec::default() }), ..Job::default() };
            view.patch::<Job>(into, &counted.context("its Job has gone")?.metadata, &patch).await?;
        }
    }
    Ok(decision.progress)
}

async fn job_of(view: &View<'_>, restore: &RedisRestore, attempt: u8) -> anyhow::Result<Option<Job>> {
    jobs::find(view, &render::in_place_job_name(restore, attempt), &restore.metadata).await
}

async fn observe(view: &View<'_>, restore: &RedisRestore, counted: Option<&Job>) -> anyhow::Result<Observed> {
    let counted = match counted {
        None => None,
        Some(job) => Some(Attempt {
            state: jobs::state(view.namespace(), job).await?,
            is_unreleased: jobs::is_unreleased(job),
            seconds_since_end: jobs::seconds_since_end(job, Timestamp::now()),
        }),
    };
    Ok(Observed {
        counted,
        has_uncounted: job_of(view, restore, next_attempt(restore)).await?.is_some(),
        dry_run: dry_run::observe(view, restore, Spec::NotNeeded).await?,
        restores: view.restores_into(&restore.spec.into).await?,
    })
}
