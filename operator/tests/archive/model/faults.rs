//! The same model through jumps of clocks, hung requests, shards that come and go while the store is down, and lost
//! and stray objects. It is restored with and without skips, into targets that are empty, small, busy or failing.
//! A restore may be refused only for a time that the model knows to be absent from the archive.

use std::{collections::BTreeMap, ops::RangeInclusive, thread::sleep, time::Duration};

use russet_archive::Time;
use serde_json::Value;
use testkit::{MINIO, Process, REDIS, eventually, number_from_env};

use super::{
    RUSSET_LATENESS,
    accounts::{self, Accounts},
    await_replica,
    ledger::Ledger,
};
use crate::{
    managed::{bootstrap, introduce},
    rig::{Archive, Clock, Fault, MONTH, RUSSET, Relay, Server, Store, busy_keys, while_writing},
};

const NAMES: [&str; 5] = ["0-0", "0-1", "1-0", "2-0", "3-0"];
/// Shard 1's only node, which has the accounts and keeps its slots.
const STEADY: usize = 2;
const PREFIX: &str = "faults/v1/shop";

/// What happened, and what the archive should have of it.
struct Model {
    ledger: Ledger,
    accounts: Accounts,
    span: RangeInclusive<Time>,
    /// Times of which the archive cannot give the data.
    absent: Vec<RangeInclusive<Time>>,
    /// Shard 1's log lacks bytes of these times, so no replay gets across them.
    lost_log: Option<RangeInclusive<Time>>,
}

struct Deployment<'a> {
    archive: &'a Archive,
    relay: &'a Relay,
    clocks: [Clock; 5],
    nodes: [Server; 5],
    agents: Vec<Process>,
    model: Model,
}

impl<'a> Deployment<'a> {
    fn start(archive: &'a Archive, relay: &'a Relay) -> Self {
        let mut ledger = Ledger::new(true);
        let clocks = NAMES.map(|_| Clock::new());
        let nodes = std::array::from_fn(|index| {
            let name = NAMES[index];
            let identity = format!("--deployment-id shop --shard-name {} --node-name {name}", &name[..1]);
            let options = "--peer-host 127.0.0.1 --cluster-enabled yes --appendonly yes";
            Server::start_with_clock(&clocks[index], &format!("{identity} {options}"))
        });
        introduce(&nodes);
        let mut agents = Vec::new();
        for (node, clock) in nodes.iter().zip(&clocks) {
            let mut agent = archive.command(&format!("agent {} --to ARCHIVE", node.url()));
            // In a pod, an agent has its server's clock.
            if ledger.random.bool() {
                clock.give_to(&mut agent);
            }
            agents.push(archive.spawn_command(&mut agent));
        }
        [(0, "0-8191"), (STEADY, "8192-16383")].into_iter().for_each(|(index, slots)| bootstrap(&nodes[index], slots));
        await_replica(&nodes[1]);
        eventually("the cluster forms", || nodes[STEADY].text("CLUSTER INFO").contains("state:ok"));
        nodes[STEADY].run("SETRANGE filler{0} 1000000 x");
        archive.await_time(Time::now());
        // Only now has every shard surely had its first snapshot.
        let now = Time::now();
        let model =
            Model { ledger, accounts: Accounts::default(), span: now..=now, absent: Vec::new(), lost_log: None };
        Self { archive, relay, clocks, nodes, agents, model }
    }

    fn write(&mut self, count: usize) {
        for _ in 0..count / 3 {
            self.model.ledger.write(&self.nodes, 3);
            self.model.accounts.write(&mut self.model.ledger.random, &self.nodes[STEADY]);
        }
    }

    /// The hole runs from the last write before the jump to the first after it.
    fn jump(&mut self, node: usize, seconds: i64) {
        let tick = if node == STEADY { "INCR tick{0}" } else { "INCR tick{b}" };
        let began = Time::now();
        self.nodes[node].run(tick);
        self.model.ledger.is_clock_sound = false;
        self.clocks[node].set(seconds);
        self.write(120);
        self.clocks[node].set(0);
        sleep(Duration::from_millis(5));
        self.nodes[node].run(tick);
        self.model.ledger.is_clock_sound = true;
        self.model.absent.push(began..=Time::now());
        self.write(30);
    }

