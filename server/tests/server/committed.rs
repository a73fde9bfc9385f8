//! What a client may see of a write before it is committed, and what a commit outlives.

use crate::{
    deployment::{Ledger, await_settled, form_shard, primary, sentinel_role, unstarted, with_sentinels},
    faulty_disk::FaultyDisk,
    wires::Wires,
};
use fastrand::Rng;
use std::{thread::sleep, time::Duration};
use testkit::{Client, Server, eventually, show};

/// No replica leaves the set, and no primary is replaced, within a test.
const PATIENT: &str = "--cluster-node-timeout 600000";

fn sent(node: &Server, line: &str) -> Client {
    let mut client = node.client();
    client.send_line(line);
    client
}

/// Gives what has come to these clients, once the node has answered another after them.
fn unread(node: &Server, clients: &[&Client]) -> Vec<String> {
    for _ in 0..3 {
        node.client().check("PING => PONG");
        sleep(Duration::from_millis(50));
    }
    let peek = |client: &&Client| {
        let mut bytes = [0; 4096];
        client.stream.set_nonblocking(true).unwrap();
        let count = client.stream.peek(&mut bytes).unwrap_or(0);
        client.stream.set_nonblocking(false).unwrap();
        String::from_utf8_lossy(&bytes[..count]).into_owned()
    };
    clients.iter().map(peek).collect()
}

#[track_caller]
fn assert_held(node: &Server, clients: &[&Client]) {
    assert_eq!(unread(node, clients), vec![""; clients.len()]);
}

#[test]
fn nobody_sees_a_write_before_every_copy_in_sync_has_it() {
    let nodes = with_sentinels(3, 0, &format!("{PATIENT} --notify-keyspace-events E$"));
    let [leader, replica, absent] = [&nodes[0], &nodes[1], &nodes[2]];
    let others: Vec<_> = (0..8).map(|number| format!("other{number}")).collect();
    others.iter().for_each(|key| leader.client().check(&format!("SET {key} 1")));
    let mut subscriber = leader.client();
    subscriber.check("SUBSCRIBE __keyevent@0__:set");
    let mut waiter = sent(leader, "XREAD BLOCK 0 STREAMS events 0");
    let mut archiver = leader.client();
    assert!(archiver.run("PSYNC ? -1").starts_with("FULLRESYNC"));
    archiver.receive_snapshot();
    leader.await_info("blocked_clients", "1");

    absent.freeze(true);
    let mut writer = sent(leader, "SET k secret");
    let mut appender = sent(leader, "XADD events 1-1 f v");
    eventually("the replica has both", || replica.info("db0").starts_with("keys=10,"));
    let reads = [
        ("GET k", "secret"),
        ("SET k other NX", "nil"),
        ("EXISTS other0 k", "2"),
        ("DBSIZE", "10"),
        ("EVAL \"return redis.call('get', 'k')\" 0", "secret"),
    ];
    let mut readers: Vec<_> = reads.iter().map(|(line, _)| sent(leader, line)).collect();
    let mut on_replica = sent(replica, "GET k");
    let mut late_archiver = sent(leader, "PSYNC ? -1");
    assert_held(leader, &[&writer, &appender, &waiter, &subscriber]);
    assert_held(leader, &readers.iter().collect::<Vec<_>>());
    assert_held(replica, &[&on_replica]);
    assert!(unread(leader, &[&archiver, &late_archiver]).iter().all(|bytes| !bytes.contains("secret")));
    assert_ne!(leader.info("uncommitted_bytes"), "0");
    // A key may share its place in the table with a written one, but not many can.
    let bystanders: Vec<_> = others.iter().map(|key| sent(leader, &format!("GET {key}"))).collect();
    let answered = unread(leader, &bystanders.iter().collect::<Vec<_>>());
    assert!(answered.iter().filter(|reply| *reply == "$1\r\n1\r\n").count() >= 6, "{answered:?}");

    absent.freeze(false);
    assert_eq!(show(&writer.receive()), "OK");
    assert_eq!(show(&appender.receive()), "1-1");
    assert_eq!(show(&waiter.receive()), "[[events [[1-1 [f v]]]]]");
    assert_eq!(show(&subscriber.receive()), "[message __keyevent@0__:set k]");
    assert_eq!(show(&on_replica.receive()), "secret");
    for (reader, (line, wanted)) in readers.iter_mut().zip(reads) {
        assert_eq!(show(&reader.receive()), wanted, "{line}");
    }
    eventually("the archiver gets the write", || show(&archiver.receive()) == "[SET k secret]");
    assert!(show(&late_archiver.receive()).starts_with("FULLRESYNC"));
    assert!(String::from_utf8_lossy(&late_archiver.receive_snapshot()).contains("secret"));
}

