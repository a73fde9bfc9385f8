//! A standby beside its source. They share nothing but the archive.

use std::{thread::sleep, time::Duration};

use russet_archive::Time;
use russet_resp::Frame;
use rustix::process::Signal;
use serde_json::{Value, json};
use testkit::eventually;

use crate::{CLUSTER, SENTINEL, STANDALONE, rig::Up, writing::Route};

const ARCHIVE: &str = "s3://backups/shop";

fn archived(mut spec: Value) -> Value {
    spec["backup"] = json!({"destination": ARCHIVE});
    spec
}

fn start(kind: &str, spec: Value) -> Up {
    let mut up = Up::new(kind, spec);
    up.start();
    up
}

fn following(source: &Up, mut spec: Value, mut standby: Value) -> Value {
    standby["source"] = json!(source.folder.path().join(".russet/s3/backups/shop"));
    spec["standbyOf"] = standby;
    spec
}

#[track_caller]
fn await_keys(standby: &Up, count: u64) {
    eventually("the standby has the keys", || standby.key_count() == count);
}

/// The source's count can still fall, as it drops the keys of slots that have moved.
#[track_caller]
fn await_same_count(standby: &Up, source: &Up) {
    eventually("the standby has the source's keys", || standby.key_count() == source.key_count());
}

#[test]
fn a_cluster_is_followed_through_failovers_and_moves_and_a_switch_loses_nothing() {
    let source = start(CLUSTER, archived(json!({"shards": 2})));
    source.write(0..1000);
    let shape = json!({"shards": 3, "replicasPerShard": 0});
    let standby = start(CLUSTER, following(&source, shape.clone(), json!({})));
    await_keys(&standby, 1000);
    assert!(matches!(&standby.route(vec!["SET a b".into()])[0], Frame::Error(error) if error.starts_with("READONLY")));

    let report = source.ledger(1, Route::Cluster).during(|| {
        drop(source.signal(0, Signal::KILL));
        eventually("the replica leads", || source.info(2, "is_primary") == "1" || source.info(0, "ready") == "1");
        source.change(CLUSTER, archived(json!({"shards": 3})));
        source.change(CLUSTER, archived(json!({"shards": 1})));
        source.change(CLUSTER, archived(json!({"shards": 2})));
    });
    assert!(source.key_count() >= 1000 + report.acknowledged as u64);
    await_same_count(&standby, &source);

    // A flush of one of the source's shards is not that of any of the standby's.
    assert_eq!(source.ask(source.primaries()[0], "FLUSHALL"), "OK");
    await_same_count(&standby, &source);
    source.primaries().into_iter().for_each(|node| assert_eq!(source.ask(node, "FLUSHALL"), "OK"));
    source.write(0..2000);
    for node in 0..3 {
        let log = standby.read(&format!(".russet/deployments/shop/{node}-0/server.log"));
        assert_eq!(
            log.matches("Full sync").count(),
            1,
            "{}",
            standby.read(&format!(".russet/deployments/shop/{node}-0/standby.log"))
        );
    }

    standby.edit(CLUSTER, following(&source, shape, json!({"promoteAt": "sourceStopped"})));
    standby.await_log("waiting for the archive to show that the source is readOnly");
    source.write(2000..3000);
    source.edit(CLUSTER, archived(json!({"shards": 2, "readOnly": true})));
    standby.await_log("it takes writes, and follows nothing");
    assert!(matches!(&source.route(vec!["SET a b".into()])[0], Frame::Error(error) if error.starts_with("READONLY")));
    standby.write(3000..4000);
    standby.change(CLUSTER, json!({"shards": 2, "replicasPerShard": 0}));
    standby.expect(4000);
}

#[test]
fn a_delayed_standby_is_promoted_just_short_of_a_mistake() {
    let source = start(STANDALONE, archived(json!({})));
    let standby = start(SENTINEL, following(&source, json!({"replicas": 1}), json!({"delay": "1h"})));
    source.write(0..1000);
    sleep(Duration::from_millis(3));
    let time = Time::now().to_string();
    sleep(Duration::from_millis(3));
    assert_eq!(source.ask(0, "FLUSHALL"), "OK");
    sleep(Duration::from_secs(3));
    assert_eq!(standby.key_count(), 0);

    standby.edit(SENTINEL, following(&source, json!({"replicas": 1}), json!({"delay": "1h", "promoteAt": time})));
    standby.await_log("it takes writes, and follows nothing");
    standby.write(1000..1100);
    standby.expect(1100);
    // It is a primary for good.
    standby.edit(SENTINEL, following(&source, json!({"replicas": 1}), json!({})));
    drop(standby.signal(0, Signal::KILL));
    eventually("it takes writes", || (0..2).any(|node| standby.ask(node, "SET key:0 0") == "OK"));
    standby.expect(1100);
}

#[test]
fn a_standby_outlives_its_own_failover_and_its_source_and_says_when_it_cannot_follow() {
    let mut source = start(STANDALONE, archived(json!({})));
    source.write(0..1000);
    let standby = start(CLUSTER, following(&source, json!({"shards": 1}), json!({"delay": "1s"})));
    await_keys(&standby, 1000);
    assert_eq!(standby.ask(0, "RUSSET HANDOVER"), "OK");
    source.write(1000..2000);
    eventually("the new primary follows", || {
        standby.info(1, "is_primary") == "1" && standby.ask(0, "DBSIZE") == "2000"
    });

    let mut split = Up::new(CLUSTER, following(&source, json!({"shards": 2, "replicasPerShard": 0}), json!({})));
    split.launch();
    split.await_log("its standby can have only one shard");

    source.write(2000..3000);
    source.process().stop();
    standby.edit(CLUSTER, following(&source, json!({"shards": 1}), json!({"delay": "1s", "promoteAt": "latest"})));
    standby.await_log("it takes writes, and follows nothing");
    standby.expect(3000);
}
