use serde_json::{Value, json};

use crate::{
    namespace::{Namespace, manifest},
    shell::attempt,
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
    here.kubectl("apply --dry-run=server -f examples");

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
