use serde_json::{Value, json};

use crate::{
    client::Client,
    kind::{REPOSITORY, TAGS},
    ledger::Ledger,
    namespace::{Namespace, manifest},
    shell::{attempt, eventually},
};

/// To the other tag, with the operator killed once the first pod has gone.
fn upgrade(here: &Namespace, object: &str) {
    let (image, pods) = (format!("{REPOSITORY}:{}", TAGS[1]), here.pods());
    here.edit(object, json!({"image": image}));
    eventually(|| here.pods(), |now| *now != pods);
    here.kill_operator();
    here.wait(object, "Ready");
    let pods = here.get("pods")["items"].take();
    assert!(pods.as_array().unwrap().iter().all(|pod| pod["spec"]["containers"][0]["image"] == image));
}

fn primary(here: &Namespace, object: &str) -> String {
    let look = || here.get(object)["status"]["shards"][0]["primary"].take();
    eventually(look, Value::is_string).as_str().unwrap().into()
}

fn drain_the_primary(here: &Namespace, object: &str) {
    let old = primary(here, object);
    here.drain(&here.node_of(&old), "shop");
    eventually(|| primary(here, object), |new| *new != old);
    here.wait(object, "Ready");
}

pub fn a_cluster_is_upgraded_and_drained(here: &Namespace) {
    const SHOP: &str = "rediscluster/shop";
    here.apply(&manifest("RedisCluster", "shop", &json!({})));
    here.wait(SHOP, "Ready");
    let ledger = Ledger::of_cluster(here, "shop");
    upgrade(here, SHOP);
    ledger.finish("an upgrade");
    let started = here.kubectl("get pods --sort-by=.metadata.creationTimestamp -o name");
    assert!(started.lines().map(|pod| pod.ends_with("-0")).eq([false, false, false, true, true, true]), "{started}");

    let ledger = Ledger::of_cluster(here, "shop");
    drain_the_primary(here, SHOP);
    ledger.finish("a drain");
    let (ledger, old) = (Ledger::of_cluster(here, "shop"), primary(here, SHOP));
    here.without_operator(|| here.drain(&here.node_of(&old), "shop"));
    eventually(|| primary(here, SHOP), |new| *new != old);
    here.wait(SHOP, "Ready");
    ledger.finish("a drain with the operator down");
}

pub fn a_sentinel_deployment_is_upgraded_drained_and_failed_over(here: &Namespace) {
    const SHOP: &str = "redissentinel/shop";
    here.apply(&manifest("RedisSentinel", "shop", &json!({"replicas": 1})));
    here.wait(SHOP, "Ready");
    let during = |what: &str, change: &dyn Fn()| {
        let ledgers = [Ledger::of_sentinels(here, "shop"), Ledger::of_service(here, "shop")];
        change();
        ledgers.into_iter().for_each(|ledger| _ = ledger.finish(what));
    };
    during("an upgrade", &|| upgrade(here, SHOP));
    during("russet failover", &|| {
        let old = primary(here, SHOP);
        assert!(here.russet(&format!("failover {SHOP}")).unwrap().ends_with(&format!("in place of {old}")));
        let roles = || ["", "-replicas"].map(|service| Client::new(here, "shop", 1).through(service).call("ROLE"));
        eventually(roles, |[primary, replica]| primary.starts_with("master") && replica.starts_with("slave"));
    });
    // A Sentinel's budget lets only one go at a time, and its successor needs a node.
    during("a drain", &|| drain_the_primary(here, SHOP));
    let status = here.russet(&format!("status {SHOP}")).unwrap();
    assert!(status.contains("5/5 nodes in sync"), "{status}");
    assert_eq!(
        [" primary ", " replica ", " sentinel "].map(|role| status.matches(role).count()),
        [1, 1, 3],
        "{status}"
    );
}

pub fn a_standalone_is_upgraded(here: &Namespace) {
    here.apply(&manifest("RedisStandalone", "shop", &json!({})));
    here.wait("redisstandalone/shop", "Ready");
    let ledger = Ledger::of_service(here, "shop");
    upgrade(here, "redisstandalone/shop");
    ledger.finish("an upgrade");
}

pub fn a_slow_load_restarts_nothing_and_holds_back_the_primary_s_eviction(here: &Namespace) {
    const SHOP: &str = "redissentinel/shop";
    // Loading takes 12 s, and the liveness probe allows 3.
    let probe = json!({"name": "server", "livenessProbe": {"periodSeconds": 1, "failureThreshold": 3}});
    let spec =
        json!({"replicas": 1, "config": {"key-load-delay": "12000"}, "podTemplate": {"spec": {"containers": [probe]}}});
    here.apply(&manifest("RedisSentinel", "shop", &spec));
    here.wait(SHOP, "Ready");
    let shop = Client::new(here, "shop", 1);
    shop.write(0..1000);
    here.kubectl("delete pvc/data-shop-0-1 pod/shop-0-1");
    eventually(|| shop.at("shop-0-1").call("INFO persistence"), |info| info.contains("loading:1"));

    let ledger = Ledger::of_sentinels(here, "shop");
    let eviction = json!({"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": "shop-0-0"}}).to_string();
    let path = format!("/api/v1/namespaces/{}/pods/shop-0-0/eviction", here.name);
    let evict = || attempt(&mut here.command(&format!("create --raw {path} -f -")), &eviction);
    assert!(evict().unwrap_err().contains("disruption budget"));
    eventually(evict, Result::is_ok).ok();
    eventually(|| primary(here, SHOP), |primary| primary == "shop-0-1");
    here.wait(SHOP, "Ready");
    let written = ledger.finish("an eviction that waits for a sync")["acknowledged"].as_u64().unwrap();
    shop.expect_among(0..1000, written);
    assert!(here.pods().iter().all(|pod| pod.ends_with(" 0")), "{:?}", here.pods());
}
