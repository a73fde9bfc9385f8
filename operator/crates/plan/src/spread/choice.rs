//! Which pod should move, and where to.

use std::collections::{BTreeMap, BTreeSet};

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use russet_api::{PodMove, SpreadRepair};

use super::{
    layout::{Effect, Layout},
    safety::can_do_without,
};
use crate::{
    Machine, Machines, NodeId, Server,
    demands::Demands,
    members::{Situation, stand_in_of},
};

/// A large cluster has thousands of machines that would do equally well.
const MACHINES_PER_ZONE: usize = 8;

/// The fields are in the order by which the best is chosen.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Candidate<'a> {
    cost: Cost,
    effect: Effect,
    is_primary: bool,
    voters_there: usize,
    pod: NodeId,
    from: &'a str,
    to: &'a str,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Cost {
    HasNoData,
    KeepsVolume,
    DropsCopy,
}

/// The next move, or why there is none. After each failure it is to another machine, as the last may have been full.
pub(super) fn choose(now: &Situation, layout: &Layout, demands: &Demands, failures: u16) -> Result<PodMove, String> {
    if now.deployment.spec.spread_repair == Some(SpreadRepair::Never) {
        return Err("spec.spreadRepair is Never".into());
    }
    let machines = now.world.machines.as_deref().ok_or("the operator cannot read Nodes")?;
    // So an upgrade of the operator alone restarts no server.
    if now.world.servers().any(|(_, server)| server.durability.is_none()) {
        return Err("the image cannot commit writes".into());
    }
    let targets = targets(machines, layout, demands);
    let (mut candidates, mut hindrance) = (Vec::new(), None);
    for (pod, from) in layout.machines.pods() {
        let can_return = machines.get(from).is_some_and(|own| demands.are_met_by(own));
        let is_primary = now.world.server(pod).is_some_and(Server::is_primary);
        for to in &targets {
            let Some(effect) = layout.effect(pod, to).filter(|effect| effect.helps()) else { continue };
            let voters_there = layout.machines.voters_in(&to.name);
            match cost(now, pod, to, can_return) {
                Ok(cost) => {
                    candidates.push(Candidate { cost, effect, is_primary, voters_there, pod, from, to: &to.name })
                }
                Err(why) => _ = hindrance.get_or_insert_with(|| format!("{} {why}", now.name(pod))),
            }
        }
    }
    candidates.sort();
    let mut seen = BTreeSet::new();
    candidates.retain(|candidate| seen.insert(candidate.to));
    let chosen = candidates.iter().cycle().nth(failures.into()).and_then(|candidate| record(now, candidate));
    chosen.ok_or_else(|| hindrance.unwrap_or_else(|| "no node that the pods may use now would mend that".into()))
}

/// In each zone, the machines that would take a pod and have the fewest.
fn targets<'a>(machines: &'a Machines, layout: &Layout, demands: &Demands) -> Vec<&'a Machine> {
    let mut by_zone: BTreeMap<_, Vec<&Machine>> = BTreeMap::new();
    for machine in machines.values().filter(|machine| demands.are_met_by(machine)) {
        by_zone.entry(&machine.zone).or_default().push(machine);
    }
    for machines in by_zone.values_mut() {
        machines.sort_by_key(|machine| layout.machines.voters_in(&machine.name));
        machines.truncate(MACHINES_PER_ZONE);
    }
    by_zone.into_values().flatten().collect()
}

fn cost(now: &Situation, pod: NodeId, to: &Machine, can_return: bool) -> Result<Cost, &'static str> {
    // If the other machine turned out to be full, the pod would have nowhere to go.
    if !can_return {
        return Err("is on a node that would not take it back");
    }
    if pod.is_sentinel() {
        return Ok(Cost::HasNoData);
    }
    let spec = &now.deployment.spec;
    if spec.persistence.enabled {
        let claim = now.world.claims.get(&pod);
        if claim.is_some_and(|claim| claim.is_doomed) {
            return Err("has a claim that is being deleted");
        }
        let volume = claim.and_then(|claim| claim.volume.as_ref());
        let volume = volume.ok_or("has a volume whose reach is not known")?;
        if volume.reach.as_ref().is_none_or(|reach| to.is_selected_by(reach)) {
            return Ok(Cost::KeepsVolume);
        }
        if !volume.is_provisioned {
            return Err("is tied to a volume that no provisioner would replace");
        }
    }
    match spec.spread_repair.unwrap_or_default() {
        SpreadRepair::ReplaceVolumes => Ok(Cost::DropsCopy),
        _ => Err("cannot take its data along, and spec.spreadRepair is KeepVolumes"),
    }
}

fn record(now: &Situation, &Candidate { cost, pod, from, to, .. }: &Candidate) -> Option<PodMove> {
    let drops_copy = cost == Cost::DropsCopy;
    let needs_stand_in = !can_do_without(now, pod, drops_copy);
    Some(PodMove {
        pod: now.name(pod),
        uid: now.world.instance(pod)?.uid.clone()?,
        from: from.into(),
        to: to.into(),
        drops_copy,
        stand_in: needs_stand_in.then(|| now.name(stand_in_of(pod.shard, now.topology))),
        since: Time(now.world.time),
    })
}
