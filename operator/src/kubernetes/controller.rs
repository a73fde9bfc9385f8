//! Watches the resources, and starts a pass when one of them or of their objects changes.

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use anyhow::Context;
use futures::{StreamExt, future::join_all};
use k8s_openapi::api::{
    apps::v1::StatefulSet,
    batch::v1::Job,
    core::v1::{ConfigMap, ObjectReference, PersistentVolumeClaim, Pod, Service},
    networking::v1::NetworkPolicy,
    policy::v1::PodDisruptionBudget,
};
use kube::{
    Api, Client, ResourceExt,
    api::{ApiResource, ListParams},
    core::ObjectMeta,
    runtime::{
        Controller,
        controller::{Action, Config, Error},
        events::{Event, EventType, Recorder},
        reflector::ObjectRef,
        watcher,
    },
};
use russet_api::{DeploymentRef, Kind, RedisBackup, RedisRestore};

use super::{
    Namespace, backup, deployment,
    memo::{Key, Memos},
    metrics::Metrics,
    namespace::plain,
    object::{Stored, label},
    render::labels,
    restore,
    stub::Stub,
};

const CONCURRENT_PASSES: u16 = 16;
/// A request that hangs must not keep its resource from ever having another pass.
const PASS_LIMIT: Duration = Duration::from_secs(120);
const AFTER_ERROR: Duration = Duration::from_secs(5);
/// Changes that come together bring one pass.
const DEBOUNCE: Duration = Duration::from_millis(30);
/// The API server's limit on an event's note.
const MAX_NOTE: usize = 1024;

pub struct Operator {
    pub image: String,
    client: Client,
    watched: Option<String>,
    events: Recorder,
    pub memos: Memos,
    pub metrics: Metrics,
}

#[derive(Clone, Copy)]
enum Subject {
    Deployment(Kind),
    Backup,
    Restore,
}

impl Subject {
    fn all() -> impl Iterator<Item = Self> {
        Kind::ALL.map(Self::Deployment).into_iter().chain([Self::Backup, Self::Restore])
    }

    fn resource(self) -> ApiResource {
        match self {
            Self::Deployment(kind) => kind.resource(),
            Self::Backup => RedisBackup::resource(),
            Self::Restore => RedisRestore::resource(),
        }
    }

    fn children(self) -> Vec<ApiResource> {
        let Self::Deployment(_) = self else { return vec![Job::resource()] };
        vec![
            ConfigMap::resource(),
            Job::resource(),
            NetworkPolicy::resource(),
            PersistentVolumeClaim::resource(),
            Pod::resource(),
            PodDisruptionBudget::resource(),
            Service::resource(),
            StatefulSet::resource(),
        ]
    }

    /// `None` for what is not a deployment.
    fn key(self, namespace: Option<&str>, name: &str) -> Option<Key> {
        let Self::Deployment(kind) = self else { return None };
        Some((namespace?.into(), DeploymentRef { kind, name: name.into() }))
    }
}

impl Operator {
    pub fn new(client: Client, image: String, watched: Option<String>) -> Self {
        let events = Recorder::new(client.clone(), "russet".into());
        Self { image, client, watched, events, memos: Memos::default(), metrics: Metrics::new() }
    }

    pub fn own_namespace(&self) -> &str {
        self.client.default_namespace()
    }

    /// Only metadata is watched, so that an object that does not parse holds up no other.
    fn api(&self, resource: &ApiResource) -> Api<Stub> {
        match &self.watched {
            Some(namespace) => Api::namespaced_with(self.client.clone(), namespace, resource),
            None => Api::all_with(self.client.clone(), resource),
        }
    }

    pub async fn check_definitions(&self) -> anyhow::Result<()> {
        for resource in Subject::all().map(Subject::resource) {
            let help = "if the definitions are missing, run: russet crds | kubectl apply --server-side -f -";
            let listed = self.api(&resource).list(&ListParams::default().limit(1)).await.map_err(plain);
            listed.with_context(|| format!("cannot list {} ({help})", resource.plural))?;
        }
        Ok(())
    }

    pub async fn run(self: &Arc<Self>) {
        join_all(Subject::all().map(|subject| self.control(subject))).await;
    }

