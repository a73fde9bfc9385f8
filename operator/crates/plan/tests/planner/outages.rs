use russet_api::{ACCEPT_LOSS, AVAILABLE, FOLLOWING, PROMOTE, READY, TAKE_OVER};
use russet_plan::{NodeId, Step};
use serde_json::json;

use crate::model::{BAD_SOCKET, Model, node};

const SENTINEL: &str = "RedisSentinel";

#[test]
fn a_primary_that_was_elected_while_the_operator_was_down_stays_one() {
    let mut model = Model::ready(json!({"kind": SENTINEL}));
    model.stop(node(0, 0));
    (0..3).for_each(|_| model.tick());
    assert_eq!((model.settle().reason, &model.taken[..]), (READY, &[][..]));
    assert_eq!(model.deployment.status.shards[0].primary.as_deref(), Some("shop-0-1"));
}

#[test]
fn nodes_that_return_one_by_one_are_left_as_they_are() {
    let mut model = Model::ready(json!({}));
    let order: Vec<NodeId> = [4, 1, 5, 0, 3, 2].map(|at| node(at / 2, at % 2)).into();
    order.iter().for_each(|id| model.stop(*id));
    model.held_back.extend(&order);
    for id in order {
        assert_ne!(model.settle().reason, READY);
        model.held_back.remove(&id);
    }
    assert_eq!((model.settle().reason, &model.taken[..]), (READY, &[][..]));
}

#[test]
fn a_cold_start_waits_for_the_newest_copy_until_the_loss_is_accepted() {
    let mut model = Model::ready(json!({"kind": SENTINEL}));
    model.promote(node(0, 2));
    model.pods.clear();
    model.volumes.remove(&node(0, 0));
    model.held_back.insert(node(0, 2));
    let ready = model.settle();
    assert!(ready.reason == "AwaitingData" && ready.message.starts_with("shard 0 waits for shop-0-2,"), "{ready:?}");
    model.annotate(ACCEPT_LOSS, "true");
    assert_eq!((model.settle().reason, &model.taken[..]), ("AwaitingData", &[][..]));
    model.annotate(ACCEPT_LOSS, ready.message.rsplit('=').next().unwrap());
    model.settle();
    assert_eq!(model.taken, [Step::AcceptLoss { node: node(0, 1) }]);
}

#[test]
fn a_shard_that_lost_every_volume_is_started_empty_only_if_asked_or_kept_in_memory() {
    let first_step = |model: &Model| model.plan().steps.first().cloned();
    let start = Some(Step::Bootstrap { node: node(0, 0), slots: Some("0-8191".parse().unwrap()) });
    let mut model = Model::ready(json!({"shards": 2}));
    model.volumes.clear();
    let ready = model.finding(READY);
    assert_eq!((ready.reason, first_step(&model)), ("DataLost", None));
    model.annotate(ACCEPT_LOSS, ready.message.rsplit('=').next().unwrap());
    assert_eq!(first_step(&model), start);

    let mut model = Model::ready(json!({"shards": 2, "persistence": {"enabled": false}}));
    model.volumes.retain(|id, _| id.ordinal == 1);
    assert_eq!(first_step(&model), None);
    model.volumes.clear();
    assert_eq!(first_step(&model), start);
}

#[test]
fn a_copy_that_keeps_failing_is_reported_and_guards_its_primary_from_eviction() {
    let mut model = Model::ready(json!({}));
    model.pods.get_mut(&node(1, 1)).unwrap().sync_error = Some("it fell behind".into());
    let ready = model.settle();
    assert_eq!((ready.reason, &ready.message[..]), ("SyncFailing", "shop-1-1: it fell behind"));
    assert_eq!(model.plan().fragile, [1].into());
}

#[test]
fn the_promote_annotation_acts_once() {
    let mut model = Model::ready(json!({"kind": SENTINEL}));
    model.annotate(PROMOTE, &format!("shop-0-2@{}", model.deployment.status.shards[0].epoch.unwrap()));
    assert_eq!((model.settle().reason, model.primary(0)), (READY, Some(node(0, 2))));
    model.promote(node(0, 0));
    assert_eq!((model.settle().reason, model.primary(0)), (READY, Some(node(0, 0))));
}

#[test]
fn a_cut_over_reaches_the_primary_last_and_kept_data_never_follows_again() {
    let following = json!({"kind": SENTINEL, "replicaOf": {"host": "old"}});
    let mut model = Model::ready(following.clone());
    assert!(model.finding(FOLLOWING).holds);
    model.pods.get_mut(&node(0, 2)).unwrap().is_cut_off = true;
    model.edit(json!({"kind": SENTINEL}));
    model.settle();
    assert_eq!(model.pods[&node(0, 0)].settings.get("outside-primary"), Some("old:6379"));
    model.pods.get_mut(&node(0, 2)).unwrap().is_cut_off = false;
    assert_eq!((model.settle().reason, model.restarted()), (READY, vec![]));

    model.edit(following);
    assert_eq!((model.settle().reason, model.finding(FOLLOWING).reason), (READY, "NotFollowed"));
    assert!(model.pods.values().all(|pod| pod.settings.get("outside-primary").is_none()));
}

