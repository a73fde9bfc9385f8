//! The examples' clusters on three zones, with default settings.

use std::{collections::BTreeSet, time::Instant};

use serde_json::{Value, json};

use super::Scenario;
use crate::{
    client::Client,
    faults::Undo,
    ledger::Ledger,
    namespace::{Namespace, S3_ENDPOINT},
    shell::{attempt, eventually},
};

const SHOP: &str = "rediscluster/shop";
const KEYS: u32 = 3000;

pub fn a_cluster_on_three_zones_outlives_a_mistake_each_node_and_its_namespace(here: &Namespace) {
    let mut shop: Value = serde_yaml::from_str(include_str!("../../../examples/archived-cluster.yaml")).unwrap();
    shop["metadata"]["labels"] = json!({"team": "checkout"});
    shop["spec"]["backup"] = here.backup_policy();
    shop["spec"]["auth"] = json!({"usersSecret": "users"});
    shop["spec"]["podTemplate"] = json!({"metadata": {"annotations": {"note": "x".repeat(10_000)}}});
    create_users(here);
    with_two_busy_zones(here, || {
        here.apply(&shop.to_string());
        here.wait(SHOP, "Ready");
    });
    here.wait_for_reason(SHOP, "FaultTolerant", "Spread");
    here.wait(SHOP, "Archiving");

    let parts: [(&str, Scenario); 4] = [
        ("a restore to a time", a_moment_is_restored),
        ("an undo in place", a_flush_is_undone_under_writes),
        ("the loss of each node", each_node_is_stopped),
        ("a restore from the bucket alone", the_bucket_brings_it_back),
    ];
    for (title, part) in parts {
        let started = Instant::now();
        part(here);
        println!("  {title} took {:.0?}", started.elapsed());
    }
}

fn create_users(here: &Namespace) {
    let keys = json!({"users.acl": "user ann on >pass +ping"});
    here.apply(
        &json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "users"}, "stringData": keys}).to_string(),
    );
}

/// Each has a pod that asks for half of its CPU, and uses none.
fn with_two_busy_zones(here: &Namespace, meanwhile: impl FnOnce()) {
    let image = here.kubectl("-n tools get pod client -o jsonpath={.spec.containers[0].image}");
    let _undo = Undo(|| _ = attempt(&mut here.command("-n tools delete pods -l app=ballast --grace-period=1"), ""));
    for node in &here.kind.nodes()[2..] {
        let cpus: u32 =
            here.get(&format!("node {node}"))["status"]["capacity"]["cpu"].as_str().unwrap().parse().unwrap();
        let resources = json!({"requests": {"cpu": format!("{}m", cpus * 500)}});
        let container = json!({"name": "idle", "image": image, "imagePullPolicy": "IfNotPresent", "command": ["sleep", "3600"], "resources": resources});
        let pod = json!({
            "apiVersion": "v1",
            "kind": "Pod",
            "metadata": {"name": node, "labels": {"app": "ballast"}},
            "spec": {"nodeName": node, "serviceAccountName": "tools", "containers": [container]},
        });
        attempt(&mut here.command("-n tools apply -f -"), &pod.to_string()).unwrap();
    }
    meanwhile();
}

fn a_moment_is_restored(here: &Namespace) {
    let shop = Client::new(here, "shop", 3);
    shop.write(0..KEYS / 2);
    let time = format!("{:.3}", jiff::Timestamp::now());
    shop.write(KEYS / 2..KEYS);
    here.russet(&format!("restore {SHOP} --time {time} --into rediscluster/copy")).unwrap();
    Client::new(here, "copy", 3).expect(0..KEYS / 2);
    here.kubectl("delete rediscluster/copy");
}

fn a_flush_is_undone_under_writes(here: &Namespace) {
    let (shop, ledger) = (Client::new(here, "shop", 3), Ledger::slow(here, "shop"));
    for pod in &shop.primaries() {
        assert_eq!(shop.at(pod).call("FLUSHALL"), "OK");
    }
    let log =
        eventually(|| here.russet(&format!("log {SHOP} --command flushall")).unwrap(), |log| log.lines().count() == 3);
    let skips: Vec<_> = log.lines().map(|line| format!("--skip {}", line.split(' ').next().unwrap())).collect();
    println!("  {}", here.russet(&format!("restore {SHOP} {} --into {SHOP} --overwrite", skips.join(" "))).unwrap());
    let written = ledger.finish("an undo in place")["acknowledged"].as_u64().unwrap();
    shop.expect_among(0..KEYS, written);
    here.wait(SHOP, "Ready");
}

fn primaries(here: &Namespace) -> Vec<String> {
    let shards = here.get(SHOP)["status"]["shards"].take();
    shards.as_array().unwrap().iter().filter_map(|shard| shard["primary"].as_str()).map(Into::into).collect()
}

