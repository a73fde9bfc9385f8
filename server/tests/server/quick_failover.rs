//! What counts as a primary's death under the default timeout, and what does not.

use crate::{
    deployment::{
        Ledger, await_settled, cluster_role, form_cluster, form_shard, primary, sentinel_role, unstarted,
        with_sentinels,
    },
    faulty_disk::FaultyDisk,
};
use russet_resp::key_slot;
use testkit::{Server, eventually};

const ENDLESS: &str = "while true do end";

#[test]
fn a_long_command_is_no_death() {
    let nodes = with_sentinels(2, 1, "");
    let epoch = nodes[0].info("shard_epoch");
    let mut client = nodes[0].client();
    client.check("SET k 1\nDEBUG SLEEP 4\nINCR k => 2");
    client
        .check("EVAL \"redis.call('incr', 'k') local t = os.clock() while os.clock() < t + 2.5 do end\" 0\nGET k => 3");
    assert_eq!(nodes[0].info("shard_epoch"), epoch);
    assert_eq!(nodes[0].info("in_sync"), "n0,n1");
}

#[test]
fn one_shard_with_one_replica_fails_over_by_a_witness() {
    let mut nodes = form_cluster(unstarted(3, cluster_role(1, 2, "")), 1, 2);
    assert_eq!(nodes[0].run("CLUSTER NODES").lines().count(), 2);
    nodes[0].client().check("SET k 1");
    nodes[0].lose_disk();
    eventually("the replica takes writes", || nodes[1].run("INCRBY k 0") == "1");
    nodes[0].start();
    await_settled(&nodes);
    nodes[2].kill();
    nodes[1].client().check("DEBUG SLEEP 2\nINCR k => 2");
}

#[test]
#[ignore = "28 unoptimised servers would starve the other tests; run it with --release"]
fn a_shard_of_a_large_cluster_fails_over_by_its_neighbours_votes() {
    let shards = 27;
    let options = "--cluster-enabled yes --cluster-node-timeout 5000";
    let shard_of = |number: usize| format!("{options} --shard-name {:02}", number % shards);
    let mut nodes: Vec<_> = unstarted(shards + 1, shard_of).into_iter().map(Server::started).collect();
    for (shard, node) in nodes[..shards].iter().enumerate() {
        let (first, end) = (shard * 16384 / shards, (shard + 1) * 16384 / shards);
        node.client().check(&format!("RUSSET BOOTSTRAP {first}-{} => OK", end - 1));
    }
    await_settled(&nodes);
    let key = (0..).map(|number| format!("k{number}")).find(|key| key_slot(key.as_bytes()) < 600).unwrap();
    nodes[0].client().check(&format!("SET {key} 1 => OK"));

    // Shard 0 has 26 voters, in the shards from 15 round to 12. The 14 that stay are half of the cluster.
    for index in (0..=10).chain(13..=15) {
        nodes[index].kill();
    }
    let heir = &nodes[shards];
    eventually("the replica is elected", || heir.info("is_primary") == "1");
    assert_eq!(heir.run("DBSIZE"), "1");
}

#[test]
fn a_primary_with_a_full_disk_gives_way() {
    let mut nodes = unstarted(3, sentinel_role(2, ""));
    let disk = FaultyDisk::under(&mut nodes[0]);
    let nodes = form_shard(nodes);
    let ledger = Ledger::start(&nodes[..2], 5);
    disk.begin("full");
    nodes[1].await_info("is_primary", "1");
    ledger.await_writes(50);
    disk.end("full");
    await_settled(&nodes);
    let written = ledger.stop();
    println!("writes paused for {:?}", written.longest_pause);
    written.assert_kept(&nodes[..2]);
}

#[test]
fn a_primary_whose_disk_fills_while_it_is_alone_gives_way_to_a_replica_that_comes_back() {
    let mut nodes = unstarted(3, sentinel_role(2, ""));
    let disk = FaultyDisk::under(&mut nodes[0]);
    let mut nodes = form_shard(nodes);
    nodes[1].terminate();
    nodes[0].await_info("in_sync", "n0");
    nodes[0].client().check("SET k 1 => OK");
    disk.begin("full");
    let mut in_doubt = nodes[0].client();
    in_doubt.send_line("SET other 1");
    nodes[0].await_info("aof_last_write_status", "err");
    nodes[1].start();
    eventually("the replica takes writes", || nodes[1].run("INCRBY k 0") == "1");
    disk.end("full");
    await_settled(&nodes);
}

#[test]
fn a_script_past_its_limit_is_killed_or_its_node_replaced() {
    let mut nodes = with_sentinels(2, 1, "--script-time-limit 300");
    nodes[0].client().check(&format!(
        "SET k 1
        EVAL \"{ENDLESS}\" 0 => !ERR Script killed, as it ran past script-time-limit...
        EVAL \"while true do pcall(function() {ENDLESS} end) end\" 0 => !ERR Script killed...
        INCR k => 2"
    ));
    let reply = nodes[0].run(&format!("EVAL \"redis.call('set', 'k', 'half') {ENDLESS}\" 0"));
    assert_eq!(reply, "!the connection closed");
    eventually("the replica takes writes", || nodes[1].run("INCRBY k 0") == "2");
    assert!(nodes[0].log().contains("past script-time-limit"));
    nodes[0].kill();
    nodes[0].start();
    await_settled(&nodes);
    assert_eq!(primary(&nodes[..2]), 1);
    nodes[0].client().check("GET k => 2");
}
