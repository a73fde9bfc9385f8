//! Whether the nodes can elect a primary: now, and after the loss of any one machine.

use std::collections::BTreeSet;

use russet_api::{FAULT_TOLERANT, Finding, TAKE_OVER};

use crate::{NodeId, Obstacle, Situation, Step, reason, report::listed};

/// The shards that hold data, and have no primary that takes writes.
fn stuck(now: &Situation) -> Vec<u16> {
    let is_served = now.world.covers_all_slots(now.shards());
    let is_stuck = |shard: &u16| now.world.primary(*shard).map_or(!is_served, |(_, primary)| primary.is_cut_off);
    now.shards().filter(is_stuck).collect()
}

/// Every node that holds data says that it hears from no more than half of the voters.
fn is_lost(now: &Situation) -> bool {
    let mut witnesses = now.world.servers().filter(|(_, server)| !server.is_empty()).peekable();
    now.deployment.status.formed && witnesses.peek().is_some() && witnesses.all(|(_, server)| !server.has_majority)
}

pub(crate) fn obstacle(now: &Situation) -> Option<Obstacle> {
    let silent = now.members.iter().filter(|id| now.world.server(**id).is_none());
    let silent = listed(silent.map(|id| now.name(*id))).filter(|_| is_lost(now))?;
    let mut message = format!("the majority is lost, so no shard can fail over; bring back {silent}");
    let has_copy = |shard: &u16| now.world.servers_of(*shard).any(|(_, server)| !server.is_empty());
    if stuck(now).iter().any(has_copy) {
        message += &format!(
            ", or if they are down and the writes that only they had may go, run: russet failover {} --force",
            now.deployment.reference()
        );
        message.extend(now.deployment.metadata.namespace.iter().map(|namespace| format!(" -n {namespace}")));
    }
    Some(Obstacle::new(reason::NO_MAJORITY, message))
}

/// For the annotation that `russet failover --force` sets.
pub(crate) fn takeovers(now: &Situation) -> Vec<Step> {
    let asked = now.deployment.annotation(TAKE_OVER);
    let Some(asked) = asked.filter(|_| asked != now.deployment.status.taken_over.as_deref()) else { return Vec::new() };
    let takeover = |shard| {
        let primary = now.world.primary(shard).map(|(id, _)| id);
        let (node, _) = now.world.servers_of(shard).find(|(id, server)| {
            let word = format!("{}@{}", now.name(*id), server.epoch);
            asked.split(',').any(|it| it == word) && !server.is_empty() && primary.is_none_or(|primary| primary == *id)
        })?;
        Some(Step::TakeOver { node })
    };
    stuck(now).into_iter().filter_map(takeover).collect()
}

/// `None` for a deployment with no replicas, and until every node has a machine.
pub(crate) fn tolerance(now: &Situation) -> Option<Finding> {
    let machine = |id: &NodeId| Some((*id, now.world.instance(*id)?.machine.as_deref()?));
    let placed: Vec<_> = now.members.iter().map(machine).collect::<Option<_>>()?;
    if now.topology.replicas == 0 {
        return None;
    }
    let weakness = |lost: &str| {
        let left: Vec<_> = placed.iter().filter(|(_, machine)| *machine != lost).map(|(id, _)| *id).collect();
        if let Some(shard) = now.shards().find(|shard| left.iter().all(|id| id.shard != *shard)) {
            return Some(("CopiesTogether", format!("the node {lost} has every copy of shard {shard}")));
        }
        let (gone, all) = (placed.len() - left.len(), placed.len());
        let message = format!("the node {lost} has {gone} of the {all} voters, so no shard could fail over without it");
        (left.len() * 2 <= all).then_some(("VotersTogether", message))
    };
    let machines: BTreeSet<_> = placed.iter().map(|(_, machine)| *machine).collect();
    Some(match machines.into_iter().find_map(weakness) {
        Some((reason, message)) => Finding::new(FAULT_TOLERANT, false, reason, message),
        None => {
            let message = "the loss of any one node leaves a majority, and a copy of each shard";
            Finding::new(FAULT_TOLERANT, true, "Spread", message)
        }
    })
}
