use russet_plan::{check, volume_size};
use serde_json::{Value, json};

use crate::model::deployment;

fn spec(limit: &str, size: Option<&str>) -> Value {
    json!({"resources": {"limits": {"memory": limit}}, "persistence": {"size": size}})
}

#[test]
fn the_default_size_follows_the_memory_limit() {
    let specs = [json!({}), spec("256Mi", None), spec("512Mi", None), spec("32Gi", None), spec("32Gi", Some("60Gi"))];
    let sizes = specs.map(|spec| volume_size(&deployment(spec).spec).to_string());
    assert_eq!(sizes, ["1Gi", "1Gi", "2Gi", "77Gi", "60Gi"]);
}

#[test]
fn too_small_a_size_is_refused_unless_the_deployment_already_runs_with_it() {
    let small = deployment(spec("32Gi", Some("1Gi")));
    assert_eq!(
        check(&small, None).unwrap_err().to_string(),
        "spec.persistence.size: 1Gi is too small for a maxmemory of 25.6Gi, as a rewrite of the write log needs \
         51.2Gi; give 52Gi or more, or leave it out to get 77Gi"
    );
    assert_eq!(check(&deployment(spec("32Gi", Some("52Gi"))), None), Ok(()));
    assert_eq!(check(&small, Some(&small)), Ok(()));
    assert_eq!(check(&deployment(spec("16Gi", Some("2Gi"))), Some(&small)), Ok(()));
    assert!(check(&deployment(spec("33Gi", Some("1Gi"))), Some(&small)).is_err());
}
