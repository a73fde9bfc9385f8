//! Passes over a deployment, with stores that have caught up.

use russet_api::{ARCHIVING, PAUSED, READY, VERIFIED};
use serde_json::json;

use super::rig::{Rig, SHOP, assert_none, those};

#[tokio::test]
async fn a_new_deployment_gets_its_objects_and_then_only_its_secrets_are_read() {
    let rig = Rig::with_shop(json!({"networkPolicy": {}})).await;
    let made: [(&str, &[&str]); 7] = [
        ("secrets", &["shop-auth", "shop-system"]),
        ("services", &["shop", "shop-nodes", "shop-sentinel-nodes"]),
        ("configmaps", &["shop-manifest"]),
        ("networkpolicies", &["shop"]),
        ("persistentvolumeclaims", &["data-shop-0-0", "data-shop-0-1"]),
        ("statefulsets", &["shop-0"]),
        ("poddisruptionbudgets", &["shop-0", "shop-sentinel"]),
    ];
    for (plural, names) in made {
        assert_eq!(rig.names(plural), names);
    }
    rig.make_pod("shop-0", 0);
    assert_eq!(those(&rig.pass(SHOP, "shop").await, "patch pods"), ["patch pods/shop-0-0"]);
    assert_eq!(rig.pass(SHOP, "shop").await, ["get secrets/shop-system", "get secrets/shop-auth"]);
    assert_eq!(rig.condition("redisclusters", "shop", READY)["status"], "False");
}

#[tokio::test]
async fn drift_is_repaired_and_an_edit_is_followed_with_no_list() {
    let rig = Rig::with_shop(json!({})).await;
    rig.delete("services", "shop");
    rig.edit("poddisruptionbudgets", "shop-0", json!({"spec": {"maxUnavailable": 9}}));
    rig.edit("redisclusters", "shop", json!({"spec": {"replicasPerShard": 3, "persistence": {"size": "9Gi"}}}));
    assert_none(&rig.pass(SHOP, "shop").await, "list");
    assert_eq!(rig.names("services"), ["shop", "shop-nodes", "shop-sentinel-nodes"]);
    assert_eq!(rig.get("poddisruptionbudgets", "shop-0")["spec"]["maxUnavailable"], 1);
    assert_eq!(rig.get("statefulsets", "shop-0")["spec"]["replicas"], 4);
    assert_eq!(rig.get("persistentvolumeclaims", "data-shop-0-0")["spec"]["resources"]["requests"]["storage"], "9Gi");
}

#[tokio::test]
async fn what_is_no_longer_wanted_goes_unless_the_deployment_is_paused() {
    let rig = Rig::with_shop(json!({"networkPolicy": {}})).await;
    let paused = |value| json!({"metadata": {"annotations": {PAUSED: value}}, "spec": {"networkPolicy": null}});
    rig.edit("redisclusters", "shop", paused("true"));
    assert_eq!(those(&rig.pass(SHOP, "shop").await, "patch"), ["patch redisclusters/shop/status"]);
    assert_eq!(rig.names("networkpolicies"), ["shop"]);
    rig.edit("redisclusters", "shop", paused("false"));
    assert_eq!(those(&rig.pass(SHOP, "shop").await, "delete"), ["delete networkpolicies/shop"]);
}

#[tokio::test]
async fn an_object_of_someone_else_s_is_left_alone() {
    let rig = Rig::new().await;
    rig.create("services", json!({"metadata": {"name": "shop"}, "spec": {"selector": {"app": "theirs"}}}));
    rig.add(SHOP, "shop", json!({}));
    for _ in 0..2 {
        assert!(!rig.pass(SHOP, "shop").await.contains(&"patch services/shop".into()));
        assert_eq!(rig.condition("redisclusters", "shop", READY)["reason"], "NameTaken");
    }
}

#[tokio::test]
async fn a_lost_password_is_not_made_again_while_servers_may_use_it() {
    let rig = Rig::with_shop(json!({})).await;
    rig.delete("secrets", "shop-auth");
    assert_none(&rig.pass(SHOP, "shop").await, "create secrets");
    assert_eq!(rig.condition("redisclusters", "shop", READY)["reason"], "SecretMissing");
}

#[tokio::test]
async fn a_trial_restore_runs_once_and_its_pod_is_read_once() {
    let rig = Rig::with_shop(json!({"backup": {"destination": "s3://b", "verifySchedule": "0 0 1 1 *"}})).await;
    rig.edit("redisclusters", "shop", json!({"metadata": {"creationTimestamp": "2020-01-01T00:00:00Z"}}));
    rig.make_true(ARCHIVING);
    assert_eq!(those(&rig.pass(SHOP, "shop").await, "create jobs").len(), 1);
    rig.end_job("shop-verify", json!({"time": "T", "keys": 3}));
    rig.make_true(ARCHIVING);
    assert_eq!(those(&rig.pass(SHOP, "shop").await, "list"), ["list pods"]);
    assert_none(&rig.pass(SHOP, "shop").await, "list");
    assert_eq!(rig.condition("redisclusters", "shop", VERIFIED)["message"], "restored 3 keys as of T");
}
