//! Keeps a deployment's objects as they were rendered, with no write while they are.

use std::collections::HashMap;

use kube::{
    api::{ApiResource, DynamicObject},
    core::ObjectMeta,
};
use russet_api::Deployment;
use serde_json::Value;

use super::{
    Namespace, blocked,
    object::{Stored, is_foreign, name_of},
    render::{digest, labels},
};

/// For each object, the digest of what was last applied and the version that this gave.
/// While both still match, applying it again could change nothing.
#[derive(Default)]
pub struct Applied(HashMap<(String, String), (String, String)>);

/// It changes with any edit. Where an object has a generation, a new status does not count as one.
fn version(live: &ObjectMeta) -> String {
    match live.generation {
        Some(generation) => digest(&(&live.uid, generation, &live.labels, &live.annotations, &live.owner_references)),
        None => live.resource_version.clone().unwrap_or_default(),
    }
}

/// A deployment's objects of one kind.
pub struct Children {
    namespace: Namespace,
    owner: ObjectMeta,
    resource: ApiResource,
    pub live: Vec<DynamicObject>,
}

impl Children {
    pub async fn read<K: Stored>(namespace: &Namespace, deployment: &Deployment) -> anyhow::Result<Self> {
        let resource = K::resource();
        let live = namespace.find_all(&resource, &labels::selector(&deployment.reference())).await?;
        let owner = ObjectMeta { uid: deployment.metadata.uid.clone(), ..ObjectMeta::default() };
        Ok(Self { namespace: namespace.clone(), owner, resource, live })
    }

    pub fn named(&self, name: &str) -> Option<&DynamicObject> {
        self.live.iter().find(|live| name_of(&live.metadata) == name)
    }

    pub async fn apply(&mut self, applied: &mut Applied, wanted: &[Value]) -> anyhow::Result<()> {
        for object in wanted {
            let (kind, name) = (&self.resource.kind, object["metadata"]["name"].as_str().unwrap_or_default());
            let (key, digest) = ((kind.clone(), name.to_string()), digest(object));
            match self.named(name).map(|live| &live.metadata) {
                Some(live) if is_foreign(live, &self.owner) => {
                    return Err(blocked("NameTaken", format!("{kind} {name} belongs to another resource")));
                }
                Some(live) if live.deletion_timestamp.is_some() => continue,
                Some(live) if applied.0.get(&key) == Some(&(digest.clone(), version(live))) => continue,
                Some(_) => {}
                None => self.check_free(name).await?,
            }
            let stored = self.namespace.apply(&self.resource, name, object).await?;
            applied.0.insert(key, (digest, version(&stored.metadata)));
            self.live.retain(|live| name_of(&live.metadata) != name);
            self.live.push(stored);
        }
        Ok(())
    }

    /// An object that has lost its labels is still known by its owner.
    async fn check_free(&self, name: &str) -> anyhow::Result<()> {
        let Some(other) = self.namespace.find(&self.resource, name).await? else { return Ok(()) };
        let mut owners = other.metadata.owner_references.iter().flatten();
        if owners.any(|owner| Some(&owner.uid) == self.owner.uid.as_ref()) {
            return Ok(());
        }
        Err(blocked("NameTaken", format!("a {} named {name} exists, and is not this deployment's", self.resource.kind)))
    }

    /// Applies `wanted`, and deletes the rest of those that the deployment owns.
    pub async fn replace(&mut self, applied: &mut Applied, wanted: &[Value]) -> anyhow::Result<()> {
        self.apply(applied, wanted).await?;
        for live in self.live.iter().map(|live| &live.metadata) {
            let is_owned = live.owner_references.is_some() && !is_foreign(live, &self.owner);
            if is_owned
                && live.deletion_timestamp.is_none()
                && !wanted.iter().any(|object| object["metadata"]["name"] == name_of(live))
            {
                self.namespace.delete(&self.resource, live).await?;
            }
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{from_value, json};

    use super::*;

    #[test]
    fn an_edit_changes_the_version_and_a_new_status_does_not() {
        let of = |metadata| version(&from_value(metadata).unwrap());
        let applied = of(json!({"generation": 1, "resourceVersion": "7"}));
        assert_eq!(of(json!({"generation": 1, "resourceVersion": "8"})), applied);
        assert_ne!(of(json!({"generation": 2, "resourceVersion": "8"})), applied);
        assert_ne!(of(json!({"generation": 1, "resourceVersion": "8", "labels": {"a": "b"}})), applied);
        assert_ne!(of(json!({"resourceVersion": "7"})), of(json!({"resourceVersion": "8"})));
    }
}
