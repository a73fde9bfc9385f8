use russet_api::{API_VERSION, Deployment};
use serde_json::{Value, json};

pub fn shop(spec: Value) -> Deployment {
    let labels = json!({"argocd.argoproj.io/instance": "x"});
    Deployment::from_stored(&json!({
        "apiVersion": API_VERSION,
        "kind": "RedisCluster",
        "metadata": {"name": "shop", "namespace": "prod", "uid": "first", "labels": labels},
        "spec": spec,
        "status": {"deploymentId": "1d", "image": "russet:1"},
    }))
    .unwrap()
}
