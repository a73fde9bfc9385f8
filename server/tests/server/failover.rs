//! Changes of primary among nodes on a bus.

use crate::{
    RUSSET,
    deployment::{Ledger, await_settled, cluster, primary, unstarted, with_sentinels},
};
use std::time::Instant;
use testkit::{Server, eventually, number_from_env, show};

const QUICK: &str = "--cluster-node-timeout 2000";

/// By command and by SIGTERM in turn.
fn hand_over_under_load(nodes: &mut [Server], size: usize) {
    let (rounds, ledger) = (number_from_env("HANDOVERS", 4), Ledger::start(nodes, 20));
    for round in 0..rounds {
        let old = primary(&nodes[..size]);
        if round % 2 == 0 {
            eventually("a replica is ready", || nodes[old].run("RUSSET HANDOVER") == "OK");
            nodes[old].await_info("is_primary", "0");
        } else {
            nodes[old].terminate();
            assert_ne!(primary(&nodes[..size]), old);
            nodes[old].start();
        }
        await_settled(nodes);
        ledger.await_writes(100);
    }
    let written = ledger.stop();
    written.assert_kept(nodes);
    println!("{rounds} handovers, {} writes, longest pause {:?}", written.count, written.longest_pause);
    let full_syncs = nodes[..size].iter().map(|node| node.info("sync_full").parse::<usize>().unwrap());
    assert!(full_syncs.sum::<usize>() < size, "a handover led to a full sync");
}

#[test]
fn planned_handovers_in_a_cluster_lose_nothing() {
    hand_over_under_load(&mut cluster(2, 2, ""), 2);
}

#[test]
fn planned_handovers_among_sentinels_lose_nothing() {
    hand_over_under_load(&mut with_sentinels(3, 2, ""), 3);
}

#[test]
fn a_replica_takes_over_from_a_killed_primary() {
    for (mut nodes, size) in [(cluster(3, 2, QUICK), 2), (with_sentinels(2, 3, QUICK), 2)] {
        for round in 1..=number_from_env("KILLS", 1) {
            let old = primary(&nodes[..size]);
            nodes[old].client().check(&format!("SET b {round}\nWAIT 1 0 => 1"));
            nodes[old].kill();
            let killed = Instant::now();
            eventually("the replica takes writes", || nodes[1 - old].run("INCRBY b 0") == round.to_string());
            println!("writes resumed {:?} after the kill", killed.elapsed());
            nodes[old].start();
            await_settled(&nodes);
            assert_eq!(nodes[old].info("role"), "slave");
        }
    }
}

#[test]
fn a_primary_cut_off_from_the_majority_stops_taking_writes() {
    for (nodes, refusal) in [(cluster(2, 2, QUICK), "!CLUSTERDOWN"), (with_sentinels(2, 1, QUICK), "!NOREPLICAS")] {
        nodes[1..].iter().for_each(|node| node.freeze(true));
        eventually("writes are refused", || nodes[0].run("SET b 1").starts_with(refusal));
        nodes[1..].iter().for_each(|node| node.freeze(false));
        eventually("writes resume", || nodes[primary(&nodes[..2])].run("SET b 2") == "OK");
    }
}

#[test]
fn a_primary_that_was_replaced_while_frozen_acknowledges_nothing() {
    let nodes = with_sentinels(2, 1, QUICK);
    let mut client = nodes[0].client();
    client.check("SET a 1\nWAIT 1 0 => 1");
    nodes[0].freeze(true);
    client.send_line("SET a stale");
    eventually("the replica takes writes", || nodes[1].run("SET a 2") == "OK");
    nodes[0].freeze(false);
    assert!(client.try_receive().is_none_or(|reply| show(&reply).starts_with('!')));
    eventually("the old primary follows", || {
        nodes[0].info("master_link_status") == "up" && nodes[0].run("GET a") == "2"
    });
}

