//! Clusters that are too large for every node to vote on every shard.

use super::{meter::Meter, node::Node, world::World};
use russet_protocol::COUNCIL_REACH;
use russet_quorum::cluster::Rules;

const METERED_NODES: usize = 20;

/// Shards of a primary and a replica, with an operator's defaults.
fn at_rest(shards: usize) -> World {
    let rules = Rules {
        managed: true,
        sharded: true,
        timeout: 1500,
        validity: 15_000,
        may_stand: true,
        synchronous: true,
        keeps_log: true,
        min_copies: 1,
        council_reach: COUNCIL_REACH,
    };
    let mut world = World::blank(1, rules, &vec![2; shards], 0, 16384);
    world.batches_news = true;
    world.meters = (0..METERED_NODES).map(|index| (index, Meter::default())).collect();
    world.start_formed();
    world.run_for(3000);
    world
}

/// Returns the most heartbeats and bytes that a node sends in a second, on average over the work.
fn traffic_during(world: &mut World, work: impl FnOnce(&mut World)) -> (u64, u64) {
    for meter in world.meters.values_mut() {
        meter.heartbeats = 0;
        meter.bytes = 0;
    }
    let began = world.network.now;
    work(world);
    let rate = |count: Option<usize>| count.unwrap() as u64 * 1000 / (world.network.now - began);
    let meters = world.meters.values();
    (rate(meters.clone().map(|meter| meter.heartbeats).max()), rate(meters.map(|meter| meter.bytes).max()))
}

fn fail_over(world: &mut World) {
    let killed = world.network.now;
    world.crash(0);
    while world.nodes[1].members().is_some_and(|heir| world.network.now >= heir.lease()) {
        assert!(world.network.now - killed < 3000);
        world.run_for(10);
    }
    println!("its replica takes writes {} ms after a primary's crash", world.network.now - killed);
    world.run_for(500);
    let heir = world.nodes[1].blank.id.clone();
    let knows = |node: &Node| node.members().is_none_or(|it| it.ownership.contains_key(&heir));
    assert!(world.nodes.iter().all(knows));
}

fn check_size(shards: usize) {
    let mut world = at_rest(shards);
    let (beats, bytes) = traffic_during(&mut world, |world| world.run_for(15_000));
    println!("at rest, a node sends at most {beats} heartbeats, of {} KB together, in a second", bytes / 1000);
    assert!(bytes < 100_000);
    let suspects_none =
        |node: &Node| node.members().is_some_and(|members| members.peers.keys().all(|id| !members.is_suspect(id)));
    assert!(world.nodes.iter().all(suspects_none));
    let (beats, bytes) = traffic_during(&mut world, fail_over);
    println!("in a failover, {beats} heartbeats of {} KB", bytes / 1000);
}

#[test]
fn sixty_nodes_fail_over() {
    check_size(30);
}

#[test]
#[ignore = "it takes minutes, and is for its figures"]
fn five_hundred_nodes_fail_over() {
    check_size(250);
}
