use std::{process::Stdio, thread::sleep, time::Duration};

use serde_json::json;

use crate::{
    client::Client,
    faults::Undo,
    namespace::{Namespace, manifest},
    shell::eventually,
};

/// 500 writes of 4 kB, four times a second.
const LOAD: &str = "while [ -e /tmp/load ]; do redis-benchmark -h $0 -a $1 -t set -d 4000 -r 1000 -n 500 -c 1 -P 50 -q; sleep 0.25; done";

pub fn a_replica_cut_off_for_30_s_resyncs_partially_with_auto_and_fully_with_1_mb(here: &Namespace) {
    const SHOP: &str = "redissentinel/shop";
    let spec = json!({"replicas": 1, "resources": {"limits": {"memory": "4Gi"}, "requests": {"memory": "256Mi"}}});
    here.apply(&manifest("RedisSentinel", "shop", &spec));
    here.wait(SHOP, "Ready");
    assert_ne!(here.node_of("shop-0-0"), here.node_of("shop-0-1"), "a shard's pods share a node");
    let primary = Client::new(here, "shop", 1).at("shop-0-0");
    let number = |field: &str| primary.info(field).parse::<u64>().unwrap();

    let mut exec = here.kind.command("kubectl -n tools exec client -- sh -c");
    let exec = exec.args([&format!("touch /tmp/load; {LOAD}"), &primary.host, &primary.password]);
    let mut load = exec.stdout(Stdio::null()).spawn().unwrap();
    let _stop = Undo(|| {
        here.kubectl("-n tools exec client -- rm /tmp/load");
        _ = load.wait();
    });
    let status = |field: &str| here.get(SHOP)["status"][field].as_u64();
    eventually(|| status("backlogBytes"), |bytes| *bytes > Some(4 << 20));
    sleep(Duration::from_secs(10));

    for (backlog, expected) in [("auto", [1, 0]), ("1M", [0, 1])] {
        here.edit(SHOP, json!({"replication": {"backlog": backlog}}));
        here.wait(SHOP, "Ready");
        let syncs = || ["sync_partial_ok", "sync_full"].map(number);
        let (before, offset) = (syncs(), number("master_repl_offset"));
        here.cut_off("shop-0-1", || {
            // TCP alone would ride out 30 s, with no resync at all.
            assert_eq!(primary.call("CLIENT KILL TYPE replica"), "1");
            sleep(Duration::from_secs(30));
        });
        let missed = (number("master_repl_offset") - offset) >> 20;
        eventually(|| primary.info("slave0"), |replica| replica.contains("state=online"));
        let after = syncs();
        let [partial, full] = [0, 1].map(|at| after[at] - before[at]);
        let (size, seconds) = (status("backlogBytes").unwrap(), status("backlogSeconds"));
        println!(
            "  {backlog}: {missed} MiB missed; backlog {size} bytes, {seconds:?} s; {partial} partial, {full} full"
        );
        assert_eq!([partial, full], expected);
    }
}
