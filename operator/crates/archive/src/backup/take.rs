//! One snapshot of every shard.

use std::time::Duration;

use futures::{StreamExt, TryStreamExt, stream};
use tokio::time::{Instant, sleep, timeout};

use super::{
    Origin,
    place::choose_history,
    snapshot::{Announced, default_id, wrong_time},
    timeline::{MAX_SKEW, Witnesses},
};
use crate::{Archive, Error, Manifest, ManifestKind, Result, Snapshot, format::layout, source::Server};

/// Each holds two parts of an upload in memory.
const PARALLEL_SHARDS: usize = 4;
/// For a replica to answer, and to get the writes that were made before the backup.
const REPLICA_PATIENCE: Duration = Duration::from_secs(3);

/// Returns the name of the history that the backup joined, and its manifest.
pub async fn backup(archive: &Archive, origin: &Origin, id: Option<String>) -> Result<(String, Manifest)> {
    let (origin, servers) = origin.survey(archive).await?;
    let first = servers.first().ok_or_else(|| Error::at(origin.address(), "is in a cluster with no shards"))?;
    let history = choose_history(archive, &origin, first).await?.history;
    let began = Instant::now();
    let primaries: Vec<Origin> = servers.iter().map(|server| origin.at(server.address.clone())).collect();
    let shards: Vec<_> = primaries.iter().map(|primary| snapshot_shard(archive, primary, &history)).collect();
    let snapshots: Vec<Snapshot> = stream::iter(shards).buffered(PARALLEL_SHARDS).try_collect().await?;

    let now = Witnesses::of(archive).best();
    let plausible = now.minus(began.elapsed() + MAX_SKEW)..=now.plus(MAX_SKEW);
    if let Some(misdated) = snapshots.iter().find(|snapshot| !plausible.contains(&snapshot.time)) {
        return Err(wrong_time(misdated));
    }
    let owners = snapshots.iter().filter_map(|snapshot| snapshot.cluster.as_ref());
    let required = first.cluster.as_ref().map(|cluster| cluster.cluster_slots.clone()).unwrap_or_default();
    let missing = owners.fold(required, |missing, owner| missing.difference(&owner.slots));
    if !missing.is_empty() {
        let problem =
            format!("is in a cluster where no shard's snapshot has slots {missing}; try again once it is whole");
        return Err(Error::at(origin.address(), problem));
    }
    let mut manifest = Manifest::new(String::new(), ManifestKind::Backup, snapshots);
    manifest.id = id.unwrap_or_else(|| default_id(manifest.time()));
    archive.write_json(&layout::manifests(&history), manifest.time(), &manifest).await?;
    if let Some((snapshot, reason)) = manifest.snapshots.iter().find_map(|it| Some((it, it.unreadable.as_ref()?))) {
        let object = archive.store.locate(&(layout::snapshots(&history, &snapshot.shard) + &snapshot.file));
        return Err(Error::Unrestorable(format!(
            "Russet could not restore this backup: {reason}\n\
             help: `zstd -d` gives the server's own RDB file from {object}, unless that is encrypted"
        )));
    }
    Ok((history, manifest))
}

/// From a replica where one is in sync, as a snapshot takes time from clients.
pub async fn snapshot_shard(archive: &Archive, origin: &Origin, history: &str) -> Result<Snapshot> {
    let (primary, _) = origin.connect().await?;
    primary.require_data()?;
    for address in &primary.replicas {
        let replica = origin.at(address.clone());
        let taken = match timeout(REPLICA_PATIENCE, caught_up(&replica, &primary)).await {
            Ok(Ok(server)) => snapshot(archive, history, &replica, &server).await,
            Ok(Err(error)) => Err(error),
            Err(_) => Err(Error::at(address, "is behind its primary, or out of reach")),
        };
        match taken {
            Err(error @ (Error::Server(_) | Error::Source { .. })) => tracing::warn!("{error}; trying another node"),
            outcome => return outcome,
        }
    }
    let (primary, _) = origin.connect().await?;
    primary.require_data()?;
    snapshot(archive, history, origin, &primary).await
}

async fn caught_up(replica: &Origin, primary: &Server) -> Result<Server> {
    loop {
        let (mut server, _) = replica.connect().await?;
        if server.position.id != primary.position.id {
            return Err(Error::at(&server.address, format!("does not follow {}", primary.address)));
        } else if server.position.offset >= primary.position.offset && server.is_current() {
            // A replica may not know of a slot that is moving.
            server.has_marks = primary.has_marks;
            server.cluster.clone_from(&primary.cluster);
            server.shard.clone_from(&primary.shard);
            server.run_id.clone_from(&primary.run_id);
            return Ok(server);
        }
        sleep(Duration::from_millis(50)).await;
    }
}

async fn snapshot(archive: &Archive, history: &str, origin: &Origin, server: &Server) -> Result<Snapshot> {
    tracing::info!("taking a snapshot of shard {} from {}", server.shard, server.address);
    let mut link = origin.link(server).await?;
    let position = link.start_snapshot().await?;
    Announced { archive, history, server, link: &mut link, position }.store().await
}
