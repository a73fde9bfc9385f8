//! The JSON objects. Readers ignore fields that they do not know.

use russet_resp::SlotSet;
use serde::{Deserialize, Serialize};

use super::{Holdings, Position, ReplicationId};
use crate::Time;

/// Written after its snapshots' data, and makes them exist together.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Manifest {
    pub id: String,
    pub kind: ManifestKind,
    pub snapshots: Vec<Snapshot>,
    /// A base that no log begins with: the one before it leads here too.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub(crate) shortens_replay: bool,
    /// The name of the object that it was read from.
    #[serde(skip)]
    pub(crate) object: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum ManifestKind {
    /// Every shard.
    Backup,
    /// One shard, taken by its archiver for the log to build on.
    Base,
    /// One shard's part of a scheduled backup. The parts have one id.
    Scheduled,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Snapshot {
    pub shard: String,
    /// Its name in the shard's `snapshots` folder.
    pub file: String,
    pub position: Position,
    pub time: Time,
    /// The source has no time marks, so its times are the archiver's.
    pub stamped: bool,
    pub cluster: Option<Ownership>,
    /// Such as `redis 8.8.0`.
    pub server: String,
    pub databases: Option<u32>,
    /// As the server counted them just before the snapshot.
    pub keys: u64,
    pub rdb_bytes: u64,
    pub stored_bytes: u64,
    /// The process that sent it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub run_id: Option<String>,
    /// Why the Russet that stored it could not read it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub unreadable: Option<String>,
}

/// Says that a branch was its shard's history from some time on, and what it owned.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Claim {
    pub id: ReplicationId,
    /// The time in the log from which it holds.
    pub since: Time,
    /// When the archiver saw it. This ranks branches, because a branch's log begins before it took over.
    pub seen: Time,
    pub cluster: Option<Ownership>,
    pub basis: Basis,
    /// Where in the log the note or the snapshot is.
    pub offset: Option<u64>,
    /// The process that was followed.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub run_id: Option<String>,
    /// That process has evicted keys, so a removal in the log may be an eviction.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub evicts: bool,
}

/// What a claim's slots rest on.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Basis {
    /// A snapshot, or what a server said whose log does not show its changes of slots.
    Observation,
    /// A note in the log, which also holds the data of the slots gained.
    Note,
    /// Nothing: the claim only ranks its branch, whose slots are in snapshots and notes.
    Branch,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Ownership {
    pub epoch: u64,
    #[serde(with = "slots")]
    pub slots: SlotSet,
    /// The slots that a restore of the whole cluster must find.
    #[serde(with = "slots")]
    pub cluster_slots: SlotSet,
    /// A slot was moving key by key, so its keys may be on two shards.
    pub moving: bool,
    /// On Russet, `slots` with their own epochs, which decide between shards in place of `epoch`.
    pub holdings: Option<Holdings>,
}

impl Manifest {
    pub(crate) fn new(id: String, kind: ManifestKind, snapshots: Vec<Snapshot>) -> Self {
        Self { id, kind, snapshots, shortens_replay: false, object: String::new() }
    }

    pub fn time(&self) -> Time {
        self.snapshots.iter().map(|snapshot| snapshot.time).max().unwrap_or_default()
    }

    pub fn keys(&self) -> u64 {
        self.snapshots.iter().map(|snapshot| snapshot.keys).fold(0, u64::saturating_add)
    }

    pub fn stored_bytes(&self) -> u64 {
        self.snapshots.iter().map(|snapshot| snapshot.stored_bytes).fold(0, u64::saturating_add)
    }
}

impl Snapshot {
    pub(crate) fn claim(&self) -> Claim {
        Claim {
            id: self.position.id,
            since: self.time,
            seen: self.time,
            cluster: self.cluster.clone(),
            basis: Basis::Observation,
            offset: Some(self.position.offset),
            run_id: self.run_id.clone(),
            evicts: false,
        }
    }
}

impl Claim {
    /// Those that it got in this epoch. `None` if it does not say when it got its slots.
    pub(crate) fn slots_of_epoch(&self, epoch: u64) -> Option<SlotSet> {
        let holdings = self.cluster.as_ref()?.holdings.as_ref()?;
        Some(holdings.by_epoch().remove(&epoch).unwrap_or_default())
    }

    pub fn epoch(&self) -> u64 {
        self.cluster.as_ref().map_or(0, |cluster| cluster.epoch)
    }
}

mod slots {
    use russet_resp::SlotSet;
    use serde::{Deserialize, Deserializer, Serializer, de::Error};

    pub fn serialize<S: Serializer>(slots: &SlotSet, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(slots)
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(deserializer: D) -> Result<SlotSet, D::Error> {
        String::deserialize(deserializer)?.parse().map_err(Error::custom)
    }
}