#[test]
fn a_lost_majority_is_named_and_a_takeover_is_forced_only_when_asked() {
    let mut model = Model::ready(json!({}));
    model.lacks_majority = [0, 1, 2].into();
    for shard in 0..3 {
        model.stop(node(shard, 0));
        model.held_back.insert(node(shard, 0));
        // Each replica had all of its primary's log, and now fails to reach it.
        model.pods.get_mut(&node(shard, 1)).unwrap().sync_error = Some("timed out".into());
    }
    let ready = model.settle();
    assert_eq!((ready.reason, &model.taken[..]), ("NoMajority", &[][..]));
    assert!(ready.message.contains("bring back shop-0-0, shop-1-0, shop-2-0,"), "{ready:?}");
    assert!(ready.message.ends_with("run: russet failover rediscluster/shop --force"), "{ready:?}");

    for (scope, forced) in [("1", &[1][..]), ("shop-2-1", &[2]), ("shop-0-0", &[])] {
        model.annotate(TAKE_OVER, &format!("{scope}@token"));
        let steps: Vec<_> = forced.iter().map(|shard| Step::TakeOver { node: node(*shard, 1) }).collect();
        assert_eq!(model.plan().steps, steps);
    }
    model.annotate(TAKE_OVER, "all@token");
    model.settle();
    assert_eq!(model.taken, [0, 1, 2].map(|shard| Step::TakeOver { node: node(shard, 1) }));
    assert!(model.finding(AVAILABLE).holds);
}

#[test]
fn a_primary_that_only_the_operator_cannot_reach_gets_no_rival() {
    let mut model = Model::ready(json!({}));
    model.pods.get_mut(&node(1, 0)).unwrap().is_cut_off = true;
    model.annotate(TAKE_OVER, "all@token");
    model.settle();
    assert_eq!((model.taken, model.deployment.status.taken_over.unwrap().pods), (vec![], vec![]));
}

#[test]
fn in_a_large_cluster_the_shards_that_have_lost_their_majority_are_named() {
    let mut model = Model::ready(json!({"shards": 26}));
    model.lacks_majority = [7].into();
    model.stop(node(7, 0));
    model.held_back.insert(node(7, 0));
    let ready = model.settle();
    assert_eq!(ready.reason, "NoMajority");
    assert!(ready.message.contains("so shard 7 cannot fail over; bring back shop-7-0,"), "{ready:?}");
}

#[test]
fn a_primary_with_too_few_voters_is_not_available_until_it_is_forced_and_that_acts_once() {
    let mut model = Model::ready(json!({"kind": SENTINEL}));
    model.lacks_majority = [0].into();
    model.pods.iter_mut().for_each(|(id, pod)| pod.is_cut_off = *id != node(0, 0));
    assert_eq!([model.settle().reason, model.finding(AVAILABLE).reason], ["NoMajority"; 2]);
    model.annotate(TAKE_OVER, "all@token");
    model.settle();
    assert!(model.finding(AVAILABLE).holds);

    // The majority is lost again, with the annotation still there.
    model.taken.clear();
    assert_eq!((model.settle().reason, &model.taken[..]), ("NoMajority", &[][..]));
}

#[test]
fn a_node_starts_with_a_new_setting_only_once_a_running_one_has_taken_it() {
    let mut model = Model::ready(json!({"config": {"timeout": "60"}}));
    model.edit(json!({"config": {"timeout": "90", "hz": "20"}}));
    let starting =
        |model: &Model| ["timeout", "hz"].map(|name| model.plan().settings.server.get(name).map(String::from));
    assert_eq!(starting(&model), [Some("60".into()), None]);
    model.pass(1);
    assert_eq!(starting(&model), [Some("90".into()), Some("20".into())]);
}

#[test]
fn a_setting_that_stops_one_node_from_starting_stops_no_other() {
    let mut model = Model::ready(json!({}));
    model.edit(json!({"config": {"unixsocket": BAD_SOCKET}}));
    assert_eq!((model.settle().reason, model.restarted()), ("NodeFailing", vec![node(0, 1)]));
    model.stop(node(1, 1));
    model.settle();
    assert_eq!((model.deployment.status.nodes.as_deref(), model.restarted()), (Some("5/6"), vec![node(0, 1)]));
    model.edit(json!({}));
    assert_eq!(model.settle().reason, READY);
}

#[test]
fn a_primary_that_cannot_write_its_log_is_neither_ready_nor_available() {
    let mut model = Model::ready(json!({}));
    model.pods.get_mut(&node(1, 1)).unwrap().is_volume_full = true;
    assert_eq!([model.settle().reason, model.finding(AVAILABLE).reason], ["VolumeFailing", "Serving"]);
    model.pods.get_mut(&node(1, 0)).unwrap().is_volume_full = true;
    assert_eq!(model.finding(AVAILABLE).message, "no write can be kept on shop-1-0");
}

#[test]
fn a_silent_primary_is_named_and_not_the_replica_that_cannot_reach_it() {
    let mut model = Model::ready(json!({}));
    model.pods.get_mut(&node(1, 0)).unwrap().is_cut_off = true;
    model.pods.get_mut(&node(1, 1)).unwrap().sync_error = Some("timed out".into());
    let ready = model.settle();
    assert_eq!((ready.reason, &ready.message[..]), ("WaitingForNodes", "shop-1-0: no answer"));
}
