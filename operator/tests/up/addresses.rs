use std::{net::TcpListener, process::Command};

use rustix::process::Signal;
use serde_json::json;

use crate::{
    CLUSTER,
    common::{eventually, require},
    rig::Up,
};

#[test]
fn ipv6_alone_serves_for_creating_failover_rebalancing_backup_and_restore() {
    require!("redis-cli");
    if TcpListener::bind("[::1]:0").is_err() {
        return eprintln!("skipped: this machine has no IPv6");
    }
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
