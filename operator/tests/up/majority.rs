use rustix::process::Signal;
use serde_json::json;
use testkit::eventually;

use crate::{CLUSTER, rig::Up};

#[test]
fn a_lost_majority_is_named_and_force_is_the_way_out() {
    let mut up = Up::new(CLUSTER, json!({"shards": 2, "config": {"cluster-node-timeout": "2000"}}));
    up.start();
    up.write(0..100);
    eventually("the replica has the keys", || up.ask(2, "DBSIZE") == up.ask(0, "DBSIZE"));
    let force = |node| up.russet(&format!("failover {} --force", up.endpoint(node).reveal()));
    assert!(force(2).unwrap_err().contains("no --force"));

    // The first shard keeps its replica, and the second its primary. The witness goes too.
    let frozen = [0, 3, 4].map(|node| up.signal(node, Signal::STOP));
    up.await_log("the majority is lost, so no shard can fail over; bring back shop-0-0, shop-1-1, shop-sentinel-0");
    assert_eq!(force(2).unwrap(), "0-1 now leads its shard\n");
    eventually("it takes writes", || up.ask(2, "SET b 1") == "OK");
    drop(frozen);
    eventually("the old primary follows", || up.info(0, "master_link_status") == "up");
    assert_eq!(up.ask(2, "DEL b"), "1");
    up.expect(100);
}

#[test]
fn a_primary_that_is_left_alone_is_not_available_until_it_is_forced() {
    let mut up =
        Up::new(CLUSTER, json!({"shards": 1, "replicasPerShard": 2, "config": {"cluster-node-timeout": "2000"}}));
    up.start();
    let _frozen = [1, 2].map(|node| up.signal(node, Signal::STOP));
    up.await_log("Available=false: too few voters confirm shop-0-0");
    let before = up.read("log").len();
    up.russet(&format!("failover {} --force", up.url)).unwrap();
    eventually("it is Available", || up.read("log")[before..].contains("Available=true"));
    assert_eq!(up.ask(0, "SET a 1"), "OK");
}
