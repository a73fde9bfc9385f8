//! Archives a whole deployment from outside: one follower for each shard's primary.

use std::{collections::BTreeMap, pin::pin, time::Duration};

use russet_client::Address;
use tokio::task::JoinSet;
use tokio_util::sync::CancellationToken;

use super::{Archiving, follower::Follower};
use crate::{
    Archive, Error, Result,
    backup::{Origin, place::choose_history},
    source::Server,
};

const SURVEY_INTERVAL: Duration = Duration::from_secs(1);

/// Runs until `stop` ends. A server or a store that is out of reach at the start is an error; later, it is waited for.
pub async fn archive_deployment(
    archive: &Archive,
    origin: &Origin,
    options: &Archiving,
    stop: impl Future<Output = ()>,
) -> Result<()> {
    let mut stop = pin!(stop);
    let (origin, servers) = tokio::select! {
        surveyed = survey(archive, origin) => surveyed?,
        () = &mut stop => return Ok(()),
    };
    let (mut tasks, all) = (JoinSet::new(), CancellationToken::new());
    let supervise = async {
        // The server that was named keeps its typed address only while it is the guide.
        let named = servers.iter().find(|server| server.address == *origin.address());
        let Some(mut guide) = named.or(servers.first()).cloned() else {
            return Error::at(origin.address(), "is in a cluster with no shards");
        };
        let mut followers = BTreeMap::<Address, CancellationToken>::new();
        let mut primaries: Vec<Address> = servers.iter().map(|server| server.address.clone()).collect();
        loop {
            followers.extract_if(.., |address, _| !primaries.contains(address)).for_each(|(_, token)| token.cancel());
            for address in &primaries {
                followers.entry(address.clone()).or_insert_with(|| {
                    let follower = Follower::new(archive, origin.at(address.clone()), options, guide.cluster.is_some());
                    let token = all.child_token();
                    tasks.spawn(follower.run(token.clone()));
                    token
                });
            }
            tokio::time::sleep(SURVEY_INTERVAL).await;
            // These followed nodes that are no longer primaries, and their successors go on from the archive.
            while let Some(ended) = tasks.try_join_next() {
                if let Ok(Err(error)) = ended {
                    tracing::warn!("{error}");
                }
            }
            if let Some(answer) = ask_any(&origin, &guide).await {
                guide = answer;
                primaries = guide.primaries(true);
            }
        }
    };
    tokio::select! {
        error = supervise => return Err(error),
        () = stop => all.cancel(),
    }
    tasks.join_all().await.into_iter().collect()
}

async fn survey(archive: &Archive, origin: &Origin) -> Result<(Origin, Vec<Server>)> {
    let (origin, servers) = origin.survey(archive).await?;
    if let Some(first) = servers.first() {
        choose_history(archive, &origin, first).await?;
    }
    Ok((origin, servers))
}

/// The first node of the guide's cluster that answers, starting with the guide.
async fn ask_any(origin: &Origin, guide: &Server) -> Option<Server> {
    let others = guide.nodes.iter().filter(|node| !node.is_myself()).map(|node| node.address());
    let addresses: Vec<Address> = guide.cluster.iter().map(|_| guide.address.clone()).chain(others).collect();
    for address in addresses {
        match origin.at(address).connect().await {
            Ok((server, _)) if server.nodes.iter().any(|node| guide.nodes.iter().any(|known| known.id == node.id)) => {
                return Some(server);
            }
            _ => {}
        }
    }
    None
}
