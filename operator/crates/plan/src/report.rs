//! What to tell the user. While nothing changes, neither does any word here.

use std::time::Duration;

use russet_api::{ARCHIVING, AVAILABLE, Deployment, DeploymentStatus, Finding, READY, ShardStatus};
use russet_client::NodeState;

use crate::{Agent, NodeId, Obstacle, Server, Step, World, reason};

const MAX_LISTED: usize = 5;
const SPARE_PRIMARY: &str = "it is its shard's primary, which this release cannot hand over, so it stays";
const MAX_ARCHIVE_LAG: Duration = Duration::from_secs(30);

/// `None` when there is nothing to list.
pub(crate) fn listed(items: impl Iterator<Item = String>) -> Option<String> {
    let mut items: Vec<_> = items.collect();
    if items.len() > MAX_LISTED {
        let rest = items.split_off(MAX_LISTED).len();
        items.push(format!("and {rest} more"));
    }
    (!items.is_empty()).then(|| items.join(", "))
}

pub(crate) fn status(deployment: &Deployment, world: &World, members: &[NodeId]) -> DeploymentStatus {
    let ready = members.iter().filter(|id| world.server(**id).is_some_and(Server::is_in_sync)).count();
    let shard = |shard: u16| ShardStatus {
        name: shard.to_string(),
        primary: world.primary(shard).map(|(id, _)| id.name(deployment)),
        slots: world.primary(shard).and_then(|(_, server)| server.slots()).map(ToString::to_string),
    };
    DeploymentStatus {
        observed_generation: deployment.metadata.generation,
        nodes: Some(format!("{ready}/{}", members.len())),
        shards: (0..deployment.topology.shards).map(shard).collect(),
        ..deployment.status.clone()
    }
}

pub(crate) fn ready(obstacle: Option<Obstacle>) -> Finding {
    match obstacle {
        Some(Obstacle { reason, message }) => Finding::new(READY, false, reason, message),
        None => Finding::new(READY, true, "Ready", "every node is in sync and matches the spec"),
    }
}

/// The most telling way in which the nodes fall short of the spec.
pub(crate) fn unsettled(
    deployment: &Deployment,
    world: &World,
    members: &[NodeId],
    steps: &[Step],
) -> Option<Obstacle> {
    let first = |reason, find: &dyn Fn(NodeId) -> Option<String>| {
        let found = |id: &NodeId| Some(Obstacle::new(reason, format!("{}: {}", id.name(deployment), find(*id)?)));
        members.iter().find_map(found)
    };
    let underway = steps.iter().find_map(|step| match step {
        Step::Restart { .. } => Some(Obstacle::new("Updating", step.describe(deployment).1)),
        Step::Bootstrap { .. } => Some(Obstacle::new("Forming", "giving each shard its first primary")),
        _ => None,
    });
    let waiting = if deployment.status.formed { "WaitingForNodes" } else { "Forming" };
    let is_spare = |id: NodeId| id.ordinal > deployment.topology.replicas;
    let is_spare_primary = |id| is_spare(id) && world.server(id).is_some_and(Server::is_primary);
    let has_spares = world.nodes.keys().copied().any(is_spare);
    underway
        .or_else(|| first(reason::NODE_FAILING, &|id| world.instance(id)?.failure.clone()))
        .or_else(|| first(waiting, &|id| silence(world, id)))
        .or_else(|| first(waiting, &|id| shortfall(world, id, members.len())))
        .or_else(|| first("PrimaryInTheWay", &|id| is_spare_primary(id).then(|| SPARE_PRIMARY.into())))
        .or_else(|| has_spares.then(|| Obstacle::new("Updating", "removing replicas")))
        .or_else(|| (!deployment.status.formed).then(|| Obstacle::new("Forming", "recording that the shards exist")))
}

fn silence(world: &World, id: NodeId) -> Option<String> {
    world.instance(id).map_or(Some("it is not running yet".into()), |instance| instance.server.as_ref().err().cloned())
}

fn shortfall(world: &World, id: NodeId, members: usize) -> Option<String> {
    let (instance, server) = (world.instance(id)?, world.server(id)?);
    // A stock client may ask any node for the map, so each must know every other one's role.
    let placed = server.known_nodes().iter().filter(|node| node.primary.is_some() || !node.slots.is_empty());
    let agrees = server.cluster.as_ref().is_none_or(|view| view.ok && placed.count() >= members);
    let problem = match &server.unready {
        Some(unready) => unready,
        None if server.state != NodeState::Serving => "it has no data yet",
        None if !server.is_in_sync() => "it is not connected to its primary",
        None if !agrees => "it has not heard from the whole cluster",
        None if !instance.routed => "it gets no clients yet",
        None => return None,
    };
    Some(problem.into())
}

pub(crate) fn available(deployment: &Deployment, world: &World) -> Finding {
    let serves = |shard| world.primary(shard).is_some_and(|(_, it)| it.cluster.as_ref().is_none_or(|view| view.ok));
    match listed((0..deployment.topology.shards).filter(|shard| !serves(*shard)).map(|shard| shard.to_string())) {
        Some(shards) => Finding::new(AVAILABLE, false, "NoPrimary", format!("no primary serves shard {shards}")),
        None => Finding::new(AVAILABLE, true, "Serving", "every shard has a primary that serves"),
    }
}

pub(crate) fn archiving(deployment: &Deployment, world: &World) -> Option<Finding> {
    let destination = &deployment.spec.backup.as_ref()?.destination;
    let trouble = |shard: u16| {
        let agent = world.primary(shard).and_then(|(id, _)| world.instance(id)?.agent.as_ref());
        let (reason, problem) = match agent {
            None => ("Waiting", "it has no primary with an agent"),
            Some(Err(error)) => ("AgentUnreachable", error.as_str()),
            Some(Ok(Agent { error: Some(error), .. })) => ("ArchiveFailing", error.as_str()),
            Some(Ok(Agent { lag: None, .. })) => ("Waiting", "its first snapshot is not stored yet"),
            Some(Ok(Agent { lag: Some(lag), .. })) if *lag > MAX_ARCHIVE_LAG => ("Lagging", "it is over 30 s behind"),
            Some(Ok(_)) => return None,
        };
        Some(Finding::new(ARCHIVING, false, reason, format!("shard {shard}: {problem}")))
    };
    let streaming = || Finding::new(ARCHIVING, true, "Streaming", format!("every shard streams to {destination}"));
    Some((0..deployment.topology.shards).find_map(trouble).unwrap_or_else(streaming))
}
