use serde_json::json;
use testkit::eventually;

use crate::{CLUSTER, STANDALONE, rig::Up, writing::Route};

#[test]
fn settings_change_live_or_by_a_restart_and_bad_edits_change_nothing() {
    let mut up = Up::new(CLUSTER, json!({"shards": 1}));
    up.start();
    up.write(0..1000);
    let run_ids = || [0, 1].map(|node| up.info(node, "run_id"));
    let first = run_ids();

    up.write_manifest("spec: [");
    up.await_log("not valid YAML");
    up.edit(CLUSTER, json!({"shards": 1, "persistence": {"enabled": false}}));
    up.await_log("enabled cannot change");
    up.edit(CLUSTER, json!({"shards": 1, "config": {"timeout": "soon"}}));
    up.await_log("the edit is not applied: shop.yaml: spec.config: timeout: ");
    up.edit(CLUSTER, json!({"shards": 1, "config": {"timeout": "900"}, "resources": {"limits": {"memory": "1000Mi"}}}));
    eventually("the replica has the setting", || up.ask(1, "CONFIG GET timeout") == "timeout 900");
    assert_eq!(up.info(0, "maxmemory"), (800 << 20).to_string());
    assert_eq!(run_ids(), first);

    up.edit(CLUSTER, json!({"shards": 1}));
    eventually("the primary has restarted", || {
        up.ask(0, "CONFIG GET timeout") == "timeout 0" && up.info(0, "master_link_status") == "up"
    });
    let log = up.read("log");
    assert!(log.find("restart shop-0-1").unwrap() < log.find("restart shop-0-0").unwrap());
    up.expect(1000);
}

#[test]
fn a_standalone_that_restarts_for_an_edit_loses_no_write() {
    let mut up = Up::new(STANDALONE, json!({}));
    up.start();
    up.ledger(0, Route::Plain).during(|| up.change(STANDALONE, json!({"config": {"databases": "2"}})));
    assert_eq!(up.ask(0, "CONFIG GET databases"), "databases 2");
}

#[test]
fn replicas_are_added_and_removed() {
    let mut up = Up::new(CLUSTER, json!({"shards": 2, "replicasPerShard": 0}));
    up.start();
    up.write(0..1000);
    for replicas in [2, 0, 1] {
        up.edit(CLUSTER, json!({"shards": 2, "replicasPerShard": replicas}));
        let nodes = 2 * (replicas + 1);
        eventually("each node knows the others, and has its shard's keys", || {
            let knows_all = |node| up.ask(node, "CLUSTER NODES").lines().count() == usize::from(nodes);
            (0..nodes).all(|node| knows_all(node) && up.ask(node, "DBSIZE") == up.ask(node % 2, "DBSIZE"))
        });
    }
    up.expect(1000);
}

#[test]
fn a_server_logs_json_when_asked() {
    let mut up = Up::new(STANDALONE, json!({"config": {"log-format": "json"}}));
    up.start();
    let log = up.read(".russet/deployments/shop/0-0/server.log");
    let lines: Vec<serde_json::Value> = log.lines().map(|line| line.parse().unwrap()).collect();
    assert!(
        lines.iter().any(|line| line["level"] == "INFO" && line["message"].to_string().contains("Ready to accept"))
    );
}