    fn move_slots(&mut self, from: usize, to: usize) {
        let command = [["RUSSET", "MOVE", "0-6000", &NAMES[to][..1]].map(String::from).to_vec()];
        eventually("the move starts", || self.nodes[from].send(&command).unwrap()[0].as_str() == Some("OK"));
        eventually("the slots have moved", || {
            self.write(9);
            self.nodes[from].info("move_state") == "done" && !self.nodes[from].info("slots").starts_with("0-")
        });
    }

    /// A new shard gets slots and gives them back, and the store sees none of it.
    fn visit(&mut self, primary: usize, visitor: usize, is_archived: bool) {
        self.relay.set(Fault::Down);
        self.nodes[visitor].send(&[vec!["RUSSET".into(), "BOOTSTRAP".into(), String::new()]]).unwrap();
        let keeping = format!("keeping the log of 127.0.0.1:{}", self.nodes[visitor].port);
        eventually("the new shard's log is kept", || self.archive.log().contains(&keeping));
        let began = Time::now();
        self.move_slots(primary, visitor);
        self.write(60);
        self.move_slots(visitor, primary);
        if !is_archived {
            self.agents[visitor].kill();
            self.model.absent.push(began..=Time::now());
        }
        self.write(30);
        self.relay.set(Fault::None);
        if is_archived {
            let shard = format!("archiving shard {}", &NAMES[visitor][..1]);
            eventually("the new shard is archived", || self.archive.log().contains(&shard));
        }
    }

    /// Returns the times before and after it.
    fn back_up(&mut self, id: &str) -> RangeInclusive<Time> {
        let began = Time::now();
        self.archive.run(&format!("backup {} --to ARCHIVE --id {id}", self.nodes[STEADY].url()));
        began..=Time::now()
    }

    fn stop(mut self) -> Model {
        let end = Time::now();
        self.archive.await_time(end);
        [0, 1, STEADY, 3].into_iter().for_each(|index| self.agents[index].stop());
        Model { span: *self.model.span.start()..=end, ..self.model }
    }
}

