//! Whether a cluster has a witness. It follows the servers that vote now, which are those of the shards with slots.

use russet_api::{Deployment, Topology, needs_witness};

use crate::{NodeId, World};

/// `topology` is what the cluster is heading for.
pub(crate) fn is_due(deployment: &Deployment, world: &World, topology: Topology) -> bool {
    let has_one = world.nodes.keys().any(|id| id.is_sentinel());
    let all_have_answered = world.nodes.keys().all(|id| world.server(*id).is_some());
    // A server that predates committed writes would count no witness, and show it to clients as a primary.
    let is_understood = (!deployment.status.formed || has_one || all_have_answered)
        && world.servers().all(|(_, server)| server.durability.is_some());
    // Once a scale-in has begun, the witness of the smaller cluster comes early, to be there when the last slot moves.
    let has_begun = deployment.status.rebalance.is_some_and(|progress| progress.slots_moved > 0);
    let will_be_needed = needs_witness(topology.servers(), topology.replicas) && (has_one || has_begun);
    is_understood && (will_be_needed || needs_witness(voting_servers(deployment, world, topology), topology.replicas))
}

/// The status remembers the slots of a shard whose primary is down.
fn voting_servers(deployment: &Deployment, world: &World, topology: Topology) -> usize {
    let with_slots = deployment.status.shards.iter().filter(|shard| shard.slots.is_some());
    let servers_of = |shard: u16| match shard < topology.shards {
        true => usize::from(topology.replicas) + 1,
        false => world.nodes.range(NodeId::in_shard(shard)).count(),
    };
    let servers = with_slots.filter_map(|shard| shard.name.parse().ok()).map(servers_of).sum();
    if deployment.status.formed && servers > 0 { servers } else { topology.servers() }
}
