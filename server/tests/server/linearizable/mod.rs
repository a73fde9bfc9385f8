//! Histories from real processes under faults, checked for linearizability. `FAULTS` and `RUSSET_SEED` vary the run.

mod model;
mod worker;

use crate::{
    deployment::{await_settled, cluster_role, form_cluster, form_shard, primary, sentinel_role},
    wires::Wires,
};
use fastrand::Rng;
use model::Request;
use porcupine_rs::{CheckResult, check_operations_timeout};
use std::{
    collections::BTreeMap,
    sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed},
    thread::{self, sleep},
    time::{Duration, Instant},
};
use testkit::{Server, eventually, number_from_env};
use worker::Worker;

/// Each round has a register, a counter, a list and a pair of balances, twice over.
const OBJECTS_PER_ROUND: usize = 8;
const PATIENCE_MILLIS: [u64; 4] = [300, 300, 700, 10_000];

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Fault {
    Kill,
    Freeze,
    Partition,
    Wipe,
    /// The node is cut off for half a second, and then its disk is lost.
    BlipAndWipe,
}

const FAULTS: [Fault; 5] = [Fault::BlipAndWipe, Fault::Freeze, Fault::Partition, Fault::Kill, Fault::Wipe];

struct Rig {
    nodes: Vec<Server>,
    wires: Wires,
    shards: usize,
    size: usize,
    is_cluster: bool,
}

impl Rig {
    fn cluster(shards: usize, options: &str) -> Self {
        let (wires, nodes) = Wires::with_nodes(shards * 2 + 1, cluster_role(shards, 2, options));
        Self { nodes: form_cluster(nodes, shards, 2), wires, shards, size: 2, is_cluster: true }
    }

    fn with_sentinels(size: usize, options: &str) -> Self {
        let (wires, nodes) = Wires::with_nodes(size + 2, sentinel_role(size, options));
        Self { nodes: form_shard(nodes), wires, shards: 1, size, is_cluster: false }
    }

    fn strike(&mut self, fault: Fault, victim: usize, lasts: Duration) {
        let node = &mut self.nodes[victim];
        match fault {
            Fault::Kill => node.kill(),
            Fault::Freeze => node.freeze(true),
            Fault::Partition => self.wires.cut(victim),
            Fault::Wipe => node.lose_disk(),
            Fault::BlipAndWipe => {
                self.wires.cut(victim);
                sleep(Duration::from_millis(500));
                node.lose_disk();
            }
        }
        sleep(lasts);
        self.wires.mend();
        match fault {
            Fault::Freeze => node.freeze(false),
            Fault::Partition => {}
            _ => node.start(),
        }
    }

    /// The first five faults are one of each, on a primary. Each comes once the last has healed.
    fn run(mut self, rounds: usize) -> CheckResult {
        let mut random = Rng::with_seed(number_from_env("RUSSET_SEED", 1));
        let ports: Vec<_> = self.nodes[..self.shards * self.size].iter().map(|node| node.port).collect();
        let began = Instant::now();
        let is_cluster = self.is_cluster;
        let worker = |millis| Worker::new(ports.clone(), is_cluster, Duration::from_millis(millis), began);
        let (round, is_over) = (AtomicUsize::new(0), AtomicBool::new(false));
        let mut struck = Vec::new();
        let mut history = thread::scope(|scope| {
            let workers = PATIENCE_MILLIS.map(|millis| {
                let (worker, random) = (worker(millis), random.fork());
                scope.spawn(|| work(worker, random, &round, &is_over))
            });
            let _stop = StopOnDrop(&is_over);
            for number in 0..rounds {
                round.store(number, Relaxed);
                sleep(Duration::from_millis(400));
                let first = random.usize(..self.shards) * self.size;
                let leader = first + primary(&self.nodes[first..first + self.size]);
                let is_planned = number < FAULTS.len();
                let fault = FAULTS[if is_planned { number } else { random.usize(..FAULTS.len()) }];
                let victim = if is_planned || random.bool() { leader } else { random.usize(..self.nodes.len()) };
                let lasts = Duration::from_millis(if is_planned { 2500 } else { random.u64(..3500) });
                struck.push((fault, victim == leader, lasts));
                self.strike(fault, victim, lasts);
                sleep(Duration::from_millis(300));
                await_settled(&self.nodes);
            }
            is_over.store(true, Relaxed);
            workers.into_iter().flat_map(|worker| worker.join().unwrap().history).collect::<Vec<_>>()
        });
        let mut reader = worker(10_000);
        for object in 0..rounds * OBJECTS_PER_ROUND {
            eventually("the last read is answered", || reader.ask(object, read_of(object)));
        }
        history.extend(reader.history);

        let mut kinds = BTreeMap::<Fault, usize>::new();
        struck.iter().for_each(|(fault, ..)| *kinds.entry(*fault).or_default() += 1);
        let unanswered = history.iter().filter(|call| call.op.reply.is_none()).count();
        println!("{} calls, {unanswered} of them unanswered, under {kinds:?}", history.len());
        assert!(history.len() > 20 * rounds);
        check_operations_timeout(&history, Duration::from_secs(120))
    }
}

/// So that a failed check ends the workers, which its scope waits for.
struct StopOnDrop<'a>(&'a AtomicBool);

impl Drop for StopOnDrop<'_> {
    fn drop(&mut self) {
        self.0.store(true, Relaxed);
    }
}

fn read_of(object: usize) -> Request {
    [Request::Get, Request::Get, Request::Length, Request::Balances][object % 4]
}

fn work(mut worker: Worker, mut random: Rng, round: &AtomicUsize, is_over: &AtomicBool) -> Worker {
    while !is_over.load(Relaxed) {
        let object = round.load(Relaxed) * OBJECTS_PER_ROUND + random.usize(..OBJECTS_PER_ROUND);
        let value = random.i64(1..1_000_000);
        let request = match object % 4 {
            _ if random.u8(..3) == 0 => read_of(object),
            0 => Request::Set(value),
            1 => Request::Increment,
            2 if random.u8(..5) < 2 => Request::Push(value),
            2 => Request::Pop,
            _ => Request::Transfer { amount: value, is_scripted: random.bool() },
        };
        worker.ask(object, request);
        sleep(Duration::from_millis(random.u64(..4)));
    }
    worker
}

fn rounds() -> usize {
    number_from_env("FAULTS", FAULTS.len() as u64) as usize
}

#[test]
fn a_cluster_is_linearizable_under_faults() {
    assert_eq!(Rig::cluster(2, "").run(rounds()), CheckResult::Ok);
}

#[test]
fn a_primary_among_sentinels_is_linearizable_under_faults() {
    assert_eq!(Rig::with_sentinels(3, "").run(rounds()), CheckResult::Ok);
}

#[test]
fn asynchronous_replication_is_not() {
    let rig = Rig::with_sentinels(3, "--durability asynchronous --cluster-node-timeout 1500");
    assert_eq!(rig.run(1), CheckResult::Illegal);
}