    async fn control(self: &Arc<Self>, subject: Subject) {
        let resource = subject.resource();
        let ours = watcher::Config::default().labels(&format!("{}={}", labels::KIND, resource.kind));
        let mut controller = Controller::new_with(self.api(&resource), watcher::Config::default(), resource.clone())
            .with_config(Config::default().concurrency(CONCURRENT_PASSES).debounce(DEBOUNCE));
        for child in subject.children() {
            let operator = self.clone();
            let parent = move |child: Stub| operator.parent(subject, &child.0);
            controller = controller.watches_with(self.api(&child), child, ours.clone(), parent);
        }
        let pass = move |object: Arc<Stub>, operator: Arc<Self>| async move {
            Ok::<_, std::convert::Infallible>(operator.timed_pass(subject, &object).await)
        };
        let results = controller.run(pass, |_, never, _| match *never {}, self.clone());
        let note = async |result| match result {
            Err(Error::QueueError(error)) => tracing::warn!("a watch failed, and will be tried again: {error}"),
            Err(Error::ObjectNotFound(gone)) => {
                subject.key(gone.namespace.as_deref(), &gone.name).into_iter().for_each(|key| self.forget(&key));
            }
            _ => {}
        };
        results.for_each(note).await;
    }

    /// The resource that must have a pass, as one of its objects has changed.
    fn parent(&self, subject: Subject, child: &ObjectMeta) -> Option<ObjectRef<Stub>> {
        let resource = subject.resource();
        let owner = child.owner_references.iter().flatten().find(|owner| owner.kind == resource.kind);
        let name = owner.map(|owner| owner.name.as_str()).or(label(child, labels::NAME))?;
        subject.key(child.namespace.as_deref(), name).into_iter().for_each(|key| self.memos.mark_stale(&key));
        Some(ObjectRef::new_with(name, resource).within(child.namespace.as_deref()?))
    }

    async fn timed_pass(&self, subject: Subject, object: &Stub) -> Action {
        let (started, kind) = (Instant::now(), subject.resource().kind);
        let passed = tokio::time::timeout(PASS_LIMIT, self.pass(subject, object)).await;
        let passed = passed.context("the pass took too long").flatten();
        let result = if passed.is_ok() { "ok" } else { "error" };
        self.metrics.passes.get_or_create(&[("kind", kind.clone()), ("result", result.into())]).inc();
        self.metrics.pass_seconds.observe(started.elapsed().as_secs_f64());
        match passed {
            Ok(again) => again.map_or_else(Action::await_change, Action::requeue),
            Err(error) => {
                tracing::warn!(kind, namespace = object.0.namespace, name = object.0.name, "{error:#}");
                Action::requeue(AFTER_ERROR)
            }
        }
    }

    async fn pass(&self, subject: Subject, object: &Stub) -> anyhow::Result<Option<Duration>> {
        let namespace = Namespace { client: self.client.clone(), name: object.namespace().unwrap_or_default() };
        let name = object.name_any();
        match subject {
            Subject::Deployment(kind) => {
                deployment::pass(self, &namespace, &(namespace.name.clone(), DeploymentRef { kind, name }), &object.0)
                    .await
            }
            Subject::Backup => backup::pass(self, &namespace, &name).await,
            Subject::Restore => restore::pass(self, &namespace, &name).await,
        }
    }

    pub fn forget(&self, key: &Key) {
        self.memos.forget(key);
        self.metrics.forget(key);
    }

    /// Logs an event and publishes it. One that is lost is no reason to stop.
    pub async fn announce(
        &self,
        resource: &ApiResource,
        about: &ObjectMeta,
        type_: EventType,
        reason: &str,
        note: &str,
    ) {
        tracing::info!(kind = resource.kind, namespace = about.namespace, name = about.name, reason, "{note}");
        let reference = ObjectReference {
            api_version: Some(resource.api_version.clone()),
            kind: Some(resource.kind.clone()),
            namespace: about.namespace.clone(),
            name: about.name.clone(),
            uid: about.uid.clone(),
            ..ObjectReference::default()
        };
        let note = &note[..note.floor_char_boundary(MAX_NOTE)];
        // The recorder takes events with one reason and action for repeats, whatever their notes say.
        let action = super::render::digest(&note);
        let event = Event { type_, reason: reason.into(), note: Some(note.into()), action, secondary: None };
        if let Err(error) = self.events.publish(&event, &reference).await {
            tracing::warn!("cannot publish an event: {}", plain(error));
        }
    }
}
