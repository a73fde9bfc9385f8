//! An object as a store holds it: as JSON text, less the parts that no pass reads.
//!
//! Text takes a fraction of the memory of k8s-openapi's structs. And it is parsed only by the pass that reads it, so an
//! object that does not parse holds up no other.

use std::{borrow::Cow, sync::Arc};

use anyhow::Context;
use kube::{
    Resource,
    api::DynamicObject,
    core::{DynamicResourceScope, ObjectMeta},
};
use russet_api::DeploymentRef;
use serde::{Deserialize, de::DeserializeOwned};
use serde_json::Value;

use super::watched::{Subject, Watched};
use crate::kubernetes::{
    labels,
    object::{label, name_of},
};

#[derive(Clone, Debug)]
pub struct Entry {
    /// Only its name and its namespace.
    metadata: ObjectMeta,
    parent: Option<Parent>,
    json: Arc<str>,
}

/// The resource, in the same namespace, whose passes read an object.
#[derive(Clone, Debug, PartialEq)]
pub struct Parent {
    pub subject: Subject,
    pub name: String,
}

impl From<DeploymentRef> for Parent {
    fn from(DeploymentRef { kind, name }: DeploymentRef) -> Self {
        Self { subject: Subject::Deployment(kind), name }
    }
}

impl Entry {
    pub(super) fn new(watched: Watched, mut object: DynamicObject) -> Self {
        object.metadata.managed_fields = None;
        let parent = parent(watched, &object);
        let metadata = ObjectMeta {
            name: Some(name_of(&object.metadata).into()),
            namespace: object.metadata.namespace.clone(),
            ..ObjectMeta::default()
        };
        let mut json = serde_json::to_value(object).unwrap_or_default();
        for pointer in watched.omitted() {
            remove(&mut json, pointer);
        }
        Self { metadata, parent, json: json.to_string().into() }
    }

    pub fn name(&self) -> &str {
        name_of(&self.metadata)
    }

    pub fn namespace(&self) -> &str {
        self.metadata.namespace.as_deref().unwrap_or_default()
    }

    pub(super) fn parent(&self) -> Option<&Parent> {
        self.parent.as_ref()
    }

    pub fn parse<K: DeserializeOwned>(&self) -> anyhow::Result<K> {
        serde_json::from_str(&self.json).with_context(|| format!("cannot read {}", self.name()))
    }
}

fn parent(watched: Watched, object: &DynamicObject) -> Option<Parent> {
    match watched {
        Watched::Subject(Subject::Restore) => {
            DeploymentRef::deserialize(&object.data["spec"]["into"]).ok().map(Parent::from)
        }
        Watched::Subject(_) => None,
        _ => {
            let kind = label(&object.metadata, labels::KIND)?;
            let mut owners = object.metadata.owner_references.iter().flatten();
            let owner = owners.find(|owner| owner.kind == kind).map(|owner| owner.name.as_str());
            let name = label(&object.metadata, labels::NAME).or(owner)?;
            Some(Parent { subject: subject_named(kind)?, name: name.into() })
        }
    }
}

fn subject_named(kind: &str) -> Option<Subject> {
    Subject::all().find(|subject| subject.resource().kind == kind)
}

fn remove(json: &mut Value, pointer: &str) {
    let Some((parent, field)) = pointer.rsplit_once('/') else { return };
    if let Some(Value::Object(fields)) = json.pointer_mut(parent) {
        fields.remove(&field.replace("~1", "/"));
    }
}

impl Resource for Entry {
    type DynamicType = Watched;
    type Scope = DynamicResourceScope;

    fn kind(watched: &Watched) -> Cow<'_, str> {
        watched.resource().kind.into()
    }

    fn group(watched: &Watched) -> Cow<'_, str> {
        watched.resource().group.into()
    }

    fn version(watched: &Watched) -> Cow<'_, str> {
        watched.resource().version.into()
    }

    fn plural(watched: &Watched) -> Cow<'_, str> {
        watched.resource().plural.into()
    }

    fn meta(&self) -> &ObjectMeta {
        &self.metadata
    }

    fn meta_mut(&mut self) -> &mut ObjectMeta {
        &mut self.metadata
    }
}

#[cfg(test)]
mod tests {
    use k8s_openapi::api::core::v1::Pod;
    use russet_api::Kind;
    use serde_json::{from_value, json};

    use super::*;

    fn entry(watched: Watched, object: Value) -> Entry {
        Entry::new(watched, from_value(object).unwrap())
    }

    #[test]
    fn the_bulky_parts_are_left_out_and_the_rest_still_parses() {
        let bulk = "x".repeat(10_000);
        let metadata = json!({"name": "p", "managedFields": [{"manager": bulk}]});
        let spec = json!({"nodeName": "n", "containers": [{"name": bulk}]});
        let pod = entry(Watched::Pod, json!({"metadata": metadata, "spec": spec}));
        assert!(pod.json.len() < 100);
        assert_eq!(pod.parse::<Pod>().unwrap().spec.unwrap().node_name.as_deref(), Some("n"));

        let annotations = json!({"kubectl.kubernetes.io/last-applied-configuration": bulk, "a": "b"});
        let backup = entry(Watched::Subject(Subject::Backup), json!({"metadata": {"annotations": annotations}}));
        assert_eq!(backup.parse::<Value>().unwrap()["metadata"]["annotations"], json!({"a": "b"}));
    }

    #[test]
    fn an_object_belongs_to_the_resource_that_its_labels_or_its_owner_name() {
        let shop = || Some(Parent { subject: Subject::Deployment(Kind::RedisCluster), name: "shop".into() });
        let labelled = |kind| json!({"metadata": {"labels": {labels::KIND: kind, labels::NAME: "shop"}}});
        let owners = json!([{"kind": "RedisBackup", "name": "nightly"}]);
        let job = json!({"metadata": {"labels": {labels::KIND: "RedisBackup"}, "ownerReferences": owners}});
        let restore = json!({"metadata": {}, "spec": {"into": {"kind": "RedisCluster", "name": "shop"}}});
        let cases = [
            (Watched::Claim, labelled("RedisCluster"), shop()),
            (Watched::Claim, labelled("Other"), None),
            (Watched::Job, job, Some(Parent { subject: Subject::Backup, name: "nightly".into() })),
            (Watched::Subject(Subject::Restore), restore, shop()),
            (Watched::Subject(Subject::Backup), labelled("RedisCluster"), None),
        ];
        for (watched, object, parent) in cases {
            assert_eq!(entry(watched, object).parent, parent, "{watched:?}");
        }
    }
}
