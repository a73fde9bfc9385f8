//! Moving in from stock Redis, which runs in the client pod.

use std::time::Instant;

use serde_json::json;

use crate::{
    faults::Undo,
    ledger::{self, Ledger, PROGRAM},
    namespace::{Namespace, manifest},
    shell::{attempt, eventually},
};

const SHOP: &str = "rediscluster/shop";
const PORTS: [u16; 3] = [7001, 7002, 7003];

pub fn a_stock_cluster_of_three_shards_moves_into_four_under_writes(here: &Namespace) {
    let stock = |line: &str| attempt(&mut here.kind.command(&format!("kubectl -n tools exec client -- {line}")), "");
    let host = here.kubectl("-n tools get pod client -o jsonpath={.status.podIP}");
    let _stop =
        Undo(|| PORTS.iter().for_each(|port| _ = stock(&format!("redis-cli -a old -p {port} SHUTDOWN NOSAVE"))));
    for port in PORTS {
        let files = format!("--dir /tmp --cluster-config-file {}-{port}.conf --dbfilename {port}.rdb", here.name);
        stock(&format!("redis-server --daemonize yes --port {port} --cluster-enabled yes --requirepass old {files}"))
            .unwrap();
    }
    let nodes = PORTS.map(|port| format!("{host}:{port}")).join(" ");
    eventually(|| stock(&format!("redis-cli -a old --cluster create {nodes} --cluster-yes")), Result::is_ok).unwrap();
    let url = format!("redis://:old@{host}:{}", PORTS[0]);
    let writer = Ledger::start(here, "a client of the old cluster", &format!("--cluster {url}"));

    here.kubectl("create secret generic old --from-literal=password=old");
    let source = json!({"host": host, "port": PORTS[0], "passwordSecret": "old"});
    here.apply(&manifest("RedisCluster", "shop", &json!({"shards": 4, "replicaOf": source})));
    here.wait(SHOP, "Following");
    here.wait(SHOP, "Ready");
    let pods = here.pods();

    // The cut-over has to wait for the writer.
    here.edit(SHOP, json!({"replicaOf": null}));
    assert!(here.wait_for_reason(SHOP, "Following", "CuttingOver").contains("to stop taking writes"));
    std::thread::sleep(std::time::Duration::from_secs(5));
    assert_eq!(here.get(SHOP)["status"]["following"], true);
    writer.finish("while it was followed");
    let stopped_at = Instant::now();
    here.wait(SHOP, "Ready");
    println!("  it was Ready {:.1?} after the last write", stopped_at.elapsed());

    assert_eq!(Ok(ledger::digest(here, "shop")), stock(&format!("{PROGRAM} --digest {url}")));
    let writer = Ledger::of_cluster(here, "shop");
    here.wait(SHOP, "Durable");
    writer.finish("after the cut-over");
    assert_eq!(here.pods(), pods);
}
