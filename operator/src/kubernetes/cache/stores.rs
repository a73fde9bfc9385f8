//! One reflector store for each watched kind.

use std::{
    collections::HashMap,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
};

use kube::runtime::{
    reflector::{ObjectRef, Store, store::Writer},
    watcher::Event,
};
use russet_api::DeploymentRef;

use super::{
    entry::{Entry, Parent},
    watched::Watched,
};

#[derive(Default)]
pub struct Stores(HashMap<Watched, Reader>);

struct Reader {
    store: Store<Entry>,
    is_synced: Arc<AtomicBool>,
}

/// The end of a store that its watch writes to.
pub(super) struct StoreWriter {
    writer: Writer<Entry>,
    is_synced: Arc<AtomicBool>,
}

impl Stores {
    pub(super) fn add(&mut self, watched: Watched) -> StoreWriter {
        let writer = Writer::new(watched);
        let is_synced = Arc::new(AtomicBool::new(false));
        self.0.insert(watched, Reader { store: writer.as_reader(), is_synced: is_synced.clone() });
        StoreWriter { writer, is_synced }
    }

    /// Every store has been filled, and its watch is not known to have failed since. It may still lag.
    pub fn are_synced(&self) -> bool {
        self.0.values().all(|reader| reader.is_synced.load(Ordering::Acquire))
    }

    pub fn get(&self, watched: Watched, namespace: &str, name: &str) -> Option<Arc<Entry>> {
        self.0.get(&watched)?.store.get(&ObjectRef::new_with(name, watched).within(namespace))
    }

    /// The objects of one kind that are a deployment's, in the order of their names.
    pub fn children(&self, watched: Watched, namespace: &str, deployment: &DeploymentRef) -> Vec<Arc<Entry>> {
        let Some(reader) = self.0.get(&watched) else { return Vec::new() };
        let parent = Parent::from(deployment.clone());
        let is_child = |entry: &Entry| entry.parent() == Some(&parent) && entry.namespace() == namespace;
        let mut children = reader.store.state_filter(is_child);
        children.sort_by(|a, b| a.name().cmp(b.name()));
        children
    }
}

impl StoreWriter {
    pub(super) fn store(&self) -> Store<Entry> {
        self.writer.as_reader()
    }

    pub(super) fn apply(&mut self, event: &Event<Entry>) {
        self.writer.apply_watcher_event(event);
        if matches!(event, Event::InitDone) {
            self.is_synced.store(true, Ordering::Release);
        }
    }

    pub(super) fn mark_failed(&self) {
        self.is_synced.store(false, Ordering::Release);
    }
}
