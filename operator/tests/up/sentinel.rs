use std::process::Command;

use rustix::process::Signal;
use serde_json::json;
use testkit::{REDIS_PY, eventually};

use crate::{SENTINEL, rig::Up, writing::Route};

#[test]
fn a_rollout_a_failover_and_fewer_nodes_lose_no_write() {
    let mut up = Up::new(SENTINEL, json!({"sentinels": 4}));
    up.start();
    let primary = || (0..3).find(|node| up.info(*node, "is_primary") == "1").unwrap();
    up.ledger(3, Route::Sentinel { master: "shop".into() }).during(|| {
        up.change(SENTINEL, json!({"sentinels": 4, "config": {"databases": "2"}}));
        assert!(up.read("log").contains("hand over from shop-0-0"));
        let heir = if primary() == 2 { 1 } else { 2 };
        let swap = up.russet(&format!("failover {} --to shop-0-{heir}", up.endpoint(primary()).reveal())).unwrap();
        assert!(swap.starts_with(&format!("0-{heir} is now the primary")), "{swap}");
        up.change(SENTINEL, json!({"replicas": 1, "config": {"databases": "2"}}));
    });
    assert_eq!(up.info(3, "known_nodes").split(',').count(), 5);
    let status = up.russet(&format!("status {}", up.url)).unwrap();
    assert_eq!([status.matches("primary").count(), status.matches("replica").count()], [1, 1], "{status}");
}

#[test]
fn redis_py_follows_the_sentinels_when_the_primary_hangs() {
    require!(REDIS_PY);
    const SCRIPT: &str = "
import sys, redis
port, login = int(sys.argv[1]), {'password': sys.argv[2], 'socket_timeout': 1}
sentinels = redis.Sentinel([('127.0.0.1', port + 3)], min_other_sentinels=2, sentinel_kwargs=login, **login)
print(sentinels.master_for('mymaster').incr('count'))
";
    let mut up = Up::new(SENTINEL, json!({"masterName": "mymaster", "config": {"cluster-node-timeout": "1500"}}));
    up.start();
    let arguments = [up.port.to_string(), up.endpoint(0).password.unwrap()];
    let count = || Command::new("python3").args(["-c", SCRIPT]).args(&arguments).output().unwrap().stdout;
    assert_eq!(count(), b"1\n");
    eventually("the replicas have the write", || [1, 2].iter().all(|node| up.ask(*node, "GET count") == "1"));
    let hung = up.signal(0, Signal::STOP);
    eventually("another is the primary", || [1, 2].iter().any(|node| up.info(*node, "is_primary") == "1"));
    eventually("the client has found it", || count() == b"2\n");
    drop(hung);
    eventually("the old primary follows", || up.info(0, "role") == "slave" && up.ask(0, "GET count") == "2");
}
