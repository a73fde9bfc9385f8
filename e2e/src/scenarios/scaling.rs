use std::{fs, time::Instant};

use jiff::Timestamp;
use serde_json::{Value, json};

use crate::{
    client::Client,
    ledger::Ledger,
    namespace::{Namespace, manifest},
    shell::eventually,
};

const SHOP: &str = "rediscluster/shop";

pub fn three_shards_go_to_five_and_back_with_the_operator_killed(here: &Namespace) {
    here.apply(&manifest("RedisCluster", "shop", &json!({})));
    here.wait(SHOP, "Ready");
    println!("  Ready {} s after its last pod started", seconds_to_ready(here));
    let shop = Client::new(here, "shop", 3);
    shop.write(0..30_000);
    let file = tempfile::NamedTempFile::new().unwrap();
    fs::write(&file, manifest("RedisCluster", "shop", &json!({"shards": 5}))).unwrap();
    let plan = here.russet(&format!("plan {}", file.path().display())).unwrap();
    assert!(plan.contains("shop-3-0") && plan.contains("slots from shard 0 to shard"), "{plan}");

    let ledger = Ledger::of_cluster(here, "shop");
    for (shards, step) in [(5, "slots from shard 2"), (3, "slots from shard 4")] {
        let started = Instant::now();
        here.kill_operator_at(step, || _ = here.kubectl(&format!("scale {SHOP} --replicas={shards}")));
        here.wait(SHOP, "Ready");
        println!("  {shards} shards after {:.0?}", started.elapsed());
        assert_eq!((here.pods().len(), &here.get(SHOP)["status"]["scale"]), (2 * shards, &json!(shards)));
        assert_eq!(shop.check_cluster().matches("1 additional replica").count(), shards);
    }
    let written = ledger.finish("3 to 5 to 3 shards")["acknowledged"].as_u64().unwrap();
    shop.expect_among(0..30_000, written);
    eventually(|| here.kubectl("get statefulsets,pdb -o name").lines().count(), |count| *count == 6);
}

pub fn a_new_cluster_is_ready_soon_after_its_last_pod_starts(here: &Namespace) {
    for _ in 0..5 {
        here.apply(&manifest("RedisCluster", "shop", &json!({"persistence": {"whenDeleted": "Delete"}})));
        here.wait(SHOP, "Ready");
        println!("  Ready {} s after its last pod started", seconds_to_ready(here));
        here.kubectl(&format!("delete {SHOP}"));
        here.kubectl("wait --for=delete pods,pvc --all --timeout=90s");
    }
}

/// From the last server's first line of log to the event that says Ready.
fn seconds_to_ready(here: &Namespace) -> String {
    let time = |text: &str| text.split(' ').next().unwrap().parse::<Timestamp>().unwrap();
    let start = |pod: &String| time(&here.kubectl(&format!("logs --timestamps {}", pod.split(' ').next().unwrap())));
    let started = here.pods().iter().map(start).max().unwrap();
    let ready = || {
        let events = here.get("events --field-selector reason=Ready")["items"].take();
        events.as_array().unwrap().iter().map(|event: &Value| time(event["eventTime"].as_str().unwrap())).max()
    };
    format!("{:.1}", eventually(ready, |ready| *ready > Some(started)).unwrap().duration_since(started).as_secs_f64())
}
