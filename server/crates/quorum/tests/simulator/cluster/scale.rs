//! One large cluster.

use super::world::World;
use russet_quorum::cluster::Rules;

#[test]
#[ignore = "it takes three minutes, and is for its figures"]
fn five_hundred_nodes_fail_over() {
    let rules = Rules {
        managed: true,
        sharded: true,
        timeout: 15_000,
        validity: 150_000,
        may_stand: true,
        synchronous: true,
        keeps_log: true,
        min_copies: 1,
    };
    let mut world = World::blank(1, rules, &[2; 250], 0, 16384);
    world.batches_news = true;
    world.start_formed();
    world.run_for(5000);
    world.heartbeats = 0;
    world.sampled_bytes = 0;
    world.run_for(10_000);
    let per_node_and_second = |count: u64| count / 500 / 10;
    let beats = per_node_and_second(world.heartbeats);
    let bytes = per_node_and_second(world.sampled_bytes * 100);
    println!("each node sends {beats} heartbeats, of {} KB together, in a second", bytes / 1000);
    let killed = world.network.now;
    world.crash(0);
    while world.nodes[1].members().is_some_and(|heir| world.network.now >= heir.lease()) {
        assert!(world.network.now - killed < 2 * rules.timeout);
        world.run_for(10);
    }
    println!("its replica takes writes {} ms after a primary's crash", world.network.now - killed);
}
