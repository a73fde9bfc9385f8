//! What the operator remembers of each deployment between passes. It saves work, and holds no progress.

use std::{
    collections::HashMap,
    sync::{Mutex, MutexGuard, PoisonError},
};

use russet_api::DeploymentRef;
use russet_plan::Meter;

use super::{children::Applied, deployment::Lull};
use crate::nodes::Scales;

/// A namespace, and a deployment in it.
pub type Key = (String, DeploymentRef);

#[derive(Default)]
pub struct Memo {
    /// Whose it is. A name can pass to a new resource.
    pub uid: Option<String>,
    pub applied: Applied,
    pub meter: Meter,
    pub scales: Scales,
    pub lull: Option<Box<Lull>>,
}

#[derive(Default)]
struct Slot {
    memo: Memo,
    /// One of its objects has changed since its last pass began.
    is_stale: bool,
}

#[derive(Default)]
pub struct Memos(Mutex<HashMap<Key, Slot>>);

impl Memos {
    fn slots(&self) -> MutexGuard<'_, HashMap<Key, Slot>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn take(&self, key: &Key, uid: &Option<String>) -> Memo {
        let Slot { mut memo, is_stale } = std::mem::take(self.slots().entry(key.clone()).or_default());
        memo.lull.take_if(|_| is_stale);
        if memo.uid == *uid { memo } else { Memo { uid: uid.clone(), ..Memo::default() } }
    }

    pub fn keep(&self, key: &Key, memo: Memo) {
        self.slots().entry(key.clone()).and_modify(|slot| slot.memo = memo);
    }

    pub fn mark_stale(&self, key: &Key) {
        self.slots().entry(key.clone()).and_modify(|slot| slot.is_stale = true);
    }

    pub fn forget(&self, key: &Key) {
        self.slots().remove(key);
    }
}
