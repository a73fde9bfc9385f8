//! A cluster is written to through failovers, restarts, a rebalance and an outage of the store, and is then restored to
//! random moments. `RUSSET_TARGETS` sets how many, and `RUSSET_SEED` the seed.

mod data;

use std::{ops::Range, thread::sleep, time::Duration};

use data::{Group, show};
use fastrand::Rng;
use russet_archive::Time;
use russet_resp::{Frame, key_slot};

use crate::{
    managed::{bootstrap, introduce},
    rig::{Archive, Fault, MINIO, REDIS, RUSSET, Server, Store, eventually, number_from_env, require},
    stock_cluster,
};

const GROUPS: usize = 12;
/// A write that follows a snapshot in its millisecond is dated in the next.
const RUSSET_LATENESS: u64 = 1;
const STOCK_LATENESS: u64 = 1000;

struct Ledger {
    random: Rng,
    has_bloom: bool,
    /// For each group: when each write was sent and answered, and the group after it.
    writes: Vec<Vec<(Time, Time, Group)>>,
}

fn words(commands: &str, group: usize) -> Vec<Vec<String>> {
    let commands = commands.replace('#', &format!("{{{group}}}"));
    commands.split(';').map(|line| line.split(' ').map(String::from).collect()).collect()
}

impl Ledger {
    fn new(has_bloom: bool) -> Self {
        let writes = vec![vec![(Time(0), Time(0), Group::default())]; GROUPS];
        Self { random: Rng::with_seed(number_from_env("RUSSET_SEED", 1)), has_bloom, writes }
    }

    /// Each write goes to whichever node takes it. No connection breaks while this runs, so a failure is a refusal.
    fn write(&mut self, nodes: &[Server], count: usize) {
        for _ in 0..count {
            let index = self.random.usize(..GROUPS);
            let (mut group, mut sent) = (self.writes[index].last().unwrap().2.clone(), Time(0));
            group.write(&mut self.random, self.has_bloom, |commands| {
                let mut reply = None;
                eventually("a node takes the write", || {
                    reply = nodes.iter().find_map(|node| {
                        sent = Time::now();
                        node.send(&words(commands, index)).ok()?.pop().filter(|reply| !matches!(reply, Frame::Error(_)))
                    });
                    reply.is_some()
                });
                show(&reply.unwrap())
            });
            self.writes[index].push((sent, Time::now(), group));
            sleep(Duration::from_millis(self.random.u64(2..6)));
        }
    }

    /// Half of the targets are at a write, or a millisecond from one.
    fn check(&mut self, archive: &Archive, target: &Server, lateness: u64, unsure: &[Range<Time>]) {
        sleep(Duration::from_secs(1));
        let (windows, count) = (archive.windows(), number_from_env("RUSSET_TARGETS", 10));
        let (mut checked, mut exact) = (0, 0);
        while checked < count {
            let writes = &self.writes[self.random.usize(..GROUPS)];
            let near = writes[self.random.usize(1..writes.len())].1.0 + self.random.u64(..3) - 1;
            let time = Time(if self.random.bool() {
                near
            } else {
                self.random.u64(windows[0].0.0..=windows[windows.len() - 1].1.0)
            });
            if !windows.iter().any(|(from, to)| (*from..=*to).contains(&time))
                || unsure.iter().any(|it| it.contains(&time))
            {
                continue;
            }
            target.run("FLUSHALL");
            archive.run(&format!("restore ARCHIVE --time {time} --into {}", target.url()));
            let mut is_exact = true;
            for (index, writes) in self.writes.iter().enumerate() {
                let first = writes.iter().rposition(|(_, answered, _)| answered.0 + lateness <= time.0).unwrap();
                let last = writes.iter().rposition(|(sent, ..)| *sent <= time).unwrap();
                let replies =
                    |group: &Group| group.readings(self.has_bloom).into_iter().map(|it| it.1).collect::<Vec<_>>();
                let questions: Vec<_> = writes[0].2.readings(self.has_bloom).into_iter().map(|it| it.0).collect();
                let found: Vec<_> =
                    target.send(&words(&questions.join(";"), index)).unwrap().iter().map(show).collect();
                let allowed: Vec<_> = writes[first..=last].iter().map(|(.., group)| replies(group)).collect();
                assert!(allowed.contains(&found), "group {index} at {time}:\n{found:?}\nis none of\n{allowed:#?}");
                is_exact &= allowed.len() == 1;
            }
            (checked, exact) = (checked + 1, exact + usize::from(is_exact));
        }
        let writes: usize = self.writes.iter().map(|writes| writes.len() - 1).sum();
        eprintln!(
            "{writes} writes, {} windows, {count} targets, of which {exact} allowed only one state",
            windows.len()
        );
    }
}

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
    nodes[2].process.kill();
    agents[2].kill();
    eventually("the replica is promoted", || is_primary(&nodes[3]));
    ledger.write(&nodes, 100);
    for index in [2, 4] {
        agents[index].kill();
        nodes[index].process.kill();
        nodes[index].restart();
        introduce(&nodes);
        agents[index] = agent(&nodes[index]);
        ledger.write(&nodes, 100);
    }
    archive.await_time(Time::now());
    assert_eq!(archive.windows().len(), 1);
    archive.run("backup verify ARCHIVE --all");
    drop((agents, nodes));
    ledger.check(&archive, &Server::start(RUSSET, ""), RUSSET_LATENESS, &[]);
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
        keys.split_whitespace()
            .for_each(|key| _ = nodes[0].run(&format!("MIGRATE 127.0.0.1 {} {key} 0 5000", nodes[1].port)));
        [1, 0].into_iter().for_each(|index| _ = nodes[index].run(&format!("CLUSTER SETSLOT {slot} NODE {}", ids[1])));
    }
    let moving = began..Time(Time::now().0 + STOCK_LATENESS);
    ledger.write(&nodes, 400);

    nodes[2].run("CLUSTER FAILOVER");
    eventually("the roles swap", || is_primary(&nodes[2]) && !is_primary(&nodes[0]));
    ledger.write(&nodes, 400);
    archive.await_time(Time::now());
    nodes[1].process.stop();
    nodes[1].restart();
    ledger.write(&nodes, 400);
    archive.await_time(Time::now());
    archiver.stop();
    drop(nodes);
    ledger.check(&archive, &Server::start(REDIS, ""), STOCK_LATENESS, &[moving]);
}
