//! A stock cluster as the source, and as the target.

use russet_archive::Time;
use russet_resp::key_slot;
use testkit::{REDIS, eventually};

use crate::{
    rig::{Archive, Server, Workload, contents},
    stock::moment,
};

const OPTIONS: &str = "--cluster-enabled yes --cluster-node-timeout 5000";

fn cluster(shards: usize) -> Vec<Server> {
    cluster_with(shards, "")
}

pub fn cluster_with(shards: usize, options: &str) -> Vec<Server> {
    let nodes: Vec<Server> = (0..shards).map(|_| Server::start(REDIS, &format!("{OPTIONS} {options}"))).collect();
    for (index, node) in nodes.iter().enumerate() {
        let (first, last) = (index * 16384 / shards, (index + 1) * 16384 / shards - 1);
        node.run(&format!("CLUSTER SET-CONFIG-EPOCH {};CLUSTER ADDSLOTSRANGE {first} {last}", index + 1));
        node.run(&format!("CLUSTER MEET 127.0.0.1 {}", nodes[0].port));
    }
    eventually("the cluster forms", || nodes.iter().all(|node| node.text("CLUSTER INFO").contains("state:ok")));
    nodes
}

pub fn replica_of_first(nodes: &[Server]) -> Server {
    let primary = nodes[0].text("CLUSTER MYID");
    let replica = Server::start(REDIS, OPTIONS);
    replica.run(&format!("CLUSTER MEET 127.0.0.1 {}", nodes[0].port));
    eventually("the replica is known", || {
        let id = replica.text("CLUSTER MYID");
        nodes.iter().all(|node| node.text("CLUSTER NODES").contains(&id))
            && replica.text("CLUSTER NODES").contains(&primary)
    });
    replica.run(&format!("CLUSTER REPLICATE {primary}"));
    eventually("the replica syncs", || replica.info("master_link_status") == "up");
    eventually("its role is known", || nodes.iter().all(|node| node.text("CLUSTER NODES").contains("slave")));
    replica
}

#[test]
fn a_cluster_is_restored_to_a_time_with_another_shard_count() {
    require!(REDIS);
    let (archive, source, mut workload) = (Archive::in_directory(), cluster(3), Workload::new(6));
    workload.write_to_cluster(&source, 1000);
    let first = contents(&source);
    archive.run(&format!("backup {} --to ARCHIVE --id first", source[1].url()));
    let mut archiver = archive.follow(&source[1], "");
    workload.write_to_cluster(&source, 1000);
    // One shard's flush must not clear the keys of another.
    source[2].run("FLUSHALL");
    workload.write_to_cluster(&source, 200);
    let (time, expected) = moment(contents(&source));
    source.iter().for_each(|node| _ = node.run("FLUSHALL"));
    archiver.stop();

    assert_eq!(archive.restore("--backup first"), first);
    for target in [cluster(2), vec![Server::start(REDIS, "")]] {
        archive.run(&format!("restore ARCHIVE --time {time} --into {}", target[0].url()));
        assert_eq!(contents(&target), expected);
    }
}

#[test]
fn archiving_goes_on_through_a_slot_move_and_a_failover() {
    require!(REDIS);
    let (archive, mut nodes, mut workload) = (Archive::in_directory(), cluster(2), Workload::new(7));
    let ids: Vec<String> = nodes.iter().map(|node| node.text("CLUSTER MYID")).collect();
    let replica = replica_of_first(&nodes);
    let mut archiver = archive.follow(&nodes[0], "");
    workload.write_to_cluster(&nodes, 500);

    let (slot, to) = (key_slot(b"b"), nodes[1].port);
    nodes[0].run("SET {b}1 one;SET {b}2 two");
    let all = contents(&nodes);
    nodes[1].run(&format!("CLUSTER SETSLOT {slot} IMPORTING {}", ids[0]));
    nodes[0].run(&format!("CLUSTER SETSLOT {slot} MIGRATING {};MIGRATE 127.0.0.1 {to} {{b}}1 0 5000", ids[1]));
    let mut moments = vec![moment(all)];
    nodes[0].run(&format!("MIGRATE 127.0.0.1 {to} {{b}}2 0 5000"));
    nodes.iter().rev().for_each(|node| _ = node.run(&format!("CLUSTER SETSLOT {slot} NODE {}", ids[1])));
    workload.write_to_cluster(&nodes, 500);
    moments.push(moment(contents(&nodes)));

    replica.run("CLUSTER FAILOVER");
    eventually("the roles swap", || nodes[0].info("role") == "slave" && replica.info("role") == "master");
    nodes[0] = replica;
    eventually("the new primary is followed", || archive.log().contains(&format!("from 127.0.0.1:{}", nodes[0].port)));
    workload.write_to_cluster(&nodes, 500);
    moments.push(moment(contents(&nodes)));
    archive.await_time(Time::now());
    archiver.stop();
    archive.check(&moments);
    assert_eq!(archive.log().matches("taking a snapshot").count(), 2);
}

#[test]
fn two_clusters_never_share_a_history() {
    require!(REDIS);
    let (archive, first, second) = (Archive::in_directory(), cluster(1), cluster(1));
    let backup = |nodes: &[Server]| format!("backup {} --to ARCHIVE --deployment-id shop", nodes[0].url());
    archive.run(&backup(&first));
    archive.refuses(&backup(&second), "shares no shard with the history 'shop'");
    archive.run(&backup(&first));
}

#[test]
fn a_time_at_which_a_moving_key_is_in_neither_log_is_refused() {
    require!(REDIS);
    let (archive, nodes) = (Archive::in_directory(), cluster(2));
    let ids: Vec<String> = nodes.iter().map(|node| node.text("CLUSTER MYID")).collect();
    let mut archiver = archive.follow(&nodes[0], "");
    let slot = key_slot(b"b");
    let payload = nodes[0].run("SET b 1;DUMP b").as_bytes().unwrap().to_vec();
    nodes[1].run(&format!("CLUSTER SETSLOT {slot} IMPORTING {}", ids[0]));
    // MIGRATE's two writes, in the order in which they can reach the archiver.
    nodes[0].run(&format!("CLUSTER SETSLOT {slot} MIGRATING {};DEL b", ids[1]));
    std::thread::sleep(std::time::Duration::from_millis(600));
    nodes[1].send_bytes(&[vec![b"RESTORE-ASKING".to_vec(), b"b".into(), b"0".into(), payload]]).unwrap();
    archive.await_time(Time::now().plus(std::time::Duration::from_secs(1)));
    archiver.stop();
    let times = ["del", "restore-asking --command restore"]
        .map(|name| archive.writes(&format!("--command {name}"))[0]["time"].clone());
    let [removed, arrived] = times.each_ref().map(|time| time.as_str().unwrap());
    if removed < arrived {
        archive.refuses(&format!("restore ARCHIVE --time {removed} --dry-run"), &format!("try --time {arrived}"));
    }
    assert_eq!(archive.restore(&format!("--time {}", arrived.max(removed))).len(), 1);
}
