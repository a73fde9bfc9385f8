//! Nodes behind a service mesh's proxies, which take every connection and come from loopback.

use crate::{
    RUSSET,
    deployment::{await_settled, primary},
};
use std::{
    io,
    net::{Shutdown, TcpListener, TcpStream},
    thread,
};
use testkit::{Server, eventually};

fn host(number: usize) -> String {
    format!("127.0.12.{}", number + 1)
}

/// It accepts, and then closes, while its node is down.
fn start_proxy(host: &str, port: u16) {
    let listener = TcpListener::bind((host, port)).unwrap();
    thread::spawn(move || {
        for client in listener.incoming().flatten() {
            let Ok(node) = TcpStream::connect(("127.0.0.1", port)) else { continue };
            for ends in [[&client, &node], [&node, &client]] {
                let [mut from, mut to] = ends.map(|end| end.try_clone().unwrap());
                thread::spawn(move || {
                    _ = to.set_nodelay(true).and_then(|()| io::copy(&mut from, &mut to));
                    to.shutdown(Shutdown::Both)
                });
            }
        }
    });
}

#[test]
fn a_proxy_that_accepts_for_a_dead_primary_does_not_hold_up_its_failover() {
    let mut nodes = [(); 3].map(|()| Server::new(RUSSET, ""));
    let peers: Vec<_> =
        nodes.iter().enumerate().map(|(number, node)| format!("{}:{}", host(number), node.port)).collect();
    for (number, node) in nodes.iter_mut().enumerate() {
        let role = if number < 2 {
            "--appendonly yes --shard-name 0"
        } else {
            "--sentinel-mode yes --sentinel-master-name shop"
        };
        let identity = format!("--deployment-id test --node-name n{number} --peer-host {}", host(number));
        node.options = format!("{identity} --peers {} --cluster-node-timeout 2000 {role}", peers.join(" "));
        [node.port, node.port + 10_000].into_iter().for_each(|port| start_proxy(&host(number), port));
        node.start();
    }
    nodes[0].client().check("RUSSET BOOTSTRAP => OK");
    await_settled(&nodes);
    nodes[0].client().check("SET a 1\nWAIT 1 0 => 1");
    assert!(nodes[0].info("slave0").starts_with(&format!("ip={},", host(1))), "{}", nodes[0].info("slave0"));

    nodes[0].kill();
    eventually("the replica takes writes", || nodes[1].run("INCR a") == "2");
    let heir = format!("[{} {}]", host(1), nodes[1].port);
    eventually("the Sentinel names it", || nodes[2].run("SENTINEL GET-MASTER-ADDR-BY-NAME shop") == heir);
    nodes[0].start();
    await_settled(&nodes);
    assert_eq!(primary(&nodes[..2]), 1);
    eventually("the old primary follows", || nodes[0].run("GET a") == "2");
}
