//! Where a deployment's pods go, so that the loss of one node or zone leaves a majority and a copy of each shard.
//!
//! The *core* is the first three shards, and the Sentinels. Once that is even over three places, each place lacks a
//! shard or has a third of the voters. So for later shards it is enough that their own copies are apart.
//!
//! Every rule is a preference. A volume ties its pod to a node or a zone, where a requirement could keep it from
//! ever starting again.

use k8s_openapi::jiff::Timestamp;
use kube::api::DynamicObject;
use russet_api::Deployment;
use russet_plan::{SENTINELS, group_name};
use serde_json::{Value, json};

use super::labels;

const DOMAINS: [&str; 2] = ["kubernetes.io/hostname", "topology.kubernetes.io/zone"];
const CORE: [u16; 4] = [0, 1, 2, SENTINELS];

const TWIN_WEIGHT: u8 = 100;
/// The scheduler scales scores between the best node and the worst, so a lower one would lose to an idle node.
const CORE_WEIGHT: u8 = 95;
/// So low that a new, empty node does not draw both copies of a shard.
const LATER_WEIGHT: u8 = 2;

/// The StatefulSets of the core come first, and are at most this many.
const IN_TURN: usize = 3;
/// One whose pods are refused, as by a quota, holds up the next no longer than this.
const TURN_SECONDS: i64 = 10;

/// The pods that this shard's should be spread among. A Job's has no shard.
fn peers(deployment: &Deployment, shard: u16) -> Value {
    let shards = match CORE.contains(&shard) {
        true => json!({"key": labels::SHARD, "operator": "In", "values": CORE.map(group_name)}),
        false => json!({"key": labels::SHARD, "operator": "Exists"}),
    };
    json!({"matchLabels": labels::identifying(&deployment.reference()), "matchExpressions": [shards]})
}

pub(super) fn affinity(deployment: &Deployment, shard: u16) -> Value {
    let twins = json!({"matchLabels": labels::shard(&deployment.reference(), shard)});
    let apart = |selector: &Value, weight: u8| {
        DOMAINS.map(|key| json!({"weight": weight, "podAffinityTerm": {"topologyKey": key, "labelSelector": selector}}))
    };
    let weight = if CORE.contains(&shard) { CORE_WEIGHT } else { LATER_WEIGHT };
    let terms = [apart(&twins, TWIN_WEIGHT), apart(&peers(deployment, shard), weight)].concat();
    json!({"podAntiAffinity": {"preferredDuringSchedulingIgnoredDuringExecution": terms}})
}

/// Where nodes have zones, the scheduler scores these beside affinity, which doubles the pull toward an even core.
///
/// A user's own take their place, as a merge would narrow the user's selectors.
pub(super) fn spread(deployment: &Deployment, shard: u16) -> Value {
    let own = deployment.spec.pod_template.as_ref().and_then(|it| it.pointer("/spec/topologySpreadConstraints"));
    if own.is_some() || !CORE.contains(&shard) {
        return Value::Null;
    }
    let selector = peers(deployment, shard);
    let even = |key| json!({"topologyKey": key, "maxSkew": 1, "whenUnsatisfiable": "ScheduleAnyway", "labelSelector": selector});
    json!(DOMAINS.map(even))
}

/// Of the StatefulSets that are wanted, those to apply in this pass.
///
/// The scheduler places one pod at a time, and looks no further. If the core's pods came mixed, the last could find
/// its twin on the only node that lacks a pod. So a new shard waits until those before it have their pods.
pub fn due_now(mut wanted: Vec<Value>, live: &[DynamicObject], now: Timestamp) -> Vec<Value> {
    let find = |set: &Value| live.iter().find(|it| it.metadata.name.as_deref() == set["metadata"]["name"].as_str());
    let is_filling = |set: &DynamicObject| {
        let age = set.metadata.creation_timestamp.as_ref().map(|created| now.duration_since(created.0).as_secs());
        set.data["status"]["replicas"].as_u64() < set.data["spec"]["replicas"].as_u64() && age < Some(TURN_SECONDS)
    };
    if let Some(turn) = wanted.iter().take(IN_TURN).position(|set| find(set).is_none_or(is_filling)) {
        let later = wanted.split_off(turn + 1);
        wanted.extend(later.into_iter().filter(|set| find(set).is_some()));
    }
    wanted
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_new_shard_waits_until_the_one_before_it_has_its_pods() {
        let set = |shard: usize, pods: u8| {
            let metadata = json!({"name": format!("shop-{shard}"), "creationTimestamp": Timestamp::UNIX_EPOCH});
            json!({"metadata": metadata, "spec": {"replicas": 2}, "status": {"replicas": pods}})
        };
        let due = |wanted: usize, live: &[u8], second| {
            let live: Vec<_> =
                (0..).zip(live).map(|(at, pods)| serde_json::from_value(set(at, *pods)).unwrap()).collect();
            due_now((0..wanted).map(|at| set(at, 0)).collect(), &live, Timestamp::from_second(second).unwrap()).len()
        };
        assert_eq!([due(3, &[], 0), due(3, &[1], 0), due(3, &[2], 0), due(3, &[2, 2, 2], 0)], [1, 1, 2, 3]);
        assert_eq!([due(3, &[0], TURN_SECONDS), due(500, &[2, 2, 1], 0), due(500, &[2, 2, 2], 0)], [2, 3, 500]);
    }
}