#[test]
fn a_primary_that_comes_back_with_less_hands_over() {
    let role = |_| "--shard-name 0 --save '3600 1'".into();
    let mut nodes: Vec<_> = unstarted(2, role).into_iter().map(Server::started).collect();
    nodes[0].client().check("RUSSET BOOTSTRAP");
    await_settled(&nodes);
    nodes[0].client().check("SET saved 1\nSAVE\nSET unsaved 1\nWAIT 1 0 => 1");
    nodes[0].kill();
    nodes[0].start();
    nodes[1].await_info("is_primary", "1");
    await_settled(&nodes);
    eventually("the old primary has it all", || nodes[0].run("MGET saved unsaved") == "[1 1]");
    assert_eq!(nodes[1].info("sync_full"), "0");
}

#[test]
fn a_shard_waits_for_its_fullest_copy_until_told_not_to() {
    let mut nodes = with_sentinels(2, 3, QUICK);
    nodes[0].client().check("SET a 1\nWAIT 1 0 => 1");
    nodes[1].kill();
    nodes[0].client().check("SET a 2");
    nodes[0].kill();
    nodes[1].start();
    nodes[1].await_info("awaiting", "n0");
    nodes[1].client().check("SET a 3 => !READONLY...");
    nodes[1].client().check("RUSSET ACCEPT-LOSS => OK");
    eventually("it serves what it has", || nodes[1].run("INCR a") == "2");
}

#[test]
fn cluster_failover_has_three_strengths() {
    let mut nodes = cluster(2, 2, "");
    nodes[0].client().check("SET b 1\nCLUSTER FAILOVER => !ERR You should send CLUSTER FAILOVER to a replica");
    let mut blocked = nodes[0].client();
    blocked.send_line("BLPOP {b}list 0");
    nodes[0].await_info("blocked_clients", "1");
    nodes[1].client().check("CLUSTER FAILOVER => OK");
    assert_eq!(show(&blocked.receive()), format!("!MOVED 3300 127.0.0.1:{}", nodes[1].port));
    await_settled(&nodes);
    nodes[1].client().check("INCR b => 2\nWAIT 1 0 => 1");
    nodes[1].kill();
    nodes[0].client().check("CLUSTER FAILOVER FORCE => OK");
    eventually("it takes writes", || nodes[0].run("INCR b") == "3");
    nodes[1].start();
    await_settled(&nodes);
    [0, 2, 3].into_iter().for_each(|index| nodes[index].kill());
    nodes[1].client().check("CLUSTER FAILOVER TAKEOVER => OK");
    nodes[1].await_info("role", "master");
}

#[test]
fn a_shard_follows_an_outside_server_until_the_cut_over() {
    let outside = Server::new(RUSSET, "").started();
    outside.client().write_sample("key", 100);
    outside.client().check("ACL SETUSER mover on >secret +@all");
    let nodes = with_sentinels(2, 1, "--outside-user mover --outside-password-file password");
    for node in &nodes[..2] {
        std::fs::write(node.path("password"), "secret\r\n").unwrap();
        node.client().check(&format!("CONFIG SET outside-primary 127.0.0.1:{}", outside.port));
    }
    let has_all = |node: &Server| {
        node.info("master_link_status") == "up" && node.client().contents() == outside.client().contents()
    };
    eventually("both have the data", || nodes[..2].iter().all(has_all));
    eventually("a replica is ready", || nodes[0].run("RUSSET HANDOVER") == "OK");
    nodes[1].await_info("is_primary", "1");
    outside.client().check("SET late 1");
    eventually("both have the data", || nodes[..2].iter().all(has_all));
    nodes[1].client().check("SET a 1 => !READONLY...\nCONFIG SET outside-primary ''");
    eventually("it takes writes", || nodes[1].run("INCR late") == "2");
    eventually("its replica follows", || nodes[0].run("GET late") == "2");
    assert_eq!(outside.info("sync_full"), "1");
}

