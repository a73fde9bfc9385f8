use std::{net::TcpListener, process::Command};

use rustix::process::Signal;
use serde_json::json;
use testkit::{IPV6, Process, REDIS_CLI, eventually};

use crate::{CLUSTER, RUSSET, SENTINEL, rig::Up};

#[test]
fn ipv6_alone_serves_for_creating_failover_rebalancing_backup_and_restore() {
    require!(REDIS_CLI, IPV6);
    let spec = |shards: u16| json!({"shards": shards, "config": {"cluster-node-timeout": "1500"}, "backup": {"destination": "s3://b/shop"}});
    let mut up = Up::new(CLUSTER, spec(2));
    up.host = "::1";
    up.start();
    up.write(0..1000);
    up.change(CLUSTER, spec(3));
    let hung = up.signal(1, Signal::STOP);
    eventually("its replica takes over", || up.info(3, "is_primary") == "1");
    drop(hung);
    eventually("the old primary follows", || up.info(1, "role") == "slave");
    for number in 1000..1010 {
        let write = ["-c", "-u", &up.url, "SET", &format!("key:{number}"), &number.to_string()];
        eventually("a stock client writes", || {
            Command::new("redis-cli").args(write).output().unwrap().stdout == b"OK\n"
        });
    }
    up.russet(&format!("backup {} --to snapshots", up.url)).unwrap();
    up.process().stop();

    for archive in ["snapshots", ".russet/s3/b/shop"] {
        let mut copy =
            Up::new(CLUSTER, json!({"shards": 2, "restoreFrom": {"source": up.folder.path().join(archive)}}));
        copy.host = "::1";
        copy.start();
        copy.expect(1010);
    }
}

#[test]
fn another_deployment_at_a_dead_primary_s_address_is_refused_though_its_passwords_are_the_same() {
    let mut up = Up::new(SENTINEL, json!({"replicas": 1, "config": {"cluster-node-timeout": "1500"}}));
    up.start();
    up.write(0..100);
    eventually("the replica has the keys", || up.ask(1, "DBSIZE") == "100");
    // It would start the primary again.
    up.process().signal(Signal::STOP);
    drop(up.signal(0, Signal::KILL));
    eventually("the port is free", || TcpListener::bind((up.host, up.port + 10_000)).is_ok());
    let (home, port) = (".russet/deployments/shop", up.port);
    let options = format!(
        "server --port {port} --bind 127.0.0.1 --deployment-id other --shard-name 0 --node-name 0-0 --peer-host 127.0.0.1 \
         --sentinel-master-name shop --peers 127.0.0.1:{} --logfile other.log \
         --requirepass-file {home}/password --system-password-file {home}/system-password",
        port + 1,
    );
    let _other = Process::start(Command::new(RUSSET).args(options.split_whitespace()).current_dir(&up.folder));
    eventually("it is a primary", || up.ask(0, "RUSSET BOOTSTRAP") == "OK" && up.ask(0, "SET theirs 1") == "OK");
    up.process().signal(Signal::CONT);

    eventually("the replica takes over", || up.ask(1, "SET ours 1") == "OK");
    let named = || up.ask(2, "SENTINEL GET-MASTER-ADDR-BY-NAME shop");
    eventually("the Sentinel names it", || named() == format!("127.0.0.1 {}", port + 1));
    up.await_log("Ready=false: shop-0-0");
    assert_eq!([0, 1].map(|node| up.ask(node, "DBSIZE")), ["1", "101"]);
    assert_eq!([0, 1].map(|node| up.info(node, "connected_slaves")), ["0", "0"]);
}
