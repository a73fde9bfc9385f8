//! The watches that fill the stores, and that ask for a pass when a resource or one of its objects changes.

use std::{collections::HashMap, pin::pin, time::Duration};

use anyhow::Context;
use futures::{
    TryStreamExt,
    channel::mpsc::{UnboundedReceiver, UnboundedSender, unbounded},
    future::join_all,
};
use kube::{
    Api, Client,
    api::{DynamicObject, ListParams},
    runtime::{
        reflector::{ObjectRef, Store},
        watcher::{self, Event},
    },
};
use tokio::time::Instant;

use super::{
    entry::Entry,
    stores::{StoreWriter, Stores},
    watched::{Subject, Watched},
};
use crate::kubernetes::{labels, namespace::plain};

/// A page is in memory whole, before its objects are trimmed.
const PAGE_SIZE: u32 = 50;
const FIRST_PAUSE: Duration = Duration::from_secs(1);
const LONGEST_PAUSE: Duration = Duration::from_secs(30);

/// Watches that have yet to start.
pub struct Watches {
    watches: Vec<Watch>,
    queues: Vec<Queue>,
    triggers: Triggers,
}

/// The resources of one kind, and the names of those that need a pass.
pub struct Queue {
    pub subject: Subject,
    pub store: Store<Entry>,
    /// The scheduler empties it as it fills, and merges repeats.
    pub requests: UnboundedReceiver<ObjectRef<Entry>>,
}

struct Watch {
    watched: Watched,
    api: Api<DynamicObject>,
    writer: StoreWriter,
}

#[derive(Default)]
struct Triggers(HashMap<Subject, UnboundedSender<ObjectRef<Entry>>>);

impl Watches {
    /// With no namespace, they are of all namespaces.
    pub fn new(client: &Client, namespace: Option<&str>) -> (Self, Stores) {
        let mut stores = Stores::default();
        let mut all = Self { watches: Vec::new(), queues: Vec::new(), triggers: Triggers::default() };
        for watched in Watched::all() {
            let writer = stores.add(watched);
            if let Watched::Subject(subject) = watched {
                let (trigger, requests) = unbounded();
                all.triggers.0.insert(subject, trigger);
                all.queues.push(Queue { subject, store: writer.store(), requests });
            }
            let api = match namespace {
                Some(namespace) => Api::namespaced_with(client.clone(), namespace, &watched.resource()),
                None => Api::all_with(client.clone(), &watched.resource()),
            };
            all.watches.push(Watch { watched, api, writer });
        }
        (all, stores)
    }

    pub async fn check_definitions(&self) -> anyhow::Result<()> {
        for watch in self.watches.iter().filter(|watch| matches!(watch.watched, Watched::Subject(_))) {
            let help = "if the definitions are missing, run: russet crds | kubectl apply --server-side -f -";
            let listed = watch.api.list(&ListParams::default().limit(1)).await.map_err(plain);
            listed.with_context(|| format!("cannot list {} ({help})", watch.watched.resource().plural))?;
        }
        Ok(())
    }

    /// The watches run, without end, for as long as the future is polled.
    pub fn start(self) -> (impl Future<Output = ()>, Vec<Queue>) {
        let Self { watches, queues, triggers } = self;
        let running = async move {
            join_all(watches.into_iter().map(|watch| watch.run(&triggers))).await;
        };
        (running, queues)
    }
}

impl Watch {
    /// After a failure it lists afresh. A watch that merely resumed would not say when it had caught up.
    async fn run(mut self, triggers: &Triggers) {
        let mut pause = FIRST_PAUSE;
        loop {
            let started = Instant::now();
            if let Err(error) = self.follow(triggers).await {
                tracing::warn!("a watch failed, and will be tried again: {error}");
            }
            self.writer.mark_failed();
            if started.elapsed() > LONGEST_PAUSE {
                pause = FIRST_PAUSE;
            }
            tokio::time::sleep(pause).await;
            pause = LONGEST_PAUSE.min(pause * 2);
        }
    }

    async fn follow(&mut self, triggers: &Triggers) -> Result<(), watcher::Error> {
        let watched = self.watched;
        let config = watcher::Config::default().page_size(PAGE_SIZE);
        let config = match watched {
            Watched::Subject(_) => config,
            _ => config.labels(labels::KIND),
        };
        let mut events = pin!(watcher::watcher(self.api.clone(), config));
        while let Some(event) = events.try_next().await? {
            let event = trimmed(watched, event);
            // The store comes first, so that the pass sees what it is asked for.
            self.writer.apply(&event);
            match &event {
                Event::Apply(entry) | Event::Delete(entry) => triggers.changed(watched, entry),
                Event::InitDone => {
                    self.writer.store().state().iter().for_each(|entry| triggers.changed(watched, entry))
                }
                Event::Init | Event::InitApply(_) => {}
            }
        }
        Ok(())
    }
}

fn trimmed(watched: Watched, event: Event<DynamicObject>) -> Event<Entry> {
    match event {
        Event::Apply(object) => Event::Apply(Entry::new(watched, object)),
        Event::Delete(object) => Event::Delete(Entry::new(watched, object)),
        Event::Init => Event::Init,
        Event::InitApply(object) => Event::InitApply(Entry::new(watched, object)),
        Event::InitDone => Event::InitDone,
    }
}

impl Triggers {
    fn changed(&self, watched: Watched, entry: &Entry) {
        if let Watched::Subject(subject) = watched {
            self.request(subject, entry.namespace(), entry.name());
        }
        if let Some(parent) = entry.parent() {
            self.request(parent.subject, entry.namespace(), &parent.name);
        }
    }

    fn request(&self, subject: Subject, namespace: &str, name: &str) {
        let Some(trigger) = self.0.get(&subject) else { return };
        // It fails only once no one runs passes any more.
        trigger.unbounded_send(ObjectRef::new_with(name, Watched::Subject(subject)).within(namespace)).ok();
    }
}
