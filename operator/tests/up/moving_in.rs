use std::process::{Command, Stdio};

use russet_client::{Address, Endpoint};
use serde_json::json;
use testkit::{Process, eventually};

use crate::{
    CLUSTER, SENTINEL, STANDALONE,
    rig::{Up, send},
};

#[test]
fn a_stock_redis_is_followed_until_the_cut_over_and_never_again() {
    require!("redis-server");
    let mut up = Up::new(CLUSTER, json!({}));
    let port = up.port + 9;
    let mut stock = Command::new("redis-server");
    stock.args(["--port", &port.to_string(), "--requirepass", "secret", "--repl-diskless-sync-delay", "0"]);
    let _stock = Process::start(stock.current_dir(&up.folder).stdout(Stdio::null()));
    let outside = Endpoint { password: Some("secret".into()), ..Address::new("127.0.0.1", port).into() };
    let write =
        |keys: std::ops::Range<u32>| send(&outside, &keys.map(|n| format!("SET key:{n} {n}")).collect::<Vec<_>>());
    eventually("it takes writes", || write(0..1000).is_ok());

    let following = json!({"shards": 1, "replicaOf": {"host": "127.0.0.1", "port": port, "passwordSecret": "old"}});
    up.edit_with_secrets(CLUSTER, following.clone(), &[("old", json!({"password": "secret"}))]);
    up.start();
    assert_eq!(up.ask(0, "DBSIZE"), "1000");
    write(1000..2000).unwrap();
    eventually("the replica has the later writes", || up.ask(1, "DBSIZE") == "2000");
    assert!(up.ask(0, "SET a b").starts_with("READONLY"));

    let runs = [0, 1].map(|node| up.info(node, "run_id"));
    up.change(CLUSTER, json!({"shards": 2}));
    write(5000..5001).unwrap();
    up.write(2000..3000);
    up.expect(3000);
    assert_eq!([0, 1].map(|node| up.info(node, "run_id")), runs);
    up.edit(CLUSTER, following);
    up.await_log("replicaOf cannot be added");
}

#[test]
fn another_russet_deployment_is_followed_with_one_full_sync() {
    let mut old = Up::new(STANDALONE, json!({}));
    old.start();
    old.write(0..1000);
    let mut new = Up::new(SENTINEL, json!({}));
    let following = json!({"replicas": 1, "replicaOf": {"host": old.host, "port": old.port, "passwordSecret": "old"}});
    new.edit_with_secrets(SENTINEL, following, &[("old", json!({"password": old.endpoint(0).password}))]);
    new.start();
    old.write(1000..2000);
    eventually("the replica has the later writes", || new.ask(1, "DBSIZE") == "2000");
    assert_eq!(old.info(0, "sync_full"), "1");

    new.change(SENTINEL, json!({"replicas": 2}));
    eventually("it takes writes", || new.ask(0, "SET key:0 0") == "OK");
    new.write(2000..3000);
    new.expect(3000);
    old.expect(2000);
}
