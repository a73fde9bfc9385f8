use std::{
    collections::BTreeMap,
    process::{Command, Stdio},
};

use russet_client::{Address, Endpoint};
use serde_json::json;
use testkit::{Process, REDIS, Server, VALKEY, eventually};

use crate::{
    CLUSTER, SENTINEL, STANDALONE,
    rig::{Up, send},
    writing::{Ledger, Route},
};

#[test]
fn a_stock_redis_is_followed_until_the_cut_over_and_never_again() {
    require!("redis-server");
    let mut up = Up::new(CLUSTER, json!({}));
    let port = up.port + 9;
    let mut stock = Command::new("redis-server");
    stock.args(["--port", &port.to_string(), "--requirepass", "secret", "--repl-diskless-sync-delay", "0"]);
    let _stock = Process::start(stock.current_dir(&up.folder).stdout(Stdio::null()));
    let outside = Endpoint { password: Some("secret".into()), ..Address::new("127.0.0.1", port).into() };
    let write =
        |keys: std::ops::Range<u32>| send(&outside, &keys.map(|n| format!("SET key:{n} {n}")).collect::<Vec<_>>());
    eventually("it takes writes", || write(0..1000).is_ok());

    let following = json!({"shards": 1, "replicaOf": {"host": "127.0.0.1", "port": port, "passwordSecret": "old"}});
    up.edit_with_secrets(CLUSTER, following.clone(), &[("old", json!({"password": "secret"}))]);
    up.start();
    assert_eq!(up.ask(0, "DBSIZE"), "1000");
    write(1000..2000).unwrap();
    eventually("the replica has the later writes", || up.ask(1, "DBSIZE") == "2000");
    assert!(up.ask(0, "SET a b").starts_with("READONLY"));

    let runs = [0, 1].map(|node| up.info(node, "run_id"));
    up.change(CLUSTER, json!({"shards": 2}));
    write(5000..5001).unwrap();
    up.write(2000..3000);
    up.expect(3000);
    assert_eq!([0, 1].map(|node| up.info(node, "run_id")), runs);
    up.edit(CLUSTER, following);
    up.await_log("replicaOf cannot be added");
}

#[test]
fn another_russet_deployment_is_followed_with_one_full_sync() {
    let mut old = Up::new(STANDALONE, json!({}));
    old.start();
    old.write(0..1000);
    let mut new = Up::new(SENTINEL, json!({}));
    let following = json!({"replicas": 1, "replicaOf": {"host": old.host, "port": old.port, "passwordSecret": "old"}});
    new.edit_with_secrets(SENTINEL, following, &[("old", json!({"password": old.endpoint(0).password}))]);
    new.start();
    old.write(1000..2000);
    eventually("the replica has the later writes", || new.ask(1, "DBSIZE") == "2000");
    assert_eq!(old.info(0, "sync_full"), "1");

    new.change(SENTINEL, json!({"replicas": 2}));
    eventually("it takes writes", || new.ask(0, "SET key:0 0") == "OK");
    new.write(2000..3000);
    new.expect(3000);
    old.expect(2000);
}

/// Primaries that share the slots, and lastly a replica of the second.
fn stock_cluster(program: &'static str, shards: usize, options: &str) -> Vec<Server> {
    let options = format!("--cluster-enabled yes --repl-diskless-sync-delay 0 {options}");
    let nodes: Vec<_> = (0..=shards).map(|_| Server::new(program, &options).started()).collect();
    for (index, node) in nodes.iter().enumerate() {
        if index < shards {
            let (first, last) = (index * 16384 / shards, (index + 1) * 16384 / shards - 1);
            node.client()
                .check(&format!("CLUSTER SET-CONFIG-EPOCH {}\nCLUSTER ADDSLOTSRANGE {first} {last}", index + 1));
        }
        node.run(&format!("CLUSTER MEET 127.0.0.1 {}", nodes[0].port));
    }
    eventually("it forms", || nodes.iter().all(|node| node.run("CLUSTER INFO").contains("state:ok")));
    nodes[shards].client().check(&format!("CLUSTER REPLICATE {}", nodes[1].run("CLUSTER MYID")));
    nodes[shards].await_info("master_link_status", "up");
    eventually("all know the replica", || nodes.iter().all(|node| node.run("CLUSTER NODES").contains("slave")));
    nodes
}

fn stock_contents(nodes: &[Server], db: u8) -> BTreeMap<String, String> {
    let primaries = nodes.iter().filter(|node| node.info("role") == "master");
    primaries.flat_map(|node| contents_of(node.client(), db)).collect()
}

fn contents_of(mut client: testkit::Client, db: u8) -> BTreeMap<String, String> {
    client.check(&format!("SELECT {db}"));
    client.contents()
}

