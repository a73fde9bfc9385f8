//! The fields that every kind of deployment has.

use std::collections::BTreeMap;

use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::{
    Auth, BackupPolicy, ExternalAccess, NetworkPolicy, ReplicaOf, RestoreFrom, Size, Tls,
    validate::{at_least, config_rules, rule},
};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct CommonSpec {
    /// The Russet image. When absent, a new deployment takes the operator's image, and keeps it.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1))]
    pub image: Option<String>,
    /// CPU and memory for each server.
    #[serde(default)]
    pub resources: Resources,
    /// How much data a server holds, and what it does when full.
    #[serde(default)]
    pub memory: Memory,
    /// How much of the write log a server keeps for replicas and the archiver to catch up from.
    #[serde(default)]
    pub replication: Replication,
    /// Each server's volume.
    #[serde(default)]
    pub persistence: Persistence,
    /// Passwords and users.
    #[serde(default)]
    pub auth: Auth,
    /// When present, clients and nodes connect only with TLS. It cannot be added or removed later.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub tls: Option<Tls>,
    /// More redis.conf settings. Those that Russet manages, or that another field sets, are refused.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    #[schemars(extend("maxProperties" = 200, "x-kubernetes-validations" = config_rules()))]
    pub config: BTreeMap<String, String>,
    /// Streams a snapshot and then every write to an archive.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub backup: Option<BackupPolicy>,
    /// Fills a new deployment from an archive. It runs once, and never over existing data.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub restore_from: Option<RestoreFrom>,
    /// Makes a new deployment a copy that follows an outside Redis. Removing it cuts over.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub replica_of: Option<ReplicaOf>,
    /// Gives each pod a Service for clients outside Kubernetes, whose address redirections and Sentinels then name.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub external_access: Option<ExternalAccess>,
    /// When present, only the operator, the deployment's own pods and the peers listed may connect.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub network_policy: Option<NetworkPolicy>,
    /// A pod template that is merged over Russet's. The containers are `server`, `sentinel` and, among the init containers, `agent`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(schema_with = "any_object")]
    pub pod_template: Option<Value>,
}

pub(crate) fn any_object(_: &mut SchemaGenerator) -> Schema {
    json_schema!({"type": "object", "x-kubernetes-preserve-unknown-fields": true})
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Resources {
    /// What the scheduler sets aside. Kubernetes takes a missing request from the limit.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub requests: Option<Amounts>,
    /// The most that a server may use. `maxmemory` follows from the memory limit.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub limits: Option<Amounts>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Amounts {
    /// Such as `500m` or `2`.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(extend("x-kubernetes-validations" = at_least("1m")))]
    pub cpu: Option<Size>,
    /// Such as `1Gi`.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(extend("x-kubernetes-validations" = at_least("64Mi")))]
    pub memory: Option<Size>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Memory {
    /// `maxmemory`. When absent, it is the memory limit less the backlog and buffers, or unbounded with no limit.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(extend("x-kubernetes-validations" = at_least("1Mi")))]
    pub max: Option<Size>,
    /// `maxmemory-policy`.
    #[serde(default)]
    pub policy: EvictionPolicy,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum EvictionPolicy {
    #[default]
    Noeviction,
    AllkeysLru,
    AllkeysLfu,
    AllkeysRandom,
    VolatileLru,
    VolatileLfu,
    VolatileRandom,
    VolatileTtl,
}

impl EvictionPolicy {
    /// Whether a full server can always make room.
    pub fn evicts_any_key(self) -> bool {
        matches!(self, Self::AllkeysLru | Self::AllkeysLfu | Self::AllkeysRandom)
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct Replication {
    /// A size, or `auto`: the peak write rate times `tolerateDisconnect`, from 4Mi to a tenth of the memory limit.
    #[schemars(extend("x-kubernetes-validations" = [rule(
        "string(self) == 'auto' || isQuantity(string(self)) && quantity(string(self)).compareTo(quantity('16Ki')) >= 0",
        "must be auto, or a quantity of 16Ki or more",
    )]))]
    pub backlog: Size,
    /// How long a replica may be cut off and still catch up without a full copy, such as `90s` or `5m`.
    #[schemars(pattern(r"^([0-9]{1,5}h)?([0-9]{1,5}m)?([0-9]{1,5}s)?$"), length(min = 2))]
    pub tolerate_disconnect: String,
}

impl Default for Replication {
    fn default() -> Self {
        Self { backlog: Size::new("auto"), tolerate_disconnect: "60s".into() }
    }
}

impl Replication {
    /// `None` if the text is not a duration.
    pub fn tolerated_seconds(&self) -> Option<u64> {
        self.tolerate_disconnect.parse::<jiff::SignedDuration>().ok()?.as_secs().try_into().ok()
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
#[schemars(extend("x-kubernetes-validations" = [rule(
    "has(self.storageClassName) ? has(oldSelf.storageClassName) && self.storageClassName == oldSelf.storageClassName \
     : !has(oldSelf.storageClassName)",
    "storageClassName cannot change",
), rule("self.enabled == oldSelf.enabled", "enabled cannot change")]))]
pub struct Persistence {
    /// When false, there is no volume and no write log on disk. A shard whose pods all stop starts again empty.
    pub enabled: bool,
    /// It can grow if the storage class allows that, and cannot shrink. It must be twice `maxmemory` or more. When absent, it is three times `maxmemory`, and at least 1Gi.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(extend("x-kubernetes-validations" = at_least("16Mi")))]
    pub size: Option<Size>,
    /// When absent, the cluster's default class.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 253))]
    pub storage_class_name: Option<String>,
    /// How often the write log is forced to disk.
    pub appendfsync: Fsync,
    /// What becomes of the volumes when this resource is deleted.
    pub when_deleted: WhenDeleted,
}

impl Default for Persistence {
    fn default() -> Self {
        Self {
            enabled: true,
            size: None,
            storage_class_name: None,
            appendfsync: Fsync::Everysec,
            when_deleted: WhenDeleted::Retain,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Fsync {
    Always,
    Everysec,
    No,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum WhenDeleted {
    Retain,
    Delete,
}

pub(crate) const OBJECT_NAME: &str = r"^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$";

/// An enum's variant as a manifest and redis.conf spell it.
pub fn spelling(variant: impl Serialize) -> String {
    serde_json::to_value(variant).ok().and_then(|value| value.as_str().map(Into::into)).unwrap_or_default()
}
