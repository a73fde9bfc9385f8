//! Whether a shard can do without one of its pods. No move may leave its data to fewer faults than it was.

use std::collections::BTreeSet;

use crate::{NodeId, members::Situation};

/// A pod that keeps its volume is away as in a rollout. One that drops its copy needs two others in sync, which are
/// as far apart as the shard's copies were.
pub(super) fn can_do_without(now: &Situation, pod: NodeId, drops_copy: bool) -> bool {
    if pod.is_sentinel() {
        return true;
    }
    let left: Vec<_> = now.members_of(pod.shard).filter(|id| *id != pod && now.is_well(*id)).collect();
    let takes_writes = left.len() >= usize::from(now.deployment.spec.min_copies.unwrap_or(1));
    if !drops_copy {
        return takes_writes;
    }
    let before: Vec<_> = now.members_of(pod.shard).filter(|id| Some(*id) != now.stand_in).collect();
    let machine = |id: NodeId| now.world.instance(id)?.machine.as_deref();
    let zone = |id: NodeId| now.world.machines.as_ref()?.get(machine(id)?)?.zone.as_deref();
    takes_writes
        && left.len() >= 2
        && (are_apart(&left, machine) || !are_apart(&before, machine))
        && (are_apart(&left, zone) || !are_apart(&before, zone))
}

fn are_apart<'a>(pods: &[NodeId], place: impl Fn(NodeId) -> Option<&'a str>) -> bool {
    pods.iter().copied().filter_map(place).collect::<BTreeSet<_>>().len() > 1
}
