//! From the last release to this build, in the steps that docs/installing.md gives.

use serde_json::{Value, json};

use crate::{
    client::Client,
    faults::Undo,
    kind::{OPERATOR_NAMESPACE, REPOSITORY, TAGS},
    ledger::Ledger,
    namespace::{Namespace, manifest},
    release::Release,
    shell::{eventually, run},
};

const CLUSTER: &str = "rediscluster/shop";
const DEPLOYMENTS: [&str; 3] = ["redisstandalone/cache", "redissentinel/queue", CLUSTER];
/// Each deployment's name and count of shards.
const SHARDS: [(&str, u16); 3] = [("cache", 1), ("queue", 1), ("shop", 2)];
/// One server; two servers and three Sentinels; and two shards of two.
const OLD_POD_COUNT: usize = 10;
const OLD_KEYS: u32 = 2000;

pub fn all_three_kinds_go_from_the_last_release_to_this_build_under_writes(here: &Namespace) {
    let release = Release::prepare(here.kind);
    let new_image = format!("{REPOSITORY}:{}", TAGS[0]);
    let _undo = Undo(|| upgrade_operator(here));
    release.install(here.kind);
    await_operator(here, &release.image());
    create_deployments(here);
    let old_pods = pods_with_image(here, &release.image(), OLD_POD_COUNT);

    let ledgers = [
        ("cache", Ledger::of_service(here, "cache")),
        ("queue", Ledger::of_sentinels(here, "queue")),
        ("queue", Ledger::of_service(here, "queue")),
        ("shop", Ledger::of_cluster(here, "shop")),
    ];
    upgrade_operator(here);
    await_operator(here, &new_image);
    // An edit that needs no restart shows that the new operator has taken up the old servers.
    edit_all(here, &json!({"config": {"timeout": "900"}}));
    here.wait_for_reason(CLUSTER, "Durable", "ImageTooOld");
    for (name, shards) in SHARDS {
        assert_eq!(Client::new(here, name, shards).call("CONFIG GET timeout"), "timeout\n900", "{name}");
    }
    assert_eq!(
        pods_with_image(here, &release.image(), OLD_POD_COUNT),
        old_pods,
        "the operator's upgrade restarted a pod"
    );

    edit_all(here, &json!({"image": new_image}));
    // The cluster has gained its witness.
    pods_with_image(here, &new_image, OLD_POD_COUNT + 1);
    for object in DEPLOYMENTS {
        here.wait(object, "Durable");
    }
    let written = ledgers.map(|(name, ledger)| {
        let report = ledger.finish(&format!("the upgrade of {name}"));
        (name, report["acknowledged"].as_u64().unwrap())
    });
    let written_to = |name: &str| written.iter().filter(|(to, _)| *to == name).map(|(_, count)| count).sum();
    for (name, shards) in SHARDS {
        Client::new(here, name, shards).expect_among(0..OLD_KEYS, written_to(name));
    }
    check_archive(here, written_to("shop"));
}

fn create_deployments(here: &Namespace) {
    here.apply(&manifest("RedisStandalone", "cache", &json!({})));
    here.apply(&manifest("RedisSentinel", "queue", &json!({"replicas": 1})));
    here.apply(&manifest("RedisCluster", "shop", &json!({"shards": 2, "backup": here.backup_policy()})));
    for object in DEPLOYMENTS {
        here.wait(object, "Ready");
    }
    here.wait(CLUSTER, "Archiving");
    for (name, shards) in SHARDS {
        Client::new(here, name, shards).write(0..OLD_KEYS);
    }
}

fn upgrade_operator(here: &Namespace) {
    let kind = here.kind;
    let definitions = run(&mut kind.command("dist/usr/local/bin/russet crds"), "");
    run(&mut kind.command("kubectl apply --server-side --force-conflicts -f -"), &definitions);
    let helm = "helm upgrade --install russet charts/russet --reset-then-reuse-values --wait --timeout 120s";
    let values = format!("--set image.repository={REPOSITORY},image.tag={}", TAGS[0]);
    run(&mut kind.command(&format!("{helm} -n {OPERATOR_NAMESPACE} {values}")), "");
}

fn images_of(pod: &Value) -> Vec<&str> {
    let containers = ["initContainers", "containers"].into_iter().filter_map(|field| pod["spec"][field].as_array());
    containers.flatten().map(|container| container["image"].as_str().unwrap()).collect()
}

fn await_operator(here: &Namespace, image: &str) {
    eventually(|| images_of(&here.leading_operator()).join(" "), |leading| leading == image);
}

fn edit_all(here: &Namespace, spec: &Value) {
    for object in DEPLOYMENTS {
        here.edit(object, spec.clone());
    }
    for object in DEPLOYMENTS {
        here.wait(object, "Ready");
    }
}

/// Each pod's UID and restart counts. Every container must have this image.
fn pods_with_image(here: &Namespace, image: &str, count: usize) -> Vec<String> {
    let pods = here.get("pods")["items"].take();
    let pods = pods.as_array().unwrap();
    assert_eq!(pods.len(), count);
    let describe = |pod: &Value| {
        let name = &pod["metadata"]["name"];
        let images = images_of(pod);
        assert!(images.iter().all(|own| *own == image), "{name} runs {images:?}, and should run {image}");
        let statuses = ["initContainerStatuses", "containerStatuses"].map(|field| pod["status"][field].as_array());
        let restarts: Vec<_> = statuses.into_iter().flatten().flatten().map(|it| it["restartCount"].as_u64()).collect();
        format!("{name} {} {restarts:?}", pod["metadata"]["uid"])
    };
    pods.iter().map(describe).collect()
}

/// The old agents began the cluster's archive, and the new ones went on with it.
fn check_archive(here: &Namespace, written: u64) {
    here.wait(CLUSTER, "Archiving");
    let time = format!("{:.3}", jiff::Timestamp::now());
    here.russet(&format!("restore {CLUSTER} --time {time} --into rediscluster/copy")).unwrap();
    Client::new(here, "copy", 2).expect_among(0..OLD_KEYS, written);
}
