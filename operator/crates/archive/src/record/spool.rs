//! What waits to be uploaded. Objects go in order, and each is tried until the store takes it.

use std::{
    io::{Read, Seek},
    time::{Duration, Instant},
};

use tokio::{
    sync::{mpsc, watch},
    task::JoinSet,
};

use super::{Progress, cutter::Sealed};
use crate::{
    Archive, Error, Result,
    backup::snapshot::Held,
    format::{Claim, layout},
    store::Kind,
};

const RETRY_DELAY: Duration = Duration::from_secs(1);
const ATTEMPTS_PER_WARNING: u32 = 30;
/// Each may hold an open file.
const MAX_OBJECTS: u64 = 500;
const READ_SIZE: usize = 64 << 10;

pub enum Object {
    /// `as_of` is when the server's log was where this ends.
    Segment {
        folder: String,
        sealed: Sealed,
        as_of: Option<Instant>,
    },
    Snapshot(Held),
    Claim {
        folder: String,
        claim: Claim,
    },
    Spec {
        history: String,
        spec: serde_json::Value,
    },
}

#[derive(Clone, Copy, Default)]
struct Load {
    objects: u64,
    bytes: u64,
}

pub struct Spool {
    queue: mpsc::UnboundedSender<Object>,
    load: watch::Sender<Load>,
    limit: u64,
    progress: watch::Sender<Progress>,
    _uploader: JoinSet<()>,
}

impl Spool {
    pub fn start(archive: Archive, limit: u64, progress: watch::Sender<Progress>) -> Self {
        let ((queue, objects), load) = (mpsc::unbounded_channel(), watch::Sender::default());
        let mut uploader = JoinSet::new();
        uploader.spawn(upload_all(archive, objects, load.clone(), progress.clone()));
        Self { queue, load, limit, progress, _uploader: uploader }
    }

    /// Always takes the object. Its producer stops once [`Self::is_full`].
    pub fn push(&self, object: Object) {
        self.load.send_modify(|load| *load = Load { objects: load.objects + 1, bytes: load.bytes + object.length() });
        self.progress.send_modify(|progress| progress.spooled_bytes += object.length());
        _ = self.queue.send(object);
    }

    pub fn is_empty(&self) -> bool {
        self.load.borrow().objects == 0
    }

    /// Whether uploads are behind, and `more` bytes would pass the limit.
    pub fn is_full(&self, more: u64) -> bool {
        let load = *self.load.borrow();
        load.objects >= MAX_OBJECTS || (load.objects > 0 && load.bytes + more >= self.limit)
    }

    pub async fn drained(&self) {
        _ = self.load.subscribe().wait_for(|load| load.objects == 0).await;
    }
}

async fn upload_all(
    archive: Archive,
    mut objects: mpsc::UnboundedReceiver<Object>,
    load: watch::Sender<Load>,
    progress: watch::Sender<Progress>,
) {
    while let Some(mut object) = objects.recv().await {
        let mut failures = 0;
        while let Err(error) = object.upload(&archive).await {
            if failures % ATTEMPTS_PER_WARNING == 0 {
                tracing::warn!("{error}; the log is kept here while uploads are tried again");
            }
            failures += 1;
            progress.send_modify(|progress| progress.store_problem = Some(error.to_string()));
            tokio::time::sleep(RETRY_DELAY).await;
        }
        if failures > 0 {
            tracing::info!("uploads to {} have resumed", archive.location());
        }
        progress.send_modify(|progress| {
            progress.store_problem = None;
            progress.spooled_bytes -= object.length();
            if let Object::Segment { sealed, as_of, .. } = &object {
                progress.segments_stored += 1;
                progress.archived_as_of = *as_of;
                progress.archived_to = Some(sealed.segment.last);
            }
        });
        load.send_modify(|load| *load = Load { objects: load.objects - 1, bytes: load.bytes - object.length() });
    }
}

impl Object {
    fn length(&self) -> u64 {
        if let Self::Segment { sealed, .. } = self { sealed.length } else { 0 }
    }

    async fn upload(&mut self, archive: &Archive) -> Result<()> {
        match self {
            Self::Segment { folder, sealed: Sealed { segment, file, .. }, .. } => {
                let mut upload = archive.store.upload(&(folder.clone() + &segment.file_name()), Kind::Other).await?;
                let mut piece = vec![0; READ_SIZE];
                file.rewind().map_err(Error::file(std::env::temp_dir()))?;
                while let count @ 1.. = file.read(&mut piece).map_err(Error::file(std::env::temp_dir()))? {
                    upload.write(&piece[..count]).await?;
                }
                upload.finish().await
            }
            Self::Snapshot(Held { history, manifest, name, stored }) => {
                archive.write_object(name, stored).await?;
                archive.write_json(&layout::manifests(history), manifest.time(), manifest).await
            }
            Self::Claim { folder, claim } => archive.write_json(folder, claim.since, claim).await,
            Self::Spec { history, spec } => archive.keep_spec(history, spec).await,
        }
    }
}
