//! The bodies of patches that k8s-openapi's types cannot spell.

use std::collections::BTreeMap;

use serde::Serialize;

/// A merge patch of labels and annotations, in which `None` removes one.
#[derive(Clone, Debug, Default, Serialize)]
pub struct MetadataPatch {
    metadata: Changes,
}

#[derive(Clone, Debug, Default, Serialize)]
struct Changes {
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    labels: BTreeMap<String, Option<String>>,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    annotations: BTreeMap<String, Option<String>>,
}

impl MetadataPatch {
    pub fn label(mut self, name: &str, value: Option<&str>) -> Self {
        self.metadata.labels.insert(name.into(), value.map(Into::into));
        self
    }

    pub fn annotation(mut self, name: &str, value: Option<&str>) -> Self {
        self.metadata.annotations.insert(name.into(), value.map(Into::into));
        self
    }
}

/// Applies the whole status of a resource of any kind.
#[derive(Debug, Serialize)]
pub(super) struct StatusPatch<'a, S> {
    #[serde(flatten)]
    pub types: kube::core::TypeMeta,
    pub metadata: kube::core::ObjectMeta,
    pub status: &'a S,
}
