//! Which way a RedisRestore goes.

use russet_api::{Deployment, Phase, RedisRestore};

use crate::progress::Progress;

/// An annotation on a deployment: the UID of the RedisRestore that created it.
pub const CREATED_BY: &str = "russet.dev/restore";

#[derive(Debug, PartialEq)]
pub enum Route<'a> {
    /// The deployment is missing, and is to be made.
    Recreate,
    /// The restore has made the deployment, which now fills itself.
    Follow(&'a Deployment),
    /// The deployment serves, and a Job is to write into it.
    InPlace(&'a Deployment),
    Refuse(Progress),
}

/// `into` is the deployment that the restore names, if it exists.
pub fn route<'a>(restore: &RedisRestore, into: Option<&'a Deployment>) -> Route<'a> {
    let name = &restore.spec.into;
    let has_keys = !restore.spec.keys.is_empty();
    let refuse = |problem: String| Route::Refuse(Progress::failed(problem));
    match into {
        Some(made) if has_made(restore, made) => Route::Follow(made),
        Some(live) if restore.spec.overwrite || has_keys => Route::InPlace(live),
        Some(_) => refuse(format!("{name} exists; give a new name, or confirm with overwrite that its data is to go")),
        None if has_keys => refuse(format!("keys go into a live deployment, and {name} does not exist")),
        None if phase(restore) == Phase::Running => refuse(format!("{name} was deleted")),
        None => Route::Recreate,
    }
}

pub(crate) fn has_made(restore: &RedisRestore, deployment: &Deployment) -> bool {
    deployment.annotation(CREATED_BY) == restore.metadata.uid.as_deref()
}

pub(crate) fn phase(restore: &RedisRestore) -> Phase {
    restore.status.as_ref().map(|status| status.phase).unwrap_or_default()
}
