//! What the operator remembers of each deployment between passes. It saves work, and holds no progress.

use std::{
    collections::HashMap,
    sync::{Mutex, MutexGuard, PoisonError},
};

use russet_plan::Meter;

use super::{children::Applied, reach::Reaches, secrets::Secrets, verify::EndedTrials};
use crate::{kubernetes::object::DeploymentKey, nodes::Scales};

#[derive(Default)]
pub(super) struct Memo {
    /// Whose it is. A name can pass to a new resource.
    uid: Option<String>,
    pub applied: Applied,
    pub meter: Meter,
    pub scales: Scales,
    pub reaches: Reaches,
    /// Kept only while every server has what they hold.
    pub secrets: Option<Secrets>,
    pub trials: EndedTrials,
}

#[derive(Default)]
pub struct Memos(Mutex<HashMap<DeploymentKey, Memo>>);

impl Memos {
    fn all(&self) -> MutexGuard<'_, HashMap<DeploymentKey, Memo>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// No two passes over one deployment run at once.
    pub(super) fn take(&self, key: &DeploymentKey, uid: &Option<String>) -> Memo {
        let own = self.all().remove(key).filter(|memo| memo.uid == *uid);
        own.unwrap_or_else(|| Memo { uid: uid.clone(), ..Memo::default() })
    }

    pub(super) fn keep(&self, key: DeploymentKey, memo: Memo) {
        self.all().insert(key, memo);
    }

    pub(super) fn forget(&self, key: &DeploymentKey) {
        self.all().remove(key);
    }
}
