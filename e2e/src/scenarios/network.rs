use std::{
    thread::sleep,
    time::{Duration, Instant},
};

use serde_json::json;

use crate::{
    client::Client,
    ledger::Ledger,
    namespace::{Namespace, manifest},
    shell::eventually,
};

const SHOP: &str = "redissentinel/shop";

pub fn a_dns_outage_causes_no_failover_and_holds_none_up(here: &Namespace) {
    here.apply(&manifest("RedisSentinel", "shop", &json!({"replicas": 1, "config": {"cluster-node-timeout": "5000"}})));
    here.wait(SHOP, "Ready");
    let shop = Client::new(here, "shop", 1);
    let [old, new] = ["shop-0-0", "shop-0-1"].map(|pod| shop.at_address_of(pod));
    let writing = |to: &Client| Ledger::start(here, "a client", &format!("redis://:{}@{}", to.password, to.host));
    here.without_dns(|| {
        let ledger = writing(&old);
        sleep(Duration::from_secs(12));
        assert_eq!(ledger.finish("a DNS outage")["failures"], 0);
        here.cut_off("shop-0-0", || {
            let started = Instant::now();
            eventually(|| new.call("SET a 1"), |reply| reply == "OK");
            println!("  with a timeout of 5 s, writes resumed after {:.1?}", started.elapsed());
            let ledger = writing(&new);
            sleep(Duration::from_secs(12));
            assert_eq!(ledger.finish("lookups of the lost primary that hang")["failures"], 0);
        });
    });
    // Its name now goes, and comes back with another address.
    here.replace_pods("shop-0-0");
    here.wait(SHOP, "Ready");
    eventually(|| shop.at("shop-0-0").call("GET a"), |reply| reply == "1");
}

pub fn a_full_server_is_copied_over_a_slow_link_within_its_memory_limit(here: &Namespace) {
    // 256Mi is for data, and the backlog starts at 4Mi.
    let config = json!({"enable-debug-command": "yes", "rdbcompression": "no", "cluster-node-timeout": "60000"});
    let spec = json!({"replicas": 1, "resources": {"limits": {"memory": "320Mi"}}, "config": config});
    here.apply(&manifest("RedisSentinel", "shop", &spec));
    here.wait(SHOP, "Ready");
    let [primary, replica] = ["shop-0-0", "shop-0-1"].map(|pod| Client::new(here, "shop", 1).at(pod));
    let number = |field: &str| primary.info(field).parse::<u64>().unwrap();
    assert_eq!(primary.call("SETRANGE large 8000000 x"), "8000001");
    assert_eq!(primary.call("DEBUG POPULATE 3750 key 64000"), "OK");
    let (used, ledger) = (number("used_memory_dataset") >> 20, Ledger::of_service(here, "shop"));
    assert!(used > 230, "{used} MiB");

    here.slow_down("shop-0-1", 8, || {
        let (started, copies) = (Instant::now(), number("sync_full"));
        here.volume("shop-0-1").lose();
        eventually(|| number("sync_full"), |now| *now > copies);
        eventually(|| replica.call("EXISTS large key:3749"), |reply| reply == "2");
        let (copies, peak) = (number("sync_full") - copies, number("used_memory_peak") >> 20);
        println!("  {used} MiB copied in {:.0?} and {copies} tries, with {peak} MiB in use at most", started.elapsed());
    });
    here.wait(SHOP, "Ready");
    ledger.finish("a full sync");
    let restarts: Vec<_> = here.pods().iter().map(|pod| pod.rsplit(' ').next().unwrap().to_string()).collect();
    assert_eq!(restarts, ["0", "1"], "only the replica was killed, and only once");
}
