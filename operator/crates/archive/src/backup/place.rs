//! Which history a server's data belongs to, and where in it the archive ends.

use std::time::Duration;

use futures::{StreamExt, TryStreamExt, stream};

use super::Origin;
use crate::{
    Archive, Error, ManifestKind, Result, Time,
    archive::PARALLEL_READS,
    backwards::Backwards,
    catalog::{Depth, RecentManifests, Resumption},
    format::{cipher, layout},
    source::Server,
};

const MINUTE: Duration = Duration::from_secs(60);
/// The end of the log is looked for this far back, and then further, so that a long log is seldom listed whole.
const LOOK_BACK_MINUTES: [u32; 4] = [2, 30, 8 * 60, 5 * 24 * 60];

pub struct Place {
    /// Where the log goes on from, if the server can give that.
    pub end: Option<(String, Resumption)>,
    /// The history for a new snapshot.
    pub history: String,
}

/// The history that a server's snapshot joins, and the newest at its address if that is another.
pub struct Choice {
    pub history: String,
    pub former: Option<String>,
}

/// It refuses a history that this process's keys do not fit.
pub async fn choose_history(archive: &Archive, origin: &Origin, server: &Server) -> Result<Choice> {
    let all = archive.deployments().await?;
    let name = origin.history(server);
    let choice = match origin.is_known_by_address_alone(server) {
        true => choose_by_descent(archive, &all, &name, server).await?,
        false => Choice { history: name, former: None },
    };
    check_keys(archive, &all, &choice.history).await?;
    Ok(choice)
}

/// An address proves nothing, so the histories `NAME`, `NAME.2` and so on each keep to one line of descent.
async fn choose_by_descent(archive: &Archive, all: &[String], name: &str, server: &Server) -> Result<Choice> {
    let number = |history: &str| match history.strip_prefix(name)? {
        "" => Some(1),
        rest => rest.strip_prefix('.')?.parse::<u64>().ok(),
    };
    let mut series: Vec<(u64, &String)> = all.iter().filter_map(|history| Some((number(history)?, history))).collect();
    series.sort();
    let mut newest = None;
    for (number, history) in series.into_iter().rev() {
        let manifests = archive.recent_manifests(history).await?;
        let snapshots: Vec<_> = manifests.into_iter().flat_map(|manifest| manifest.snapshots).collect();
        let shard = archive.load_log(history, &server.shard, &snapshots, Some(Time::MAX), &Depth::default()).await?;
        let mut branches = [server.position].into_iter().chain(server.fork);
        if branches.any(|branch| shard.knows(branch.id, server.run_id.as_deref())) {
            return Ok(Choice { history: history.clone(), former: None });
        } else if !shard.is_empty() {
            newest.get_or_insert((number, history));
        }
    }
    Ok(match newest {
        Some((number, former)) => {
            Choice { history: format!("{name}.{}", number.saturating_add(1)), former: Some(former.clone()) }
        }
        None => Choice { history: name.into(), former: None },
    })
}

/// Objects must be encrypted where the newest are, and with a key file that opens those.
async fn check_keys(archive: &Archive, all: &[String], history: &str) -> Result<()> {
    let mut newest = newest_objects(archive, history).await?;
    let is_new = newest.is_empty();
    if is_new && archive.keys.0.is_none() {
        for other in all {
            newest.extend(newest_objects(archive, other).await?.pop());
        }
    }
    let mut locked = Vec::new();
    let open = |name: String| async move { archive.read_object(&name).await.map(drop) };
    let mut opened = stream::iter(newest.clone()).map(open).buffered(PARALLEL_READS);
    while let Some(outcome) = opened.next().await {
        match outcome {
            Err(Error::NoKey { object, .. }) => locked.push(object),
            Ok(()) | Err(Error::Missing { .. } | Error::Damaged { .. }) => {}
            Err(error) => return Err(error),
        }
    }
    // Histories with and without keys may share an archive, if they already do.
    if locked.is_empty() || (is_new && locked.len() < newest.len()) {
        return Ok(());
    }
    Err(Error::Usage(format!(
        "{} is encrypted, and no key here opens it, so nothing is added to this archive\n\
         help: set {} to a file that holds its key, or archive to another place",
        locked[0],
        cipher::VARIABLE
    )))
}

/// The last manifest and each shard's last claim, the newest at the end. Every run of an archiver writes one of them.
async fn newest_objects(archive: &Archive, history: &str) -> Result<Vec<String>> {
    let shards = archive.folders(&layout::shards(history)).await?;
    let mut folders: Vec<String> = shards.iter().map(|shard| layout::claims(history, shard)).collect();
    folders.push(layout::manifests(history));
    let newest_in = |folder: String| async move {
        let newest = Backwards::new(&archive.store, folder.clone(), layout::JSON_SUFFIX, None).await?.next().await?;
        Ok::<_, Error>(newest.map(|(time, name)| (time, folder + &name)))
    };
    let mut newest: Vec<_> = stream::iter(folders).map(newest_in).buffered(PARALLEL_READS).try_collect().await?;
    newest.sort();
    Ok(newest.into_iter().flatten().map(|(_, name)| name).collect())
}

pub async fn find_place(archive: &Archive, origin: &Origin, server: &Server) -> Result<Place> {
    let Choice { history, former } = choose_history(archive, origin, server).await?;
    // A Russet server knows more of its ancestors than it reports, and going on from one proves its descent.
    let candidate = former.filter(|_| server.is_russet).unwrap_or_else(|| history.clone());
    let end = find_end(archive, &candidate, server).await?.map(|end| (candidate, end));
    Ok(Place { end, history })
}

/// Whether the log leads there from a snapshot is left to the audit, unless all of it has been listed.
async fn find_end(archive: &Archive, history: &str, server: &Server) -> Result<Option<Resumption>> {
    let mut manifests = RecentManifests::new(history, &server.shard).read(archive).await?;
    let (snapshots, _) = archive.usable_snapshots(history, &server.shard, &manifests).await?;
    let Some(oldest) = snapshots.iter().map(|snapshot| snapshot.time).min() else { return Ok(None) };
    let depth = Depth { offsets: server.fork.iter().map(|fork| fork.offset).collect(), ..Depth::default() };
    let starts = LOOK_BACK_MINUTES.map(|minutes| Time::now().minus(MINUTE * minutes));
    for since in starts.into_iter().filter(|since| *since > oldest) {
        let shard = archive.load_log(history, &server.shard, &snapshots, Some(since), &depth).await?;
        if let Some(found) = shard.resumption(server.position.id, server.fork) {
            return Ok(Some(found));
        }
    }
    let shard = archive.load_log(history, &server.shard, &snapshots, None, &depth).await?;
    let found = shard.resumption(server.position.id, server.fork);
    if let Some(found) = found.filter(|found| shard.has_base_for(found.position)) {
        return Ok(Some(found));
    }
    // No log was meant to follow a backup, so going on from one would only report a hole.
    manifests.retain(|manifest| manifest.kind == ManifestKind::Base);
    let (bases, _) = archive.usable_snapshots(history, &server.shard, &manifests).await?;
    let shard = archive.load_log(history, &server.shard, &bases, Some(Time::MAX), &depth).await?;
    Ok(shard.resumption_at_snapshot(server.position.id, server.fork))
}
