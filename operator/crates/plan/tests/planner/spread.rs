//! Moves of pods that restore the spread. The model refuses one that leaves too few copies, or comes amid other work.

use russet_api::{FAULT_TOLERANT, PAUSED, READY};
use russet_plan::ZONE;
use serde_json::{Value, json};

use crate::model::{Cluster, Model, OLD_IMAGE, Tie, node};

const HOUR: i64 = 60;
const NOTHING: [&str; 0] = [];

/// One shard with both copies on a1, and its witness on b1. Only the replica's move to c1 mends it.
fn piled(mut spec: Value, cluster: Cluster) -> Model {
    spec["shards"] = json!(1);
    Model::placed(spec, cluster, "a1 a1 b1")
}

fn three_zones() -> Cluster {
    Cluster::of("a1 b1 c1")
}

fn message(model: &Model) -> String {
    model.finding(FAULT_TOLERANT).message
}

fn run_until(model: &mut Model, holds: impl Fn(&Model) -> bool) {
    model.wait(1);
    for _ in 0..50 {
        model.pass(usize::MAX);
        model.tick();
        if holds(model) {
            return;
        }
    }
    panic!("it never came to hold: {}", message(model));
}

fn has_stand_in(model: &Model) -> bool {
    model.pods.contains_key(&node(0, 2))
}

#[test]
fn a_pod_whose_volume_can_follow_it_is_only_deleted() {
    let mut model = piled(json!({}), Cluster { tie: Tie::None, ..three_zones() });
    assert!(message(&model).ends_with("shop-0-1 moves to the node c1 once Ready has held for a minute"));
    assert_eq!(model.places(), "a1 a1 b1");
    model.run_for(3, 1);
    assert_eq!(model.moves_taken(), ["delete shop-0-1, to move it to the node c1"]);
    assert_eq!((model.places().as_str(), model.finding(FAULT_TOLERANT).reason), ("a1 c1 b1", "Spread"));
    assert_eq!((model.plan().steering, model.deployment.status.spread), (None, None));
}

#[test]
fn the_only_replica_gives_up_its_volume_only_once_a_stand_in_is_in_sync() {
    let mut model = piled(json!({}), three_zones());
    run_until(&mut model, has_stand_in);
    model.pods.get_mut(&node(0, 2)).unwrap().sync_error = Some("slow".into());
    model.run_for(1, 30);
    assert_eq!((model.places().as_str(), model.moves_taken()), ("a1 a1 a1 b1", vec![]));
    assert_eq!(message(&model), "moving shop-0-1 from the node a1 to c1");

    model.pods.get_mut(&node(0, 2)).unwrap().sync_error = None;
    assert_eq!(model.settle().reason, READY);
    let steps =
        ["delete shop-0-1 and its claim, to move it to the node c1", "delete the claim of the stand-in shop-0-2"];
    assert_eq!(model.moves_taken(), steps);
    assert_eq!((model.places().as_str(), model.cluster().claims.len()), ("a1 c1 b1", 2));
}

#[test]
fn a_stand_in_joins_wherever_the_shard_would_be_short_of_copies() {
    let cases = [
        (json!({"shards": 1, "persistence": {"enabled": false}}), Tie::None, "a1 a1 b1", true),
        (json!({"shards": 1, "minCopies": 2}), Tie::None, "a1 a1 b1", true),
        (json!({"shards": 1, "replicasPerShard": 2}), Tie::Machine, "b1 a1 a1", false),
    ];
    for (spec, tie, places, needs_one) in cases {
        let mut model = Model::placed(spec.clone(), Cluster { tie, ..three_zones() }, places);
        run_until(&mut model, |model| !model.moves_taken().is_empty());
        assert_eq!(model.members.len(), 3 + usize::from(needs_one), "{spec}");
        model.settle();
        assert!(model.finding(FAULT_TOLERANT).holds && model.members.len() == 3, "{spec}");
    }
}

#[test]
fn a_pile_is_undone_one_pod_at_a_time_and_those_with_no_data_go_first() {
    let mut model = Model::placed(json!({"kind": "RedisSentinel", "replicas": 1}), three_zones(), "");
    model.run_for(1, 1);
    assert_eq!(model.moves_taken(), ["delete shop-sentinel-0, to move it to the node b1"]);
    model.run_for(5, 1);
    assert_eq!(model.finding(FAULT_TOLERANT).reason, "Spread");

    let mut model = Model::placed(json!({}), three_zones(), "");
    model.run_for(8, 1);
    assert_eq!(model.finding(FAULT_TOLERANT).reason, "Spread");
    assert_eq!(model.moves_taken().iter().filter(|step| step.contains("and its claim")).count(), 4);
}

