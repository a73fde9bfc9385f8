//! The status, and why a deployment is not Ready. While nothing changes, neither does any word here.

use russet_api::{Deployment, DeploymentStatus, Finding, Kind, READY, ShardStatus};
use russet_protocol::Phase;

use crate::{NodeId, Server, Step, archiving, members::Situation, obstacle::Obstacle, reason};

const MAX_LISTED: usize = 5;

/// `None` when there is nothing to list.
pub(crate) fn listed(items: impl Iterator<Item = String>) -> Option<String> {
    let mut items: Vec<_> = items.collect();
    if items.len() > MAX_LISTED {
        let rest = items.split_off(MAX_LISTED).len();
        items.push(format!("and {rest} more"));
    }
    (!items.is_empty()).then(|| items.join(", "))
}

pub(crate) fn status(now: &Situation) -> DeploymentStatus {
    let (deployment, world) = (now.deployment, now.world);
    let counted = now.members.iter().filter(|id| !id.is_witness(deployment));
    let ready = counted.clone().filter(|id| world.server(**id).is_some_and(Server::is_in_sync)).count();
    let shards: Vec<_> = now.shards().map(|shard| shard_status(now, shard)).collect();
    let scale = match deployment.kind {
        Kind::RedisCluster => shards.iter().filter(|shard| shard.slots.is_some()).count(),
        _ => shards.iter().map(|shard| shard.replicas.len()).sum(),
    };
    let archive = archiving::main_overview(now);
    DeploymentStatus {
        observed_generation: deployment.metadata.generation,
        nodes: Some(format!("{ready}/{}", counted.count())),
        witness: now.members.iter().find(|id| id.is_witness(deployment)).map(|id| now.name(*id)),
        scale: scale as u16,
        servers_forward: servers_forward(now),
        shards,
        restorable_from: archive.restorable_from,
        archive: archive.usage,
        mirrors: archiving::mirror_statuses(now),
        ..deployment.status.clone()
    }
}

/// It begins once every server can, and ends only if one is found that cannot.
fn servers_forward(now: &Situation) -> bool {
    let has_heard_all = now.deployment.status.servers_forward || now.servers_of(0).is_some();
    now.deployment.kind == Kind::RedisSentinel
        && has_heard_all
        && now.world.servers().all(|(_, server)| server.forwards)
}

/// A shard with no primary keeps the slots that it was last seen with.
fn shard_status(now: &Situation, shard: u16) -> ShardStatus {
    let (name, primary) = (shard.to_string(), now.world.primary(shard));
    let slots = match primary {
        Some((_, server)) => Some(server.slots.to_string()).filter(|slots| !slots.is_empty()),
        None => now.deployment.status.shards.iter().find(|it| it.name == name).and_then(|it| it.slots.clone()),
    };
    let replicas = now.world.servers_of(shard).filter(|(_, it)| it.is_in_sync() && !it.is_primary());
    ShardStatus {
        name,
        primary: primary.map(|(id, _)| now.name(id)),
        slots,
        epoch: primary.map(|(_, server)| server.epoch),
        replicas: replicas.map(|(id, _)| now.name(id)).collect(),
    }
}

pub(crate) fn ready(obstacle: Option<Obstacle>) -> Finding {
    match obstacle {
        Some(Obstacle { reason, message }) => Finding::new(READY, false, reason, message),
        None => Finding::new(READY, true, "Ready", "every node is in sync and matches the spec"),
    }
}

pub(crate) fn underway(deployment: &Deployment, steps: &[Step]) -> Option<Obstacle> {
    steps.iter().find_map(|step| match step {
        _ if step.is_disruptive() => Some(Obstacle::new(reason::UPDATING, step.describe(deployment).1)),
        Step::Bootstrap { .. } => Some(Obstacle::new(reason::FORMING, "giving each shard its first primary")),
        _ => None,
    })
}

/// The most telling way in which a node falls short.
pub(crate) fn unwell(now: &Situation) -> Option<Obstacle> {
    let world = now.world;
    let first = |reason, find: &dyn Fn(NodeId) -> Option<String>| {
        now.members.iter().find_map(|id| Some(Obstacle::new(reason, format!("{}: {}", now.name(*id), find(*id)?))))
    };
    let silence =
        |id| world.instance(id).map_or(Some("it is not running yet".into()), |it| it.server.as_ref().err().cloned());
    let waiting = if now.deployment.status.formed { reason::WAITING_FOR_NODES } else { reason::FORMING };
    let unwritable = |id| {
        let problem = "it cannot write its log; if its volume is full, raise persistence.size";
        world.server(id)?.is_volume_failing.then(|| problem.into())
    };
    // A replica whose primary is gone is not itself at fault.
    let sync_error = |id: NodeId| {
        if now.deployment.followed_cluster().is_some() && world.server(id)?.follows_outside {
            return None;
        }
        world
            .server(id)?
            .sync_error
            .clone()
            .filter(|_| now.servers_of(id.shard).is_some() || world.primary(id.shard).is_some())
    };
    first(reason::NODE_FAILING, &|id| world.instance(id)?.failure.clone())
        .or_else(|| first(reason::VOLUME_FAILING, &unwritable))
        .or_else(|| first("SyncFailing", &sync_error))
        .or_else(|| first(waiting, &silence))
        .or_else(|| first(waiting, &|id| shortfall(now, id)))
        .or_else(|| first("WaitingForAddress", &|id| world.instance(id)?.outside.clone()?.err()))
}

fn shortfall(now: &Situation, id: NodeId) -> Option<String> {
    let (instance, server) = (now.world.instance(id)?, now.world.server(id)?);
    let problem = match &server.unready {
        Some(unready) => unready,
        None if server.state != Phase::Serving => "it has no data yet",
        None if server.linked && server.is_left_out => "it has not caught up with its primary",
        None if !server.is_in_sync() => "it is not connected to its primary",
        None if server.follows_outside && !server.linked && now.deployment.spec.standby_of.is_some() => {
            "it is taking a copy from the archive"
        }
        // The condition `Following` says more.
        None if server.follows_outside && now.deployment.followed_cluster().is_some() && instance.routed => {
            return None;
        }
        None if server.follows_outside && !server.linked => "it is not in sync with the server in spec.replicaOf",
        None if !instance.routed => "it gets no clients yet",
        None => return None,
    };
    Some(problem.into())
}

/// What is left once every node is well and every slot in its place.
pub(crate) fn loose_ends(now: &Situation, steps: &[Step]) -> Option<Obstacle> {
    let world = now.world;
    let is_removing =
        world.nodes.keys().any(|id| now.is_spare(*id)) || steps.iter().any(|step| matches!(step, Step::Forget { .. }));
    // A stock client may ask any node for the map, or any Sentinel for the replicas.
    let is_behind = |server: &Server| {
        server.known.len() + 1 < now.members.len() || now.deployment.is_cluster() && !server.sees_cluster
    };
    let behind = world.answering().find(|(_, server)| is_behind(server));
    let (reason, message) = match behind {
        _ if !now.deployment.status.formed => (reason::FORMING, "recording that the shards exist".into()),
        _ if is_removing => (reason::UPDATING, "removing nodes".into()),
        Some((id, _)) => (reason::WAITING_FOR_NODES, format!("{}: it has not heard from every node", now.name(id))),
        None => return None,
    };
    Some(Obstacle::new(reason, message))
}
