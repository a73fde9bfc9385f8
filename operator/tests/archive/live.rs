//! A restore into a live target destroys nothing, and succeeds only whole.

use std::fs;

use russet_archive::Time;
use russet_resp::Frame;
use serde_json::Value;
use testkit::{REDIS, REDIS_6, REDIS_7, VALKEY, eventually};

use crate::{
    managed::{fenced, fenced_cluster, form},
    rig::{Archive, Clock, Fault, RUSSET, Relay, Server, Workload, busy_keys, contents, while_writing},
};

fn backed_up(commands: &str) -> Archive {
    let (archive, source) = (Archive::in_directory(), Server::start(RUSSET, "--enable-debug-command yes"));
    source.run(commands);
    archive.run(&format!("backup {} --to ARCHIVE", source.url()));
    archive
}

fn summary(archive: &Archive) -> Value {
    serde_json::from_slice(&fs::read(archive.path("summary")).unwrap()).unwrap()
}

/// The restore and its dry run are refused with these words, and the target is as it was.
#[track_caller]
fn is_refused(archive: &Archive, target: &Server, words: &str) {
    target.run("SET mine{b} 1");
    let changes = target.info("rdb_changes_since_last_save");
    let restore = format!("restore ARCHIVE --time latest --into {} --overwrite --summary-file summary", target.url());
    archive.refuses(&format!("{restore} --dry-run"), words);
    archive.refuses(&restore, words);
    assert_eq!((target.text("GET mine{b}"), target.info("rdb_changes_since_last_save")), ("1".into(), changes));
    assert_eq!(
        [&summary(archive)["target"], &summary(archive)["transient"]],
        [&Value::from("untouched"), &false.into()]
    );
}

#[test]
fn data_that_does_not_fit_is_refused_with_the_sizes() {
    require!(REDIS);
    let archive = backed_up("DEBUG POPULATE 20000 key 1000");
    for (program, policy) in [(REDIS, "noeviction"), (REDIS, "allkeys-lru"), (RUSSET, "allkeys-lru")] {
        let target = Server::start(program, &format!("--maxmemory 8mb --maxmemory-policy {policy}"));
        archive.refuses(&format!("restore ARCHIVE --into {}", target.url()), "maxmemory of 8.0 MiB");
        is_refused(&archive, &target, "maxmemory of 8.0 MiB, and the data needs at least 19.");
    }
    let node = fenced("copy", 0, "--maxmemory 8mb --maxmemory-policy allkeys-lru");
    archive.refuses(&format!("restore ARCHIVE --into-node {}", node.url()), "maxmemory is 8.0 MiB, of 19.");
    assert_eq!(node.info("node_state"), "fenced");
}

#[test]
fn what_a_target_cannot_take_is_refused_before_it_changes() {
    require!(REDIS, REDIS_6, REDIS_7);
    let plain = backed_up("SET a 1");
    is_refused(&backed_up("ARSET sparse 9 a"), &Server::start(REDIS_6, ""), "which the key sparse needs");
    is_refused(&backed_up("JSON.SET document $ 1"), &Server::start(REDIS, ""), "which the key document needs");
    is_refused(&plain, &Server::start(REDIS, "--rename-command FLUSHALL hidden"), "refused FLUSHALL");
    is_refused(&plain, &Server::start(REDIS, "--user default on nopass ~* &* +@all -restore"), "refused RESTORE");
    is_refused(&plain, &Server::start(REDIS, "--rename-command CLIENT hidden"), "cannot hold its writers");
    is_refused(&backed_up("BF.ADD filter a"), &Server::start(REDIS, ""), "which the key filter needs");
    let timed = backed_up("HSET timed a 1;HEXPIRE timed 1000 FIELDS 1 a");
    is_refused(&timed, &Server::start(REDIS_7, ""), "which the key timed needs");
    let large = backed_up("SETRANGE large 3000000 x");
    is_refused(&large, &Server::start(REDIS, "--proto-max-bulk-len 2mb"), "the key large has 2.9 MiB");
    let (nodes, slots) = fenced_cluster("copy", 1);
    form(&nodes, &slots);
    is_refused(&backed_up("SELECT 1;SET a 1"), &nodes[0], "refused database 1");
}