#[test]
fn a_cluster_follows_an_outside_server_as_long_as_that_uses_one_database() {
    let (outside, nodes) = (Server::russet(""), cluster(1, 2, ""));
    outside.client().check("SET a 1");
    let follow = |node: &Server| node.client().check(&format!("CONFIG SET outside-primary 127.0.0.1:{}", outside.port));
    nodes.iter().for_each(follow);
    nodes[0].await_info("master_link_status", "up");
    outside.client().check("MSET b 1 c 1");
    eventually("the replica has the writes", || nodes[1].run("DBSIZE") == "3");
    outside.client().check("SELECT 1\nSET d 1");
    eventually("it stops", || nodes[0].info("sync_error").contains("database 1"));
    assert_eq!((nodes[0].run("DBSIZE"), nodes[0].info("master_link_status")), ("3".into(), "down".into()));

    let late = cluster(1, 1, "");
    follow(&late[0]);
    eventually("it refuses the snapshot", || late[0].info("sync_error").contains("keys in database 1"));
}

#[test]
fn a_takeover_serves_writes_without_a_majority() {
    let options = "--cluster-node-timeout 1000";
    let cases = [
        (crate::deployment::with_sentinels(2, 3, options), "RUSSET TAKEOVER", vec![0, 2, 3]),
        (crate::deployment::cluster(1, 3, options), "CLUSTER FAILOVER TAKEOVER", vec![0, 2]),
    ];
    for (mut nodes, command, lost) in cases {
        eventually("the primary takes a write", || nodes[0].run("SET k 1") == "OK");
        eventually("the replica has it", || nodes[1].run("DBSIZE") == "1");
        nodes[1].await_info("has_majority", "1");
        lost.iter().for_each(|index| nodes[*index].kill());
        nodes[1].await_info("has_majority", "0");
        nodes[1].client().check(&format!("{command} => OK"));
        eventually("it takes writes", || nodes[1].run("APPEND k 2") == "2");

        lost.iter().for_each(|index| nodes[*index].start());
        nodes[0].await_info("master_link_status", "up");
        nodes[1].await_info("has_majority", "1");
        eventually("the old primary follows", || nodes[0].run("DEBUG DIGEST") == nodes[1].run("DEBUG DIGEST"));
        assert_eq!(nodes[1].info("is_primary"), "1");
    }
}

#[test]
fn a_shard_follows_another_managed_deployment_and_keeps_its_data_as_its_own() {
    let source = with_sentinels(1, 0, "--deployment-id other");
    source[0].client().write_sample("key", 100);
    let mut nodes = with_sentinels(2, 0, "");
    for node in &nodes {
        node.client().check(&format!("CONFIG SET outside-primary 127.0.0.1:{}", source[0].port));
    }
    nodes[0].await_info("master_link_status", "up");
    source[0].client().check("SET late 1");
    eventually("the replica has it all", || nodes[1].run("DBSIZE") == "101");
    assert_eq!(source[0].info("sync_full"), "1");
    nodes[0].client().check("CONFIG SET outside-primary ''");
    nodes.iter_mut().for_each(Server::kill);
    nodes.iter_mut().for_each(Server::start);
    await_settled(&nodes);
    assert_eq!(nodes[primary(&nodes)].client().contents(), source[0].client().contents());
}

#[test]
fn one_shard_of_several_is_not_followed_as_if_it_were_all() {
    let (source, nodes) = (cluster(2, 1, "--deployment-id other"), with_sentinels(1, 0, ""));
    nodes[0].client().check(&format!("CONFIG SET outside-primary 127.0.0.1:{}", source[0].port));
    eventually("it refuses", || nodes[0].info("sync_error").contains("one of its cluster's 2 shards"));
}

#[test]
fn a_forced_failover_with_no_majority_is_an_error() {
    let mut nodes = cluster(2, 2, QUICK);
    [0, 2].into_iter().for_each(|index| nodes[index].kill());
    // The first is sent before the loss is noticed, and the second after.
    nodes[1].client().check("CLUSTER FAILOVER FORCE => !NOQUORUM...\nCLUSTER FAILOVER FORCE => !NOQUORUM...");
    nodes[1].client().check("RUSSET ACCEPT-LOSS => !...");
    assert_eq!(nodes[1].info("is_primary"), "0");
}
