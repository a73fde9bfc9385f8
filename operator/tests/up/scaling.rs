use std::{net::TcpListener, thread::sleep, time::Duration};

use serde_json::json;
use testkit::eventually;

use crate::{CLUSTER, rig::Up, writing::Route};

#[test]
fn shards_come_and_go_under_writes_and_one_returns_to_its_files_with_no_old_key() {
    let mut up = Up::new(CLUSTER, json!({"shards": 2}));
    up.start();
    up.write(0..3000);
    up.change(CLUSTER, json!({"shards": 3}));
    up.expect(3000);

    up.edit_file("next.yaml", CLUSTER, json!({"shards": 2}));
    let plan = up.russet("plan next.yaml --dir .russet").unwrap();
    assert!(plan.contains("slots from shard 2 to shard 1") && plan.contains("shop-2-0, shop-2-1;"), "{plan}");
    up.change(CLUSTER, json!({"shards": 2}));
    up.route((1000..3000).map(|number| format!("DEL key:{number}")).collect());
    up.change(CLUSTER, json!({"shards": 3}));
    up.expect(1000);

    up.ledger(0, Route::Cluster).during(|| {
        up.change(CLUSTER, json!({"shards": 1}));
        up.change(CLUSTER, json!({"shards": 3, "config": {"databases": "1"}}));
    });
}

#[test]
fn a_scale_in_goes_on_after_russet_up_is_killed_and_waits_while_the_data_would_not_fit() {
    let spec = |shards: u16, max: &str| json!({"shards": shards, "replicasPerShard": 0, "memory": {"max": max}});
    let mut up = Up::new(CLUSTER, spec(2, "24Mi"));
    up.start();
    up.route((0..3000).map(|number| format!("SETRANGE big:{number} 9000 x")).collect());
    up.edit(CLUSTER, spec(1, "24Mi"));
    up.await_log("and maxmemory is 24Mi");
    assert!(!up.read("log").contains("slots from shard"));

    up.edit(CLUSTER, spec(1, "64Mi"));
    up.await_log("slots from shard 1 to shard 0");
    up.process().kill();
    eventually("the servers have stopped", || {
        (0..2).all(|node| TcpListener::bind(("127.0.0.1", up.port + node)).is_ok())
    });
    sleep(Duration::from_millis(500));
    up.start();
    assert_eq!((up.ask(0, "DBSIZE"), up.info(0, "slots")), ("3000".into(), "0-16383".into()));
}

#[test]
fn shards_are_balanced_by_memory() {
    let mut up = Up::new(CLUSTER, json!({"shards": 2, "replicasPerShard": 0}));
    up.start();
    let first_half =
        (0..).map(|number| format!("big:{number}")).filter(|key| russet_resp::key_slot(key.as_bytes()) < 8192);
    up.route(first_half.take(2000).map(|key| format!("SETRANGE {key} 20000 x")).collect());
    up.change(CLUSTER, json!({"shards": 2, "replicasPerShard": 0, "balance": "Memory"}));
    let keys = [0, 1].map(|node| up.ask(node, "DBSIZE").parse::<u32>().unwrap());
    assert!(keys[0] + keys[1] == 2000 && keys[0].abs_diff(keys[1]) < 200, "{keys:?}");
}