#[test]
fn a_primary_hands_over_first_and_a_zonal_volume_moves_within_its_zone() {
    let cluster = Cluster { tie: Tie::Zone, ..Cluster::of("a1 a2 b1") };
    let mut model = Model::placed(json!({"shards": 1}), cluster, "a1 b1 b1");
    model.run_for(2, 1);
    assert_eq!(model.moves_taken(), ["delete shop-sentinel-0, to move it to the node a2"]);

    let cluster = Cluster { tie: Tie::Zone, ..Cluster::of("a1 a2 b1") };
    let mut model = Model::placed(json!({}), cluster, "a1 b1 a1 b1 a1 a2");
    model.promote(node(2, 1));
    model.edit(json!({"spreadRepair": "KeepVolumes"}));
    model.run_for(3, 1);
    let steps = [
        "hand over from shop-0-0 to shop-0-1, as it is to move to the node a2",
        "delete shop-0-0, to move it to the node a2",
    ];
    assert_eq!(model.moves_taken(), steps);
}

#[test]
fn a_pod_goes_only_where_its_template_lets_it() {
    let requiring = |terms: Value| {
        let required = json!({"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": terms}});
        json!({"affinity": {"nodeAffinity": required}})
    };
    let rule = |key, operator, values: &[&str]| json!({"matchExpressions": [{"key": key, "operator": operator, "values": values}]});
    let named = |name| json!({"matchFields": [{"key": "metadata.name", "operator": "In", "values": [name]}]});
    let tolerating = |toleration: Value| json!({"tolerations": [toleration]});
    let tainted = |effect| json!({"taints": [{"key": "team", "value": "x", "effect": effect}]});
    let cases = [
        (json!({}), json!({"unschedulable": true}), false),
        (json!({}), tainted("NoSchedule"), false),
        (json!({}), tainted("PreferNoSchedule"), true),
        (tolerating(json!({"key": "team", "value": "x"})), tainted("NoSchedule"), true),
        (tolerating(json!({"key": "team", "value": "y"})), tainted("NoSchedule"), false),
        (tolerating(json!({"operator": "Exists"})), tainted("NoExecute"), true),
        (tolerating(json!({"operator": "Exists", "effect": "NoSchedule"})), tainted("NoExecute"), false),
        (tolerating(json!({"operator": "Exists", "tolerationSeconds": 9})), tainted("NoExecute"), false),
        (json!({"nodeSelector": {"cores": "8"}}), json!({}), false),
        (json!({"nodeName": "a1"}), json!({}), false),
        (requiring(json!([rule(ZONE, "In", &["a", "c"])])), json!({}), true),
        (requiring(json!([rule(ZONE, "NotIn", &["c"])])), json!({}), false),
        (requiring(json!([rule("cores", "Gt", &["2"])])), json!({}), true),
        (requiring(json!([rule("cores", "Gt", &["4"]), {}])), json!({}), false),
        (requiring(json!([rule("cores", "Lt", &["9"])])), json!({}), true),
        (requiring(json!([rule("core", "DoesNotExist", &[])])), json!({}), true),
        (requiring(json!([rule("core", "Exists", &[]), named("a1")])), json!({}), false),
        (requiring(json!([named("a1"), named("c1")])), json!({}), true),
    ];
    for (pod, node_spec, may_go) in cases {
        let mut cluster = three_zones();
        for (name, cores) in [("a1", "8"), ("b1", "8"), ("c1", "4")] {
            cluster.nodes.get_mut(name).unwrap()["metadata"]["labels"]["cores"] = json!(cores);
        }
        cluster.nodes.get_mut("c1").unwrap()["spec"] = node_spec.clone();
        let mut model = piled(json!({"podTemplate": {"spec": pod}}), cluster);
        model.run_for(3, 1);
        assert_eq!(model.places().contains("c1"), may_go, "{pod} {node_spec}: {}", message(&model));
    }
}

