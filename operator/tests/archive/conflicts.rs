//! An undo is right, or it stops and names the keys.

use std::{thread::sleep, time::Duration};

use russet_archive::Time;
use russet_resp::Frame;
use testkit::REDIS;

use crate::{
    managed::{fenced, fenced_cluster, form},
    model::show,
    rig::{Archive, RUSSET, Server},
};

/// Writes before the mistake, the mistake, writes after it, and a reading. Then its answer on Russet and on a stock
/// server: the true one, or `KEY: EARLIER / LATER` for a stop.
const CASES: &[(&str, &str, &str, &str, [&str; 2])] = &[
    ("SET b 100", "SET b 0", "INCRBY b 5", "GET b", ["105", "105"]),
    ("SET b 100", "SET b 0", "INCRBYFLOAT b 5.5;INCRBYFLOAT b 1", "GET b", ["b: 100 / 6.5"; 2]),
    ("SET b 100", "SET b 0", "INCR b;SET b 7", "GET b", ["7", "b: 101 / 7"]),
    ("SET b 100", "SET b 0", "EVAL redis.call('SET','b',redis.call('GET','b')+1) 0", "GET b", ["b: 100 / 1"; 2]),
    (
        "MSET b 100 c 0",
        "SET b 0",
        "EVAL redis.call('INCR','b')redis.call('SET','c',redis.call('GET','b')) 0",
        "MGET b c",
        ["b c: 100 0 / 1 1"; 2],
    ),
    ("MSET b 100 c 0", "SET b 1", "EVAL redis.call('SET','c',redis.call('GET','b')) 0", "GET c", ["c: 0 / 1", ""]),
    ("SET b 100", "SET b 0", "INCREX b BYINT 5", "GET b", ["b: 100 / 5"; 2]),
    ("SET b 100", "SET b 0", "SET b 7 IFEQ 0", "GET b", ["b: 100 / 7"; 2]),
    ("SET b 100", "SET b 0", "DELEX b IFEQ 0", "EXISTS b", ["b: 1 / 0"; 2]),
    ("HSET h f 100", "HSET h f 0", "HINCRBYFLOAT h f 5.5", "HGET h f", ["h: 100 / 5.5"; 2]),
    ("SADD s a", "SADD s b", "SREM s a", "SCARD s", ["0", "s: 1 / 1"]),
    ("SADD s a b c", "DEL s", "SADD s d;SPOP s", "SCARD s", ["s: 4 / 0"; 2]),
    ("SET lock mine", "DEL lock", "SET lock yours NX", "GET lock", ["lock: mine / yours"; 2]),
    ("SET lock mine", "DEL lock", "SET lock yours NX EX 900", "GET lock", ["lock: mine / yours"; 2]),
    ("SET lock mine", "DEL lock", "SETNX lock yours", "GET lock", ["lock: mine / yours"; 2]),
    ("SET b 1 EX 9000", "PERSIST b", "EXPIRE b 100 NX", "EXISTS b", ["b: 1 / 1"; 2]),
    ("RPUSH q a b", "DEL q", "RPUSH q c d;LPOP q", "LRANGE q 0 -1", ["q: a b c d / d"; 2]),
    ("SET b text", "FLUSHDB", "LPUSH b x", "TYPE b", ["b: string / list"; 2]),
    ("SET b 100", "SET b 0", "RENAME b c;APPEND c 0", "MGET b c", ["- 1000"; 2]),
    ("SET b 100", "SET b 0", "COPY b c DB 2;MOVE b 3;SWAPDB 2 0;INCR c", "GET c", ["101"; 2]),
    ("SET b 100", "SWAPDB 0 1", "INCR b", "GET b", ["101"; 2]),
    ("SET b 100", "PEXPIRE b 200", "wait;GET b", "GET b", ["100"; 2]),
    ("SET b 100", "PEXPIRE b 200", "wait;GET b;INCR b", "GET b", ["101"; 2]),
    ("HSET h f 1 g 2", "HPEXPIRE h 200 FIELDS 1 f", "wait;HGET h f", "HGET h f", ["1"; 2]),
    ("XADD x 1-1 a 1;XADD x 2-1 a 1", "DEL x", "XADD x MAXLEN ~ 1000 3-1 a 1", "XLEN x", ["x: 2 / 1"; 2]),
];

