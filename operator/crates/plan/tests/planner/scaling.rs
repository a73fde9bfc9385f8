use std::time::Duration;

use russet_api::{READY, RebalanceProgress};
use russet_plan::{Action, Agent, Node, Plan, Step, preview};
use serde_json::json;

use crate::model::{Model, deployment, node};

fn counts(model: &Model) -> Vec<usize> {
    model.primaries().iter().map(|data| data.slots.len()).collect()
}

#[test]
fn three_shards_go_to_five_and_back_with_the_fewest_moves_and_show_progress() {
    let mut model = Model::ready(json!({}));
    model.edit(json!({"shards": 5}));
    while model.slots_moved() <= 2048 {
        model.tick();
        model.pass(usize::MAX);
    }
    assert_eq!(model.deployment.status.rebalance, Some(RebalanceProgress { slots_moved: 2048, slots_left: 4505 }));
    assert_eq!((model.settle().reason, model.slots_moved()), (READY, 6553));
    assert_eq!((counts(&model), model.deployment.status.scale), (vec![3277, 3277, 3277, 3277, 3276], 5));
    model.edit(json!({}));
    assert_eq!((model.settle().reason, model.slots_moved(), model.pods.len()), (READY, 2 * 6553, 6));
    assert_eq!((model.restarted(), model.deployment.status.rebalance), (vec![], None));
}

#[test]
fn a_new_shard_gets_slots_once_its_agent_has_begun_or_has_had_its_time() {
    let mut model = Model::ready(json!({}));
    model.edit(json!({"shards": 4}));
    let moves = |plan: Plan| plan.steps.iter().any(|step| matches!(step, Step::Move { .. }));
    while !moves(model.plan()) {
        model.pass(usize::MAX);
        model.tick();
    }
    let begun = Agent { lag: Some(Duration::ZERO), ..Agent::default() };
    let cases = [
        (Ok(Agent::default()), 5, false),
        (Err("down".into()), 5, false),
        (Ok(begun), 5, true),
        (Err("down".into()), 25, true),
    ];
    for (agent, uptime, may_move) in cases {
        let mut world = model.world();
        for node in world.nodes.values_mut() {
            let Node::Present(instance) = node else { continue };
            instance.agents = vec![agent.clone()];
            instance.server.iter_mut().for_each(|server| server.uptime = Duration::from_secs(uptime));
        }
        assert_eq!(moves(model.plan_in(&world)), may_move, "{agent:?} after {uptime} s");
    }
}

#[test]
fn a_shard_returns_to_its_kept_volumes_with_no_old_slot() {
    let mut model = Model::ready(json!({"shards": 4}));
    model.promote(node(3, 1));
    model.edit(json!({"shards": 3}));
    assert_eq!(model.settle().reason, READY);
    model.edit(json!({"shards": 4, "replicasPerShard": 0}));
    assert_eq!((model.settle().reason, counts(&model)), (READY, vec![4096; 4]));
}

#[test]
fn a_scale_in_that_would_not_fit_is_held_with_the_numbers_before_a_slot_moves() {
    let spec = |shards: u16| json!({"shards": shards, "memory": {"max": "100Mi"}});
    let mut model = Model::ready(spec(6));
    model.weights.fill((240 << 20) / 16384);
    model.edit(spec(3));
    assert_eq!(model.settle().reason, READY);
    model.taken.clear();
    model.edit(spec(2));
    let ready = model.settle();
    assert_eq!(ready.message, "with 2 shards, shard 1 would hold about 120Mi, and maxmemory is 100Mi");
    assert_eq!((ready.reason, &model.taken[..], model.pods.len()), ("DataWouldNotFit", &[][..], 6));
    model.edit(json!({"shards": 2, "memory": {"max": "130Mi"}}));
    assert_eq!((model.settle().reason, model.pods.len()), (READY, 5));
}

#[test]
fn more_shards_make_room_for_a_lower_limit_in_one_edit() {
    let mut model = Model::ready(json!({"shards": 1, "memory": {"max": "100Mi"}}));
    model.weights.fill((80 << 20) / 16384);
    model.edit(json!({"shards": 2, "memory": {"max": "50Mi"}}));
    assert_eq!(model.settle().reason, READY);
    let mut servers = model.pods.iter().filter(|(id, _)| !id.is_sentinel());
    assert!(servers.all(|(_, pod)| pod.settings.get("maxmemory") == Some("52428800")));
}

