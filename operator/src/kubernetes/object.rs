//! What any Kubernetes object says of itself. Nothing here does I/O.

use std::fmt::Debug;

use kube::{
    Resource,
    api::ApiResource,
    core::{NamespaceResourceScope, ObjectMeta},
};
use serde::de::DeserializeOwned;

pub trait Stored:
    Resource<DynamicType = (), Scope = NamespaceResourceScope> + Clone + Debug + DeserializeOwned
{
    fn resource() -> ApiResource {
        ApiResource::erase::<Self>(&())
    }
}

impl<K: Resource<DynamicType = (), Scope = NamespaceResourceScope> + Clone + Debug + DeserializeOwned> Stored for K {}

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