#[test]
fn a_server_that_allows_no_config_and_has_many_databases_is_a_source_and_a_target() {
    require!(REDIS);
    let options = "--databases 2000 --rename-command CONFIG hidden";
    let (archive, source, target) =
        (Archive::in_directory(), Server::start(REDIS, options), Server::start(REDIS, options));
    source.run("SELECT 1999;SET far 1");
    target.run("SELECT 1500;SET old 1");
    archive.run(&format!("backup {} --to ARCHIVE", source.url()));
    archive.run(&format!("restore ARCHIVE --time latest --into {} --overwrite", target.url()));
    assert_eq!(target.contents(), source.contents());
}

#[test]
fn a_failure_while_writing_puts_the_old_data_back() {
    require!(REDIS);
    let archive = backed_up("DEBUG POPULATE 3000 key 1000;SET zenith 1");
    for program in [REDIS, RUSSET] {
        for options in ["--overwrite", "--overwrite --keys key:* --keys zenith", ""] {
            let target = Server::start(program, "");
            if !options.is_empty() {
                Workload::new(30).write(&target, 300);
                target.run("SET key:7 mine;HSET timed a 1;HEXPIRE timed 1000 FIELDS 1 a");
            }
            let (before, relay) = (target.contents(), Relay::start(target.port, u64::MAX));
            relay.set(Fault::CutAt("zenith"));
            let restore = format!("restore ARCHIVE --time latest --into redis://{} {options}", relay.address);
            archive.refuses(&format!("{restore} --summary-file summary"), "holds what it held before");
            assert_eq!(target.contents(), before, "{program} {options}");
            let summary = summary(&archive);
            assert_eq!([&summary["target"], &summary["transient"]], [&Value::from("putBack"), &true.into()]);
            target.run("SET writers go-on");
        }
    }
}

#[test]
fn a_full_target_that_runs_out_of_memory_gets_all_of_its_data_back() {
    require!(REDIS);
    // A stock server takes more for these than the estimate, which is the least that any server would.
    let members: Vec<String> = (0..200).map(|number| format!("m{number}")).collect();
    let archive = backed_up(&(0..1200).map(|key| format!("SADD set{key} {};", members.join(" "))).collect::<String>());
    for policy in ["noeviction", "allkeys-lru"] {
        let target = Server::start(
            REDIS,
            &format!(
                "--enable-debug-command yes --latency-tracking no --repl-backlog-size 16kb --maxmemory-policy {policy}"
            ),
        );
        target.run("DEBUG POPULATE 5000 old 900");
        let limit = target.info("used_memory").parse::<u64>().unwrap() + 400_000;
        let digest = target.run(&format!("CONFIG SET maxmemory {limit};DEBUG DIGEST"));
        let restore = format!("restore ARCHIVE --time latest --into {} --overwrite", target.url());
        archive.refuses(&restore, "holds what it held before");
        assert_eq!((target.run("DEBUG DIGEST"), target.info("maxmemory")), (digest, limit.to_string()), "{policy}");
    }
}

#[test]
fn the_store_is_not_needed_once_the_target_has_changed() {
    let archive = backed_up("DEBUG POPULATE 3000 key 1000;SET zenith 1");
    let target = Server::start(RUSSET, "");
    target.run("SET old 1");
    let relay = Relay::start(target.port, u64::MAX);
    relay.set(Fault::StallAt("ABSTTL"));
    let line = format!("restore ARCHIVE --time latest --into redis://{} --overwrite", relay.address);
    let mut restore = archive.command(&line).stdout(std::process::Stdio::null()).spawn().unwrap();
    eventually("the target is flushed", || target.run("DBSIZE") == Frame::Integer(0));
    fs::remove_dir_all(&archive.location).unwrap();
    relay.set(Fault::None);
    assert!(restore.wait().unwrap().success());
    assert_eq!(target.run("DBSIZE"), Frame::Integer(3001));
}

#[test]
fn an_interrupted_restore_puts_the_old_data_back() {
    let archive = backed_up("DEBUG POPULATE 3000 key 1000");
    let target = Server::start(RUSSET, "");
    target.run("SET old 1");
    let (before, relay) = (target.contents(), Relay::start(target.port, u64::MAX));
    relay.set(Fault::StallAt("ABSTTL"));
    let restore = archive.spawn(&format!("restore ARCHIVE --time latest --into redis://{} --overwrite", relay.address));
    eventually("the target is flushed", || target.run("DBSIZE") == Frame::Integer(0));
    restore.signal(testkit::Signal::TERM);
    std::thread::sleep(std::time::Duration::from_millis(500));
    relay.set(Fault::None);
    eventually("it says so", || archive.log().contains("holds what it held before"));
    assert_eq!(target.contents(), before);
}

