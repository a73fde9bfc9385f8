use std::time::Instant;

use serde_json::json;

use crate::{
    client::Client,
    faults::Undo,
    kind::{OPERATOR_NAMESPACE, TAGS},
    namespace::{Namespace, manifest},
    shell::{attempt, eventually},
};

pub fn pods_come_back_with_the_operator_down(here: &Namespace) {
    here.apply(&manifest("RedisCluster", "shop", &json!({"shards": 2})));
    here.wait("rediscluster/shop", "Ready");
    let shop = Client::new(here, "shop", 2);
    shop.write(0..2000);
    let id = shop.at("shop-1-0").call("CLUSTER MYID");
    let old_ips = here.kubectl("get pods -o jsonpath={.items[*].status.podIP}");

    let _undo = Undo(|| here.kind.install(&format!("--set replicas=2,image.tag={}", TAGS[0])));
    here.kind.install("--set replicas=0");
    eventually(|| here.kubectl(&format!("-n {OPERATOR_NAMESPACE} get pods -o name")), String::is_empty);
    here.replace_pods("shop-0-0 shop-0-1 shop-1-0 shop-1-1");
    for pod in ["shop-0-0", "shop-0-1", "shop-1-0", "shop-1-1"] {
        eventually(|| shop.at(pod).call("CLUSTER INFO"), |info| info.contains("cluster_state:ok"));
    }
    shop.expect(0..2000);
    assert_eq!(shop.at("shop-1-0").call("CLUSTER MYID"), id);
    let replies = shop.call("CLUSTER NODES") + &shop.call("CLUSTER SHARDS");
    assert!(old_ips.split(' ').all(|ip| !replies.contains(ip)), "{replies}");

    // A primary that loses its volume leaves its shard to the replica.
    let pair = ["shop-1-0", "shop-1-1"];
    eventually(|| pair.map(|pod| shop.at(pod).call("DBSIZE")), |[one, other]| one == other);
    let old = shop.primaries().pop().unwrap();
    here.kubectl(&format!("delete pvc data-{old} --wait=false"));
    here.replace_pods(&old);
    eventually(|| shop.at(&old).call("ROLE"), |role| role.starts_with("slave"));
    shop.expect(0..2000);

    // The operator returns in another version, which restarts no pod.
    let pods = here.pods();
    here.kind.install(&format!("--set replicas=2,image.tag={}", TAGS[1]));
    here.edit("rediscluster/shop", json!({"memory": {"policy": "allkeys-lru"}}));
    here.wait("rediscluster/shop", "Ready");
    assert_eq!(here.pods(), pods);
    assert_eq!(here.get("rediscluster/shop")["status"]["shards"][1]["replicas"], json!([old]));
}

pub fn data_outlives_its_resource_and_lost_data_is_not_replaced(here: &Namespace) {
    const ONE: &str = "redisstandalone/one";
    here.apply(&manifest("RedisStandalone", "one", &json!({})));
    here.wait(ONE, "Ready");
    let (one, id) = (Client::new(here, "one", 1), here.get(ONE)["status"]["deploymentId"].take());
    one.write(0..500);

    here.kubectl(&format!("delete {ONE}"));
    let refusal = here.russet(&format!("restore {} --into {ONE}", here.archive())).unwrap_err();
    assert!(refusal.contains("data-one-0-0 is kept"), "{refusal}");
    here.apply(&manifest("RedisStandalone", "one", &json!({"restoreFrom": {"source": here.archive()}})));
    here.wait(ONE, "Ready");
    here.wait_for_reason(ONE, "Restored", "RestoreSkipped");
    assert_eq!(here.get(ONE)["status"]["deploymentId"], id);
    eventually(|| one.call("PING"), |reply| reply == "PONG");
    one.expect(0..500);

    here.kubectl("delete pvc/data-one-0-0 pod/one-0-0");
    let message = here.wait_for_reason(ONE, "Ready", "DataLost");
    eventually(|| one.at("one-0-0").call("SET a b"), |reply| reply.contains("LOADING"));
    here.kubectl(&format!("annotate {ONE} {}", message.rsplit(' ').next().unwrap()));
    here.wait(ONE, "Ready");
    one.expect(0..0);
}

pub fn a_namespace_goes_with_s3_down_its_keys_gone_and_no_operator(here: &Namespace) {
    here.apply(&manifest("RedisCluster", "shop", &json!({"shards": 1, "backup": here.backup_policy()})));
    here.wait("rediscluster/shop", "Ready");
    here.wait("rediscluster/shop", "Archiving");
    let objects = || here.kubectl(&format!("-n tools exec minio -- ls -R /data/backups/{}", here.name));
    here.without_operator(|| {
        here.cut_off("minio -n tools", || {
            let select = |app: &str| {
                here.kubectl(&format!(r#"-n tools patch service minio -p {{"spec":{{"selector":{{"app":"{app}"}}}}}}"#))
            };
            let _undo = Undo(|| _ = select("minio"));
            select("none");
            Client::new(here, "shop", 1).write(0..1000);
            let (before, started) = (objects(), Instant::now());
            here.kubectl("delete secret s3-keys");
            here.kubectl(&format!("delete namespace {} --timeout=120s", here.name));
            println!("  gone in {:.0?}", started.elapsed());
            let after = objects();
            assert!(before.lines().all(|line| after.lines().any(|kept| kept == line)), "{before}\n{after}");
        });
    });
}

pub fn an_operator_that_cannot_renew_its_lease_stops_and_the_other_leads(here: &Namespace) {
    let (old, node) = (here.leading_operator(), here.operator_s_node());
    let pod = format!("{} -n {OPERATOR_NAMESPACE}", old["metadata"]["name"].as_str().unwrap());
    here.cut_off(&pod, || {
        let logs = || attempt(&mut here.command(&format!("logs {pod} --previous")), "").unwrap_or_default();
        eventually(logs, |log| log.contains("the Lease was not renewed in time"));
        here.kubectl("apply -f examples/standalone.yaml");
        here.wait("redisstandalone/cache", "Ready");
        assert_ne!(here.operator_s_node(), node);
    });
}
