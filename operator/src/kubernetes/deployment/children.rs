//! Keeps a deployment's objects as they were rendered, with no write while they are.

use std::collections::HashMap;

use kube::core::ObjectMeta;
use russet_api::Deployment;

use crate::kubernetes::{
    blocked::blocked,
    cache::{Cached, Watched},
    object::{digest, is_foreign, is_owned_by, name_of},
    view::View,
};

/// What was last applied to each object. While that still matches, applying it again could change nothing.
#[derive(Default)]
pub struct Applied(HashMap<(Watched, String), Application>);

#[derive(PartialEq)]
struct Application {
    /// The digest of what was sent.
    wanted: String,
    /// The version that this gave.
    version: String,
}

/// It changes with any edit. Where an object has a generation, a new status does not count as one.
fn version(object: &ObjectMeta) -> String {
    let ObjectMeta { uid, labels, annotations, owner_references, .. } = object;
    match object.generation {
        Some(generation) => digest(&(uid, generation, labels, annotations, owner_references)),
        None => object.resource_version.clone().unwrap_or_default(),
    }
}

/// A deployment's objects of one kind, in the order of their names.
pub struct Children<K> {
    existing: Vec<K>,
}

impl<K: Cached> Children<K> {
    pub async fn read(view: &View<'_>, deployment: &Deployment) -> anyhow::Result<Self> {
        let mut existing: Vec<K> = view.children(&deployment.reference()).await?;
        existing.sort_by(|a, b| a.meta().name.cmp(&b.meta().name));
        Ok(Self { existing })
    }

    pub fn all(&self) -> &[K] {
        &self.existing
    }

    pub fn named(&self, name: &str) -> Option<&K> {
        self.existing.get(self.position(name).ok()?)
    }

    fn position(&self, name: &str) -> Result<usize, usize> {
        self.existing.binary_search_by(|object| name_of(object.meta()).cmp(name))
    }

    pub async fn apply(
        &mut self,
        view: &View<'_>,
        owner: &Deployment,
        applied: &mut Applied,
        wanted: Vec<K>,
    ) -> anyhow::Result<()> {
        for object in wanted {
            let name = name_of(object.meta()).to_string();
            let key = (K::WATCHED, name.clone());
            let wanted = digest(&object);
            let existing = self.named(&name).map(K::meta);
            if let Some(existing) = existing {
                if is_foreign(existing, &owner.metadata) {
                    return Err(blocked("NameTaken", format!("{} {name} belongs to another resource", K::kind(&()))));
                }
                let unchanged = Application { wanted: wanted.clone(), version: version(existing) };
                if existing.deletion_timestamp.is_some() || applied.0.get(&key) == Some(&unchanged) {
                    continue;
                }
            } else {
                Self::check_free(view, owner, &name).await?;
            }
            let stored = view.apply(owner, object, existing).await?;
            applied.0.insert(key, Application { wanted, version: version(stored.meta()) });
            match self.position(&name) {
                Ok(at) => self.existing[at] = stored,
                Err(at) => self.existing.insert(at, stored),
            }
        }
        Ok(())
    }

    /// An object that has lost its labels is still known by its owner.
    async fn check_free(view: &View<'_>, owner: &Deployment, name: &str) -> anyhow::Result<()> {
        let Some(other) = view.namespace().get::<K>(name).await? else { return Ok(()) };
        // It may have its labels, and only be too new for the store.
        view.require_live()?;
        let mut owners = other.meta().owner_references.iter().flatten();
        if owners.any(|other| Some(&other.uid) == owner.metadata.uid.as_ref()) {
            return Ok(());
        }
        Err(blocked("NameTaken", format!("a {} named {name} exists, and is not this deployment's", K::kind(&()))))
    }

    /// Applies `wanted`, and deletes the rest of those that the deployment owns.
    pub async fn replace(
        &mut self,
        view: &View<'_>,
        owner: &Deployment,
        applied: &mut Applied,
        wanted: Vec<K>,
    ) -> anyhow::Result<()> {
        let names: Vec<_> = wanted.iter().map(|object| object.meta().name.clone()).collect();
        self.apply(view, owner, applied, wanted).await?;
        for object in &self.existing {
            let spare = object.meta();
            if !names.contains(&spare.name) && is_owned_by(spare, &owner.metadata) && spare.deletion_timestamp.is_none()
            {
                view.delete::<K>(spare).await?;
                applied.0.remove(&(K::WATCHED, name_of(spare).into()));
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
