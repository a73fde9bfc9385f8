//! A cluster whose nodes listen on IPv4 and IPv6, and announce one or the other.

use crate::{
    RUSSET,
    deployment::{await_settled, primary},
};
use std::process::Command;
use testkit::{IPV6, REDIS_CLI, Server, eventually};

const HOSTS: [&str; 4] = ["127.0.0.1", "::1", "::1", "127.0.0.1"];

fn stock_client(host: &str, node: &Server, command: &str) -> String {
    let options = ["-c", "-h", host, "-p", &node.port.to_string()];
    let output = Command::new("redis-cli").args(options).args(command.split(' ')).output().unwrap();
    String::from_utf8_lossy(&output.stdout).trim().into()
}

#[test]
fn copies_moves_failovers_and_redirections_cross_between_ipv4_and_ipv6() {
    require!(REDIS_CLI, IPV6);
    let mut nodes = HOSTS.map(|_| Server::new(RUSSET, ""));
    let peers: Vec<_> = nodes.iter().zip(HOSTS).map(|(node, host)| format!("{host}:{}", node.port)).collect();
    for (number, node) in nodes.iter_mut().enumerate() {
        let identity = format!("--deployment-id test --node-name n{number} --peer-host {}", HOSTS[number]);
        let role = format!("--cluster-enabled yes --appendonly yes --shard-name {}", number / 2);
        node.options =
            format!("--bind 127.0.0.1 ::1 {identity} --peers {} --cluster-node-timeout 2000 {role}", peers.join(" "));
        node.start();
    }
    nodes[0].client().check("RUSSET BOOTSTRAP 0-8191 => OK");
    nodes[2].client().check("RUSSET BOOTSTRAP 8192-16383 => OK");
    await_settled(&nodes);
    assert_eq!(nodes[0].run("GET a"), format!("!MOVED 15495 ::1:{}", nodes[2].port));
    assert_eq!(stock_client("127.0.0.1", &nodes[0], "SET a 1"), "OK");
    assert_eq!(stock_client("::1", &nodes[2], "SET b 2"), "OK");

    nodes[0].client().check("RUSSET MOVE 3300 1 => OK");
    nodes[0].await_info("move_state", "done");
    nodes[3].await_info("master_link_status", "up");
    eventually("the replica has both keys", || nodes[3].run("DBSIZE") == "2");
    nodes[2].kill();
    assert_eq!(primary(&nodes[2..]), 1);
    eventually("clients are sent to it", || stock_client("::1", &nodes[0], "INCR a") == "2");
    assert_eq!(stock_client("::1", &nodes[1], "GET b"), "2");
}
