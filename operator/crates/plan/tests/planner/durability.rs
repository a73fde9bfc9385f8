use russet_api::{ACCEPT_LOSS, AVAILABLE, DURABLE, READY};
use russet_plan::{SENTINELS, Step};
use serde_json::json;

use crate::model::{Model, OLD_IMAGE, node};

#[test]
fn a_cluster_of_two_or_four_servers_has_a_witness() {
    let mut model = Model::ready(json!({"shards": 1}));
    for (shards, replicas, has_witness) in
        [(1, 1, true), (2, 1, true), (3, 1, false), (1, 2, false), (1, 3, true), (2, 0, false)]
    {
        model.edit(json!({"shards": shards, "replicasPerShard": replicas}));
        assert_eq!(model.settle().reason, READY);
        assert_eq!(model.members.contains(&node(SENTINELS, 0)), has_witness, "{shards} shards, {replicas} replicas");
        assert_eq!(model.deployment.status.witness.as_deref(), has_witness.then_some("shop-sentinel-0"));
        let servers = shards * (replicas + 1);
        assert_eq!(model.deployment.status.nodes, Some(format!("{servers}/{servers}")));
    }
}

#[test]
fn the_witness_is_there_whenever_only_four_servers_vote() {
    let witness = node(SENTINELS, 0);
    let mut model = Model::ready(json!({"shards": 2}));
    model.held_back.insert(node(2, 0));
    model.edit(json!({"shards": 3}));
    assert_eq!(model.settle().reason, "WaitingForNodes");
    assert!(model.pods.contains_key(&witness), "it left before the new shard had a vote");
    model.held_back.clear();
    assert_eq!((model.settle().reason, model.pods.contains_key(&witness)), (READY, false));

    model.edit(json!({"shards": 2}));
    for _ in 0..30 {
        model.pass(usize::MAX);
        model.tick();
        let voting_shards = model.primaries().iter().filter(|data| !data.slots.is_empty()).count();
        assert!(voting_shards == 3 || model.pods.contains_key(&witness));
    }
    assert_eq!((model.finding(READY).holds, model.pods.len()), (true, 5));
}

#[test]
fn servers_that_cannot_commit_get_no_witness_and_are_not_called_durable() {
    let mut model = Model::ready(json!({"shards": 1, "image": OLD_IMAGE}));
    assert_eq!((model.members.len(), model.finding(DURABLE).reason), (2, "ImageTooOld"));
    model.edit(json!({"shards": 1, "image": "new"}));
    assert_eq!(model.settle().reason, READY);
    assert_eq!((model.members.len(), model.finding(DURABLE).reason), (3, "Replicated"));
}

#[test]
fn a_replica_outside_the_set_is_not_in_sync() {
    let mut model = Model::ready(json!({"minCopies": 2}));
    assert_eq!(model.pods[&node(1, 0)].settings.get("min-copies"), Some("2"));
    model.pods.get_mut(&node(1, 1)).unwrap().is_left_out = true;
    assert_eq!(model.settle().message, "shop-1-1: it has not caught up with its primary");
    assert!(model.deployment.status.shards[1].replicas.is_empty());
    assert_eq!(model.plan().fragile, [1].into());
    assert_eq!([DURABLE, AVAILABLE].map(|kind| model.finding(kind).reason), ["SingleCopy", "TooFewCopies"]);

    model.edit(json!({}));
    model.settle();
    assert!(model.finding(AVAILABLE).holds && model.restarted().is_empty());
}

#[test]
fn a_change_of_durability_restarts_every_node() {
    let mut model = Model::ready(json!({"kind": "RedisSentinel"}));
    model.edit(json!({"kind": "RedisSentinel", "durability": "Asynchronous"}));
    assert_eq!((model.settle().reason, model.restarted().len()), (READY, 6));
    assert!(model.pods.values().all(|pod| pod.settings.get("durability") == Some("asynchronous")));
    assert!(model.plan().findings.iter().all(|finding| finding.kind != DURABLE));
}

#[test]
fn the_loss_of_the_only_copy_in_sync_waits_for_the_user() {
    let mut model = Model::ready(json!({"kind": "RedisSentinel", "replicas": 1}));
    model.pods.get_mut(&node(0, 1)).unwrap().is_left_out = true;
    model.pods.get_mut(&node(0, 0)).unwrap().knows_its_loss = true;
    model.volumes.remove(&node(0, 0));
    let ready = model.finding(READY);
    assert!(ready.reason == "DataLost" && ready.message.contains("the older data of shop-0-1"), "{ready:?}");
    assert_eq!(model.plan().steps, []);
    model.annotate(ACCEPT_LOSS, ready.message.rsplit('=').next().unwrap());
    assert_eq!(model.plan().steps, [Step::AcceptLoss { node: node(0, 0) }]);
}
