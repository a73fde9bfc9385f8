use russet_api::{MEMORY_PRESSURE, READY, RESTORED};
use russet_client::Address;
use russet_plan::{Outcome, Settings, Step};
use serde_json::{Value, json};

use crate::model::{BAD_IMAGE, Model, deployment, node};

fn restoring() -> Value {
    json!({"restoreFrom": {"source": "s3://b/p", "time": "2026-01-01T00:00:00Z"}})
}

fn moments(model: &Model) -> Vec<Option<String>> {
    let mut moments: Vec<_> = model.primaries().into_iter().map(|data| data.restored).collect();
    moments.dedup();
    moments
}

fn run_until(model: &mut Model, is_next: fn(&Step) -> bool) {
    for _ in 0..20 {
        model.tick();
        if model.plan().steps.first().is_some_and(is_next) {
            return;
        }
        model.pass(usize::MAX);
    }
    panic!("the step never came");
}

#[test]
fn a_new_cluster_splits_the_slots_as_redis_cli_does() {
    let slots: Vec<_> = Model::ready(json!({})).primaries().iter().map(|data| data.slots.to_string()).collect();
    assert_eq!(slots, ["0-5460", "5461-10922", "10923-16383"]);
}

#[test]
fn silence_never_means_that_a_node_is_first() {
    let mut model = Model::new(json!({}));
    model.pass(usize::MAX);
    model.tick();
    model.pods.get_mut(&node(2, 1)).unwrap().is_cut_off = true;
    assert_eq!(model.settle().message, "shop-2-1: no answer");
    assert_eq!(model.taken, []);
}

#[test]
fn replicas_restart_first_whatever_their_ordinals_and_primaries_hand_over() {
    let mut model = Model::ready(json!({"shards": 2}));
    model.promote(node(1, 1));
    model.edit(json!({"shards": 2, "image": "new"}));
    assert_eq!(model.settle().reason, READY);
    assert_eq!(model.restarted(), [node(0, 1), node(1, 0), node(russet_plan::SENTINELS, 0), node(0, 0), node(1, 1)]);
    assert_eq!([model.primary(0), model.primary(1)], [Some(node(0, 1)), Some(node(1, 0))]);
}

#[test]
fn a_rollout_is_the_same_with_the_operator_killed_after_each_step_and_a_deleted_pod_seen_as_ready() {
    let spec = |image| json!({"kind": "RedisSentinel", "image": image, "persistence": {"enabled": false}});
    let mut model = Model::ready(spec("old"));
    model.edit(spec("new"));
    for _ in 0..30 {
        let (before, plan) = (model.world(), model.plan());
        model.pass(1);
        let again = russet_plan::plan(&model.deployment, &before, &|id| Address::new(id.to_string(), 6379)).unwrap();
        assert_eq!(again.steps, plan.steps, "a stale view chose another pod");
        model.volumes.retain(|id, _| model.pods.contains_key(id));
        model.tick();
    }
    assert_eq!(model.settle().reason, READY);
    assert_eq!((model.restarted().len(), model.restarted().pop()), (6, Some(node(0, 0))));
}

#[test]
fn a_bad_image_stops_at_one_replica_and_reverting_replaces_it() {
    let mut model = Model::ready(json!({}));
    model.edit(json!({"image": BAD_IMAGE}));
    assert_eq!(model.settle().message, "shop-0-1: ErrImagePull");
    model.edit(json!({}));
    assert_eq!(model.settle().reason, READY);
    assert_eq!(model.restarted(), [node(0, 1); 2]);
}

#[test]
fn a_node_that_cannot_be_observed_is_left_alone_and_holds_the_rollout() {
    let mut model = Model::ready(json!({}));
    model.pods.get_mut(&node(1, 1)).unwrap().is_cut_off = true;
    model.edit(json!({"image": "new"}));
    assert_eq!(model.settle().reason, "WaitingForNodes");
    assert_eq!(model.taken, []);
}

#[test]
fn settings_change_live_unless_only_a_new_process_can_take_them() {
    let cases = [
        (json!({"config": {"hz": "20"}, "memory": {"policy": "allkeys-lfu"}}), 0),
        (json!({"config": {"hz": "5", "databases": "4"}}), 6),
        (json!({}), 6),
    ];
    for (edit, restarts) in cases {
        let mut model = Model::ready(json!({"config": {"hz": "5"}}));
        model.edit(edit.clone());
        assert_eq!((model.settle().reason, model.restarted().len()), (READY, restarts), "{edit}");
        assert!(model.pods.values().all(|pod| pod.settings == model.plan().settings.server));
    }
}