#[test]
fn a_write_that_a_failover_drops_is_never_acknowledged_or_archived() {
    let (wires, nodes) = Wires::with_nodes(3, sentinel_role(2, ""));
    let nodes = form_shard(nodes);
    let mut archiver = nodes[0].client();
    archiver.run("PSYNC ? -1");
    archiver.receive_snapshot();
    wires.cut(0);
    let mut writer = sent(&nodes[0], "SET dropped 1");
    assert!(writer.try_receive().is_none());
    eventually("the replica takes over", || nodes[1].run("SET kept 1") == "OK");
    assert!(nodes[0].run("GET kept").starts_with("!NOREPLICAS"));
    wires.mend();
    while let Some(command) = archiver.try_receive() {
        assert!(!show(&command).contains("dropped"));
    }
    await_settled(&nodes);
    nodes[0].client().check("GET dropped => nil\nGET kept => 1");
}

#[test]
fn a_replica_that_fell_behind_is_not_elected() {
    let mut nodes = with_sentinels(2, 3, "");
    nodes[1].kill();
    nodes[0].client().check("SET only-here 1 => OK");
    assert_eq!(nodes[0].info("in_sync"), "n0");
    nodes[0].kill();
    nodes[1].start();
    nodes[1].await_info("awaiting", "n0");
    sleep(Duration::from_secs(2));
    assert_eq!(nodes[1].info("is_primary"), "0");

    // Even when nothing better is left, the loss is the user's to accept.
    nodes[0].lose_disk();
    nodes[0].start();
    nodes[0].await_info("node_state", "lost");
    sleep(Duration::from_secs(2));
    assert_eq!(nodes[1].info("is_primary"), "0");
    assert_eq!(nodes[1].info("in_sync"), "n0", "the operator sees by this that the replica's copy is too old");
    nodes[0].client().check("RUSSET ACCEPT-LOSS => OK");
    await_settled(&nodes);
    assert_eq!(primary(&nodes[..2]), 1);
}

#[test]
fn a_power_cut_loses_no_acknowledged_write_with_a_replica_or_without() {
    let mut random = Rng::with_seed(1);
    for size in [1, 2] {
        let mut nodes = unstarted(size, sentinel_role(size, "--appendfsync no"));
        let disks: Vec<_> = nodes.iter_mut().map(FaultyDisk::under).collect();
        let mut nodes = form_shard(nodes);
        let ledger = Ledger::start(&nodes, 5);
        for _ in 0..6 {
            ledger.await_writes(50);
            let victim = primary(&nodes);
            disks[victim].cut_power(&mut nodes[victim], &mut random);
            nodes[victim].start();
            await_settled(&nodes);
        }
        ledger.stop().assert_kept(&nodes);
    }
}

#[test]
fn a_primary_that_crashed_waits_for_a_copy_in_sync_and_one_that_stopped_does_not() {
    for is_orderly in [true, false] {
        let mut nodes = with_sentinels(2, 1, "");
        nodes[0].client().check("SET k 1");
        nodes[0].freeze(true);
        nodes[2].kill();
        nodes[1].kill();
        nodes[0].freeze(false);
        if is_orderly {
            nodes[0].run("SHUTDOWN NOW");
        }
        nodes[0].kill();
        nodes[0].start();
        nodes[2].start();
        if !is_orderly {
            nodes[0].await_info("awaiting", "n1");
            sleep(Duration::from_secs(2));
            nodes[0].client().check("GET k => !LOADING...\nRUSSET ACCEPT-LOSS => OK");
        }
        eventually("it serves", || nodes[0].run("SET other 1") == "OK");
        nodes[0].client().check("GET k => 1");
    }
}