#[test]
fn every_acknowledged_write_is_in_the_safety_backup_or_follows_the_restore() {
    require!(REDIS, REDIS_7, VALKEY);
    let archive = backed_up("DEBUG POPULATE 20000 key 100;SET busy 1000000");
    let targets = [(RUSSET, ""), (REDIS, ""), (REDIS, "--io-threads 3"), (REDIS_7, ""), (VALKEY, "--io-threads 3")];
    for (program, options) in targets {
        let (target, old) = (Server::start(program, options), Server::start(RUSSET, ""));
        let restore = format!("restore ARCHIVE --time latest --into {} --overwrite", target.url());
        let (report, acknowledged) = while_writing(&target, || archive.run(&restore));
        archive.run(&format!("restore {} --into {}", report["safetyBackup"].as_str().unwrap(), old.url()));
        let (earlier, later) = (busy_keys(&old), busy_keys(&target));
        assert_eq!([earlier, later.clone()].concat(), Vec::from_iter(1..=acknowledged), "{program} {options}");
        // A write that slipped in before its key was restored would have been overwritten.
        assert_eq!(target.text("GET busy"), (1_000_000 + later.len()).to_string(), "{program} {options}");
    }
}

#[test]
fn an_undo_in_place_keeps_every_acknowledged_write() {
    require!(REDIS);
    for (program, stops_archiver) in [(RUSSET, false), (RUSSET, true), (REDIS, false)] {
        let (archive, server) = (Archive::in_directory(), Server::start(program, "--repl-backlog-size 8mb"));
        let mut archiver = archive.follow(&server, "");
        // The mistake is well after the start of the log, and in a database that the log had selected before.
        server.run("MSET a 1 b 2;SELECT 3;INCR elsewhere");
        std::thread::sleep(std::time::Duration::from_millis(2100));
        server.run("SELECT 3;INCR elsewhere;FLUSHALL");
        archive.await_time(Time::now());
        if stops_archiver {
            archiver.stop();
        }
        let flush = archive.writes("--command flushall")[0]["position"].as_str().unwrap().to_string();
        let undo = format!("restore ARCHIVE --skip {flush} --into {} --overwrite", server.url());
        let (_, acknowledged) = while_writing(&server, || archive.run(&undo));
        assert_eq!(busy_keys(&server), Vec::from_iter(1..=acknowledged), "{program}");
        assert_eq!([server.text("GET busy"), server.text("GET b")], [acknowledged.to_string(), "2".into()]);
        assert_eq!(server.text("SELECT 3;GET elsewhere"), "2");
    }
}

#[test]
fn an_undo_in_place_keeps_the_writes_that_the_backlog_no_longer_has() {
    let (archive, server) = (Archive::in_directory(), Server::start(RUSSET, "--repl-backlog-size 16kb"));
    let _archiver = archive.follow(&server, "");
    server.run("SET a 1");
    std::thread::sleep(std::time::Duration::from_millis(2100));
    server.run("FLUSHALL");
    archive.await_time(Time::now());
    let flush = archive.writes("--command flushall")[0]["position"].as_str().unwrap().to_string();
    server.run(&format!("APPEND large {};", "x".repeat(100_000)).repeat(10));
    let undo = format!("restore ARCHIVE --skip {flush} --into {} --overwrite", server.url());
    let output = archive.command(&undo).output().unwrap();
    let log = String::from_utf8_lossy(&output.stderr);
    let (_, while_held) = log.split_once("wait from now on").unwrap();
    assert!(output.status.success(), "{log}");
    assert_eq!(while_held.matches("replaying").count(), while_held.matches("going on from just before").count());
    assert_eq!(server.run_all("STRLEN a;STRLEN large"), [Frame::Integer(1), Frame::Integer(1_000_000)]);
}