fn position_of(archive: &Archive, index: usize) -> String {
    archive.writes("")[index]["position"].as_str().unwrap().into()
}

fn check_cases(program: &'static str, column: usize) {
    let (archive, server, target) = (Archive::in_directory(), Server::start(program, ""), Server::start(RUSSET, ""));
    let mut archiver = archive.follow(&server, "");
    // Each case begins with a flush, and ends just before the next.
    for (start, mistake, later, ..) in CASES {
        server.run(&format!("FLUSHALL;{start};SET before-the-mistake 1;{mistake}"));
        for command in later.split(';') {
            if command == "wait" { sleep(Duration::from_millis(400)) } else { _ = server.run(command) }
        }
    }
    server.run("FLUSHALL");
    archiver.stop();
    let writes = archive.writes("");
    let position = |index: usize| writes[index]["position"].as_str().unwrap();
    let marks = (0..writes.len()).filter(|index| writes[*index]["keys"][0] == "before-the-mistake");
    let ends = (1..writes.len()).filter(|index| writes[*index]["command"] == "FLUSHALL");
    for ((mark, end), (_, mistake, later, reading, expected)) in marks.zip(ends).zip(CASES) {
        let undo =
            format!("restore ARCHIVE --skip {} --before {} --into {}", position(mark + 1), position(end), target.url());
        let read_after = |options: &str| {
            target.run("FLUSHALL");
            archive.run(&format!("{undo} {options}"));
            show(&target.run(reading))
        };
        let found = match expected[column].split_once(": ") {
            None if expected[column].is_empty() => continue,
            None => read_after(""),
            Some(_) => {
                target.run("FLUSHALL");
                let refusal = archive.refuses(&undo, "cannot be computed");
                assert_eq!(target.run("DBSIZE"), Frame::Integer(0));
                let keys: Vec<_> =
                    refusal.lines().filter_map(|line| Some(line.split_once(" (db ")?.0.trim())).collect();
                let [earlier, later] = ["earlier", "later"].map(|side| read_after(&format!("--on-conflict {side}")));
                format!("{}: {earlier} / {later}", keys.join(" "))
            }
        };
        assert_eq!(found, expected[column], "{mistake}, then {later}");
    }
}

#[test]
fn on_russet_each_later_write_gives_its_true_result_or_a_stop() {
    check_cases(RUSSET, 0);
}

#[test]
fn on_redis_each_later_write_gives_its_true_result_or_a_stop() {
    require!(REDIS);
    check_cases(REDIS, 1);
}

#[test]
fn the_keys_that_a_mistaken_bulk_write_evicted_come_back() {
    require!(REDIS);
    for program in [RUSSET, REDIS] {
        let (archive, server) = (Archive::in_directory(), Server::start(program, "--maxmemory-policy allkeys-lru"));
        let value = "x".repeat(1000);
        server.run(&(0..3000).map(|key| format!("SET kept{key} {value};")).collect::<String>());
        let mut archiver = archive.follow(&server, "");
        let limit = server.info("used_memory").parse::<u64>().unwrap() + 500_000;
        server.run(&format!("CONFIG SET maxmemory {limit}"));
        server.run("SETRANGE mistake 1500000 x");
        testkit::eventually("keys are evicted", || server.info("evicted_keys").parse::<u32>().unwrap() > 100);
        archiver.stop();
        let undo = format!("restore ARCHIVE --skip {}", position_of(&archive, 0));
        let side = if program == RUSSET { "stop" } else { "earlier" };
        if program == REDIS {
            archive.refuses(&format!("{undo} --to-rdb out"), "may be an eviction");
        }
        assert_eq!(archive.run(&format!("{undo} --on-conflict {side} --to-rdb out"))["keys"], 3000, "{program}");
    }
}