impl Up {
    fn contents(&self, db: u8) -> BTreeMap<String, String> {
        let of_node = |node| {
            let mut client = testkit::Client::connect(self.port + node).unwrap();
            client.check(&format!("AUTH {}", self.endpoint(node).password.unwrap()));
            contents_of(client, db)
        };
        self.primaries().into_iter().flat_map(of_node).collect()
    }

    fn copies_taken(&self) -> usize {
        let log = |shard| self.read(&format!(".russet/deployments/shop/{shard}-0/server.log"));
        (0..self.primaries().len()).map(|shard| log(shard).matches("Full sync: loading").count()).sum()
    }
}

#[test]
fn a_stock_cluster_is_followed_through_a_failover_and_a_move_and_cut_over_once_it_is_quiet() {
    require!(REDIS);
    let old = stock_cluster(REDIS, 3, "");
    old[0].client().write_sample("{b}", 300);
    let source = json!({"host": "127.0.0.1", "port": old[0].port});
    let mut up = Up::new(CLUSTER, json!({"shards": 4, "replicasPerShard": 0, "replicaOf": source}));
    up.start();
    let ledger = Ledger { seed: Address::new("127.0.0.1", old[0].port).into(), ..up.ledger(0, Route::Cluster) };

    ledger.during(|| {
        old[3].client().check("CLUSTER FAILOVER");
        old[1].await_info("role", "slave");
        old[1].await_info("master_link_status", "up");
    });
    eventually("it has the writes of the new primary", || up.contents(0) == stock_contents(&old, 0));
    assert_eq!(up.copies_taken(), 4);

    // Slot 3300, which has the sample, goes key by key to a shard that the same follower does not read.
    let (giver, taker) = (&old[0], &old[2]);
    taker.client().check(&format!("CLUSTER SETSLOT 3300 IMPORTING {}", giver.run("CLUSTER MYID")));
    giver.client().check(&format!("CLUSTER SETSLOT 3300 MIGRATING {}", taker.run("CLUSTER MYID")));
    let keys = giver.run("CLUSTER GETKEYSINSLOT 3300 1000");
    giver.client().check(&format!(
        "MIGRATE 127.0.0.1 {} \"\" 0 9000 KEYS {}",
        taker.port,
        keys.trim_matches(['[', ']'])
    ));
    for node in [taker, giver] {
        node.client().check(&format!("CLUSTER SETSLOT 3300 NODE {}", taker.run("CLUSTER MYID")));
    }

    ledger.during(|| {
        up.edit(CLUSTER, json!({"shards": 5, "replicasPerShard": 0}));
        up.await_log("cut-over=now");
        std::thread::sleep(std::time::Duration::from_secs(3));
        assert!(up.ask(0, "SET b 1").starts_with("READONLY"));
    });
    let before = up.read("log").len();
    eventually("it is Ready", || up.read("log")[before..].contains("Ready=true"));
    assert_eq!((up.primaries().len(), up.contents(0)), (5, stock_contents(&old, 0)));
    up.write(0..100);
}

#[test]
fn a_valkey_cluster_with_databases_moves_in_and_a_lost_source_is_cut_over_only_on_request() {
    require!(VALKEY);
    let mut old = stock_cluster(VALKEY, 2, "--cluster-databases 4");
    old[0].client().check("SET b zero\nSELECT 3\nSET b three");
    let spec = json!({"shards": 3, "replicasPerShard": 0, "config": {"cluster-databases": "4"}});
    let mut following = spec.clone();
    following["replicaOf"] = json!({"host": "127.0.0.1", "port": old[0].port});
    let mut up = Up::new(CLUSTER, following);
    up.start();
    old[0].client().check("SELECT 2\nSET b two\nSET c flushed\nFLUSHDB\nSET c kept\nSELECT 3\nMOVE b 1");
    old[1].client().check("SELECT 2\nSET a other\nSET d other");
    let wanted = [0, 1, 2, 3].map(|db| stock_contents(&old, db));
    eventually("each database is the same", || [0, 1, 2, 3].map(|db| up.contents(db)) == wanted);

    old.iter_mut().for_each(Server::kill);
    up.edit(CLUSTER, spec.clone());
    up.await_log("annotate russet.dev/cut-over=now");
    assert!(up.ask(0, "SET b 1").starts_with("READONLY"));
    let metadata = json!({"name": "shop", "annotations": {"russet.dev/cut-over": "now"}});
    up.write_manifest(
        &json!({"apiVersion": "russet.dev/v1", "kind": CLUSTER, "metadata": metadata, "spec": spec}).to_string(),
    );
    eventually("it takes writes", || up.ask(0, "SET b zero") == "OK");
    assert_eq!([0, 1, 2, 3].map(|db| up.contents(db)), wanted);
}
