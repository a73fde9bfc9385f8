use std::{fs, net::TcpListener};

use rustix::process::{Pid, Signal, kill_process};
use serde_json::{Value, json};
use testkit::eventually;

use crate::{CLUSTER, SENTINEL, STANDALONE, rig::Up};

fn is_free(port: u16) -> bool {
    TcpListener::bind(("127.0.0.1", port)).is_ok()
}

#[test]
fn ctrl_c_stops_every_node_and_the_data_and_password_are_there_next_time() {
    let mut up = Up::new(CLUSTER, json!({"shards": 2}));
    up.start();
    up.write(0..1000);
    let url = up.url.clone();
    assert!(up.refusal().contains("another russet up"));
    up.process().stop_with(Signal::INT);
    assert!((up.port..up.port + 4).all(is_free));
    assert!(!up.read("log").contains(&up.read(".russet/deployments/shop/password")));

    up.start();
    assert_eq!(up.url, url);
    up.expect(1000);
}

#[test]
fn a_killed_server_comes_back_with_its_data() {
    let mut up = Up::new(CLUSTER, json!({"shards": 1, "persistence": {"appendfsync": "always"}}));
    up.start();
    up.write(0..1000);
    let pid = up.info(0, "process_id");
    kill_process(Pid::from_raw(pid.parse().unwrap()).unwrap(), Signal::KILL).unwrap();
    eventually("it is back", || up.info(0, "process_id") != pid && up.ask(0, "DBSIZE") == "1000");
    up.expect(1000);
}

#[test]
#[cfg(target_os = "linux")]
fn no_server_outlives_a_killed_russet_up() {
    let mut up = Up::new(STANDALONE, json!({}));
    up.start();
    up.process().kill();
    eventually("the port is free", || is_free(up.port));
}

#[test]
fn a_primary_that_lost_its_files_follows_its_replica_and_a_shard_that_lost_all_stays_shut() {
    let mut up = Up::new(CLUSTER, json!({"shards": 1}));
    let home = up.folder.path().join(".russet/deployments/shop");
    up.start();
    up.write(0..100);
    eventually("the replica has the keys", || up.ask(1, "DBSIZE") == "100");
    up.process().stop();
    fs::remove_dir_all(home.join("0-0")).unwrap();
    up.start();
    assert_eq!(
        [0, 1].map(|node| (up.info(node, "role"), up.ask(node, "DBSIZE"))),
        ["slave", "master"].map(|role| (role.into(), "100".into()))
    );

    up.process().stop();
    ["0-0", "0-1"].iter().for_each(|node| fs::remove_dir_all(home.join(node)).unwrap());
    up.launch();
    up.await_log("has lost its data");
    assert!(up.ask(0, "SET a b").starts_with("LOADING"));
}

#[test]
fn a_shard_that_lost_its_only_copy_in_sync_offers_to_go_on_with_an_older_one() {
    let mut up = Up::new(CLUSTER, json!({"shards": 1}));
    up.start();
    up.write(0..100);
    let frozen_replica = up.signal(1, Signal::STOP);
    eventually("the primary is alone", || up.info(0, "in_sync") == "0-0");
    up.ask(0, "SET key:0 0");
    fs::remove_dir_all(up.folder.path().join(".russet/deployments/shop/0-0")).unwrap();
    drop(up.signal(0, Signal::KILL));
    drop(frozen_replica);

    up.await_log("has lost its only copy in sync");
    let log = up.read("log");
    let consent = log.rsplit("russet.dev/accept-loss=").next().unwrap().split_whitespace().next().unwrap();
    let mut manifest: Value = up.read("shop.yaml").parse().unwrap();
    manifest["metadata"]["annotations"] = json!({"russet.dev/accept-loss": consent});
    up.write_manifest(&manifest.to_string());
    eventually("it is Ready again", || up.read("log")[log.len()..].contains("Ready=true"));
    up.expect(100);
}

#[test]
fn a_killed_primary_with_persistence_off_leaves_its_replica_and_the_archive_whole() {
    let mut up = Up::new(
        SENTINEL,
        json!({"replicas": 1, "persistence": {"enabled": false}, "backup": {"destination": "s3://b/shop"}}),
    );
    up.start();
    up.write(0..100);
    eventually("the replica has the keys", || up.ask(1, "DBSIZE") == "100");
    drop(up.signal(0, Signal::KILL));
    eventually("they have swapped", || up.info(1, "is_primary") == "1" && up.info(0, "master_link_status") == "up");
    up.expect(100);
    let restore = || up.russet("restore .russet/s3/b/shop --time now --to-rdb restored -o json");
    eventually("the archive restores", || {
        restore().is_ok_and(|result| result.parse::<Value>().unwrap()["keys"] == 100)
    });
}

#[test]
fn a_start_that_cannot_work_ends_with_the_cause() {
    let up = Up::new(STANDALONE, json!({"config": {"no-such-setting": "1"}}));
    assert!(up.refusal().contains("no setting 'no-such-setting'"), "{}", up.refusal());
    up.edit(STANDALONE, json!({"config": {"unixsocket": "no/such/folder"}}));
    assert!(up.refusal().contains("no/such/folder"), "{}", up.refusal());
    up.edit(CLUSTER, json!({}));
    assert!(up.refusal().contains("shop is a RedisStandalone"));
    up.edit(STANDALONE, json!({}));
    let _taken = TcpListener::bind(("127.0.0.1", up.port)).unwrap();
    assert!(up.refusal().contains("choose another --port"));
}