#[test]
fn a_stop_leaves_no_file_and_no_data_in_a_node() {
    let (archive, server, node) = (Archive::in_directory(), Server::start(RUSSET, ""), fenced("copy", 0, ""));
    let mut archiver = archive.follow(&server, "");
    server.run("MSET b 100 other 1;SET b 0;INCRBYFLOAT b 5.5");
    archiver.stop();
    let undo = format!("restore ARCHIVE --skip {}", position_of(&archive, 1));
    archive.refuses(&format!("{undo} --to-rdb out"), "1 key cannot");
    assert_eq!(std::fs::read_dir(archive.path("out")).unwrap().count(), 0);
    archive.refuses(&format!("{undo} --into-node {}", node.url()), "b (db 0)");
    testkit::eventually("the node has nothing", || node.info("node_state") == "fenced");
    assert_eq!(archive.run(&format!("{undo} --keys other --to-rdb out"))["keys"], 1);
}

#[test]
fn a_second_undo_says_that_the_first_is_in_its_way() {
    for (first, words) in [("", "such as a restore in place begins with"), ("--keys *", "b (db 0): RESTORE")] {
        let (archive, server) = (Archive::in_directory(), Server::start(RUSSET, ""));
        let _archiver = archive.follow(&server, "");
        server.run("MSET a 1 b 1;SET a 0;SET b 0");
        archive.await_time(Time::now());
        let undo = |index| {
            format!("restore ARCHIVE --skip {} --into {} --overwrite", position_of(&archive, index), server.url())
        };
        archive.run(&format!("{} {first}", undo(1)));
        archive.refuses(&undo(2), words);
        assert_eq!(show(&server.run("MGET a b")), "1 0");
        assert_eq!(archive.run(&format!("{} --on-conflict later", undo(2)))["conflictCount"], 1);
    }
}

#[test]
fn the_other_positions_of_a_clusters_flush_are_named() {
    let (archive, (nodes, slots)) = (Archive::in_directory(), fenced_cluster("shop", 3));
    form(&nodes, &slots);
    let mut archiver = archive.follow(&nodes[0], "");
    for node in &nodes {
        node.run("FLUSHALL");
        sleep(Duration::from_millis(3));
    }
    archive.await_time(Time::now());
    archiver.stop();
    let [first, second, third] = [0, 1, 2].map(|index| position_of(&archive, index));
    archive
        .refuses(&format!("restore ARCHIVE --skip {second} --dry-run"), &format!("add --skip {first} --skip {third};"));
    archive.refuses(&format!("restore ARCHIVE --before {third} --dry-run"), &format!("use --before {first}"));
    archive.run(&format!("restore ARCHIVE --skip {second} --on-conflict later --dry-run"));
    let report = archive.run(&format!("restore ARCHIVE --skip {first} --skip {second} --skip {third} --dry-run"));
    assert_eq!(report["shardTimes"].as_array().unwrap().len(), 3);
}

#[test]
fn a_search_shows_all_that_can_have_changed_a_key_and_names_a_hole() {
    let (archive, server) = (Archive::in_directory(), Server::start(RUSSET, "--repl-backlog-size 16kb"));
    let mut archiver = archive.follow(&server, "");
    server.run("SET a 1;EXPIRE a 900;SET other 1;SWAPDB 0 1;FLUSHALL");
    archiver.stop();
    let found = |options: &str| archive.writes(options).iter().map(|it| it["command"].clone()).collect::<Vec<_>>();
    assert_eq!(found("--key a"), ["SET", "PEXPIREAT", "SWAPDB", "FLUSHALL"]);
    assert_eq!(found("--command expire"), ["PEXPIREAT"]);
    archive.refuses("log ARCHIVE --command eval", "a script is logged as its writes");

    let warnings = |options: &str| {
        String::from_utf8(archive.command(&format!("log ARCHIVE {options}")).output().unwrap().stderr).unwrap()
    };
    server.run(&format!("SET a {};", "x".repeat(100_000)).repeat(10));
    let _archiver = archive.follow(&server, "");
    assert!(warnings("--key a").contains("has a hole between"));
    assert_eq!(warnings(&format!("--since {}", archive.windows()[1].0)), "");
}
