//! The watches and the scheduler together.

use std::time::Duration;

use futures::StreamExt;
use russet_api::Kind;
use serde_json::json;
use tokio::time::timeout;

use super::{
    mock_api::MockApi,
    mock_state::NAMESPACE,
    rig::{Rig, SHOP, eventually},
};
use crate::kubernetes::cache::{Subject, Watched, Watches};

#[tokio::test]
async fn a_resource_that_does_not_parse_holds_up_no_other() {
    let rig = Rig::running().await;
    rig.add(SHOP, "broken", json!({"shards": "many"}));
    rig.add(SHOP, "shop", json!({"shards": 1}));
    rig.add(Subject::Deployment(Kind::RedisStandalone), "cache", json!({}));
    eventually(|| rig.names("statefulsets") == ["cache-0", "shop-0"]).await;
}

#[tokio::test]
async fn a_change_of_an_object_asks_for_a_pass_over_its_resource() {
    let api = MockApi::default();
    let (watches, _stores) = Watches::new(&api.client(), Some(NAMESPACE));
    let (watching, queues) = watches.start();
    tokio::spawn(watching);
    let labels = json!({"russet.dev/kind": "RedisCluster", "russet.dev/name": "shop"});
    api.with(|state| state.create("services", json!({"metadata": {"name": "any", "labels": labels}}))).unwrap();
    let mut requests = queues.into_iter().find(|queue| queue.subject == SHOP).unwrap().requests;
    let mut next = async || timeout(Duration::from_secs(30), requests.next()).await.unwrap().unwrap().name;
    assert_eq!(next().await, "shop");
    api.with(|state| state.delete("services", "any", &json!({}))).unwrap();
    assert_eq!(next().await, "shop");
}

#[tokio::test]
async fn only_objects_with_russet_s_labels_are_kept() {
    let rig = Rig::new().await;
    rig.create("pods", json!({"metadata": {"name": "theirs"}}));
    rig.create("pods", json!({"metadata": {"name": "ours", "labels": {"russet.dev/kind": "RedisCluster"}}}));
    rig.catch_up().await;
    let is_kept = |name| rig.controller.stores().get(Watched::Pod, NAMESPACE, name).is_some();
    assert_eq!([is_kept("theirs"), is_kept("ours")], [false, true]);
}

#[tokio::test]
async fn while_a_watch_fails_passes_read_the_api_server() {
    let rig = Rig::with_shop(json!({})).await;
    rig.catch_up().await;
    rig.api.break_watches(&["services"]);
    eventually(|| !rig.controller.stores().are_synced()).await;
    rig.delete("services", "shop");
    rig.controller.pass(SHOP, NAMESPACE, "shop").await.unwrap();
    assert_eq!(rig.names("services"), ["shop", "shop-nodes", "shop-sentinel-nodes"]);

    rig.api.break_watches(&[]);
    eventually(|| rig.controller.stores().are_synced()).await;
    rig.catch_up().await;
}
