//! The two kinds that run once: a backup and a restore.

use k8s_openapi::api::core::v1::PodTemplateSpec;
use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::{
    archive::{RestoreChoice, S3, target_rule},
    deployment::DeploymentRef,
    invalid::{Invalid, known_fields},
    places::{S3_URL, archive_rules},
    rules::{OBJECT_NAME, any_object, rule},
    status::Condition,
    times::time_rules,
};

#[derive(CustomResource, Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[kube(group = "russet.dev", version = "v1", kind = "RedisBackup", namespaced, category = "russet")]
#[kube(doc = "One snapshot of a deployment. Deleting this resource leaves the snapshot.", status = "OperationStatus")]
#[kube(printcolumn(name = "Source", type_ = "string", json_path = ".spec.source.name"))]
#[kube(printcolumn(name = "Phase", type_ = "string", json_path = ".status.phase"))]
#[kube(printcolumn(name = "Time", type_ = "string", json_path = ".status.time"))]
#[kube(printcolumn(name = "Age", type_ = "date", json_path = ".metadata.creationTimestamp"))]
#[schemars(extend("x-kubernetes-validations" = [rule("self == oldSelf", "cannot change; create another RedisBackup")]))]
#[serde(rename_all = "camelCase")]
pub struct BackupSpec {
    /// A deployment in this namespace.
    pub source: DeploymentRef,
    /// `s3://bucket/prefix`. When absent, the source's `backup.destination`.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(pattern(S3_URL), length(max = 1024), extend("x-kubernetes-validations" = archive_rules()))]
    pub destination: Option<String>,
    /// How to reach the store. When absent, as the source's `backup.s3` says.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub s3: Option<S3>,
    /// The identity with which its Job reaches the store. When absent, that of the source's pods.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(pattern(OBJECT_NAME), length(max = 253))]
    pub service_account_name: Option<String>,
}

#[derive(CustomResource, Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[kube(group = "russet.dev", version = "v1", kind = "RedisRestore", namespaced, category = "russet")]
#[kube(doc = "Restores an archive into a new deployment, or a live one. Deleting this resource leaves the deployment.")]
#[kube(status = "OperationStatus")]
#[kube(printcolumn(name = "Into", type_ = "string", json_path = ".spec.into.name"))]
#[kube(printcolumn(name = "Phase", type_ = "string", json_path = ".status.phase"))]
#[kube(printcolumn(name = "Time", type_ = "string", json_path = ".status.time"))]
#[kube(printcolumn(name = "Age", type_ = "date", json_path = ".metadata.creationTimestamp"))]
#[schemars(extend("x-kubernetes-validations" = [
    rule("self == oldSelf", "cannot change; create another RedisRestore"),
    rule("has(self.source) != has(self.archive)", "give either source or archive"),
    target_rule(),
]))]
#[serde(rename_all = "camelCase")]
pub struct RestoreSpec {
    /// A deployment in this namespace, standing for its history in its `backup.destination`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub source: Option<DeploymentRef>,
    /// `s3://bucket/prefix`: an archive, or your own RDB file or AOF.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(pattern(S3_URL), length(max = 1024), extend("x-kubernetes-validations" = archive_rules()))]
    pub archive: Option<String>,
    /// How to reach the store. When absent, as the source's `backup.s3` says.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub s3: Option<S3>,
    /// The moment to restore, such as `2026-12-25T10:15:30.250Z` or `10m ago`. When absent, the latest.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 64), extend("x-kubernetes-validations" = time_rules()))]
    pub time: Option<String>,
    #[serde(flatten)]
    pub choice: RestoreChoice,
    /// Patterns, as in KEYS. Only keys that match are restored, into a deployment that exists and keeps its other data.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub keys: Vec<String>,
    /// Confirms that what `into` holds is to be replaced, after a safety backup of it.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub overwrite: bool,
    /// Whose history to restore, where the archive holds more than one.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub deployment_id: Option<String>,
    /// The deployment to fill. A missing one is created, with the spec and labels that the archive keeps. From `archive` it is archived there again; a copy of `source` is not.
    pub into: DeploymentRef,
    /// The identity with which its Jobs reach the store. A deployment that it creates gets that too.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(pattern(OBJECT_NAME), length(max = 253))]
    pub service_account_name: Option<String>,
    /// Overrides for the pod that first reads the archive. When absent, the source's.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(schema_with = "any_object")]
    pub pod_template: Option<Value>,
}

impl RestoreSpec {
    /// Checks what the API server cannot.
    pub fn validate(&self) -> Result<(), Invalid> {
        self.pod_template.iter().try_for_each(|given| known_fields::<PodTemplateSpec>("spec.podTemplate", given))
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct OperationStatus {
    /// Completed and Failed are final.
    #[serde(default)]
    pub phase: Phase,
    /// Complete and Failed, as on a Job.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(extend("x-kubernetes-list-type" = "map", "x-kubernetes-list-map-keys" = ["type"]))]
    pub conditions: Vec<Condition>,
    /// The archive that was written or read.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub archive: Option<String>,
    /// The moment that the backup holds, or that the restore gives.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub time: Option<String>,
    /// For a restore into a live deployment: how many Jobs have begun. One that is counted here never runs again.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub attempts: Option<u8>,
    /// What such a restore has left in the deployment, if it failed.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub target: Option<TargetState>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum TargetState {
    Untouched,
    PutBack,
    Partial,
    Unknown,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum Phase {
    #[default]
    Pending,
    Running,
    Completed,
    Failed,
}

impl Phase {
    pub fn is_final(self) -> bool {
        matches!(self, Self::Completed | Self::Failed)
    }
}
