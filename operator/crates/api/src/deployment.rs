//! A deployment of any kind, lowered to one form.

use std::{fmt, str::FromStr};

use kube::core::{ApiResource, CustomResourceExt, ObjectMeta};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize, de::DeserializeOwned};
use serde_json::{Value, json};

use crate::{
    API_VERSION, CommonSpec, DeploymentStatus, Invalid, RedisCluster, RedisStandalone, RestoreFrom,
    kinds::{ClusterSpec, NO_SENTINEL, StandaloneSpec},
    schema, spelling, validate,
};

/// An annotation. While it is `true`, the operator observes the deployment and changes nothing.
pub const PAUSED: &str = "russet.dev/paused";

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum Kind {
    RedisStandalone,
    RedisCluster,
}

impl Kind {
    pub const ALL: [Self; 2] = [Self::RedisStandalone, Self::RedisCluster];

    pub fn resource(self) -> ApiResource {
        match self {
            Self::RedisStandalone => RedisStandalone::api_resource(),
            Self::RedisCluster => RedisCluster::api_resource(),
        }
    }
}

impl fmt::Display for Kind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&spelling(self))
    }
}

/// Its text form is kubectl's: `rediscluster/shop`.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct DeploymentRef {
    /// The deployment's kind.
    pub kind: Kind,
    /// The deployment's name.
    #[schemars(pattern(validate::NAME), length(max = 40))]
    pub name: String,
}

impl DeploymentRef {
    /// Whether `text` starts with a kind, and so is not a URL or a directory.
    pub fn is_meant_by(text: &str) -> bool {
        Self::split(text).is_some()
    }

    fn split(text: &str) -> Option<(Option<Kind>, &str)> {
        let (kind, name) = text.split_once('/')?;
        match kind.to_lowercase().trim_end_matches(".russet.dev").trim_end_matches('s') {
            "rediscluster" => Some((Some(Kind::RedisCluster), name)),
            "redisstandalone" => Some((Some(Kind::RedisStandalone), name)),
            "redissentinel" => Some((None, name)),
            _ => None,
        }
    }
}

impl FromStr for DeploymentRef {
    type Err = Invalid;

    fn from_str(text: &str) -> Result<Self, Invalid> {
        let expected = || Invalid::new("deployment", "expected rediscluster/NAME or redisstandalone/NAME");
        let (kind, name) = Self::split(text).ok_or_else(expected)?;
        validate::name(name)?;
        Ok(Self { kind: kind.ok_or_else(|| Invalid::new("kind", NO_SENTINEL))?, name: name.into() })
    }
}

impl fmt::Display for DeploymentRef {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.kind.to_string().to_lowercase(), self.name)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Topology {
    pub shards: u16,
    /// In each shard, beside its primary.
    pub replicas: u16,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Deployment {
    pub kind: Kind,
    pub metadata: ObjectMeta,
    pub topology: Topology,
    pub spec: CommonSpec,
    pub status: DeploymentStatus,
}

impl Deployment {
    /// Reads a manifest that no API server has checked.
    pub fn from_manifest(manifest: &Value) -> Result<Self, Invalid> {
        if manifest["apiVersion"] != API_VERSION {
            return Err(Invalid::new("apiVersion", format!("must be {API_VERSION}")));
        }
        let definition = match kind_of(manifest)? {
            Kind::RedisStandalone => RedisStandalone::crd(),
            Kind::RedisCluster => RedisCluster::crd(),
        };
        let deployment = Self::from_stored(&schema::admit(&definition, manifest)?)?;
        deployment.validate()?;
        Ok(Self { status: DeploymentStatus::default(), ..deployment })
    }

    /// Reads a resource as the API server gives it. Fields from a later release are ignored.
    pub fn from_stored(object: &Value) -> Result<Self, Invalid> {
        let kind = kind_of(object)?;
        let (topology, spec) = match kind {
            Kind::RedisStandalone => {
                (Topology { shards: 1, replicas: 0 }, part::<StandaloneSpec>(object, "spec")?.common)
            }
            Kind::RedisCluster => {
                let spec: ClusterSpec = part(object, "spec")?;
                (Topology { shards: spec.shards, replicas: spec.replicas_per_shard }, spec.common)
            }
        };
        Ok(Self { kind, metadata: part(object, "metadata")?, topology, spec, status: part(object, "status")? })
    }

    /// Checks all that a schema's types and ranges leave unsaid.
    pub fn validate(&self) -> Result<(), Invalid> {
        validate::name(self.name())?;
        validate::spec(&self.spec)
    }

    /// The manifest that would create it again. It holds no Secret, and nothing of where it runs.
    pub fn manifest(&self) -> Value {
        let common = self.spec.clone();
        let Topology { shards, replicas } = self.topology;
        let spec = match self.kind {
            Kind::RedisStandalone => json!(StandaloneSpec { common }),
            Kind::RedisCluster => json!(ClusterSpec { shards, replicas_per_shard: replicas, common }),
        };
        json!({"apiVersion": API_VERSION, "kind": self.kind, "metadata": {"name": self.name()}, "spec": spec})
    }

    pub fn name(&self) -> &str {
        self.metadata.name.as_deref().unwrap_or_default()
    }

    pub fn reference(&self) -> DeploymentRef {
        DeploymentRef { kind: self.kind, name: self.name().into() }
    }

    pub fn is_cluster(&self) -> bool {
        self.kind == Kind::RedisCluster
    }

    pub fn is_paused(&self) -> bool {
        let annotation = self.metadata.annotations.as_ref().and_then(|annotations| annotations.get(PAUSED));
        annotation.is_some_and(|value| value.eq_ignore_ascii_case("true"))
    }

    /// `spec.restoreFrom`, with its default filled in.
    pub fn restore_from(&self) -> Option<RestoreFrom> {
        let from = self.spec.restore_from.clone()?;
        Some(RestoreFrom { s3: from.s3.or_else(|| self.spec.backup.as_ref()?.s3.clone()), ..from })
    }
}

fn kind_of(object: &Value) -> Result<Kind, Invalid> {
    Kind::deserialize(&object["kind"]).map_err(|_| match object["kind"].as_str() {
        Some("RedisSentinel") => Invalid::new("kind", NO_SENTINEL),
        _ => Invalid::new("kind", "must be RedisCluster or RedisStandalone"),
    })
}

fn part<T: DeserializeOwned>(object: &Value, field: &str) -> Result<T, Invalid> {
    T::deserialize(object.get(field).unwrap_or(&json!({}))).map_err(|error| Invalid::new(field, error.to_string()))
}
