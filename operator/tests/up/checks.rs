use serde_json::json;

use crate::{CLUSTER, rig::Up};

#[test]
fn what_no_pod_could_run_with_is_refused_by_check_and_by_plan() {
    let cases = [
        (json!({"config": {"timeuot": "5"}}), "spec.config: Russet has no setting 'timeuot'"),
        (json!({"config": {"timeout": "soon"}}), "spec.config: timeout: "),
        (json!({"backup": {"destination": "gs://b/shop"}}), "spec.backup.destination: must be s3://bucket/prefix"),
        (json!({"backup": {"destination": "s3://b", "s3": {"endpoint": "minio:9000"}}}), "http://minio:9000"),
        (json!({"resources": {"limits": {"memory": "32Gi"}}, "persistence": {"size": "1Gi"}}), "give 52Gi or more"),
    ];
    let up = Up::new(CLUSTER, json!({}));
    for (spec, words) in cases {
        up.edit(CLUSTER, spec);
        for command in ["up shop.yaml --check", "plan shop.yaml --dir .russet"] {
            let refusal = up.russet(command).unwrap_err();
            assert!(refusal.contains(words), "{command}: {refusal}");
        }
    }
    up.edit(CLUSTER, json!({"resources": {"limits": {"memory": "32Gi"}}}));
    assert!(up.russet("up shop.yaml --check").unwrap().contains("size: 77Gi"));
}
