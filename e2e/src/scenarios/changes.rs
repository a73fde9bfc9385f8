use serde_json::json;

use crate::{
    client::Client,
    kind::{OPERATOR_NAMESPACE, REPOSITORY, TAGS},
    namespace::{Namespace, manifest},
    shell::eventually,
};

const SHOP: &str = "rediscluster/shop";

pub fn edits_take_effect_and_lose_nothing(here: &Namespace) {
    here.apply(&manifest("RedisCluster", "shop", &json!({"shards": 2})));
    here.wait(SHOP, "Ready");
    Client::new(here, "shop", 2).write(0..2000);
    settings_and_the_password_change_live(here);
    a_bad_image_stops_at_one_replica(here);
    an_upgrade_survives_the_operator_being_killed(here);
    replicas_come_and_go(here);
    Client::new(here, "shop", 2).expect(0..2000);
}

fn settings_and_the_password_change_live(here: &Namespace) {
    let (pods, old) = (here.pods(), Client::new(here, "shop", 2));
    here.edit(SHOP, json!({"config": {"hz": "fast"}}));
    assert!(here.wait_for_reason(SHOP, "Ready", "StepFailed").contains("hz"));
    here.edit(SHOP, json!({"config": {"hz": null, "timeout": "900"}, "persistence": {"size": "500Mi"}}));
    here.wait(SHOP, "Ready");
    assert_eq!(old.at("shop-1-1").call("CONFIG GET timeout"), "timeout\n900");
    assert!(here.wait_for_reason(SHOP, "VolumesSized", "CannotShrink").contains("1Gi"));

    here.kubectl(r#"patch secret shop-auth -p {"stringData":{"password":"rotated"}}"#);
    // Any change to a pod makes the kubelet refresh its volumes now, and not within a minute or two.
    here.kubectl("annotate pods --all refreshed=yes");
    for pod in ["shop-0-0", "shop-0-1", "shop-1-0", "shop-1-1"] {
        eventually(|| Client::new(here, "shop", 2).at(pod).call("PING"), |reply| reply == "PONG");
        assert!(old.at(pod).call("PING").contains("NOAUTH"));
    }
    assert_eq!(here.pods(), pods);
}

fn a_bad_image_stops_at_one_replica(here: &Namespace) {
    let pods = here.pods();
    // No registry is asked for a name with capitals in it.
    here.edit(SHOP, json!({"image": "NoSuchImage"}));
    assert!(here.wait_for_reason(SHOP, "Ready", "NodeFailing").contains("InvalidImageName"));
    here.wait(SHOP, "Available");
    here.edit(SHOP, json!({"image": null}));
    here.wait(SHOP, "Ready");
    let replaced: Vec<_> = here.pods().into_iter().filter(|pod| !pods.contains(pod)).collect();
    assert!(matches!(&replaced[..], [pod] if pod.contains("-1 ")), "{replaced:?}");
}

fn an_upgrade_survives_the_operator_being_killed(here: &Namespace) {
    let image = format!("{REPOSITORY}:{}", TAGS[1]);
    let pods = here.pods();
    here.edit(SHOP, json!({"image": image}));
    eventually(|| here.pods(), |now| *now != pods);
    here.kubectl(&format!("-n {OPERATOR_NAMESPACE} delete pods --all"));
    here.wait(SHOP, "Ready");
    let started = here.get("pods --sort-by=.metadata.creationTimestamp")["items"].take();
    let order: Vec<_> =
        started.as_array().unwrap().iter().map(|pod| pod["metadata"]["name"].as_str().unwrap()).collect();
    assert_eq!(
        order.iter().map(|name| name.ends_with("-0")).collect::<Vec<_>>(),
        [false, false, true, true],
        "{order:?}"
    );
    assert!(started.as_array().unwrap().iter().all(|pod| pod["spec"]["containers"][0]["image"] == image));
}

fn replicas_come_and_go(here: &Namespace) {
    let shop = Client::new(here, "shop", 2);
    for (replicas, nodes) in [(2, 6), (0, 2)] {
        here.edit(SHOP, json!({"replicasPerShard": replicas}));
        here.wait(SHOP, "Ready");
        assert_eq!(here.pods().len(), nodes);
        eventually(|| shop.at("shop-1-0").call("CLUSTER NODES"), |known| known.lines().count() == nodes);
        shop.check_cluster();
    }
}