#[test]
fn balancing_by_memory_evens_out_bytes_and_rests_despite_a_huge_slot() {
    let mut model = Model::ready(json!({"balance": "Memory"}));
    model.weights.iter_mut().enumerate().for_each(|(slot, bytes)| *bytes = if slot < 3000 { 300_000 } else { 10_000 });
    assert_eq!(model.settle().reason, READY);
    let loads: Vec<_> = model.primaries().iter().map(|data| model.bytes_in(&data.slots)).collect();
    assert!(loads.iter().all(|load| load.abs_diff(344_613_333) < 10_000_000), "{loads:?}");

    model.taken.clear();
    model.weights[..3000].fill(315_000);
    assert_eq!((model.settle().reason, model.slots_moved()), (READY, 0));
    model.weights[7] = 5 << 30;
    assert_eq!((model.settle().reason, model.primaries()[0].slots.to_string()), (READY, "7".into()));
}

#[test]
fn a_move_into_a_shard_that_is_no_longer_wanted_is_called_off() {
    let mut model = Model::ready(json!({"shards": 1}));
    model.edit(json!({"shards": 2}));
    while model.moves.is_empty() {
        model.tick();
        model.pass(usize::MAX);
    }
    model.edit(json!({"shards": 1}));
    assert_eq!(model.plan().steps, [Step::CancelMove { node: node(0, 0) }]);
}

#[test]
fn a_shard_that_is_dropped_before_its_first_primary_holds_up_no_rollout() {
    let mut model = Model::ready(json!({"shards": 2}));
    model.edit(json!({"shards": 3}));
    model.pass(0);
    model.edit(json!({"shards": 1, "image": "next"}));
    assert_eq!((model.settle().reason, model.pods.len()), (READY, 3));
}

#[test]
fn a_spare_shard_that_has_no_heir_is_drained_and_not_restarted() {
    let mut model = Model::ready(json!({"shards": 2, "replicasPerShard": 0}));
    model.edit(json!({"shards": 1, "replicasPerShard": 1, "image": "next"}));
    assert_eq!(model.settle().reason, READY);
    assert!(!model.restarted().contains(&node(1, 0)));
}

#[test]
fn replicas_leave_a_minority_at_a_time_and_a_primary_among_them_hands_over_first() {
    let spec = |replicas: u16| json!({"kind": "RedisSentinel", "replicas": replicas});
    let mut model = Model::ready(spec(9));
    model.promote(node(0, 9));
    model.edit(spec(1));
    for _ in 0..20 {
        model.pass(usize::MAX);
        assert!(model.pods.values().all(|pod| 2 * model.pods.len() > pod.known.len() + 1), "most voters are silent");
        model.tick();
    }
    assert_eq!((model.settle().reason, model.pods.len(), model.deployment.status.scale), (READY, 5, 1));
}

#[test]
fn a_preview_names_what_an_edit_would_do() {
    let old = Model::ready(json!({"config": {"hz": "5"}, "memory": {"max": "100Mi"}})).deployment;
    let show = |spec, used: u64| {
        let changes = preview(Some(&old), &deployment(spec), &[(0, used), (1, used), (2, used)].into()).unwrap();
        changes.into_iter().map(|change| (change.action, change.detail)).collect::<Vec<_>>()
    };
    assert_eq!(show(json!({"config": {"hz": "5"}, "memory": {"max": "100Mi"}}), 1), []);
    let expected = [
        (Action::Add, "shop-sentinel-0"),
        (Action::Hold, "a shard would hold about 120Mi, and maxmemory is 100Mi"),
        (Action::Set, r#"hz to "7", from "5""#),
        (Action::Restart, "each replica in turn, and then each primary after a handover (image changes)"),
        (Action::Move, "2731 slots from shard 2 to shard 0"),
        (Action::Move, "2730 slots from shard 2 to shard 1"),
        (Action::Remove, "shop-2-0, shop-2-1; their volumes stay"),
    ];
    let edit = json!({"shards": 2, "image": "new", "config": {"hz": "7"}, "memory": {"max": "100Mi"}});
    assert_eq!(show(edit, 80 << 20), expected.map(|(action, detail)| (action, detail.to_string())));
}
