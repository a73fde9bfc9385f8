//! What a server, a cluster or a file holds, for one who means to move it in.

mod files;
mod live;

use std::collections::{BTreeMap, BTreeSet};

use serde::Serialize;

#[derive(Debug, Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Survey {
    pub version: String,
    pub is_cluster: bool,
    /// The bytes of memory that each shard uses, or used when it was saved.
    pub shard_memory: Vec<u64>,
    /// The count of keys of each type that Russet has.
    pub types: BTreeMap<String, u64>,
    /// The same for those that it lacks.
    pub foreign_types: BTreeMap<String, u64>,
    /// Modules that keep data beside the keys.
    pub module_data: BTreeSet<String>,
    /// One more than the last database that has keys.
    pub databases: u32,
    /// Why a file cannot be read to its end.
    pub fault: Option<String>,
    /// Whether the server lets a replica follow it.
    pub allows_replicas: bool,
    /// Those that have been run since the server started.
    pub commands: BTreeSet<String>,
    pub eviction_policy: Option<String>,
    /// All but the default.
    pub users: BTreeSet<String>,
}

impl Survey {
    fn count_key(&mut self, db: u32, kind: &str) {
        self.databases = self.databases.max(db.saturating_add(1));
        *self.types.entry(kind.into()).or_default() += 1;
    }

    fn count_foreign_key(&mut self, kind: &str) {
        *self.foreign_types.entry(kind.into()).or_default() += 1;
    }
}
