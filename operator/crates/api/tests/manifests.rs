use std::{fs, path::PathBuf};

use russet_api::{Deployment, DeploymentRef, EvictionPolicy, Fsync, Kind, RestoreSpec, Topology, definitions, yaml};
use serde_json::json;

const HEAD: &str = "apiVersion: russet.dev/v1\nkind: RedisCluster\nmetadata: {name: shop}\n";

fn root() -> PathBuf {
    PathBuf::from(env!("CARGO_MANIFEST_DIR")).join("../../..")
}

fn refusal(file: impl AsRef<[u8]>) -> String {
    yaml::deployment(file.as_ref()).unwrap_err().to_string()
}

#[test]
fn the_generated_definitions_are_fresh() {
    // The chart has copies, as Flux leaves links out of what it fetches.
    for (definition, folder) in definitions().iter().flat_map(|it| [(it, "crds"), (it, "charts/russet/crds")]) {
        let path = root().join(format!("{folder}/{}.yaml", definition.spec.names.plural));
        let fresh = yaml::write(definition).unwrap();
        if std::env::var_os("UPDATE_CRDS").is_some() {
            fs::write(&path, &fresh).unwrap();
        }
        let is_fresh = fs::read_to_string(&path).is_ok_and(|stored| stored == fresh);
        assert!(is_fresh, "{} is stale; run UPDATE_CRDS=1 cargo test -p russet-api", path.display());
    }
}

#[test]
fn every_example_is_valid_and_survives_a_round_trip() {
    let paths = fs::read_dir(root().join("examples")).unwrap().map(|entry| entry.unwrap().path());
    let files = paths.filter(|path| path.is_file()).map(|path| fs::read(path).unwrap());
    let manifests = files.flat_map(|file| yaml::documents(&file).unwrap());
    let deployments: Vec<_> = manifests.filter(|it| Kind::ALL.iter().any(|kind| it["kind"] == json!(kind))).collect();
    assert!(deployments.len() >= 4);
    for manifest in deployments {
        let deployment = Deployment::from_manifest(&manifest).unwrap();
        assert_eq!(Deployment::from_manifest(&deployment.manifest()), Ok(deployment));
    }
}

#[test]
fn an_empty_spec_has_safe_defaults() {
    let deployment = yaml::deployment(format!("{HEAD}spec: {{memory: null}}").as_bytes()).unwrap();
    assert_eq!(deployment.topology, Topology { shards: 3, replicas: 1, sentinels: 0 });
    assert_eq!(deployment.spec.memory.policy, EvictionPolicy::Noeviction);
    assert_eq!(deployment.spec.persistence.appendfsync, Fsync::Everysec);
    assert_eq!(deployment.spec.replication.tolerated_seconds(), Some(60));
}

#[test]
fn bad_manifests_are_refused_with_the_cause() {
    for case in yaml::documents(include_bytes!("refused.yaml")).unwrap()[0].as_array().unwrap() {
        let manifest = json!({
            "apiVersion": "russet.dev/v1",
            "kind": case["kind"].as_str().unwrap_or("RedisCluster"),
            "metadata": {"name": case["name"].as_str().unwrap_or("shop")},
            "spec": case["spec"],
        });
        let error = refusal(manifest.to_string());
        assert!(error.contains(case["says"].as_str().unwrap()), "{case}: {error}");
        assert!(!error.contains("secret@"), "{error}");
    }
    let greedy = format!("{HEAD}spec: {{resources: {{requests: {{memory: 2Gi}}, limits: {{memory: 1Gi}}}}}}");
    assert_eq!(refusal(greedy), "spec.resources.requests.memory: 2Gi is more than the limit of 1Gi");
    assert!(refusal(format!("{HEAD}spec: {{memory: {{max: 512m}}}}")).ends_with("use 512Mi or 512M"));
    assert_eq!(refusal(HEAD.replace("shop", "shop, label: {}") + "spec: {}"), "metadata.label: unknown field");
    let typo = format!("{HEAD}spec: {{podTemplate: {{spec: {{tolerations: [{{keys: a}}]}}}}}}");
    assert_eq!(refusal(typo), "spec.podTemplate.spec.tolerations[0].keys: unknown field");
}

#[test]
fn a_restore_s_misspelt_override_is_not_dropped_in_silence() {
    let spec =
        json!({"into": {"kind": "RedisCluster", "name": "shop"}, "podTemplate": {"spec": {"serviceAcount": "a"}}});
    let refusal = serde_json::from_value::<RestoreSpec>(spec).unwrap().validate().unwrap_err();
    assert_eq!(refusal.to_string(), "spec.podTemplate.spec.serviceAcount: unknown field");
}

#[test]
fn files_read_the_same_however_they_were_saved() {
    let clean = format!("{HEAD}spec:\n  shards: 5\n");
    let utf16 = format!("\u{feff}{clean}").encode_utf16().flat_map(u16::to_le_bytes).collect();
    let variants: [Vec<u8>; 6] = [
        format!("apiVersion: v1\nkind: List\nitems:\n- kind: Secret\n- {}", clean.replace('\n', "\n  ")).into(),
        clean.replace('\n', "\r\n").into(),
        format!("\u{feff}{clean}").into(),
        utf16,
        format!("---\n\n---\napiVersion: v1\nkind: Secret\n---\n{clean}---\n").into(),
        format!("{HEAD}spec:\n  <<: {{shards: 5}}\n").into(),
    ];
    for file in variants {
        assert_eq!(yaml::deployment(&file).unwrap(), yaml::deployment(clean.as_bytes()).unwrap());
    }
    assert!(refusal(format!("{clean}  shards: 4\n")).contains("duplicate"));
    assert!(refusal(format!("{clean}---\n{clean}")).contains("holds 2"));
    assert!(refusal(format!("{clean}\t- [")).contains("line 6"));
    assert!(refusal(b"# caf\xe9").contains("UTF-8"));
}

#[test]
fn deployments_are_named_as_kubectl_names_them() {
    for text in ["rediscluster/shop", "RedisCluster/shop", "redisclusters.russet.dev/shop"] {
        assert_eq!(text.parse::<DeploymentRef>().unwrap().to_string(), "rediscluster/shop");
    }
    assert!(
        ["s3://b/p", "redis://host", "./rediscluster/shop", "shop"].iter().all(|it| !DeploymentRef::is_meant_by(it))
    );
    assert_eq!("redissentinels/shop".parse::<DeploymentRef>().unwrap().kind, Kind::RedisSentinel);
}

#[test]
fn edits_that_the_data_cannot_follow_are_refused() {
    let shop = |spec| yaml::deployment(format!("{HEAD}spec: {spec}").as_bytes()).unwrap();
    for case in yaml::documents(include_bytes!("refused-edits.yaml")).unwrap()[0].as_array().unwrap() {
        let (from, to) = (shop(&case["from"]), shop(&case["to"]));
        let error = to.validate_edit(&from).unwrap_err().to_string();
        assert!(error.contains(case["says"].as_str().unwrap()), "{case}: {error}");
        assert_eq!(to.validate_edit(&to), Ok(()));
    }
}
