//! Where a deployment's pods go: evenly over nodes and zones, with the copies of a shard apart.
//!
//! Every rule is a preference. A volume ties its pod to a node or a zone, where a requirement could keep it from
//! ever starting again.

use k8s_openapi::jiff::Timestamp;
use kube::api::DynamicObject;
use russet_api::Deployment;
use serde_json::{Value, json};

use super::labels;

const DOMAINS: [&str; 2] = ["kubernetes.io/hostname", "topology.kubernetes.io/zone"];
const SHARD_WEIGHT: u8 = 100;
const VOTER_WEIGHT: u8 = 50;

/// So many of the last new StatefulSets are enough to even out the rest.
const IN_TURN: usize = 6;
/// One whose pods are refused, as by a quota, holds up the next no longer than this.
const TURN_SECONDS: i64 = 10;

/// Servers and Sentinels, and no Job.
fn voters(deployment: &Deployment) -> Value {
    json!({
        "matchLabels": labels::identifying(&deployment.reference()),
        "matchExpressions": [{"key": labels::SHARD, "operator": "Exists"}],
    })
}

pub(super) fn affinity(deployment: &Deployment, shard: u16) -> Value {
    let own = json!({"matchLabels": labels::shard(&deployment.reference(), shard)});
    let apart = |selector: &Value, weight: u8| {
        DOMAINS.map(|key| json!({"weight": weight, "podAffinityTerm": {"topologyKey": key, "labelSelector": selector}}))
    };
    let terms = [apart(&own, SHARD_WEIGHT), apart(&voters(deployment), VOTER_WEIGHT)].concat();
    json!({"podAntiAffinity": {"preferredDuringSchedulingIgnoredDuringExecution": terms}})
}

/// The scheduler scores these apart from affinity, and it takes both to outweigh its liking for an idle node.
///
/// A user's own take their place, as a merge would narrow the user's selectors.
pub(super) fn spread(deployment: &Deployment) -> Value {
    let own = deployment.spec.pod_template.as_ref().and_then(|it| it.pointer("/spec/topologySpreadConstraints"));
    let even = |key| json!({"topologyKey": key, "maxSkew": 1, "whenUnsatisfiable": "ScheduleAnyway", "labelSelector": voters(deployment)});
    if own.is_some() { Value::Null } else { json!(DOMAINS.map(even)) }
}

/// Of the StatefulSets that are wanted, those to apply in this pass.
///
/// The scheduler places one pod at a time, and looks no further. If shards' pods came mixed, the last could find its
/// twin on the only node that has room in the count. So a new shard waits until those before it have their pods.
pub fn due_now(mut wanted: Vec<Value>, live: &[DynamicObject], now: Timestamp) -> Vec<Value> {
    let exists = |set: &Value| live.iter().any(|it| it.metadata.name.as_deref() == set["metadata"]["name"].as_str());
    let is_filling = |set: &DynamicObject| {
        let age = set.metadata.creation_timestamp.as_ref().map(|created| now.duration_since(created.0).as_secs());
        set.data["status"]["replicas"].as_u64() < set.data["spec"]["replicas"].as_u64() && age < Some(TURN_SECONDS)
    };
    let missing = wanted.iter().filter(|set| !exists(set)).count();
    let mut turns = if live.iter().any(is_filling) { 0..0 } else { 0..missing.saturating_sub(IN_TURN).max(1) };
    wanted.retain(|set| exists(set) || turns.next().is_some());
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
        assert_eq!([due(3, &[0], TURN_SECONDS), due(500, &[], 0)], [2, 500 - IN_TURN]);
    }
}