#[test]
fn an_undo_in_place_waits_for_an_archiver_that_catches_up_during_the_hold() {
    let (archive, server) = (Archive::in_directory(), Server::start(RUSSET, "--repl-backlog-size 16kb"));
    let archiver = archive.follow(&server, "");
    server.run("SET a 1;FLUSHALL");
    archive.await_time(Time::now());
    let flush = archive.writes("--command flushall")[0]["position"].as_str().unwrap().to_string();
    archiver.signal(testkit::Signal::STOP);
    server.run(&format!("APPEND large {};", "x".repeat(100_000)).repeat(10));
    let mut undo = archive.spawn(&format!("restore ARCHIVE --skip {flush} --into {} --overwrite", server.url()));
    eventually("the writers are held", || archive.log().contains("wait from now on"));
    let end_of_log = || server.info("master_repl_offset");
    let held_at = end_of_log();
    eventually("the server logs the time", || end_of_log() != held_at);
    archiver.signal(testkit::Signal::CONT);
    eventually("the undo ends", || undo.has_exited());
    assert_eq!(server.run_all("STRLEN a;STRLEN large"), [Frame::Integer(1), Frame::Integer(1_000_000)]);
}

#[test]
fn a_function_library_of_an_empty_server_is_not_replaced() {
    let load = |server: &Server, answer: &str| {
        let code = format!("#!lua name=shop\nredis.register_function('answer', function() return {answer} end)");
        server.send(&[vec!["FUNCTION".into(), "LOAD".into(), code]]).unwrap();
    };
    let (archive, source, target) = (Archive::in_directory(), Server::start(RUSSET, ""), Server::start(RUSSET, ""));
    load(&source, "1");
    load(&target, "2");
    archive.run(&format!("backup {} --to ARCHIVE", source.url()));
    let restore = format!("restore ARCHIVE --into {}", target.url());
    archive.refuses(&restore, "has another function library named shop");
    assert_eq!(target.run("FCALL answer 0"), Frame::Integer(2));
    archive.run(&format!("{restore} --overwrite"));
    archive.run(&restore);
    assert_eq!(target.run("FCALL answer 0"), Frame::Integer(1));
}

#[test]
fn a_cluster_is_undone_in_place() {
    let (archive, (nodes, slots)) = (Archive::in_directory(), fenced_cluster("shop", 2));
    form(&nodes, &slots);
    let _archiver = archive.follow(&nodes[0], "");
    Workload::new(31).write_to_cluster(&nodes, 300);
    let before = contents(&nodes);
    nodes.iter().for_each(|node| _ = node.run("FLUSHALL"));
    archive.await_time(Time::now());
    let flushes = archive.writes("--command flushall");
    let skips: String =
        flushes.iter().map(|flush| format!(" --skip {}", flush["position"].as_str().unwrap())).collect();
    nodes[0].run("SET later{b} 1");
    let expected = before.into_iter().chain(contents(&nodes)).collect();
    archive.run(&format!("restore ARCHIVE {skips} --into {} --overwrite", nodes[1].url()));
    assert_eq!(contents(&nodes), expected);
}

#[test]
fn the_end_of_an_archive_that_has_stopped_overwrites_nothing_unless_it_is_named() {
    let (archive, clock, server) = (Archive::in_directory(), Clock::new(), Server::start(RUSSET, ""));
    let mut archiver = archive.follow(&server, "");
    server.run("SET a 1");
    archiver.stop();
    let (archived, restore) = (server.contents(), format!("restore ARCHIVE --into {} --overwrite", server.url()));
    server.run("SET b 2");
    archive.refuses(&restore, "name the time");

    let other = Server::start(RUSSET, "");
    other.run("SET c 3");
    clock.set(3 * 86_400);
    let mut later = archive.command(&format!("restore ARCHIVE --into {} --overwrite", other.url()));
    let output = clock.give_to(&mut later).output().unwrap();
    assert!(String::from_utf8_lossy(&output.stderr).contains("name the time") && other.contents().len() == 1);

    archive.run(&format!("{restore} --time latest"));
    assert_eq!(server.contents(), archived);
}

#[test]
fn the_command_that_is_printed_brings_back_what_was_overwritten() {
    let archive = backed_up("MSET user:1 old other old");
    let target = Server::start(RUSSET, "");
    target.run("MSET user:1 new other new");
    let report =
        archive.run(&format!("restore ARCHIVE --time latest --keys user:* --into {} --overwrite", target.url()));
    target.run("SET other newer");
    let command = report["undoCommand"].as_str().unwrap().replacen("russet", RUSSET, 1);
    assert!(std::process::Command::new("sh").args(["-c", &command]).output().unwrap().status.success(), "{command}");
    assert_eq!([target.text("GET user:1"), target.text("GET other")], ["new", "newer"]);
}