#[test]
fn where_no_pod_may_move_the_condition_says_why() {
    let changed = |name: &str, part: &str, value: Value| {
        let mut cluster = Cluster::of("a1 c1");
        cluster.nodes.get_mut(name).unwrap()[part] = value;
        cluster
    };
    let cases = [
        (json!({"spreadRepair": "Never"}), three_zones(), "spec.spreadRepair is Never"),
        (json!({"spreadRepair": "KeepVolumes"}), three_zones(), "spec.spreadRepair is KeepVolumes"),
        (json!({"image": OLD_IMAGE}), three_zones(), "the image cannot commit writes"),
        (json!({}), Cluster { is_hidden: true, ..three_zones() }, "the operator cannot read Nodes"),
        (json!({}), Cluster { lacks_provisioner: true, ..three_zones() }, "no provisioner would replace"),
        (json!({}), changed("c1", "status", json!({})), "no node that the pods may use now would mend that"),
        (json!({}), changed("a1", "spec", json!({"unschedulable": true})), "would not take it back"),
    ];
    for (spec, cluster, words) in cases {
        let mut model = piled(spec, cluster);
        model.run_for(2, HOUR);
        assert!(message(&model).ends_with(words), "{}", message(&model));
        assert_eq!((model.taken.len(), model.finding(READY).holds), (0, true), "{words}");
    }
}

#[test]
fn with_two_zones_copies_are_parted_and_voters_are_left_alone() {
    let mut model = Model::placed(json!({"shards": 1}), Cluster::of("a1 a2 a3 b1"), "a1 a2 a3");
    model.run_for(5, HOUR);
    assert_eq!((model.places().as_str(), model.finding(FAULT_TOLERANT).reason), ("a1 b1 a3", "TwoZones"));
}

#[test]
fn a_node_is_crowded_for_a_zone_s_sake_only_where_the_next_move_mends_that() {
    let sentinels = json!({"kind": "RedisSentinel", "replicas": 1, "sentinels": 4});
    let mut model = Model::placed(sentinels, Cluster::of("a1 a2 b1 c1"), "a1 a2 b1 b1 c1 c1");
    model.run_for(3, 1);
    assert_eq!(model.finding(FAULT_TOLERANT).reason, "Spread");

    let mut model = Model::placed(json!({}), Cluster::of("a1 a2 b1"), "a1 b1 a2 b1 a1 a2");
    model.run_for(3, HOUR);
    assert!(message(&model).starts_with("the zone a has every copy of shard 2; no pod is moved"));
    assert_eq!(model.moves_taken(), NOTHING);
}

#[test]
fn a_pod_that_is_put_back_is_tried_ever_more_rarely() {
    let cluster = Cluster { tie: Tie::None, full: ["b1".into(), "c1".into()].into(), ..three_zones() };
    let mut model = piled(json!({}), cluster);
    model.run_for(1, 1);
    let tried = "a move of shop-0-1 to the node c1 failed, as the scheduler put it on a1; \
                 the next try is at 1970-01-01T01:01:00Z";
    assert!(message(&model).ends_with(tried) && model.finding(READY).holds, "{}", message(&model));

    let mut hours = Vec::new();
    for hour in 1..=430 {
        model.taken.clear();
        model.run_for(1, HOUR);
        hours.extend((!model.moves_taken().is_empty()).then_some(hour));
    }
    assert_eq!(hours, [1, 5, 21, 85, 253, 421]);

    model.cluster().full.clear();
    model.run_for(3, 7 * 24 * HOUR);
    assert!(model.finding(FAULT_TOLERANT).holds && model.deployment.status.spread.is_none());
}

#[test]
fn after_a_failure_another_node_is_tried_and_a_blind_spell_forgets_nothing() {
    let cluster = Cluster { tie: Tie::None, full: ["c1".into()].into(), ..Cluster::of("a1 a2 b1 c1 c2") };
    let mut model = Model::placed(json!({"shards": 1}), cluster, "a1 a2 b1");
    model.run_for(1, 1);
    for is_hidden in [true, false] {
        model.cluster().is_hidden = is_hidden;
        model.run_for(1, 10);
    }
    assert_eq!((model.places().as_str(), model.moves_taken().len()), ("a1 a2 b1", 1));
    model.run_for(1, HOUR);
    assert_eq!(model.places(), "a1 c2 b1");
}

#[test]
fn a_stand_in_that_finds_no_room_ends_the_move_with_nothing_deleted() {
    let mut model = piled(json!({}), three_zones());
    model.cluster().full = ["a1", "b1", "c1"].map(String::from).into();
    model.run_for(2, 6);
    assert!(message(&model).contains("no node had room for its stand-in; the next try"), "{}", message(&model));
    assert_eq!((model.finding(READY).holds, model.pods.len()), (true, 3));
    assert_eq!(model.moves_taken(), NOTHING);
}

