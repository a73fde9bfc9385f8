//! The Kubernetes objects that a deployment needs. Nothing here does I/O.

mod job;
pub mod labels;
mod network;
mod placement;
mod pod;
mod storage;
#[cfg(test)]
pub mod tests;
mod workload;

pub use job::*;
use kube::{api::ApiResource, core::ObjectMeta};
pub use network::{address, network_policy, outside_address, outside_name, services};
pub use placement::due_now;
use russet_api::Deployment;
use russet_plan::{NodeId, SENTINELS, group_name};
use serde::Serialize;
use serde_json::{Value, json};
use sha2::{Digest, Sha256};
pub use storage::{MANIFEST_KEY, claims, manifest, manifest_name, secret};
pub use workload::{disruption_budget, revision, stateful_set};

pub const PORT: u16 = 6379;
const SENTINEL_PORT: u16 = 26379;
pub const HEALTH_PORT: u16 = 9379;
pub const AGENT_PORT: u16 = 9380;

const SERVER: &str = "server";
const SENTINEL: &str = "sentinel";
/// The sidecar, and also a Job's container, so that overrides that give one its way into S3 give the other too.
pub const AGENT: &str = "agent";

/// On a pod: its config file. It is the pod's own, so a setting reaches the file only once the server has taken it.
pub const CONFIG: &str = "russet.dev/config";
/// On a pod: the digest of the fields that only a new pod can follow.
pub const REVISION: &str = "russet.dev/revision";
/// On a pod: the digest of the Secrets that it was last told to refresh.
pub const CREDENTIALS: &str = "russet.dev/credentials";
/// On a restore's Job: what it does.
pub const TASK: &str = "russet.dev/task";

pub fn digest(value: &impl Serialize) -> String {
    hex::encode(&Sha256::digest(json!(value).to_string())[..8])
}

pub fn shard_name(deployment: &Deployment, shard: u16) -> String {
    format!("{}-{}", deployment.name(), group_name(shard))
}

pub fn port(id: NodeId) -> u16 {
    if id.is_sentinel() { SENTINEL_PORT } else { PORT }
}

pub fn container_name(shard: u16) -> &'static str {
    if shard == SENTINELS { SENTINEL } else { SERVER }
}

fn owner(resource: &ApiResource, owner: &ObjectMeta) -> Value {
    json!([{"apiVersion": resource.api_version, "kind": resource.kind, "name": owner.name, "uid": owner.uid, "controller": true}])
}

/// The resource's own labels are left out, so that Helm and Argo CD never take a child for theirs.
fn metadata(deployment: &Deployment, name: &str, is_owned: bool) -> Value {
    let mut metadata = json!({"name": name, "labels": labels::common(&deployment.reference())});
    if is_owned {
        metadata["ownerReferences"] = owner(&deployment.kind.resource(), &deployment.metadata);
    }
    metadata
}