fn each_node_is_stopped(here: &Namespace) {
    let (shop, mut failed_over) = (Client::new(here, "shop", 3), BTreeSet::new());
    let others = shop.count_keys() - u64::from(KEYS);
    for node in &here.kind.nodes()[1..] {
        let doomed =
            here.kubectl(&format!("get pods -l russet.dev/shard --field-selector spec.nodeName={node} -o name"));
        let survives = |pod: &String| !doomed.contains(pod);
        let before = primaries(here);
        let has_operator = here.operator_s_node() == *node;
        here.stop_node(node, || {
            let stopped = Instant::now();
            let status = here.russet(&format!("status {SHOP}")).unwrap();
            assert!(status.contains("/6 nodes in sync, 2 unreachable") && !status.contains("6/6"), "{status}");
            let after = eventually(|| primaries(here), |now| now.len() == 3 && now.iter().all(survives));
            let moved: Vec<_> = (0..3).filter(|shard| before[*shard] != after[*shard]).collect();
            let operator = if has_operator { ", which had the leading operator" } else { "" };
            println!(
                "  without {node}{operator}, the shards {moved:?} had failed over after {:.0?}",
                stopped.elapsed()
            );
            failed_over.extend(moved);
            // A key of each shard.
            for key in ["b", "c", "a"] {
                let survivor = shop.at_address_of(&after[0]);
                eventually(|| survivor.call(&format!("SET {key} 1")), |reply| reply == "OK");
                assert_eq!(survivor.call(&format!("DEL {key}")), "1");
            }
        });
        eventually(|| here.get(SHOP)["status"]["nodes"].take(), |nodes| nodes == "6/6");
        here.wait(SHOP, "Ready");
        shop.expect_among(0..KEYS, others);
    }
    assert_eq!(failed_over.len(), 3);
}

fn the_bucket_brings_it_back(doomed: &Namespace) {
    doomed.wait(SHOP, "Archiving");
    let (old, others) = (doomed.get(SHOP), Client::new(doomed, "shop", 3).count_keys() - u64::from(KEYS));
    doomed.kubectl(&format!("delete namespace {} --timeout=180s", doomed.name));

    let here = &Namespace::create(doomed.kind);
    let restore = format!("restore {} --s3-endpoint {S3_ENDPOINT} --s3-secret s3-keys --into {SHOP}", doomed.archive());
    let result = std::thread::scope(|scope| {
        let command = scope.spawn(|| here.russet(&restore).unwrap());
        let message = || here.kubectl("get redisrestores -o jsonpath={.items[*].status.conditions[0].message}");
        eventually(message, |message| message.ends_with("Secrets that you must supply: users (with users.acl)"));
        create_users(here);
        command.join().unwrap()
    });
    println!("  {result}");
    assert!(
        result.contains("as the new history") && result.contains("new passwords: shop-system, shop-auth"),
        "{result}"
    );
    let mut new = here.get(SHOP);
    new["spec"].as_object_mut().unwrap().remove("restoreFrom");
    assert_eq!([&new["spec"], &new["metadata"]["labels"]], [&old["spec"], &old["metadata"]["labels"]]);
    assert_ne!(new["status"]["deploymentId"], old["status"]["deploymentId"]);
    here.wait_for_reason(SHOP, "Archiving", "Streaming");
    Client::new(here, "shop", 3).expect_among(0..KEYS, others);
}

pub fn a_lost_majority_is_named_and_a_failover_can_be_forced(here: &Namespace) {
    here.kubectl("apply -f examples/cluster.yaml");
    here.wait(SHOP, "Ready");
    let shop = Client::new(here, "shop", 3);
    shop.write(0..KEYS);
    let refusal = here.russet(&format!("failover {SHOP} --force")).unwrap_err();
    assert!(refusal.contains("leave out --force"), "{refusal}");

    // Half of the voters are left: the primary of one shard, and the replicas of the others.
    let force = || {
        let message = here.wait_for_reason(SHOP, "Ready", "NoMajority");
        assert!(message.contains(&format!("russet failover {SHOP} --force")), "{message}");
        println!("  {}", here.russet(&format!("failover {SHOP} --force")).unwrap());
        here.wait(SHOP, "Available");
        for key in ["b", "c", "a"] {
            eventually(|| shop.at("shop-0-1").call(&format!("SET {key} 1")), |reply| reply == "OK");
        }
    };
    here.cut_off("shop-0-0", || here.cut_off("shop-1-0", || here.cut_off("shop-2-1", force)));
    here.wait(SHOP, "Ready");
    shop.expect_among(0..KEYS, 3);
}
