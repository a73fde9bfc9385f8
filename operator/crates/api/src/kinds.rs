//! The three kinds of deployment.

use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{
    CommonSpec, DeploymentStatus,
    validate::{name_rule, restore_rule, rule},
};

#[derive(CustomResource, Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[kube(group = "russet.dev", version = "v1", kind = "RedisStandalone", namespaced, category = "russet")]
#[kube(doc = "One server.", status = "DeploymentStatus", validation = name_rule())]
#[kube(printcolumn(name = "Ready", type_ = "string", json_path = ".status.conditions[?(@.type=='Ready')].status"))]
#[kube(printcolumn(name = "Status", type_ = "string", json_path = ".status.conditions[?(@.type=='Ready')].reason"))]
#[kube(printcolumn(
    name = "Archiving",
    type_ = "string",
    json_path = ".status.conditions[?(@.type=='Archiving')].status"
))]
#[kube(printcolumn(name = "Age", type_ = "date", json_path = ".metadata.creationTimestamp"))]
#[schemars(extend("x-kubernetes-validations" = [restore_rule()]))]
pub struct StandaloneSpec {
    #[serde(flatten)]
    pub common: CommonSpec,
}

#[derive(CustomResource, Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[kube(group = "russet.dev", version = "v1", kind = "RedisSentinel", namespaced, category = "russet")]
#[kube(doc = "A primary and its replicas, watched by Sentinels. This release refuses it.")]
#[kube(status = "DeploymentStatus", validation = name_rule())]
#[schemars(extend("x-kubernetes-validations" = [rule("false", NO_SENTINEL)]))]
pub struct SentinelSpec {
    /// How many servers follow the primary.
    #[serde(default = "number::<2>")]
    #[schemars(range(min = 1, max = 9))]
    pub replicas: u16,
    /// How many Sentinels vote on a failover.
    #[serde(default = "number::<3>")]
    #[schemars(range(min = 3, max = 9))]
    pub sentinels: u16,
    #[serde(flatten)]
    pub common: CommonSpec,
}

pub(crate) const NO_SENTINEL: &str = "this release cannot run a RedisSentinel; use a RedisCluster or a RedisStandalone";

#[derive(CustomResource, Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[kube(group = "russet.dev", version = "v1", kind = "RedisCluster", namespaced, category = "russet")]
#[kube(doc = "Servers that share the 16384 hash slots.", status = "DeploymentStatus", validation = name_rule())]
#[kube(printcolumn(name = "Ready", type_ = "string", json_path = ".status.conditions[?(@.type=='Ready')].status"))]
#[kube(printcolumn(name = "Status", type_ = "string", json_path = ".status.conditions[?(@.type=='Ready')].reason"))]
#[kube(printcolumn(name = "Shards", type_ = "integer", json_path = ".spec.shards"))]
#[kube(printcolumn(name = "Nodes", type_ = "string", json_path = ".status.nodes"))]
#[kube(printcolumn(
    name = "Archiving",
    type_ = "string",
    json_path = ".status.conditions[?(@.type=='Archiving')].status"
))]
#[kube(printcolumn(name = "Age", type_ = "date", json_path = ".metadata.creationTimestamp"))]
#[schemars(extend("x-kubernetes-validations" = [restore_rule()]))]
#[serde(rename_all = "camelCase")]
pub struct ClusterSpec {
    /// How many primaries share the slots.
    #[serde(default = "number::<3>")]
    #[schemars(range(min = 1, max = 128), extend("x-kubernetes-validations" = [rule(
        "self == oldSelf",
        "this release cannot change the shard count; restore into a new RedisCluster instead",
    )]))]
    pub shards: u16,
    /// How many servers follow each primary.
    #[serde(default = "number::<1>")]
    #[schemars(range(min = 0, max = 9))]
    pub replicas_per_shard: u16,
    #[serde(flatten)]
    pub common: CommonSpec,
}

fn number<const N: u16>() -> u16 {
    N
}
