//! The kinds of object that are watched. Secrets are not among them: the operator may not list those.

use k8s_openapi::api::{
    apps::v1::{Deployment as Workload, StatefulSet},
    batch::v1::Job,
    core::v1::{ConfigMap, PersistentVolumeClaim, Pod, Service},
    networking::v1::NetworkPolicy,
    policy::v1::PodDisruptionBudget,
};
use kube::api::ApiResource;
use russet_api::{Kind, RedisBackup, RedisRestore};

use crate::kubernetes::object::Stored;

/// A kind of resource that has passes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Subject {
    Deployment(Kind),
    Backup,
    Restore,
}

impl Subject {
    pub fn all() -> impl Iterator<Item = Self> {
        Kind::ALL.map(Self::Deployment).into_iter().chain([Self::Backup, Self::Restore])
    }

    pub fn resource(self) -> ApiResource {
        match self {
            Self::Deployment(kind) => kind.resource(),
            Self::Backup => RedisBackup::resource(),
            Self::Restore => RedisRestore::resource(),
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Watched {
    Subject(Subject),
    Budget,
    Claim,
    ConfigMap,
    Job,
    NetworkPolicy,
    Pod,
    Service,
    StatefulSet,
    /// A Deployment of Kubernetes's own.
    Workload,
}

impl Watched {
    pub fn all() -> impl Iterator<Item = Self> {
        let children = [
            Self::Budget,
            Self::Claim,
            Self::ConfigMap,
            Self::Job,
            Self::NetworkPolicy,
            Self::Pod,
            Self::Service,
            Self::StatefulSet,
            Self::Workload,
        ];
        Subject::all().map(Self::Subject).chain(children)
    }

    pub fn resource(self) -> ApiResource {
        match self {
            Self::Subject(subject) => subject.resource(),
            Self::Budget => PodDisruptionBudget::resource(),
            Self::Claim => PersistentVolumeClaim::resource(),
            Self::ConfigMap => ConfigMap::resource(),
            Self::Job => Job::resource(),
            Self::NetworkPolicy => NetworkPolicy::resource(),
            Self::Pod => Pod::resource(),
            Self::Service => Service::resource(),
            Self::StatefulSet => StatefulSet::resource(),
            Self::Workload => Workload::resource(),
        }
    }

    /// The parts that its store leaves out, as JSON pointers. No pass reads them from there.
    pub(super) fn omitted(self) -> &'static [&'static str] {
        match self {
            Self::Subject(_) => &["/metadata/annotations/kubectl.kubernetes.io~1last-applied-configuration"],
            Self::Budget | Self::NetworkPolicy => &["/spec", "/status"],
            Self::Claim => &["/status"],
            Self::Job | Self::StatefulSet | Self::Workload => &["/spec/template"],
            Self::Pod => &[
                "/spec/affinity",
                "/spec/containers",
                "/spec/initContainers",
                "/spec/securityContext",
                "/spec/tolerations",
                "/spec/topologySpreadConstraints",
                "/spec/volumes",
            ],
            Self::ConfigMap | Self::Service => &[],
        }
    }
}

/// A type that a store holds.
pub trait Cached: Stored {
    const WATCHED: Watched;
}

macro_rules! cached {
    ($($type:ty => $watched:expr),* $(,)?) => {
        $(impl Cached for $type {
            const WATCHED: Watched = $watched;
        })*
    };
}

cached! {
    ConfigMap => Watched::ConfigMap,
    Job => Watched::Job,
    NetworkPolicy => Watched::NetworkPolicy,
    PersistentVolumeClaim => Watched::Claim,
    Pod => Watched::Pod,
    PodDisruptionBudget => Watched::Budget,
    RedisBackup => Watched::Subject(Subject::Backup),
    RedisRestore => Watched::Subject(Subject::Restore),
    Service => Watched::Service,
    StatefulSet => Watched::StatefulSet,
    Workload => Watched::Workload,
}
