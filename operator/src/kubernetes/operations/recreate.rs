//! A RedisRestore into a deployment that is missing.

use k8s_openapi::api::core::v1::PersistentVolumeClaim;
use russet_api::{Deployment, RedisRestore};
use russet_operations::{
    progress::Progress,
    recreate::{self, Observed, Step},
};

use super::{
    dry_run::{self, Spec},
    secrets,
};
use crate::{
    kubernetes::{context::Context, view::View},
    nodes::admit,
};

pub async fn advance(context: &Context, view: &View<'_>, restore: &RedisRestore) -> anyhow::Result<Progress> {
    let claims: Vec<PersistentVolumeClaim> = view.children(&restore.spec.into).await?;
    let kept = claims.into_iter().find(|claim| claim.metadata.deletion_timestamp.is_none());
    let observed = Observed {
        kept_claim: kept.and_then(|claim| claim.metadata.name),
        dry_run: dry_run::observe(view, restore, Spec::Needed).await?,
    };
    let decision = recreate::plan(restore, &observed, |made| admit(made, None));
    match decision.step {
        None => {}
        Some(Step::StartDryRun(start)) => dry_run::start(context, view, restore, &start, Spec::Needed).await?,
        Some(Step::Create(made)) => {
            view.require_live()?;
            view.namespace().create_deployment(&made).await?;
        }
    }
    Ok(decision.progress)
}

pub async fn follow(view: &View<'_>, restore: &RedisRestore, made: &Deployment) -> anyhow::Result<Progress> {
    let secrets = secrets::observe(view.namespace(), restore, made).await?;
    Ok(recreate::follow(made, &secrets))
}
