//! Kills, power cuts and failing disks.

use crate::faulty_disk::FaultyDisk;
use fastrand::Rng;
use std::{
    fs,
    thread::{self, JoinHandle},
    time::{Duration, Instant},
};
use testkit::{Server, eventually, number_from_env, show};

const REWRITING: &str = "--appendonly yes --auto-aof-rewrite-min-size 4kb --auto-aof-rewrite-percentage 5";
const EVERYSEC_LOSS: Duration = Duration::from_secs(2);

/// Some are long enough to hold a whole sector, and some of those have zeros of their own.
fn item(number: usize) -> String {
    let padding =
        if number.is_multiple_of(32) { "\0" } else { "x" }.repeat(if number.is_multiple_of(16) { 1100 } else { 0 });
    format!("{number}{padding}")
}

/// Appends numbers to a list until the server dies or refuses. Gives the time at which each acknowledged one was sent
/// and answered.
fn append_from(server: &Server, first: usize) -> JoinHandle<Vec<(Instant, Instant)>> {
    let mut client = server.client();
    let append = move |number: usize| {
        let sent = Instant::now();
        client.send(&["RPUSH", "history", &item(number)]);
        client.try_receive().filter(|reply| show(reply) == (number + 1).to_string()).map(|_| (sent, Instant::now()))
    };
    thread::spawn(move || (first..).map_while(append).collect())
}

/// The list's length, after checking that it is a prefix of what was appended.
fn history_length(server: &Server) -> usize {
    let history = server.client().call(&["LRANGE", "history", "0", "-1"]);
    let items = history.as_items().unwrap();
    assert!(items.iter().enumerate().all(|(index, found)| show(found) == item(index)));
    items.len()
}

/// How far behind the last acknowledged write the data is.
fn age(lost: &[(Instant, Instant)]) -> Duration {
    lost.first().zip(lost.last()).map_or(Duration::ZERO, |(first, last)| last.0.saturating_duration_since(first.1))
}

/// `RUSSET_KILL_ROUNDS` sets the length of the run.
fn kill_at_random(policy: &str, cuts_power: bool) {
    let (disk, mut server) = FaultyDisk::with_server(&format!("{REWRITING} --appendfsync {policy}"));
    let (mut random, mut kept) = (Rng::with_seed(number_from_env("RUSSET_SEED", 1)), 0);
    let (rounds, mut torn, mut oldest) = (number_from_env("RUSSET_KILL_ROUNDS", 12), 0, Duration::ZERO);
    for round in 0..rounds {
        let (writer, mut other) = (append_from(&server, kept), server.client());
        for _ in 0..random.usize(1..5) {
            other.run(["BGREWRITEAOF", "BGSAVE", "PING"][random.usize(..3)]);
            thread::sleep(Duration::from_micros(random.u64(..20_000)));
        }
        match cuts_power {
            true => disk.cut_power(&mut server, &mut random),
            false => server.kill(),
        }
        let (before, acknowledged) = (kept, writer.join().unwrap());
        server.start();
        kept = history_length(&server);
        assert!((before..=before + acknowledged.len() + 1).contains(&kept), "round {round}: {kept} after {before}");
        let lost = acknowledged.get(kept - before..).unwrap_or_default();
        assert!(lost.is_empty() || (cuts_power && policy == "everysec"), "round {round} lost {}", lost.len());
        (torn, oldest) = (torn + usize::from(server.log().contains("is cut at")), oldest.max(age(lost)));
    }
    eprintln!("{policy}, power cut {cuts_power}: {rounds} rounds, {kept} writes, {torn} torn tails, lost {oldest:?}");
    assert!(kept > 0 && oldest <= EVERYSEC_LOSS);
}

#[test]
fn kill_9_loses_no_acknowledged_write() {
    ["always", "everysec"].into_iter().for_each(|policy| kill_at_random(policy, false));
}

#[test]
fn a_power_cut_loses_no_more_than_appendfsync_allows() {
    ["always", "everysec"].into_iter().for_each(|policy| kill_at_random(policy, true));
}

#[test]
fn everysec_stops_acknowledging_when_an_fsync_hangs() {
    for seed in 0..number_from_env("RUSSET_KILL_ROUNDS", 0) / 50 + 1 {
        let (disk, mut server) = FaultyDisk::with_server("--appendonly yes --auto-aof-rewrite-percentage 0");
        let writer = append_from(&server, 0);
        thread::sleep(Duration::from_millis(1200));
        disk.begin("slow-sync");
        thread::sleep(Duration::from_millis(3000));
        server.client().check("EXISTS history => 1");
        disk.cut_power(&mut server, &mut Rng::with_seed(seed));
        let acknowledged = writer.join().unwrap();
        server.start();
        let lost = age(acknowledged.get(history_length(&server)..).unwrap_or_default());
        eprintln!("with a hung fsync, lost {lost:?}");
        assert!(lost <= EVERYSEC_LOSS);
    }
}

#[test]
fn a_full_or_failing_disk_refuses_writes_serves_reads_and_recovers() {
    let faults = [("full", "No space left"), ("fail-sync", "Input/output error")];
    for ((fault, reason), policy) in faults.into_iter().flat_map(|it| [(it, "always"), (it, "everysec")]) {
        let (disk, mut server) = FaultyDisk::with_server(&format!("--appendonly yes --appendfsync {policy}"));
        let writer = append_from(&server, 0);
        eventually("there are writes", || server.run("LINDEX history 20") == "20");
        disk.begin(fault);
        server.await_info("aof_last_write_status", "err");
        let refusal = server.run("SET refused 1");
        assert!(refusal.starts_with("!MISCONF") && refusal.contains(reason), "{refusal}");
        server.client().check("LINDEX history 1 => 1\nBGREWRITEAOF");
        server.await_info("aof_last_bgrewrite_status", "err");
        disk.end(fault);
        eventually("writes are taken again", || server.run("SET after 1") == "OK");
        let served = history_length(&server);
        server.client().check("SET after 2\nWAITAOF 1 0 0 => [1 0]");
        disk.cut_power(&mut server, &mut Rng::with_seed(0));
        server.start();
        server.client().check("MGET refused after => [nil 2]");
        assert!(history_length(&server) >= served && writer.join().is_ok(), "{fault}, {policy}");
    }
}

#[test]
fn a_power_cut_during_a_fault_loses_no_write_under_always() {
    for (seed, fault) in (0..6).zip(["full", "fail-sync"].into_iter().cycle()) {
        let (disk, mut server) = FaultyDisk::with_server(&format!("{REWRITING} --appendfsync always"));
        let writer = append_from(&server, 0);
        eventually("there are writes", || server.run("LINDEX history 150") == "150");
        disk.begin(fault);
        server.await_info("aof_last_write_status", "err");
        disk.cut_power(&mut server, &mut Rng::with_seed(seed));
        server.start();
        assert!(history_length(&server) >= writer.join().unwrap().len(), "{fault}, seed {seed}");
    }
}

#[test]
fn a_failed_save_leaves_the_last_good_file() {
    for fault in ["full", "fail-sync"] {
        let (disk, server) = FaultyDisk::with_server("");
        server.client().check("SET a 1\nSAVE\nSET a 2");
        let good = fs::read(server.path("dump.rdb")).unwrap();
        disk.begin(fault);
        server.client().check("SAVE => !ERR cannot write the RDB file...");
        assert_eq!(fs::read(server.path("dump.rdb")).unwrap(), good);
        assert_eq!(fs::read_dir(server.path("")).unwrap().count(), 2, "only the log is beside it");
    }
}