#[test]
fn min_copies_refuses_writes_that_only_one_node_would_have() {
    let nodes = with_sentinels(2, 1, "--min-copies 2");
    eventually("it takes writes", || nodes[0].run("SET k 1") == "OK");
    nodes[1].freeze(true);
    let reply = nodes[0].run("SET in-doubt 1");
    assert!(reply.starts_with('!'), "{reply}");
    nodes[0].client().check("SET k 2 => !NOREPLICAS Fewer nodes...\nGET k => 1");
    nodes[1].freeze(false);
    eventually("writes resume", || nodes[0].run("SET k 3") == "OK");
}

#[test]
fn a_replica_that_stops_leaves_the_set_first() {
    let mut nodes = with_sentinels(2, 1, PATIENT);
    nodes[1].terminate();
    nodes[0].client().check("SET k 1 => OK");
    assert_eq!(nodes[0].info("in_sync"), "n0");
}

#[test]
fn a_replica_s_new_link_replaces_one_that_was_left_open() {
    let node = &with_sentinels(1, 0, "")[0];
    let [mut old, _new] = [1, 2].map(|run| {
        let mut link = node.client();
        link.check(&format!("REPLCONF member {}:{run} => OK\nPSYNC ? -1 => FULLRESYNC...", "a".repeat(40)));
        link.receive_snapshot();
        link
    });
    // It has lines of the commit between its commands, which are no replies.
    std::io::copy(&mut old.stream, &mut std::io::sink()).unwrap();
    assert_eq!(node.info("connected_slaves"), "1");
    // A node that the bus does not know is waited for by nothing.
    node.client().check("SET k 1 => OK");
}

#[test]
fn a_handover_with_writes_in_flight_keeps_every_replica_in_sync() {
    let nodes = with_sentinels(3, 0, PATIENT);
    let ledger = Ledger::start(&nodes, 5);
    for _ in 0..4 {
        let old = primary(&nodes);
        eventually("a replica is ready", || nodes[old].run("RUSSET HANDOVER") == "OK");
        nodes[old].await_info("is_primary", "0");
        ledger.await_writes(50);
        await_settled(&nodes);
    }
    ledger.stop().assert_kept(&nodes);
}

#[test]
fn a_replica_with_no_primary_refuses_reads_of_what_may_not_be_committed() {
    let mut nodes = with_sentinels(3, 0, "");
    nodes[2].freeze(true);
    let _writer = sent(&nodes[0], "SET k 1");
    eventually("the replica has it", || nodes[1].info("db0").starts_with("keys=1,"));
    nodes[0].kill();
    eventually("it refuses", || match nodes[1].run("GET k") {
        // The primary was slow to die, and had let the frozen replica go.
        reply if reply == "1" => nodes[1].info("in_sync") == "n0,n1",
        reply => reply.starts_with("!MASTERDOWN"),
    });
}

#[test]
fn only_a_managed_node_commits_its_writes_by_default() {
    let defaults = "CONFIG GET durability cluster-node-timeout script-time-limit";
    let values = |node: &Server| {
        let mut words: Vec<_> =
            node.client().call(&defaults.split(' ').collect::<Vec<_>>()).as_items().unwrap().iter().map(show).collect();
        words.retain(|word| !defaults.contains(&format!(" {word}")));
        words.sort();
        words.join(" ")
    };
    assert_eq!(values(&Server::russet("")), "0 15000 asynchronous");
    assert_eq!(values(&with_sentinels(1, 0, "")[0]), "1500 15000 synchronous");
    assert_eq!(values(&with_sentinels(1, 0, "--durability asynchronous")[0]), "15000 15000 asynchronous");
    for (options, cause) in
        [("--durability synchronous", "is for a managed node"), ("--min-copies 2", "needs durability")]
    {
        assert!(Server::new(crate::RUSSET, options).try_start().unwrap_err().contains(cause));
    }
}
