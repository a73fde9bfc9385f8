//! Which nodes exist.

use russet_api::Deployment;
use russet_client::{Address, NodeState};

use crate::{NodeId, Step, World};

/// The spec's nodes, and each spare one until a primary that stays is seen to hold its shard.
pub(crate) fn members(deployment: &Deployment, world: &World) -> Vec<NodeId> {
    let stays = |id: NodeId| id.ordinal <= deployment.topology.replicas;
    // A shard that has never had a primary must not wait for one: its spare pods may be what holds it up.
    let is_empty = |shard| {
        let first = world.server(NodeId { shard, ordinal: 0 });
        !deployment.status.formed && first.is_some_and(|server| server.state == NodeState::Fenced)
    };
    let is_covered = |shard| world.primary(shard).is_some_and(|(primary, _)| stays(primary)) || is_empty(shard);
    let spare = world.nodes.keys().copied().filter(|id| !stays(*id) && !is_covered(id.shard));
    let mut members: Vec<_> = NodeId::all(deployment.topology).chain(spare).collect();
    members.sort();
    members
}

/// A removed replica is forgotten once it is gone, as until then it would introduce itself again.
pub(crate) fn forget_strangers(world: &World, peers: &[Address]) -> Vec<Step> {
    if world.nodes.len() != peers.len() {
        return Vec::new();
    }
    let mut steps = Vec::new();
    for (node, server) in world.servers() {
        let gone = server.known_nodes().iter().filter(|known| !known.is_myself() && !known.connected);
        let strangers = gone.filter(|known| known.slots.is_empty() && !peers.contains(&known.address()));
        steps.extend(strangers.map(|known| Step::Forget { node, stranger: known.id.clone() }));
    }
    steps
}