/// The first backup loses its manifest or a snapshot, and shard 1 a segment between the two backups.
fn lose_objects(store: &Store, model: &mut Model, first: RangeInclusive<Time>, second: RangeInclusive<Time>) {
    let time_in = |key: &String, part: usize| {
        Time(key.rsplit('/').next().unwrap().split('-').nth(part).unwrap().parse().unwrap())
    };
    let folder = if model.ledger.random.bool() { "manifests" } else { "shards/0/snapshots" };
    store.delete(
        store.objects(&format!("{PREFIX}/{folder}/")).iter().find(|key| first.contains(&time_in(key, 0))).unwrap(),
    );

    let all = store.objects(&format!("{PREFIX}/shards/1/log/"));
    let covers = |whole: &String, part: &String| {
        whole != part && time_in(whole, 1) <= time_in(part, 1) && time_in(part, 0) <= time_in(whole, 0)
    };
    let is_merged = |key: &String| all.iter().filter(|part| covers(key, part)).count() >= 2;
    let log: Vec<String> = all.iter().filter(|key| !is_merged(key)).cloned().collect();
    let between: Vec<_> = log
        .windows(2)
        .filter(|pair| time_in(&pair[0], 0) > *first.end() && time_in(&pair[1], 0) < *second.start())
        .collect();
    let [previous, lost] = between[model.ledger.random.usize(..between.len())] else { unreachable!() };
    store.delete(lost);
    all.iter().filter(|key| covers(key, lost) && !log.contains(key)).for_each(|merged| store.delete(merged));
    model.absent.push(time_in(previous, 0)..=*second.end());
    model.lost_log = Some(time_in(previous, 0)..=*second.end());

    for folder in ["", "/manifests", "/shards", "/shards/0/claims", "/shards/0/snapshots", "/shards/1/log"] {
        ["Thumbs.db", "._1.json.zst", "old/1.log.zst"]
            .iter()
            .for_each(|name| store.put(&format!("{PREFIX}{folder}/{name}"), b"?"));
    }
    store.put("faults/v1/Thumbs.db", b"?");
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Kind {
    Empty,
    Small,
    Busy,
    Failing,
}

struct Checker<'a> {
    archive: &'a Archive,
    relay: &'a Relay,
    model: Model,
    /// Of each write to the accounts.
    positions: Vec<String>,
    target: Server,
    target_relay: Relay,
    /// For the accounts' true values, and for reading a safety backup.
    oracle: Server,
    spare: Server,
    outcomes: BTreeMap<(Kind, &'static str), u32>,
}

impl Checker<'_> {
    fn restore(&self, options: &str) -> Result<Value, String> {
        let output = self.archive.command(&format!("restore ARCHIVE {options} --wait 0s -o json")).output().unwrap();
        match output.status.success() {
            true => Ok(serde_json::from_slice(&output.stdout).unwrap()),
            false => Err(String::from_utf8_lossy(&output.stderr).into()),
        }
    }

    /// Restores into a target of this kind, and checks that a failure has not harmed it.
    fn restore_into(&mut self, kind: Kind, options: &str) -> Result<Value, String> {
        let target = &self.target;
        target.run("FLUSHALL");
        if kind == Kind::Empty {
            return self.restore(&format!("{options} --into {}", target.url()));
        }
        target.run("MSET old 1 text{0} old;RPUSH older a b");
        let (before, options) = (target.contents(), format!("{options} --overwrite --safety-archive safety"));
        let mut acknowledged = 0;
        let outcome = match kind {
            Kind::Small => {
                let room = [100_000, 700_000, 8_000_000][self.model.ledger.random.usize(..3)];
                let policy = ["noeviction", "allkeys-lru"][self.model.ledger.random.usize(..2)];
                let limit = target.info("used_memory").parse::<u64>().unwrap() + room;
                target.run(&format!("CONFIG SET maxmemory {limit} maxmemory-policy {policy}"));
                let outcome = self.restore(&format!("{options} --into {}", target.url()));
                target.run("CONFIG SET maxmemory 0");
                assert!(
                    room < 8_000_000 || !outcome.as_ref().is_err_and(|error| is_about_memory(error)),
                    "{outcome:?}"
                );
                outcome
            }
            Kind::Failing => {
                self.target_relay.set(Fault::CutAt("filler"));
                self.restore(&format!("{options} --into redis://{}", self.target_relay.address))
            }
            _ => {
                let outcome;
                (outcome, acknowledged) =
                    while_writing(target, || self.restore(&format!("{options} --into {}", target.url())));
                outcome
            }
        };
        let mut written = Vec::new();
        match &outcome {
            Ok(report) if kind == Kind::Busy => {
                self.spare.run("FLUSHALL");
                self.archive.run(&format!(
                    "restore {} --into {}",
                    report["safetyBackup"].as_str().unwrap(),
                    self.spare.url()
                ));
                written = busy_keys(&self.spare);
            }
            Ok(_) => {}
            Err(error) => {
                let mut after = target.contents();
                after.retain(|(_, key), _| !key.starts_with("busy"));
                assert_eq!(after, before, "{error}");
            }
        }
        written.extend(busy_keys(target));
        assert_eq!(written, Vec::from_iter(1..=acknowledged));
        _ = std::fs::remove_dir_all(self.archive.path("safety"));
        outcome
    }

    fn check_one(&mut self, kind: Kind, skips: bool) {
        let Model { ledger, accounts, span, .. } = &mut self.model;
        let skipped = ledger.random.usize(..accounts.0.len());
        let last = (skipped + ledger.random.usize(..12)).min(accounts.0.len() - 1);
        let time = if skips { accounts.0[last].answered } else { ledger.random_time(span) };
        let skip = if skips { format!("--skip {}", self.positions[skipped]) } else { String::new() };
        let mut options = format!("--time {time} {skip}");
        if ledger.random.u8(..100) == 0 {
            self.relay.set(Fault::HangAt(".log.zst"));
        }
        let mut outcome = self.restore_into(kind, &options);
        let has_stopped = outcome.as_ref().is_err_and(|error| error.contains("cannot be computed"));
        if has_stopped {
            let later = &self.model.accounts.0[skipped + 1..=last];
            assert!(skips && later.iter().any(|write| write.may_be_in_doubt), "{options}: {outcome:?}");
            options += " --on-conflict later";
            outcome = self.restore_into(kind, &options);
        }
        let Model { ledger, accounts, absent, lost_log, .. } = &self.model;
        let name = match &outcome {
            Ok(report) => {
                assert_ne!(kind, Kind::Failing);
                ledger.assert_state(&self.target, time, RUSSET_LATENESS);
                if skips {
                    let mut expected = accounts.after(&self.oracle, last, Some(skipped));
                    let real = accounts.after(&self.oracle, last, None);
                    for conflict in report["conflicts"].as_array().into_iter().flatten() {
                        let key = conflict["key"].as_str().unwrap();
                        expected.insert(key.into(), real[key].clone());
                    }
                    assert_eq!(accounts::read(&self.target), expected, "{options}: {report}");
                }
                [["restored", "restored"], ["undone", "stopped, then undone"]][usize::from(skips)]
                    [usize::from(has_stopped)]
            }
            Err(error) if kind == Kind::Small && is_about_memory(error) => "too small",
            Err(error) if kind == Kind::Failing && error.contains("holds what it held before") => "put back",
            Err(error) => {
                let first = if skips { accounts.0[skipped].answered } else { time };
                let crosses_loss = lost_log.as_ref().is_some_and(|lost| first <= *lost.end() && time >= *lost.start());
                assert!(crosses_loss || absent.iter().any(|it| it.contains(&time)), "{options}: {error}\n{absent:?}");
                "absent"
            }
        };
        *self.outcomes.entry((kind, name)).or_default() += 1;
    }

    /// Each kind of target comes in turn, so that even a short run meets them all.
    fn check(&mut self, count: usize) {
        const KINDS: [Kind; 5] = [Kind::Empty, Kind::Small, Kind::Busy, Kind::Empty, Kind::Failing];
        (0..count).for_each(|index| self.check_one(KINDS[index % KINDS.len()], index % 3 == 0));
    }
}

