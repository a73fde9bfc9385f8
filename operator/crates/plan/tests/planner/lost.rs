//! Pods on a machine that stays lost.

use std::{sync::Arc, time::Duration};

use russet_plan::{Node, NodeId, Step, Stranded, World};
use serde_json::{Value, json};

use crate::model::{Cluster, Model, Tie, node};

const MINUTE: Duration = Duration::from_secs(60);

/// The primary is on a1, and the replica on b1.
fn placed(mut spec: Value, cluster: Cluster) -> Model {
    spec["shards"] = json!(1);
    Model::placed(spec, cluster, "a1 b1 c1")
}

fn machines() -> Cluster {
    Cluster::of("a1 b1 c1")
}

fn lose(model: &Model, id: NodeId, machine: &str, ago: Duration) -> World {
    let mut world = model.world();
    let all = Arc::make_mut(world.machines.as_mut().unwrap());
    Arc::make_mut(all.get_mut(machine).unwrap()).lost_since = Some(world.time - ago);
    world.nodes.insert(id, Node::Absent);
    world.stranded.insert(id, Stranded::On(machine.into()));
    world
}

/// Whether a replacement drops the claim, and what `Ready` says.
fn outcome(model: &Model, world: &World) -> (Option<bool>, String) {
    let plan = model.plan_in(world);
    let drops = |step: &Step| if let Step::Replace { drops_claim, .. } = step { Some(*drops_claim) } else { None };
    (plan.steps.iter().find_map(drops), plan.findings[0].message.clone())
}

#[test]
fn a_replica_is_replaced_after_the_wait_with_its_claim_only_if_that_is_bound_there() {
    let model = placed(json!({}), machines());
    let (step, message) = outcome(&model, &lose(&model, node(0, 1), "b1", 4 * MINUTE));
    assert!(
        step.is_none() && message.starts_with("shop-0-1: the node b1 is lost; it will be replaced at"),
        "{message}"
    );
    assert_eq!(outcome(&model, &lose(&model, node(0, 1), "b1", 5 * MINUTE)).0, Some(true));

    let model = placed(json!({"replaceAfter": "1m"}), Cluster { tie: Tie::None, ..machines() });
    assert_eq!(outcome(&model, &lose(&model, node(0, 1), "b1", MINUTE)).0, Some(false));
}

#[test]
fn a_volume_whose_machine_was_deleted_is_replaced_once_its_pod_has_waited() {
    let model = placed(json!({}), machines());
    for (waited, step) in [(4, None), (5, Some(true))] {
        let mut world = lose(&model, node(0, 1), "b1", MINUTE);
        Arc::make_mut(world.machines.as_mut().unwrap()).remove("b1");
        world.stranded.insert(node(0, 1), Stranded::Unscheduled(world.time - waited * MINUTE));
        assert_eq!(outcome(&model, &world).0, step);
    }
    // A pod that only lacks room keeps its volume.
    let mut world = model.world();
    world.stranded.insert(node(0, 1), Stranded::Unscheduled(world.time - 60 * MINUTE));
    assert_eq!(outcome(&model, &world).0, None);
}

#[test]
fn nothing_is_deleted_without_another_copy_or_against_the_users_will() {
    let cases = [
        (placed(json!({}), machines()), node(0, 0), "a1", "no other copy is in sync"),
        (placed(json!({"spreadRepair": "KeepVolumes"}), machines()), node(0, 1), "b1", "spreadRepair keeps its claim"),
        (placed(json!({}), Cluster { lacks_provisioner: true, ..machines() }), node(0, 1), "b1", "no provisioner"),
    ];
    for (model, id, machine, cause) in cases {
        let (step, message) = outcome(&model, &lose(&model, id, machine, 600 * MINUTE));
        assert!(step.is_none() && message.contains(cause), "{message}");
    }
}
