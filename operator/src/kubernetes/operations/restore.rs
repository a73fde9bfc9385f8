//! One pass over a RedisRestore.

use std::time::Duration;

use russet_api::RedisRestore;
use russet_operations::restore::{Route, route};

use super::{in_place, recreate, report::report};
use crate::kubernetes::{context::Context, view::View};

pub async fn pass(context: &Context, view: &View<'_>, name: &str) -> anyhow::Result<Option<Duration>> {
    let Some(restore) = view.get::<RedisRestore>(name).await? else { return Ok(None) };
    let status = restore.status.clone().unwrap_or_default();
    if status.phase.is_final() || restore.metadata.deletion_timestamp.is_some() {
        return Ok(None);
    }
    let into = view.deployment(&restore.spec.into).await?;
    let progress = match route(&restore, into.as_ref()) {
        Route::Recreate => recreate::advance(context, view, &restore).await,
        Route::Follow(made) => recreate::follow(view, &restore, made).await,
        Route::InPlace(live) => in_place::advance(context, view, &restore, live).await,
        Route::Refuse(refusal) => Ok(refusal),
    };
    report(context, view, &restore, &status, progress).await
}
