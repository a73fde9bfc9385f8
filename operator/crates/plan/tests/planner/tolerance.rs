//! What FaultTolerant says of a placement.

use russet_api::{FAULT_TOLERANT, Finding};
use russet_plan::ZONE;
use serde_json::{Value, json};

use crate::model::{Cluster, Model};

/// Of three shards with one replica each.
fn finding(cluster: Cluster, places: &str) -> Finding {
    Model::placed(json!({}), cluster, places).finding(FAULT_TOLERANT)
}

#[track_caller]
fn assert_says(finding: Finding, holds: bool, reason: &str, words: &str) {
    assert!(finding.holds == holds && finding.reason == reason && finding.message.contains(words), "{finding:?}");
}

#[test]
fn a_node_or_a_zone_whose_loss_would_stop_a_shard_is_named() {
    let cases = [
        ("a1 b1 c1 a1 b1 c1", true, "Spread", "any one node or zone"),
        ("a1 b1 a1 c1 a1 b1", false, "VotersTogether", "the node a1 has 3 of the 6 voters"),
        ("a1 a1 b1 c1 b1 c1", false, "CopiesTogether", "the node a1 has every copy of shard 0"),
        ("a1 b1 a2 c1 a1 b1", false, "VotersTogether", "the zone a has 3 of the 6 voters"),
        ("b1 c1 a1 a2 b1 c1", false, "CopiesTogether", "the zone a has every copy of shard 1"),
    ];
    for (places, holds, reason, words) in cases {
        assert_says(finding(Cluster::of("a1 a2 b1 c1"), places), holds, reason, words);
    }
}

#[test]
fn in_a_large_cluster_each_shards_own_voters_count() {
    // By their names, the shards from 5 to 9 are the five that do not vote on shard 2.
    let places = (0..30).map(|shard| match shard {
        5..=9 => "b1 c1",
        _ if shard % 2 == 0 => "a1 b1",
        _ => "a2 c1",
    });
    let places = places.collect::<Vec<_>>().join(" ");
    let mut model = Model::placed(json!({"shards": 30}), Cluster::of("a1 a2 b1 c1"), &places);
    assert_says(model.finding(FAULT_TOLERANT), false, "VotersTogether", "zone a has 25 of the 50 voters of shard 2,");
    model.run_for(3, 2);
    assert_says(model.finding(FAULT_TOLERANT), true, "Spread", "any one node or zone");
}

#[test]
fn with_too_few_zones_it_says_so_and_is_false_only_for_what_can_be_mended() {
    let one = finding(Cluster::of("a1 a2 a3"), "a1 a2 a3 a1 a2 a3");
    assert_says(one, true, "OneZone", "only the zone a, whose loss would stop writes");
    let two = |places| finding(Cluster::of("a1 a2 b1 b2"), places);
    assert_says(two("a1 b1 a2 b2 a1 b1"), true, "TwoZones", "the loss of the zone a or b would stop writes");
    assert_says(two("a1 a2 a2 b2 a1 b1"), false, "CopiesTogether", "the zone a has every copy of shard 0");
}

#[test]
fn a_zone_counts_while_it_is_down_and_not_if_the_pods_may_never_use_it() {
    let with_taint = |key: &str| {
        let mut cluster = Cluster::of("a1 a2 b1 b2 c1");
        cluster.nodes.get_mut("c1").unwrap()["spec"] = json!({"taints": [{"key": key, "effect": "NoSchedule"}]});
        finding(cluster, "a1 b1 a2 b2 a1 b1")
    };
    assert_says(with_taint("node.kubernetes.io/unreachable"), false, "VotersTogether", "no node that the pods may use");
    assert_says(with_taint("gpu"), true, "TwoZones", "only two zones");
}

#[test]
fn where_zones_are_not_known_nodes_still_count() {
    let hidden = || Cluster { is_hidden: true, ..Cluster::of("a1 a2 a3 b1") };
    assert_says(finding(hidden(), "a1 a2 a3 a1 a2 a3"), true, "ZonesUnknown", "the operator cannot read Nodes");
    assert_says(finding(hidden(), "a1 a1 a3 a2 a2 a3"), false, "CopiesTogether", "the operator cannot read Nodes");
    let mut unlabelled = Cluster::of("a1 a2 a3 b1");
    unlabelled.nodes.get_mut("a2").unwrap()["metadata"]["labels"][ZONE] = Value::from("");
    assert_says(finding(unlabelled, "a1 a2 a3 a1 a2 a3"), true, "ZonesUnknown", "not every node has one");
}

#[test]
fn a_deployment_with_no_replicas_has_no_such_condition() {
    let model = Model::placed(json!({"replicasPerShard": 0}), Cluster::of("a1 b1 c1"), "");
    assert!(model.plan().findings.iter().all(|finding| finding.kind != FAULT_TOLERANT));
}
