//! Zones, volumes and moves, as far as they go with no server that answers.

use russet_api::{FAULT_TOLERANT, PAUSED};
use russet_plan::ZONE;
use serde_json::{Value, json};

use super::{
    mock_api::MockApi,
    rig::{Rig, SHOP, assert_none, eventually, those},
};

const PODS: [&str; 3] = ["shop-0-0", "shop-0-1", "shop-sentinel-0"];

/// The pods of `shop` are on these nodes. A node's zone is the first letter of its name.
async fn placed(api: MockApi, nodes: [&str; 3]) -> Rig {
    for name in ["a1", "a2", "b1", "c1"] {
        let status = json!({"conditions": [{"type": "Ready", "status": "True"}]});
        let node = json!({"metadata": {"name": name, "labels": {ZONE: name[..1]}}, "status": status});
        api.with(|state| state.create("nodes", node)).unwrap();
    }
    let rig = Rig::on(api).await;
    rig.add(SHOP, "shop", json!({"shards": 1}));
    rig.pass(SHOP, "shop").await;
    rig.make_pod("shop-0", 0);
    rig.make_pod("shop-0", 1);
    rig.edit("statefulsets", "shop-0", json!({"status": {"replicas": 2}}));
    rig.pass(SHOP, "shop").await;
    rig.make_pod("shop-sentinel", 0);
    for (pod, node) in PODS.into_iter().zip(nodes) {
        rig.edit("pods", pod, json!({"spec": {"nodeName": node}}));
    }
    rig.pass(SHOP, "shop").await;
    rig
}

/// Gives each server's claim a volume with this spec.
fn bind(rig: &Rig, spec: Value) {
    for pod in &PODS[..2] {
        let metadata = json!({"name": format!("of-{pod}"), "annotations": {"pv.kubernetes.io/provisioned-by": "any"}});
        rig.create("persistentvolumes", json!({"metadata": metadata, "spec": spec}));
        rig.edit("persistentvolumeclaims", &format!("data-{pod}"), json!({"spec": {"volumeName": metadata["name"]}}));
    }
}

fn in_zone_a() -> Value {
    let term = json!({"matchExpressions": [{"key": ZONE, "operator": "In", "values": ["a"]}]});
    json!({"nodeAffinity": {"required": {"nodeSelectorTerms": [term]}}})
}

fn tolerance(rig: &Rig) -> String {
    let condition = rig.condition("redisclusters", "shop", FAULT_TOLERANT);
    ["status", "reason", "message"].map(|field| condition[field].as_str().unwrap()).join(": ")
}

#[tokio::test]
async fn zones_follow_the_nodes_and_cost_a_pass_no_request() {
    let rig = placed(MockApi::default(), ["a1", "b1", "c1"]).await;
    bind(&rig, in_zone_a());
    rig.pass(SHOP, "shop").await;
    assert_eq!(rig.pass(SHOP, "shop").await, ["get secrets/shop-system", "get secrets/shop-auth"]);
    assert!(tolerance(&rig).starts_with("True: Spread"), "{}", tolerance(&rig));

    rig.edit("nodes", "b1", json!({"metadata": {"labels": {ZONE: "a"}}}));
    rig.delete("nodes", "a2");
    eventually(|| rig.context.machines().all().is_some_and(|machines| machines.len() == 3)).await;
    rig.pass(SHOP, "shop").await;
    assert!(tolerance(&rig).starts_with("False: CopiesTogether: the zone a has"), "{}", tolerance(&rig));
}

#[tokio::test]
async fn an_operator_that_may_not_read_nodes_works_and_does_not_keep_asking() {
    let api = MockApi::default();
    api.forbid(&["nodes", "persistentvolumes"]);
    let rig = placed(api.clone(), ["a1", "a2", "b1"]).await;
    assert!(tolerance(&rig).starts_with("True: ZonesUnknown"), "{}", tolerance(&rig));
    bind(&rig, in_zone_a());
    rig.edit("pods", "shop-0-1", json!({"spec": {"nodeName": "a1"}}));
    rig.pass(SHOP, "shop").await;
    assert_eq!(rig.pass(SHOP, "shop").await, ["get secrets/shop-system", "get secrets/shop-auth"]);
    assert!(tolerance(&rig).ends_with("no pod is moved, as the operator cannot read Nodes"), "{}", tolerance(&rig));

    let api = MockApi::default();
    api.forbid(&["nodes"]);
    let rig = Rig::running_on(api).await;
    rig.add(SHOP, "shop", json!({"shards": 1}));
    eventually(|| rig.names("statefulsets") == ["shop-0"]).await;
    assert_eq!(those(&rig.api.take_requests(), "list nodes").len(), 1);
}

