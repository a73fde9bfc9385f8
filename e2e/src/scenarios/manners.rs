use std::{thread, time::Duration};

use serde_json::{Value, json};

use crate::{
    namespace::{Namespace, manifest},
    shell::{attempt, eventually},
};

pub fn bad_manifests_are_refused_at_apply(here: &Namespace) {
    let cases: Vec<Value> =
        serde_yaml::from_str(include_str!("../../../operator/crates/api/tests/refused.yaml")).unwrap();
    let refusal =
        |manifest: &str| attempt(&mut here.command("apply --dry-run=server -f -"), manifest).expect_err(manifest);
    for case in cases {
        let (kind, name) = (case["kind"].as_str().unwrap_or("RedisCluster"), case["name"].as_str().unwrap_or("shop"));
        let error = refusal(&manifest(kind, name, &case["spec"]));
        assert!(error.contains(case["says"].as_str().unwrap()), "{case}: {error}");
    }
    for example in std::fs::read_dir("examples").unwrap() {
        here.kubectl(&format!("apply --dry-run=server -f {}", example.unwrap().path().display()));
    }

    // The operator finds this fault, and so makes no pods.
    here.apply(&manifest("RedisCluster", "shop", &json!({"podTemplate": {"spec": {"nodeSelectors": {}}}})));
    assert!(here.wait_for_reason("rediscluster/shop", "Ready", "InvalidSpec").contains("nodeSelectors"));
    let edits = [
        (json!({"shards": 4}), "cannot change the shard count"),
        (json!({"restoreFrom": {"source": "s3://b"}}), "restoreFrom cannot be added"),
        (json!({"persistence": {"storageClassName": "fast"}}), "storageClassName cannot change"),
    ];
    for (spec, says) in edits {
        let error = refusal(&manifest("RedisCluster", "shop", &spec));
        assert!(error.contains(says), "{error}");
    }
}

pub fn a_settled_deployment_is_left_alone_and_drift_is_repaired(here: &Namespace) {
    const CACHE: &str = "redisstandalone/cache";
    here.apply(&manifest("RedisStandalone", "cache", &json!({"networkPolicy": {}, "backup": here.backup_policy()})));
    here.wait(CACHE, "Ready");
    here.wait(CACHE, "Archiving");
    let pods = here.pods();
    here.apply(&manifest("RedisCluster", "cache", &json!({})));
    here.wait_for_reason("rediscluster/cache", "Ready", "NameTaken");
    here.kubectl("delete rediscluster/cache");

    // The operator writes with server-side apply, and nothing else here does, leases apart.
    let applies = || {
        let metrics = here.kubectl("get --raw /metrics");
        let counters = metrics.lines().filter(|line| line.starts_with("apiserver_request_total{"));
        let ours = counters.filter(|line| line.contains(r#"verb="APPLY""#) && !line.contains("leases"));
        ours.map(|line| line.rsplit(' ').next().unwrap().parse::<u64>().unwrap()).sum::<u64>()
    };
    here.kubectl(&format!("label {CACHE} app.kubernetes.io/instance=tracked"));
    thread::sleep(Duration::from_secs(3));
    let before = applies();
    thread::sleep(Duration::from_secs(22));
    assert!(before > 0);
    assert_eq!(applies(), before, "two passes over a settled deployment wrote to the API server");

    here.kubectl(&format!("annotate {CACHE} russet.dev/paused=true"));
    here.wait_for_reason(CACHE, "Ready", "Paused");
    here.kubectl("delete service cache");
    here.edit(CACHE, json!({"networkPolicy": null}));
    here.wait(CACHE, "Ready=false");
    assert_eq!(
        here.kubectl("get service,networkpolicy -o name"),
        "service/cache-nodes\nnetworkpolicy.networking.k8s.io/cache"
    );
    here.kubectl(&format!("annotate {CACHE} russet.dev/paused-"));
    eventually(
        || here.kubectl("get service,networkpolicy -o name"),
        |names| names == "service/cache\nservice/cache-nodes",
    );
    assert_eq!(here.pods(), pods);
}

pub fn an_operator_for_one_namespace_needs_no_cluster_role(here: &Namespace) {
    here.kind.install(&format!("--set watchNamespace={}", here.name));
    assert_eq!(here.kubectl("get clusterroles -l app.kubernetes.io/name=russet -o name"), "");
    here.kubectl("apply -f examples/standalone.yaml");
    here.wait("redisstandalone/cache", "Ready");
    here.kind.install("--set watchNamespace=");
}
