use std::{thread::sleep, time::Duration};

use serde_json::json;

use crate::{CLUSTER, STANDALONE, rig::Up};

#[test]
fn a_moment_is_restored_into_another_shard_count_and_only_once() {
    let mut source = Up::new(CLUSTER, json!({"shards": 2, "backup": {"destination": "s3://bucket/shop"}}));
    source.start();
    source.await_log("Archiving=true");
    source.write(0..2000);
    let time = format!("{:.3}", jiff::Timestamp::now());
    sleep(Duration::from_millis(2));
    assert_eq!([0, 1].map(|node| source.ask(node, "FLUSHALL")), ["OK"; 2]);
    source.write(0..10);
    source.process().stop();

    let archive = source.folder.path().join(".russet/s3/bucket/shop");
    let mut copy = Up::new(CLUSTER, json!({"shards": 3, "restoreFrom": {"source": archive, "time": time}}));
    copy.start();
    copy.expect(2000);
    copy.write(2000..2100);
    copy.process().stop();
    copy.start();
    copy.expect(2100);

    let mut latest = Up::new(STANDALONE, json!({"restoreFrom": {"source": archive, "time": "2020-01-01T00:00:00Z"}}));
    assert!(latest.refusal().contains("nearest restorable times"));
    latest.edit(STANDALONE, json!({"restoreFrom": {"source": archive}}));
    latest.start();
    latest.expect(10);
}