#[tokio::test]
async fn a_weak_deployment_s_volumes_are_read_once_and_decide_what_may_move() {
    let cases = [
        (json!({}), "shop-0-0 moves to the node c1 once Ready has held for a minute"),
        (in_zone_a(), "shop-0-0 cannot take its data along, and spec.spreadRepair is KeepVolumes"),
        (json!({"hostPath": {"path": "/data"}}), "shop-0-0 has a volume whose reach is not known"),
    ];
    for (volume, outlook) in cases {
        let rig = placed(MockApi::default(), ["a1", "a2", "b1"]).await;
        bind(&rig, volume);
        rig.edit("redisclusters", "shop", json!({"spec": {"spreadRepair": "KeepVolumes"}}));
        assert_eq!(those(&rig.pass(SHOP, "shop").await, "get persistentvolumes/").len(), 2);
        assert_eq!(rig.pass(SHOP, "shop").await, ["get secrets/shop-system", "get secrets/shop-auth"]);
        assert!(tolerance(&rig).ends_with(outlook), "{}", tolerance(&rig));
    }
}

#[tokio::test]
async fn a_volume_that_may_not_be_read_is_not_asked_for_again_at_once() {
    let rig = placed(MockApi::default(), ["a1", "a2", "b1"]).await;
    bind(&rig, json!({}));
    rig.api.forbid(&["persistentvolumes"]);
    assert_eq!(those(&rig.pass(SHOP, "shop").await, "get persistentvolumes/").len(), 1);
    assert_none(&rig.pass(SHOP, "shop").await, "get persistentvolumes/");
    assert!(tolerance(&rig).ends_with("has a volume whose reach is not known"), "{}", tolerance(&rig));
}

#[tokio::test]
async fn a_stored_move_adds_a_stand_in_and_steers_it_beside_the_user_s_affinity() {
    let rig = placed(MockApi::default(), ["a1", "a2", "b1"]).await;
    let own = json!({"weight": 7, "preference": {"matchExpressions": [{"key": "fast", "operator": "Exists"}]}});
    let affinity = json!({"nodeAffinity": {"preferredDuringSchedulingIgnoredDuringExecution": [own]}});
    let (uid, since) = (rig.get("pods", "shop-0-1")["metadata"]["uid"].take(), jiff::Timestamp::now());
    let moving = json!({"pod": "shop-0-1", "uid": uid, "from": "a2", "to": "c1", "dropsCopy": true, "standIn": "shop-0-2", "since": since});
    let spec = json!({"podTemplate": {"spec": {"affinity": affinity}}});
    let paused = |value| json!({"annotations": {PAUSED: value}});
    rig.edit(
        "redisclusters",
        "shop",
        json!({"metadata": paused("true"), "spec": spec, "status": {"spread": {"moving": moving}}}),
    );
    rig.pass(SHOP, "shop").await;
    assert_eq!(rig.get("statefulsets", "shop-0")["spec"]["replicas"], 2);
    assert_eq!(tolerance(&rig), "False: MovingPod: moving shop-0-1 from the node a2 to c1");

    rig.edit("redisclusters", "shop", json!({"metadata": paused("false")}));
    assert_none(&rig.pass(SHOP, "shop").await, "delete");
    let set = rig.get("statefulsets", "shop-0")["spec"].take();
    assert_eq!((&set["replicas"], rig.names("persistentvolumeclaims").len()), (&json!(3), 3));
    let toward = |weight, part: &str, key, value| json!({"weight": weight, "preference": {part: [{"key": key, "operator": "In", "values": [value]}]}});
    let preferences = json!([
        own,
        toward(100, "matchFields", "metadata.name", "a2"),
        toward(40, "matchFields", "metadata.name", "c1"),
        toward(100, "matchExpressions", ZONE, "a"),
    ]);
    let affinity = &set["template"]["spec"]["affinity"];
    assert_eq!(affinity["nodeAffinity"]["preferredDuringSchedulingIgnoredDuringExecution"], preferences);
}