fn is_about_memory(error: &str) -> bool {
    ["under its maxmemory", "cannot hold the data", "OOM"].iter().any(|words| error.contains(words))
}

#[test]
fn no_fault_gives_a_wrong_restore_or_harms_a_target() {
    require!(REDIS);
    let Some(store) = Store::start(MINIO) else { return };
    let (archive, relay) = store.relayed_archive("faults", u64::MAX);
    let mut deployment = Deployment::start(&archive, &relay);
    deployment.write(150);
    deployment.jump(STEADY, MONTH);
    relay.set(Fault::HangAt("PUT /"));
    deployment.write(150);
    deployment.jump(0, -MONTH);
    deployment.nodes[0].run("RUSSET HANDOVER");
    await_replica(&deployment.nodes[0]);
    deployment.write(60);
    // An agent can tell a jump only once it has read the clock before.
    archive.await_time(Time::now());
    let seconds = deployment.model.ledger.random.i64(5..600);
    deployment.jump(1, seconds);
    let first_backup = deployment.back_up("first");
    for _ in 0..3 {
        deployment.write(60);
        archive.await_time(Time::now());
    }
    let second_backup = deployment.back_up("second");
    deployment.visit(1, 3, true);
    deployment.visit(1, 4, false);
    deployment.write(150);
    let model = deployment.stop();
    archive.run("backup verify ARCHIVE --all");

    let mut positions: Vec<String> = archive
        .writes("--key account:*")
        .iter()
        .filter(|it| it["shard"] == "1")
        .map(|it| it["position"].as_str().unwrap().into())
        .collect();
    positions.dedup();
    assert_eq!(positions.len(), model.accounts.0.len());
    let (target, oracle, spare) = (Server::start(RUSSET, ""), Server::start(REDIS, ""), Server::start(RUSSET, ""));
    let target_relay = Relay::start(target.port, u64::MAX);
    let (archive, relay, outcomes) = (&archive, &relay, BTreeMap::new());
    let mut checker = Checker { archive, relay, model, positions, target, target_relay, oracle, spare, outcomes };
    let count = number_from_env("RUSSET_TARGETS", 30) as usize;
    checker.check(count / 2);
    lose_objects(&store, &mut checker.model, first_backup, second_backup);
    checker.check(count - count / 2);
    eprintln!("{count} targets: {:#?}", checker.outcomes.iter().map(|it| format!("{it:?}")).collect::<Vec<_>>());
}
