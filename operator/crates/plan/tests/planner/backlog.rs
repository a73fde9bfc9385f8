use std::time::{Duration, Instant};

use russet_client::Address;
use russet_plan::{Meter, Node, World};
use serde_json::json;

use crate::model::{Model, deployment, node};

const MIB: u64 = 1 << 20;

fn primary_at(mut world: World, offset: u64) -> World {
    let Some(Node::Present(primary)) = world.nodes.get_mut(&node(0, 0)) else { unreachable!() };
    primary.server.as_mut().unwrap().offset = offset;
    world
}

#[test]
fn auto_grows_at_once_within_its_cap_and_shrinks_after_a_quiet_hour() {
    let world = Model::ready(json!({"shards": 1})).world();
    let mut deployment = deployment(json!({"resources": {"limits": {"memory": "1000Mi"}}}));
    let (mut meter, mut now, mut offset) = (Meter::default(), Instant::now(), 0);
    let mut write = |meter: &mut Meter, minutes: u64, rate: u64| {
        for _ in 0..minutes * 6 {
            (now, offset) = (now + Duration::from_secs(10), offset + rate * 10);
            let world = World { traffic: meter.measure(&primary_at(world.clone(), offset), now), ..World::default() };
            deployment.status = russet_plan::plan(&deployment, &world, &|_| Address::new("a", 1)).unwrap().status;
        }
        (deployment.status.backlog_bytes.unwrap() / MIB, deployment.status.backlog_seconds)
    };
    assert_eq!(write(&mut meter, 1, 30), (4, None));
    assert_eq!(write(&mut meter, 1, MIB), (64, Some(64)));
    assert_eq!(write(&mut meter, 90, MIB / 2), (64, Some(128)));
    assert_eq!(write(&mut meter, 1, 10 * MIB), (100, Some(8)));
    let mut restarted = Meter::default();
    assert_eq!(write(&mut restarted, 59, 0), (100, None));
    assert_eq!(write(&mut restarted, 2, 0), (4, None));
}
