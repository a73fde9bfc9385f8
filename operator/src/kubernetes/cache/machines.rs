//! The cluster's Nodes. They have a watch of their own, as the operator works without the right to read them.
//!
//! A change asks for no pass: each deployment's next one is seconds away.

use std::{pin::pin, sync::Arc, time::Duration};

use futures::TryStreamExt;
use k8s_openapi::api::core::v1::Node;
use kube::{
    Api, Client,
    runtime::watcher::{self, Event},
};
use russet_plan::{Machine, Machines};
use tokio::sync::watch;

/// A page is in memory whole, before its objects are trimmed.
const PAGE_SIZE: u32 = 50;
const AFTER_FAILURE: Duration = Duration::from_secs(10);
const AFTER_REFUSAL: Duration = Duration::from_secs(300);

#[derive(Default)]
pub struct MachineStore(watch::Sender<Knowledge>);

#[derive(Default)]
enum Knowledge {
    #[default]
    Awaited,
    Forbidden,
    /// It outlasts a failure of the watch, so that no condition changes for that.
    Listed(Arc<Machines>),
}

impl MachineStore {
    pub fn all(&self) -> Option<Arc<Machines>> {
        match &*self.0.borrow() {
            Knowledge::Listed(machines) => Some(machines.clone()),
            Knowledge::Awaited | Knowledge::Forbidden => None,
        }
    }

    /// Returns once the API server has listed them, or refused to.
    pub async fn answered(&self) {
        self.0.subscribe().wait_for(|known| !matches!(known, Knowledge::Awaited)).await.ok();
    }

    /// It runs without end.
    pub async fn keep_up(&self, client: &Client) {
        loop {
            let pause = match self.follow(client).await {
                Err(error) if is_refusal(&error) => {
                    if !matches!(self.0.send_replace(Knowledge::Forbidden), Knowledge::Forbidden) {
                        tracing::warn!("the operator may not read Nodes, so it sees no zones and moves no pods");
                    }
                    AFTER_REFUSAL
                }
                Err(error) => {
                    tracing::warn!("the watch of Nodes failed, and will be tried again: {error}");
                    AFTER_FAILURE
                }
                Ok(()) => AFTER_FAILURE,
            };
            tokio::time::sleep(pause).await;
        }
    }

    async fn follow(&self, client: &Client) -> Result<(), watcher::Error> {
        let config = watcher::Config::default().page_size(PAGE_SIZE);
        let mut events = pin!(watcher::watcher(Api::<Node>::all(client.clone()), config));
        let mut listing = Machines::new();
        while let Some(event) = events.try_next().await? {
            match event {
                Event::Init => listing.clear(),
                Event::InitApply(node) => insert(&mut listing, node),
                Event::InitDone => _ = self.0.send_replace(Knowledge::Listed(std::mem::take(&mut listing).into())),
                Event::Apply(node) => self.change(|machines| insert(machines, node)),
                Event::Delete(node) => self.change(|machines| _ = machines.remove(&Machine::new(node).name)),
            }
        }
        Ok(())
    }

    /// The map is copied only while a pass holds it.
    fn change(&self, change: impl FnOnce(&mut Machines)) {
        self.0.send_modify(|known| {
            if let Knowledge::Listed(machines) = known {
                change(Arc::make_mut(machines));
            }
        });
    }
}

fn insert(machines: &mut Machines, node: Node) {
    let machine = Machine::new(node);
    machines.insert(machine.name.clone(), machine.into());
}

fn is_refusal(error: &watcher::Error) -> bool {
    use watcher::Error::{InitialListFailed, WatchStartFailed};
    match error {
        InitialListFailed(kube::Error::Api(status)) | WatchStartFailed(kube::Error::Api(status)) => status.code == 403,
        watcher::Error::WatchError(status) => status.code == 403,
        _ => false,
    }
}
