use std::{
    io::{BufRead, BufReader, Write},
    net::TcpStream,
};

use serde_json::{Value, json};

use crate::{
    client::Client,
    namespace::{Namespace, manifest},
    shell::{eventually, run},
};

/// From this machine, which is outside the cluster. It gives the first `count` lines of the reply.
fn ask(address: &str, password: &str, command: &str, count: usize) -> Option<Vec<String>> {
    let mut socket = TcpStream::connect(address).ok()?;
    write!(socket, "AUTH {password}\r\n{command}\r\n").ok()?;
    BufReader::new(socket).lines().skip(1).take(count).collect::<Result<_, _>>().ok()
}

fn node_port(here: &Namespace, pod: &str) -> String {
    let port = here.get(&format!("service {pod}-external"))["spec"]["ports"][0]["nodePort"].take();
    format!("{}:{port}", here.kubectl(&format!("get pod {pod} -o jsonpath={{.status.hostIP}}")))
}

pub fn outside_clients_are_sent_to_each_pod_s_service(here: &Namespace) {
    const SHOP: &str = "rediscluster/shop";
    let spec = json!({"shards": 2, "replicasPerShard": 0, "externalAccess": {"type": "NodePort"}});
    here.apply(&manifest("RedisCluster", "shop", &spec));
    here.apply(&manifest("RedisSentinel", "queue", &json!({"replicas": 1, "externalAccess": {"type": "NodePort"}})));
    here.wait(&format!("{SHOP} redissentinel/queue"), "Ready");
    let (shop, pods) = (Client::new(here, "shop", 2), here.pods());
    let [first, second] = ["shop-0-0", "shop-1-0"].map(|pod| node_port(here, pod));
    let set = |address: &str| ask(address, &shop.password, "SET a 1", 1).unwrap_or_default().concat();
    eventually(|| set(&first), |reply| *reply == format!("-MOVED 15495 {second}"));
    assert_eq!(set(&second), "+OK");
    assert!(shop.call("CLUSTER SLOTS").contains(&second.replace(':', "\n")));

    let (sentinel, password) = (node_port(here, "queue-sentinel-0"), Client::new(here, "queue", 1).password);
    let primary = || {
        ask(&sentinel, &password, "SENTINEL GET-MASTER-ADDR-BY-NAME queue", 5).map(|it| format!("{}:{}", it[2], it[4]))
    };
    eventually(primary, |address| *address == Some(node_port(here, "queue-0-0")));

    // kind has no load balancers, so this gives the Services their addresses.
    here.edit(SHOP, json!({"externalAccess": {"type": "LoadBalancer"}}));
    here.wait_for_reason(SHOP, "Ready", "WaitingForAddress");
    for shard in 0..2 {
        let status = json!({"status": {"loadBalancer": {"ingress": [{"hostname": format!("lb{shard}.example")}]}}});
        let patch = format!("patch service shop-{shard}-0-external --subresource=status -p");
        run(here.command(&patch).arg(status.to_string()), "");
    }
    here.wait(SHOP, "Ready");
    eventually(|| set(&first), |reply| reply == "-MOVED 15495 lb1.example:6379");

    here.edit(SHOP, json!({"externalAccess": Value::Null}));
    here.wait(SHOP, "Ready");
    eventually(|| shop.at("shop-0-0").call("GET a"), |reply| reply == "1");
    assert!(!here.kubectl("get services -l russet.dev/name=shop").contains("external") && here.pods() == pods);
}
