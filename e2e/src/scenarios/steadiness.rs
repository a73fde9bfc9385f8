use std::{thread, time::Duration};

use serde_json::{Value, json};

use crate::{
    namespace::{Namespace, manifest},
    shell::eventually,
};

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
