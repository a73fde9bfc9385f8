//! One snapshot of every shard.

use futures::{StreamExt, TryStreamExt, stream};

use super::{
    Origin,
    snapshot::{default_id, store_snapshot},
};
use crate::{Archive, Error, Manifest, ManifestKind, Result, Snapshot, format::layout, source::Server};

/// Each holds two parts of an upload in memory.
const PARALLEL_SHARDS: usize = 4;

/// Returns the name of the history that the backup joined, and its manifest.
pub async fn backup(archive: &Archive, origin: &Origin, id: Option<String>) -> Result<(String, Manifest)> {
    let (origin, servers) = origin.survey(archive).await?;
    let first = servers.first().ok_or_else(|| Error::at(origin.address(), "is in a cluster with no shards"))?;
    let history = origin.history(first);
    let shards: Vec<_> = servers.iter().map(|server| snapshot(archive, &origin, server)).collect();
    let snapshots: Vec<Snapshot> = stream::iter(shards).buffered(PARALLEL_SHARDS).try_collect().await?;

    let owners = snapshots.iter().filter_map(|snapshot| snapshot.cluster.as_ref());
    let required = first.cluster.as_ref().map(|cluster| cluster.cluster_slots.clone()).unwrap_or_default();
    let missing = owners.fold(required, |missing, owner| missing.difference(&owner.slots));
    if !missing.is_empty() {
        let problem =
            format!("is in a cluster where no shard's snapshot has slots {missing}; try again once it is whole");
        return Err(Error::at(origin.address(), problem));
    }
    let mut manifest = Manifest { id: String::new(), kind: ManifestKind::Backup, snapshots };
    manifest.id = id.unwrap_or_else(|| default_id(manifest.time()));
    archive.write_json(&layout::manifests(&history), manifest.time(), &manifest).await?;
    Ok((history, manifest))
}

async fn snapshot(archive: &Archive, origin: &Origin, server: &Server) -> Result<Snapshot> {
    tracing::info!("taking a snapshot of shard {} from {}", server.shard, server.address);
    let origin = origin.at(server.address.clone());
    // Its turn may have come long after the survey.
    let (server, _) = origin.connect().await?;
    let mut link = origin.link(&server).await?;
    let position = link.start_snapshot().await?;
    store_snapshot(archive, &origin.history(&server), &server, &mut link, position).await
}