#[test]
fn a_pod_that_stays_pending_keeps_its_stand_in_and_no_other_moves() {
    let mut model = Model::placed(json!({}), three_zones(), "a1 a1 a1 a1 b1 c1");
    run_until(&mut model, has_stand_in);
    model.cluster().full = ["a1", "b1", "c1"].map(String::from).into();
    model.settle();
    model.run_for(5, 24 * HOUR);
    assert_eq!((model.moves_taken().len(), model.finding(FAULT_TOLERANT).reason), (1, "MovingPod"));
    assert_eq!(model.deployment.status.shards[0].replicas, ["shop-0-2"]);
    model.cluster().full.clear();
    model.run_for(4, 1);
    assert_eq!(model.finding(FAULT_TOLERANT).reason, "Spread");
}

#[test]
fn no_copy_is_dropped_that_would_leave_the_rest_on_one_node() {
    let mut model = Model::placed(json!({"shards": 1}), Cluster::of("a1 a2 b1 c1"), "a1 a2 b1");
    model.cluster().full = ["a2", "c1"].map(String::from).into();
    model.run_for(1, 1);
    assert!(message(&model).contains("the shard's other copies were too close together"), "{}", message(&model));
    assert_eq!(model.moves_taken(), ["delete the claim of the stand-in shop-0-2"]);
}

#[test]
fn nothing_moves_while_it_is_paused_or_a_copy_is_behind() {
    let mut model = piled(json!({}), three_zones());
    model.annotate(PAUSED, "true");
    model.run_for(2, HOUR);
    assert_eq!(model.deployment.status.spread, None);

    model.annotate(PAUSED, "false");
    model.pods.get_mut(&node(0, 1)).unwrap().is_left_out = true;
    model.run_for(2, HOUR);
    assert_eq!(model.deployment.status.spread, None);

    model.pods.get_mut(&node(0, 1)).unwrap().is_left_out = false;
    model.settle();
    run_until(&mut model, has_stand_in);
    model.annotate(PAUSED, "true");
    model.run_for(2, HOUR);
    assert!(has_stand_in(&model));
    assert_eq!(model.moves_taken(), NOTHING);
}

#[test]
fn an_edit_calls_a_move_off_and_a_stand_in_that_it_makes_a_replica_stays() {
    for edit in [json!({"shards": 1, "spreadRepair": "KeepVolumes"}), json!({"shards": 1, "image": "new"})] {
        let mut model = piled(json!({}), three_zones());
        run_until(&mut model, has_stand_in);
        model.edit(edit);
        assert_eq!((model.settle().reason, model.pods.len()), (READY, 3));
        assert!(model.places().starts_with("a1 a1"), "{}", model.places());
        assert_eq!((model.cluster().claims.len(), &model.deployment.status.spread), (2, &None));
    }
    let mut model = piled(json!({}), three_zones());
    run_until(&mut model, has_stand_in);
    model.edit(json!({"shards": 1, "replicasPerShard": 2}));
    assert_eq!((model.settle().reason, model.cluster().claims.len()), (READY, 3));
    assert_eq!(model.moves_taken(), NOTHING);
}

#[test]
fn an_operator_that_cannot_store_its_status_deletes_no_pod_twice() {
    let cluster = Cluster { tie: Tie::None, full: ["c1".into()].into(), ..three_zones() };
    let mut model = piled(json!({}), cluster);
    let die_after_each_pass = |model: &mut Model| {
        for _ in 0..10 {
            model.wait(1);
            model.pass(model.plan().steps.len());
            model.tick();
        }
    };
    die_after_each_pass(&mut model);
    assert_eq!(model.moves_taken(), NOTHING);
    model.pass(usize::MAX);
    die_after_each_pass(&mut model);
    assert_eq!(model.moves_taken().len(), 1);
}

#[test]
fn a_pod_whose_claim_someone_else_has_deleted_is_not_chosen() {
    let mut model = piled(json!({}), Cluster { tie: Tie::None, ..three_zones() });
    model.doomed.insert(node(0, 1));
    model.run_for(2, 1);
    assert_eq!((model.places().as_str(), model.doomed.len()), ("c1 a1 b1", 1));
}

#[test]
fn a_pod_whose_claim_is_already_deleted_follows_it_whatever_happens_next() {
    let mut model = piled(json!({}), three_zones());
    run_until(&mut model, has_stand_in);
    model.tick();
    model.doomed.insert(node(0, 1));
    model.promote(node(0, 1));
    model.edit(json!({"shards": 1, "spreadRepair": "Never"}));
    model.run_for(1, 2 * HOUR);
    assert!(model.moves_taken()[0].starts_with("hand over from shop-0-1 to shop-0-0"));
    assert_eq!((model.places().as_str(), model.doomed.len()), ("a1 c1 b1", 0));
}