#[test]
fn a_value_stays_one_word_of_the_config_file() {
    let settings = Model::new(json!({"config": {"pidfile": "a\"\nport 1"}})).plan().settings.server;
    assert!(!settings.to_string().contains("\nport"));
    assert_eq!(Settings::parse(&settings.to_string()), settings);
}

#[test]
fn data_may_fill_four_fifths_of_the_limit() {
    let max_memory = |limit: &str| {
        let plan = Model::new(json!({"resources": {"limits": {"memory": limit}}})).plan();
        plan.settings.server.get("maxmemory").unwrap().parse::<u64>().unwrap() >> 20
    };
    assert_eq!(["10000Mi", "100Mi"].map(max_memory), [8000, 58]);
    let too_much = deployment(json!({"resources": {"limits": {"memory": "1000Mi"}}, "memory": {"max": "900Mi"}}));
    assert_eq!(
        russet_plan::check(&too_much, None).unwrap_err().to_string(),
        "spec.memory.max: a limit of 1000Mi, less 100Mi of backlog and 100Mi of buffers, leaves 800Mi for data"
    );
}

#[test]
fn a_limit_that_the_data_would_not_fit_is_held_with_the_numbers() {
    let mut model = Model::ready(json!({"memory": {"max": "100Mi"}}));
    model.weights.fill((285 << 20) / 16384);
    assert!(model.finding(MEMORY_PRESSURE).holds);
    model.edit(json!({"memory": {"max": "50Mi"}}));
    model.pods.remove(&node(0, 1));
    assert_eq!(model.settle().message, "shop-1-1 uses 95Mi, and the new maxmemory would be 50Mi");
    assert!(model.pods.values().all(|pod| pod.settings.get("maxmemory") == Some("104857600")));
    model.edit(json!({"memory": {"max": "50Mi", "policy": "allkeys-lru"}}));
    assert_eq!(model.settle().reason, READY);
}

#[test]
fn every_shard_restores_one_moment_though_the_operator_dies_and_the_spec_changes() {
    let mut model = Model::new(restoring());
    run_until(&mut model, |step| matches!(step, Step::Bootstrap { .. }));
    model.pass(1);
    model.pods.remove(&node(2, 0));
    model.edit(json!({}));
    assert_eq!(model.settle().reason, READY);
    assert!(matches!(moments(&model)[..], [Some(_)]));
    assert!(model.finding(RESTORED).holds && model.job.is_none());
}

#[test]
fn the_latest_is_pinned_to_a_history_and_not_cut_at_a_time() {
    let model = Model::ready(json!({"restoreFrom": {"source": "s3://b/p"}}));
    let restore = model.deployment.status.restore.clone().unwrap();
    assert_eq!((restore.pinned.time, restore.pinned.deployment_id), (None, Some("old".into())));
    assert_eq!(moments(&model), [restore.time]);
}

#[test]
fn a_restore_never_runs_over_kept_data() {
    let mut model = Model::ready(json!({}));
    model.deployment = deployment(restoring());
    assert_eq!(model.settle().reason, READY);
    assert_eq!((model.finding(RESTORED).reason, &model.taken[..]), ("RestoreSkipped", &[][..]));
}

#[test]
fn a_failed_restore_serves_nothing_until_it_is_mended() {
    let mut model = Model::new(restoring());
    run_until(&mut model, |step| matches!(step, Step::StartJob { .. }));
    model.pass(usize::MAX);
    model.job.as_mut().unwrap().0.outcome = Outcome::Failed("no such time".into());
    assert_eq!((model.settle().message.as_str(), model.volumes.len()), ("no such time", 0));
    model.edit(json!({"restoreFrom": {"source": "s3://b/p", "time": "2026-12-25T10:15:30Z"}}));
    assert_eq!(model.settle().reason, READY);
    assert_eq!(moments(&model), [Some("2026-12-25T10:15:30Z".into())]);
}

#[test]
fn a_restore_that_is_called_off_leaves_no_data_behind() {
    let mut model = Model::new(restoring());
    run_until(&mut model, |step| matches!(step, Step::Bootstrap { .. }));
    model.edit(json!({}));
    assert_eq!((model.settle().reason, moments(&model)), (READY, vec![None]));
    assert_eq!(model.volumes.values().filter(|data| !data.is_primary).count(), 3);
}
