//! Passes over a deployment, with stores that are behind.

use russet_api::{PAUSED, READY};
use serde_json::json;

use super::rig::{Rig, SHOP, assert_none, those};

#[tokio::test]
async fn a_pod_is_restarted_once() {
    let rig = Rig::with_shop(json!({})).await;
    rig.make_pod("shop-0", 0);
    rig.edit("redisclusters", "shop", json!({"spec": {"image": "russet:2"}}));
    // It waits until the StatefulSet has seen the new template.
    assert_none(&rig.pass(SHOP, "shop").await, "delete");
    rig.catch_up().await;
    rig.api.hold_watches(&["pods"]);
    rig.make_pod("shop-0", 1);
    assert_eq!(those(&rig.pass(SHOP, "shop").await, "delete"), ["delete pods/shop-0-0"]);
    rig.make_pod("shop-0", 0);
    assert_none(&rig.pass(SHOP, "shop").await, "delete");
}

#[tokio::test]
async fn a_node_that_the_stores_do_not_know_of_is_not_removed() {
    let rig = Rig::with_shop(json!({"persistence": {"enabled": false}})).await;
    rig.catch_up().await;
    rig.api.hold_watches(&["statefulsets"]);
    for replicas in [2, 1] {
        rig.edit("redisclusters", "shop", json!({"spec": {"replicasPerShard": replicas}}));
        rig.pass(SHOP, "shop").await;
        // No server answers, so the third may be the primary.
        assert_eq!(rig.get("statefulsets", "shop-0")["spec"]["replicas"], 3);
    }
}

#[tokio::test]
async fn nothing_is_made_for_a_deployment_that_was_deleted_or_paused() {
    for is_deleted in [true, false] {
        let rig = Rig::with_shop(json!({})).await;
        rig.catch_up().await;
        rig.api.hold_watches(&["redisclusters"]);
        if is_deleted {
            rig.delete("redisclusters", "shop");
        } else {
            rig.edit("redisclusters", "shop", json!({"metadata": {"annotations": {PAUSED: "true"}}}));
        }
        rig.delete("persistentvolumeclaims", "data-shop-0-0");
        rig.pass(SHOP, "shop").await;
        assert_eq!(rig.names("persistentvolumeclaims"), ["data-shop-0-1"]);
    }
}

#[tokio::test]
async fn a_deployment_takes_its_identity_from_claims_that_the_store_lacks() {
    let rig = Rig::new().await;
    rig.api.hold_watches(&["persistentvolumeclaims"]);
    let labels =
        json!({"russet.dev/kind": "RedisCluster", "russet.dev/name": "shop", "russet.dev/deployment-id": "kept"});
    rig.create("persistentvolumeclaims", json!({"metadata": {"name": "data-shop-0-0", "labels": labels}}));
    for secret in ["shop-system", "shop-auth"] {
        rig.create("secrets", json!({"metadata": {"name": secret}, "stringData": {"password": "p"}}));
    }
    rig.add(SHOP, "shop", json!({}));
    rig.edit("redisclusters", "shop", json!({"metadata": {"annotations": {PAUSED: "true"}}}));
    rig.pass(SHOP, "shop").await;
    assert_eq!(rig.get("redisclusters", "shop")["status"]["deploymentId"], "kept");
}

#[tokio::test]
async fn a_refused_edit_leaves_the_last_good_spec_in_force_and_not_the_one_before() {
    let rig = Rig::with_shop(json!({})).await;
    rig.catch_up().await;
    rig.api.hold_watches(&["configmaps"]);
    for spec in [json!({"networkPolicy": {}}), json!({"config": {"timeuot": "9"}})] {
        rig.edit("redisclusters", "shop", json!({"spec": spec}));
        rig.pass(SHOP, "shop").await;
        assert_eq!(rig.names("networkpolicies"), ["shop"]);
    }
    assert_eq!(rig.condition("redisclusters", "shop", READY)["reason"], "InvalidSpec");
}

#[tokio::test]
async fn ready_changes_only_for_what_is_read_live() {
    let rig = Rig::with_shop(json!({})).await;
    rig.make_true(READY);
    assert_eq!(those(&rig.pass(SHOP, "shop").await, "list pods").len(), 1);
    assert_eq!(rig.condition("redisclusters", "shop", READY)["status"], "False");
    assert_none(&rig.pass(SHOP, "shop").await, "list");
}
