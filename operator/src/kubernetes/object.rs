//! What any Kubernetes object says of itself. Nothing here does I/O.

use std::fmt::Debug;

use kube::{
    Resource,
    api::ApiResource,
    core::{NamespaceResourceScope, ObjectMeta},
};
use russet_api::DeploymentRef;
use serde::{Serialize, de::DeserializeOwned};
use sha2::{Digest, Sha256};

/// A kind of object that is kept in a namespace.
pub trait Stored:
    Resource<DynamicType = (), Scope = NamespaceResourceScope> + Clone + Debug + Serialize + DeserializeOwned
{
    fn resource() -> ApiResource {
        ApiResource::erase::<Self>(&())
    }
}

impl<K> Stored for K where
    K: Resource<DynamicType = (), Scope = NamespaceResourceScope> + Clone + Debug + Serialize + DeserializeOwned
{
}

/// Names a deployment among those of all namespaces.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct DeploymentKey {
    pub namespace: String,
    pub deployment: DeploymentRef,
}

pub fn name_of(metadata: &ObjectMeta) -> &str {
    metadata.name.as_deref().unwrap_or_default()
}

pub fn label<'a>(metadata: &'a ObjectMeta, name: &str) -> Option<&'a str> {
    metadata.labels.as_ref()?.get(name).map(String::as_str)
}

pub fn annotation<'a>(metadata: &'a ObjectMeta, name: &str) -> Option<&'a str> {
    metadata.annotations.as_ref()?.get(name).map(String::as_str)
}

/// Whether its controller is some object other than `owner`, such as a deleted one of the same name.
pub fn is_foreign(metadata: &ObjectMeta, owner: &ObjectMeta) -> bool {
    let mut owners = metadata.owner_references.iter().flatten();
    owners.any(|other| other.controller == Some(true) && Some(&other.uid) != owner.uid.as_ref())
}

pub fn is_owned_by(metadata: &ObjectMeta, owner: &ObjectMeta) -> bool {
    metadata.owner_references.is_some() && !is_foreign(metadata, owner)
}

/// Of the JSON, with its keys sorted. Pods, claims and Jobs carry these, so the way it is made must never change.
pub fn digest(value: &impl Serialize) -> String {
    let sorted = serde_json::to_value(value).unwrap_or_default();
    hex::encode(&Sha256::digest(sorted.to_string())[..8])
}
