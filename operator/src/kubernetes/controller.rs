//! Watches the resources, and starts a pass when one of them or of their pods and jobs changes.

use std::{
    collections::HashMap,
    sync::{Arc, Mutex, PoisonError},
    time::{Duration, Instant},
};

use anyhow::Context;
use futures::{StreamExt, future::join_all};
use k8s_openapi::api::{
    batch::v1::Job,
    core::v1::{ObjectReference, Pod},
};
use kube::{
    Api, Client, ResourceExt,
    api::{ApiResource, DynamicObject, ListParams},
    core::ObjectMeta,
    runtime::{
        Controller,
        controller::{Action, Config},
        events::{Event, EventType, Recorder},
        reflector::ObjectRef,
        watcher,
    },
};
use russet_api::{DeploymentRef, Kind, RedisBackup, RedisRestore};

use super::{
    Namespace, backup,
    deployment::{self, Memo},
    namespace::{Stored, label, plain},
    render::labels,
    restore,
};

const CONCURRENT_PASSES: u16 = 16;
/// A request that hangs must not keep its resource from ever having another pass.
const PASS_LIMIT: Duration = Duration::from_secs(120);
const AFTER_ERROR: Duration = Duration::from_secs(5);
const MEMO_LIFE: Duration = Duration::from_secs(600);
/// The API server's limit on an event's note.
const MAX_NOTE: usize = 1024;

pub struct Operator {
    pub image: String,
    client: Client,
    watched: Option<String>,
    events: Recorder,
    memos: Mutex<HashMap<String, (Instant, Memo)>>,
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
}

impl Operator {
    pub fn new(client: Client, image: String, watched: Option<String>) -> Self {
        let events = Recorder::new(client.clone(), "russet".into());
        Self { image, client, watched, events, memos: Mutex::default() }
    }

    pub fn own_namespace(&self) -> &str {
        self.client.default_namespace()
    }

    /// Objects are watched untyped, so that one that does not parse holds up no other.
    fn api(&self, resource: &ApiResource) -> Api<DynamicObject> {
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
            .with_config(Config::default().concurrency(CONCURRENT_PASSES).debounce(Duration::from_millis(100)))
            .owns_with(self.api(&Job::resource()), Job::resource(), ours.clone());
        if let Subject::Deployment(_) = subject {
            controller = controller.watches_with(self.api(&Pod::resource()), Pod::resource(), ours, move |pod| {
                Some(
                    ObjectRef::new_with(label(&pod.metadata, labels::NAME)?, resource.clone())
                        .within(&pod.namespace()?),
                )
            });
        }
        let pass = move |object: Arc<DynamicObject>, operator: Arc<Self>| async move {
            let passed = tokio::time::timeout(PASS_LIMIT, operator.pass(subject, &object)).await;
            Ok::<_, std::convert::Infallible>(match passed.context("the pass took too long").flatten() {
                Ok(again) => again.map_or_else(Action::await_change, Action::requeue),
                Err(error) => {
                    tracing::warn!("{}: {error:#}", title(&subject.resource(), &object.metadata));
                    Action::requeue(AFTER_ERROR)
                }
            })
        };
        let results = controller.run(pass, |_, never, _| match *never {}, self.clone());
        results
            .for_each(async |result| {
                if let Err(kube::runtime::controller::Error::QueueError(error)) = result {
                    tracing::warn!("a watch failed, and will be tried again: {error}");
                }
            })
            .await;
    }

    /// Each pass reads its resource afresh, as the watch may not yet show the status that the last pass wrote.
    async fn pass(&self, subject: Subject, object: &DynamicObject) -> anyhow::Result<Option<Duration>> {
        let namespace = Namespace { client: self.client.clone(), name: object.namespace().unwrap_or_default() };
        let name = object.name_any();
        match subject {
            Subject::Deployment(kind) => deployment::pass(self, &namespace, &DeploymentRef { kind, name }).await,
            Subject::Backup => backup::pass(self, &namespace, &name).await,
            Subject::Restore => restore::pass(self, &namespace, &name).await,
        }
    }

    pub fn take_memo(&self, uid: &str) -> Memo {
        let mut memos = self.memos.lock().unwrap_or_else(PoisonError::into_inner);
        memos.retain(|_, (used, _)| used.elapsed() < MEMO_LIFE);
        memos.remove(uid).map(|(_, memo)| memo).unwrap_or_default()
    }

    pub fn keep_memo(&self, uid: String, memo: Memo) {
        self.memos.lock().unwrap_or_else(PoisonError::into_inner).insert(uid, (Instant::now(), memo));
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
        tracing::info!("{}: {reason}: {note}", title(resource, about));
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

fn title(resource: &ApiResource, metadata: &ObjectMeta) -> String {
    let [namespace, name] = [&metadata.namespace, &metadata.name].map(|it| it.as_deref().unwrap_or_default());
    format!("{} {namespace}/{name}", resource.kind)
}
