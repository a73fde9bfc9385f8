//! Claims, Secrets, and the manifest that the archive keeps.

use std::collections::BTreeSet;

use kube::api::DynamicObject;
use russet_api::{Deployment, WhenDeleted};
use russet_plan::{NodeId, volume_size};
use serde_json::{Value, json};

use super::{labels, metadata};
use crate::{
    credentials::{PASSWORD, system_secret},
    kubernetes::object::name_of,
};

pub(super) const DATA: &str = "data";
pub const MANIFEST_KEY: &str = "manifest.json";

pub fn manifest_name(deployment: &Deployment) -> String {
    format!("{}-manifest", deployment.name())
}

fn is_deleted_with_resource(deployment: &Deployment) -> bool {
    deployment.spec.persistence.when_deleted == WhenDeleted::Delete
}

/// The user's password outlives the resource, so that clients still log in when it is applied again.
pub fn secret(deployment: &Deployment, name: &str, password: &str) -> Value {
    let metadata = metadata(deployment, name, name == system_secret(deployment));
    json!({"apiVersion": "v1", "kind": "Secret", "metadata": metadata, "stringData": {PASSWORD: password}})
}

pub fn manifest(deployment: &Deployment) -> Value {
    json!({
        "apiVersion": "v1",
        "kind": "ConfigMap",
        "metadata": metadata(deployment, &manifest_name(deployment), true),
        "data": {MANIFEST_KEY: deployment.manifest().to_string()},
    })
}

/// What a StatefulSet makes a claim from, should one be deleted while the operator is down.
pub(super) fn claim_template(deployment: &Deployment) -> Value {
    let persistence = &deployment.spec.persistence;
    let id = deployment.status.deployment_id.clone().unwrap_or_default();
    let identity = [(labels::DEPLOYMENT_ID, id)];
    let size = volume_size(&deployment.spec);
    let mut spec = json!({"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": size}}});
    if let Some(class) = &persistence.storage_class_name {
        spec["storageClassName"] = json!(class);
    }
    let labels = labels::with(labels::common(&deployment.reference()), identity);
    json!({"metadata": {"name": DATA, "labels": labels}, "spec": spec})
}

/// The operator makes claims itself, as a StatefulSet's template cannot follow a change of size.
/// Those of removed nodes stay.
pub fn claims(deployment: &Deployment, members: &BTreeSet<NodeId>, live: &[DynamicObject]) -> Vec<Value> {
    let kept = live.iter().filter_map(|claim| name_of(&claim.metadata).parse().ok());
    let claim = |id: NodeId| {
        let name = format!("{DATA}-{}", id.name(deployment));
        let mut template = claim_template(deployment);
        let mut metadata = metadata(deployment, &name, is_deleted_with_resource(deployment));
        metadata["labels"] = template["metadata"]["labels"].take();
        metadata["labels"][labels::FORMED] = json!(deployment.status.formed.to_string());
        metadata["labels"][labels::MEMBER] = json!(members.contains(&id).to_string());
        let live = live.iter().find(|claim| name_of(&claim.metadata) == name);
        let spec = live.map_or(&template["spec"], |live| &live.data["spec"]);
        let fields = ["accessModes", "resources", "storageClassName"];
        let spec: Value = fields.into_iter().filter_map(|field| Some((field, spec.get(field)?.clone()))).collect();
        json!({"apiVersion": "v1", "kind": "PersistentVolumeClaim", "metadata": metadata, "spec": spec})
    };
    members
        .iter()
        .copied()
        .filter(|id| !id.is_sentinel())
        .chain(kept)
        .collect::<BTreeSet<_>>()
        .into_iter()
        .map(claim)
        .collect()
}
