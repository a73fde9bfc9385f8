use russet_api::{API_VERSION, RestoreFrom};
use russet_plan::{Settings, Task};

use super::*;

pub fn shop(spec: Value) -> Deployment {
    Deployment::from_stored(&json!({
        "apiVersion": API_VERSION,
        "kind": "RedisCluster",
        "metadata": {"name": "shop", "namespace": "prod", "uid": "first", "labels": {"argocd.argoproj.io/instance": "x"}},
        "spec": spec,
        "status": {"deploymentId": "1d", "image": "russet:1"},
    }))
    .unwrap()
}

fn pod_of(deployment: &Deployment) -> Value {
    workload::template(deployment, 0, &Settings::default()).unwrap()
}

#[test]
fn only_what_a_running_pod_cannot_follow_changes_the_revision() {
    let same = revision(&shop(json!({})));
    assert_eq!(same, "4df6c46e525ec9dd", "a new digest would restart every pod when the operator is upgraded");
    let live =
        json!({"replicasPerShard": 2, "config": {"hz": "5"}, "persistence": {"size": "9Gi"}, "memory": {"max": "1Gi"}});
    assert_eq!(revision(&shop(live)), same);
    for spec in [json!({"resources": {"limits": {"cpu": 2}}}), json!({"backup": {"destination": "s3://b"}})] {
        assert_ne!(revision(&shop(spec)), same);
    }
}

#[test]
fn nothing_assumes_the_cluster_domain_or_inherits_a_label() {
    let shop = shop(json!({"networkPolicy": {}}));
    let first = NodeId { shard: 0, ordinal: 0 };
    let all =
        json!([pod_of(&shop), services(&shop), claims(&shop, &[first], &[]), secret(&shop, "s", "p")]).to_string();
    assert!(!all.contains("cluster.local") && !all.contains("argocd"));
    assert_eq!(address(&shop, first).to_string(), "shop-0-0.shop-nodes.prod.svc:6379");
    let rules = network_policy(&shop, "system").unwrap()["spec"]["ingress"].take();
    assert!(rules.as_array().unwrap().iter().all(|rule| rule["from"][0].is_object()), "a rule lets everyone in");
}

#[test]
fn overrides_merge_by_name_and_reach_jobs_through_the_agent() {
    let shop = shop(json!({"podTemplate": {
        "metadata": {"labels": {"team": "a", labels::SHARD: "9"}},
        "spec": {
            "serviceAccountName": "s3",
            "containers": [{"name": "server", "env": [{"name": "A", "value": "1"}]}, {"name": "exporter", "image": "e"}],
            "initContainers": [{"name": "agent", "env": [{"name": "B", "value": "2"}]}],
        },
    }}));
    let pod = pod_of(&shop);
    assert_eq!([&pod["metadata"]["labels"]["team"], &pod["metadata"]["labels"][labels::SHARD]], ["a", "0"]);
    let containers = &pod["spec"]["containers"];
    assert_eq!(
        [&containers[0]["image"], &containers[0]["env"][1]["name"], &containers[1]["image"]],
        ["russet:1", "A", "e"]
    );
    assert_eq!(pod["spec"]["initContainers"], json!([]));

    let from = RestoreFrom { source: "s3://b/$(B)".into(), ..RestoreFrom::default() };
    let job = restore_job(&shop, &Task::Pin(from), &[]).unwrap()["spec"]["template"]["spec"].take();
    let [container] = &job["containers"].as_array().unwrap()[..] else { panic!("{job}") };
    assert_eq!(
        [&job["serviceAccountName"], &container["env"][0]["name"], &container["args"][1]],
        ["s3", "B", "s3://b/$$(B)"]
    );
}
