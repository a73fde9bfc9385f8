//! Russet's own server as the source and as the target.

use std::{thread::sleep, time::Duration};

use russet_archive::Time;
use russet_resp::Frame;
use testkit::{REDIS, eventually};

use crate::rig::{Archive, Contents, Fault, RUSSET, Relay, Server, Workload, contents};

/// The server dates each write, so the millisecond of the last reply holds every write so far and no later one.
pub fn moment(servers: &[Server]) -> (Time, Contents) {
    let time = Time::now();
    sleep(Duration::from_millis(2));
    (time, contents(servers))
}

pub fn fenced(deployment: &str, shard: usize, options: &str) -> Server {
    let identity = format!("--deployment-id {deployment} --shard-name {shard} --node-name {shard}-0");
    Server::start(RUSSET, &format!("{identity} --peer-host 127.0.0.1 --appendonly yes {options}"))
}

pub fn bootstrap(node: &Server, slots: &str) {
    node.run(&format!("RUSSET BOOTSTRAP {slots}"));
    eventually("the node serves", || node.info("node_state") == "serving");
}

/// Fenced nodes, each with the slots that it is to own.
pub fn fenced_cluster(deployment: &str, shards: usize) -> (Vec<Server>, Vec<String>) {
    let nodes: Vec<Server> = (0..shards).map(|shard| fenced(deployment, shard, "--cluster-enabled yes")).collect();
    introduce(&nodes);
    let slots = (0..shards).map(|shard| format!("{}-{}", shard * 16384 / shards, (shard + 1) * 16384 / shards - 1));
    (nodes, slots.collect())
}

pub fn introduce(nodes: &[Server]) {
    let peers: Vec<String> = nodes.iter().map(|node| format!("127.0.0.1:{}", node.port)).collect();
    for node in nodes {
        let command = ["CONFIG", "SET", "peers", &peers.join(" ")].map(String::from);
        assert_eq!(node.send(&[command.into()]).unwrap()[0].as_str(), Some("OK"));
    }
}

pub fn form(nodes: &[Server], slots: &[String]) {
    nodes.iter().zip(slots).for_each(|(node, slots)| bootstrap(node, slots));
    eventually("the cluster forms", || nodes.iter().all(|node| node.text("CLUSTER INFO").contains("state:ok")));
}

pub fn restore_into_cluster(archive: &Archive, options: &str, shards: usize) -> Contents {
    let (nodes, slots) = fenced_cluster("copy", shards);
    let targets: String =
        nodes.iter().zip(&slots).map(|(node, slots)| format!(" --into-node {}={slots}", node.url())).collect();
    let report = archive.run(&format!("restore ARCHIVE {options}{targets}"));
    form(&nodes, &slots);
    let restored = contents(&nodes);
    assert_eq!(report["keys"], restored.len());
    restored
}

#[test]
fn every_millisecond_is_restored_through_restarts_of_the_server_and_the_agent() {
    require!(REDIS);
    let (archive, mut workload) = (Archive::in_directory(), Workload::new(12));
    let mut nodes = [fenced("shop", 0, "--appendfsync always")];
    let command = format!("agent {} --to ARCHIVE", nodes[0].url());
    let mut agent = archive.spawn(&command);
    bootstrap(&nodes[0], "");
    archive.await_time(Time::now());
    let mut moments = Vec::new();
    for round in 0..12 {
        workload.write(&nodes[0], 100);
        moments.push(moment(&nodes));
        match round {
            2 => _ = archive.run(&format!("backup {} --to ARCHIVE", nodes[0].url())),
            4 | 8 => {
                nodes[0].kill();
                nodes[0].restart();
                eventually("the node serves", || nodes[0].info("node_state") == "serving");
            }
            6 => agent.kill(),
            9 => agent = archive.spawn(&command),
            _ => {}
        }
    }
    assert_eq!(nodes[0].run("INCR n;WAIT 1 20"), Frame::Integer(0));
    nodes[0].run("FLUSHALL");
    archive.await_time(Time::now());
    agent.stop();
    archive.check(&moments);
    assert_eq!((archive.windows().len(), archive.log().matches("taking a snapshot").count()), (1, 1));
}

#[test]
fn a_cluster_is_restored_into_any_number_of_shards() {
    require!(REDIS);
    let (archive, mut workload) = (Archive::in_directory(), Workload::new(13));
    let (nodes, slots) = fenced_cluster("shop", 3);
    let _agents: Vec<_> =
        nodes.iter().map(|node| archive.spawn(&format!("agent {} --to ARCHIVE", node.url()))).collect();
    form(&nodes, &slots);
    archive.await_time(Time::now());
    workload.write_to_cluster(&nodes, 1000);
    let backed_up = contents(&nodes);
    archive.run(&format!("backup {} --to ARCHIVE --id nightly", nodes[2].url()));
    workload.write_to_cluster(&nodes, 1000);
    nodes[1].run("FLUSHALL");
    workload.write_to_cluster(&nodes, 200);
    let (time, expected) = moment(&nodes);
    nodes.iter().for_each(|node| _ = node.run("FLUSHALL"));

    for shards in [3, 2, 4] {
        assert_eq!(restore_into_cluster(&archive, &format!("--time {time}"), shards), expected, "{shards} shards");
    }
    assert_eq!(restore_into_cluster(&archive, "--backup nightly", 2), backed_up);
    archive.check(&[(time, expected)]);
    archive.refuses(&format!("restore ARCHIVE --into-node {}", nodes[0].url()), "refused REPLAY");
    archive.refuses(&format!("backup {} --to ARCHIVE --deployment-id other", nodes[0].url()), "not to 'other'");
}

#[test]
fn a_stock_servers_log_is_split_among_shards_unless_it_has_other_databases() {
    require!(REDIS);
    let (archive, source) = (Archive::in_directory(), Server::start(REDIS, ""));
    let mut archiver = archive.follow(&source, "");
    source.run("MSET a 1 b 2;RENAME a moved;SADD left x;SADD right y;SUNIONSTORE both left right");
    let (time, expected) = crate::stock::moment(source.contents());
    source.run("SELECT 3;SET elsewhere 1");
    archiver.stop();
    assert_eq!(restore_into_cluster(&archive, &format!("--time {time}"), 3), expected);

    let (nodes, slots) = fenced_cluster("copy", 2);
    let targets = format!("{}={} {}={}", nodes[0].url(), slots[0], nodes[1].url(), slots[1]);
    archive.refuses(&format!("restore ARCHIVE --into-node {targets}"), "database 3");
    eventually("no node keeps a part", || nodes.iter().all(|node| node.info("node_state") == "fenced"));
}

#[test]
fn an_archiver_that_cannot_read_the_last_writes_does_not_end_well() {
    let (archive, mut server) = (Archive::in_directory(), Server::start(RUSSET, ""));
    let relay = Relay::start(server.port, u64::MAX);
    let mut archiver = archive.spawn(&format!("archive redis://{} --to ARCHIVE", relay.address));
    archive.await_time(Time::now());
    relay.set(Fault::Stall);
    assert!(!archiver.stops_cleanly());
    assert!(archive.log().contains("error: ") && archive.log().contains("not read before the stop"));

    let archive = Archive::in_directory();
    let mut archiver = archive.follow(&server, "");
    server.stop();
    archiver.stop();
}
