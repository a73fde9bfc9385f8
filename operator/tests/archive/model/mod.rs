//! A cluster is written to through failovers, restarts, a rebalance and an outage of the store, and is then restored,
//! shown, compared and reverted at random moments. `RUSSET_TARGETS` sets how many, and `RUSSET_SEED` the seed.

mod accounts;
mod data;
mod faults;
mod ledger;
mod past;
mod reverts;

pub use data::show;
use ledger::{GROUPS, Ledger};
use russet_archive::Time;
use russet_resp::key_slot;
use testkit::{MINIO, REDIS, eventually};

use crate::{
    managed::{bootstrap, introduce},
    rig::{Fault, RUSSET, Server, Store},
    stock_cluster,
};

/// A write that follows a snapshot in its millisecond is dated in the next.
const RUSSET_LATENESS: u64 = 1;
const STOCK_LATENESS: u64 = 1000;

fn is_primary(node: &Server) -> bool {
    node.info("role") == "master"
}

fn await_replica(node: &Server) {
    eventually("the node is a replica in sync", || node.info("master_link_status") == "up");
}

fn await_offset(replica: &Server, primary: &Server) {
    let offset = |node: &Server| node.info("master_repl_offset").parse::<u64>().unwrap();
    let wanted = offset(primary);
    eventually("the replica catches up", || offset(replica) >= wanted);
}

#[test]
fn russet_is_restored_to_the_millisecond() {
    let Some(store) = Store::start(MINIO) else { return };
    let ((archive, relay), mut ledger) = (store.relayed_archive("model", u64::MAX), Ledger::new(true));
    let start = |name: &str| {
        let identity =
            format!("--deployment-id shop --shard-name {} --node-name {name} --peer-host 127.0.0.1", &name[..1]);
        Server::start(RUSSET, &format!("{identity} --cluster-enabled yes --cluster-node-timeout 3000 --appendonly yes"))
    };
    let mut nodes = ["0-0", "0-1", "1-0", "1-1", "2-0"].map(start);
    introduce(&nodes);
    let agent = |node: &Server| archive.spawn(&format!("agent {} --to ARCHIVE", node.url()));
    let mut agents = nodes.each_ref().map(agent);
    [(0, "0-8191"), (2, "8192-16383")].into_iter().for_each(|(index, slots)| bootstrap(&nodes[index], slots));
    [1, 3].into_iter().for_each(|index| await_replica(&nodes[index]));
    archive.await_time(Time::now());
    ledger.write(&nodes, 150);

    nodes[0].run("RUSSET HANDOVER");
    await_replica(&nodes[0]);
    ledger.write(&nodes, 100);
    archive.run(&format!("backup {} --to ARCHIVE", nodes[1].url()));

    // A new shard gets slots, and gives some back, partly while the store is down.
    nodes[4].send(&[vec!["RUSSET".into(), "BOOTSTRAP".into(), String::new()]]).unwrap();
    eventually("the new shard is archived", || archive.log().contains("archiving shard 2"));
    for (from, slots, to, fault) in
        [(1, "4000-8191", 2, Fault::None), (2, "12000-16383", 2, Fault::Down), (4, "4000-6000", 0, Fault::None)]
    {
        relay.set(fault);
        ledger.write(&nodes, 50);
        nodes[from].run(&format!("RUSSET MOVE {slots} {to}"));
        eventually("the slots have moved", || {
            ledger.write(&nodes, 25);
            nodes[from].info("move_state") == "done"
        });
    }

    await_offset(&nodes[3], &nodes[2]);
    nodes[2].kill();
    agents[2].kill();
    eventually("the replica is promoted", || is_primary(&nodes[3]));
    ledger.write(&nodes, 100);
    for index in [2, 4] {
        agents[index].kill();
        nodes[index].kill();
        nodes[index].restart();
        introduce(&nodes);
        agents[index] = agent(&nodes[index]);
        ledger.write(&nodes, 100);
    }
    archive.await_time(Time::now());
    // The longer reverts would otherwise take most of the targets.
    let with_faults = archive.windows();
    let reverting = reverts::check(&mut ledger, &archive, &nodes);
    archive.await_time(Time::now());
    assert_eq!(archive.windows().len(), 1);
    archive.run("backup verify ARCHIVE --all");
    drop((agents, nodes));
    ledger.check(&archive, &Server::start(RUSSET, ""), &with_faults, RUSSET_LATENESS, &reverting);
    past::check(&mut ledger, &archive, &with_faults, RUSSET_LATENESS, &reverting);
    past::check_whole_histories(&ledger, &archive);
}

#[test]
fn stock_redis_is_restored_to_within_a_second() {
    require!(REDIS);
    let Some(store) = Store::start(MINIO) else { return };
    let ((archive, relay), mut ledger) = (store.relayed_archive("model", u64::MAX), Ledger::new(false));
    let mut nodes = stock_cluster::cluster_with(2, "--appendonly yes");
    nodes.push(stock_cluster::replica_of_first(&nodes));
    let mut archiver = archive.follow(&nodes[0], "");
    ledger.write(&nodes, 300);

    relay.set(Fault::Down);
    ledger.write(&nodes, 300);
    relay.set(Fault::None);
    archive.run(&format!("backup {} --to ARCHIVE", nodes[1].url()));

    // A key that MIGRATE is moving may be missing, so those times are not asked for.
    let (began, ids) = (Time::now(), [0, 1].map(|index| nodes[index].text("CLUSTER MYID")));
    for slot in (0..GROUPS).map(|group| key_slot(group.to_string().as_bytes())).filter(|slot| *slot < 5000) {
        nodes[1].run(&format!("CLUSTER SETSLOT {slot} IMPORTING {}", ids[0]));
        let keys = show(
            &nodes[0].run(&format!("CLUSTER SETSLOT {slot} MIGRATING {};CLUSTER GETKEYSINSLOT {slot} 99", ids[1])),
        );
        let expiries: Vec<_> =
            keys.split_whitespace().map(|key| (key, show(&nodes[0].run(&format!("PEXPIRETIME {key}"))))).collect();
        keys.split_whitespace()
            .for_each(|key| _ = nodes[0].run(&format!("MIGRATE 127.0.0.1 {} {key} 0 5000", nodes[1].port)));
        [1, 0].into_iter().for_each(|index| _ = nodes[index].run(&format!("CLUSTER SETSLOT {slot} NODE {}", ids[1])));
        // MIGRATE sends the time that a key has left, so Redis itself delays an expiry by the journey.
        for (key, expiry) in expiries.iter().filter(|(_, expiry)| expiry != "-1") {
            nodes[1].run(&format!("PEXPIREAT {key} {expiry}"));
        }
    }
    let moving = began..Time(Time::now().0 + STOCK_LATENESS);
    ledger.write(&nodes, 400);

    nodes[2].run("CLUSTER FAILOVER");
    eventually("the roles swap", || is_primary(&nodes[2]) && !is_primary(&nodes[0]));
    ledger.write(&nodes, 400);
    archive.await_time(Time::now());
    nodes[1].stop();
    nodes[1].restart();
    ledger.write(&nodes, 400);
    archive.await_time(Time::now());
    archiver.stop();
    drop(nodes);
    let (windows, unsure) = (archive.windows(), [moving]);
    ledger.check(&archive, &Server::start(REDIS, ""), &windows, STOCK_LATENESS, &unsure);
    past::check(&mut ledger, &archive, &windows, STOCK_LATENESS, &unsure);
}
