use std::{
    thread,
    time::{Duration, Instant},
};

use serde_json::{Value, json};

use crate::{
    client::Client,
    faults::Undo,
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
    let edits: Vec<Value> =
        serde_yaml::from_str(include_str!("../../../operator/crates/api/tests/refused-edits.yaml")).unwrap();
    for (number, mut case) in edits.into_iter().enumerate() {
        let name = format!("edited{number}");
        case["from"]["podTemplate"] = json!({"unknown": 1});
        here.apply(&manifest("RedisCluster", &name, &case["from"]));
        let error = refusal(&manifest("RedisCluster", &name, &case["to"]));
        assert!(error.contains(case["says"].as_str().unwrap()), "{error}");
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
    // The counters are the whole cluster's, so what earlier scenarios left must have gone.
    eventually(|| here.kubectl("get namespaces --field-selector status.phase=Terminating -o name"), String::is_empty);
    // The restore window can reach the status a pass after the conditions.
    eventually(|| here.get(CACHE)["status"]["restorableFrom"].take(), Value::is_string);
    here.kubectl(&format!("label {CACHE} app.kubernetes.io/instance=tracked"));
    thread::sleep(Duration::from_secs(12));
    let (before, status) = (applies(), here.get(CACHE)["status"].take());
    thread::sleep(Duration::from_secs(22));
    assert!(before > 0);
    assert_eq!(here.get(CACHE)["status"], status);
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

pub fn applying_it_again_and_again_with_other_labels_changes_nothing(here: &Namespace) {
    const CACHE: &str = "redisstandalone/cache";
    let labelled = |round: u32| {
        let mut object: Value = serde_json::from_str(&manifest("RedisStandalone", "cache", &json!({}))).unwrap();
        object["metadata"]["labels"] = json!({"app.kubernetes.io/instance": format!("tracked{round}")});
        object.to_string()
    };
    here.apply(&labelled(0));
    here.wait(CACHE, "Ready");
    let state = || (here.pods(), here.get("secret cache-auth"), here.get(CACHE)["metadata"]["generation"].take());
    let before = state();
    (1..=20).for_each(|round| here.apply(&labelled(round)));
    here.wait(CACHE, "Ready");
    assert_eq!(state(), before);
    assert!(!here.get("pods,pvc,secrets,services,statefulsets").to_string().contains("tracked"));
}

pub fn volumes_grow_with_no_restart_though_the_operator_dies(here: &Namespace) {
    const SHOP: &str = "rediscluster/shop";
    // The API server then takes larger claims, though nothing in kind resizes a volume.
    here.kubectl(r#"patch storageclass standard -p {"allowVolumeExpansion":true}"#);
    here.apply(&manifest("RedisCluster", "shop", &json!({"shards": 2, "replicasPerShard": 0})));
    here.wait(SHOP, "Ready");
    let pods = here.pods();
    here.without_operator(|| {
        here.edit(SHOP, json!({"persistence": {"size": "2Gi"}}));
        // As an operator that died after its first claim leaves them.
        here.kubectl(r#"patch pvc data-shop-0-0 -p {"spec":{"resources":{"requests":{"storage":"2Gi"}}}}"#);
    });
    here.edit(SHOP, json!({"replicasPerShard": 1}));
    here.wait(SHOP, "Ready");
    assert_eq!(here.kubectl("get pvc -o jsonpath={.items[*].spec.resources.requests.storage}"), "2Gi 2Gi 2Gi 2Gi");
    assert!(pods.iter().all(|pod| here.pods().contains(pod)));
}

pub fn a_namespace_goes_with_s3_down_its_keys_gone_and_no_operator(here: &Namespace) {
    here.apply(&manifest("RedisCluster", "shop", &json!({"shards": 1, "backup": here.backup_policy()})));
    here.wait("rediscluster/shop", "Ready");
    here.wait("rediscluster/shop", "Archiving");
    let objects = || here.kubectl(&format!("-n tools exec minio -- ls -R /data/backups/{}", here.name));
    here.without_operator(|| {
        here.cut_off("minio -n tools", || {
            let select = |app: &str| {
                here.kubectl(&format!(r#"-n tools patch service minio -p {{"spec":{{"selector":{{"app":"{app}"}}}}}}"#))
            };
            let _undo = Undo(|| _ = select("minio"));
            select("none");
            Client::new(here, "shop", 1).write(0..1000);
            let (before, started) = (objects(), Instant::now());
            here.kubectl("delete secret s3-keys");
            here.kubectl(&format!("delete namespace {} --timeout=120s", here.name));
            println!("  gone in {:.0?}", started.elapsed());
            let after = objects();
            assert!(before.lines().all(|line| after.lines().any(|kept| kept == line)), "{before}\n{after}");
        });
    });
}
