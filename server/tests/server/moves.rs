//! Slots that change their shard.

use crate::deployment::{Ledger, Router, await_settled, cluster, primary};
use std::{process::Command, time::Duration};
use testkit::{Server, eventually, has, number_from_env, show};

#[track_caller]
fn move_slots(source: &Server, slots: &str, shard: usize) -> String {
    source.client().check(&format!("RUSSET MOVE {slots} {shard} => OK"));
    eventually("the move ends", || !["sending", "flipping"].contains(&&*source.info("move_state")));
    source.info("move_state") + &source.info("move_error")
}

fn key_count(node: &Server) -> usize {
    node.run("DBSIZE").parse().unwrap()
}

#[test]
fn every_type_moves_with_its_expiry() {
    let nodes = cluster(2, 2, "--notify-keyspace-events KEA");
    let mut client = nodes[0].client();
    client.write_sample("{b}", 400);
    let members: String = (0..3000).map(|number| format!(" {number} m{number}")).collect();
    client.check(&format!(
        "ZADD {{b}}zset {members} -inf low\nRPUSH {{b}}list {members}\nHSET {{b}}hash {members}\nSADD {{b}}set {members}
        PEXPIREAT {{b}}list 4102444800000\nXADD {{b}}stream 1-1 a b\nXGROUP CREATE {{b}}stream group 0
        HSET {{b}}fields a 1 b 2\nHPEXPIREAT {{b}}fields 4102444800000 FIELDS 1 a\nSET {{c}}staying 1
        ARMSET {{b}}array {members}\nARSEEK {{b}}array 77\nJSON.SET {{b}}document $ [1,2.5,null]"
    ));
    let (mut before, [mut blocked, mut subscriber]) = (client.contents(), [(); 2].map(|()| nodes[0].client()));
    let mut watcher = nodes[2].client();
    watcher.check("PSUBSCRIBE __key*");
    subscriber.check("SSUBSCRIBE {b}news");
    blocked.send_line("BLPOP {b}nothing 0");
    nodes[0].await_info("blocked_clients", "1");
    assert_eq!(move_slots(&nodes[0], "3000-3999", 1), "done");
    before.remove("{c}staying");
    assert_eq!(nodes[2].client().contents(), before);
    nodes[2]
        .client()
        .check("HPEXPIRETIME {b}fields FIELDS 2 a b => [4102444800000 -1]\nXGROUP DESTROY {b}stream group => 1");
    assert!(show(&watcher.receive()).ends_with("xgroup-destroy]"), "the move itself was announced");
    nodes[2].client().check("ARNEXT {b}array => 77");
    assert_eq!(show(&blocked.receive()), format!("!MOVED 3300 127.0.0.1:{}", nodes[2].port));
    assert_eq!(show(&subscriber.receive()), "[sunsubscribe {b}news 0]");
    eventually("each copy has its own keys", || nodes.iter().map(key_count).eq([1, 1, before.len(), before.len()]));
    client.check("RUSSET MOVE 3000-3999 1 => OK\nRUSSET MOVE 3999-4000 1 => !ERR Slot 3999 is not served by this node");
}

#[test]
fn both_logs_record_the_change_of_owner() {
    let nodes = cluster(2, 1, "");
    nodes[0].client().check("SET b 1");
    let followers = nodes.iter().map(|node| {
        let mut follower = node.client();
        follower.check("REPLCONF capa archiver\nPSYNC ? -1 => FULLRESYNC...");
        assert!(follower.receive_snapshot().windows(15).any(|bytes| bytes == b"russet-holdings"));
        follower
    });
    let mut followers: Vec<_> = followers.collect();
    assert_eq!(move_slots(&nodes[0], "3300", 1), "done");
    let mut read = |index: usize| {
        let commands = std::iter::repeat_with(|| show(&followers[index].receive()));
        let is_passed_over = |it: &str| ["[PING 1", "[PING by", "[SELECT"].iter().any(|start| it.starts_with(start));
        commands.filter(|it| !is_passed_over(it)).take(2).collect::<String>()
    };
    assert_eq!(read(0), "[PING slots 0-3299@1,3301-8191@1][TRIMSLOTS RANGES 1 3300 3300]");
    assert_eq!(read(1), "[MSET b 1][PING slots 3300@2,8192-16383@1]");
}

#[test]
fn moves_under_load_lose_nothing() {
    let nodes = cluster(3, 2, "");
    let (rounds, ledger) = (number_from_env("MOVES", 6) as usize, Ledger::start(&nodes, 200));
    for round in 0..rounds {
        eventually("the source is free", || nodes[round % 3 * 2].info("move_state") != "receiving");
        assert_eq!(move_slots(&nodes[round % 3 * 2], "0-3999", (round + 1) % 3), "done");
        ledger.await_writes(200);
    }
    let written = ledger.stop();
    written.assert_kept(&nodes);
    println!("{rounds} moves, {} writes, longest pause {:?}", written.count, written.longest_pause);
    assert_eq!(written.failures, 0);
}

#[test]
fn a_kill_at_any_moment_of_a_move_leaves_one_owner_with_every_key() {
    const KEYS: usize = 3000;
    let (mut nodes, mut random) = (cluster(3, 2, "--cluster-node-timeout 1500"), fastrand::Rng::with_seed(6));
    let (mut router, mut outcomes) = (Router::new(&nodes), std::collections::BTreeMap::<_, usize>::new());
    (0..KEYS).for_each(|number| _ = router.call(&["SET", &format!("key{number}"), "1"]));
    let began = std::time::Instant::now();
    assert_eq!(move_slots(&nodes[0], "0-3999", 1), "done");
    let length = began.elapsed().as_micros() as u64;
    for round in 0..number_from_env("MOVE_KILLS", 4) {
        await_settled(&nodes);
        let primaries = [0, 2].map(|first| first + primary(&nodes[first..first + 2]));
        let from = usize::from(!nodes[primaries[0]].info("slots").starts_with("0-"));
        let (source, target) = (primaries[from], primaries[1 - from]);
        nodes[source].client().check(&format!("RUSSET MOVE 0-3999 {} => OK", 1 - from));
        std::thread::sleep(Duration::from_micros(random.u64(..length)));
        let (victim, phase) = (if round % 2 == 0 { source } else { target }, nodes[source].info("move_state"));
        nodes[victim].kill();
        if round % 4 < 2 {
            // Its replica goes on in its place, with whatever it had.
            eventually("the replica takes over", || nodes[victim ^ 1].info("is_primary") == "1");
        }
        nodes[victim].start();
        await_settled(&nodes);
        let has_moved = nodes[target].info("slots").starts_with("0-");
        *outcomes.entry((phase, has_moved)).or_default() += 1;
        (0..KEYS).for_each(|number| assert_eq!(show(&router.call(&["GET", &format!("key{number}")])), "1"));
        eventually("no key is left behind", || nodes.iter().map(key_count).sum::<usize>() == 2 * KEYS);
    }
    println!("(phase at the kill, whether the slots moved): {outcomes:?}");
}

#[test]
fn a_move_that_is_stopped_leaves_no_trace() {
    let nodes = cluster(2, 2, "");
    nodes[0].client().write_sample("{b}", 300);
    let before = nodes[0].client().contents();
    // The target waits for its replica, which holds the move open.
    nodes[3].client().check("CLIENT PAUSE 60000 WRITE");
    for (node, command, outcome) in [(0, "RUSSET CANCEL-MOVE", "cancelled"), (2, "FLUSHALL", "failed")] {
        nodes[0].client().check("RUSSET MOVE 3300 1 => OK\nRUSSET MOVE 1 1 => !ERR This node is already in a move");
        eventually("the keys arrive", || key_count(&nodes[2]) == 300);
        nodes[2].client().check("KEYS * => []\nRANDOMKEY => nil\nGET {b}5 => !MOVED...");
        nodes[node].client().check(command);
        nodes[0].await_info("move_state", outcome);
        eventually("the target drops them", || key_count(&nodes[2]) == 0);
    }
    nodes[2].client().check("CONFIG SET maxmemory 1");
    assert_eq!(move_slots(&nodes[0], "3300", 1), "failedthe slots do not fit the target's maxmemory of 1");
    assert_eq!(nodes[0].client().contents(), before);
}

#[test]
fn a_background_save_waits_for_a_move_to_copy_its_keys() {
    let nodes = cluster(2, 1, "");
    nodes[0].client().write_sample("{b}", 300);
    // The move cannot get past connecting.
    nodes[1].freeze(true);
    nodes[0].client().check("RUSSET MOVE 3300 1 => OK");
    nodes[0].client().check("BGSAVE => Background saving scheduled");
    nodes[1].freeze(false);
    nodes[0].await_info("move_state", "done");
    nodes[0].await_info("rdb_saves", "1");
}

#[test]
fn the_classic_move_asks() {
    let nodes = [(); 2].map(|()| Server::russet("--cluster-enabled yes"));
    let ([from, to], port) = (nodes.each_ref().map(|node| node.run("CLUSTER MYID")), nodes[1].port);
    nodes[0].client().check(&format!("CLUSTER ADDSLOTSRANGE 0 16383\nCLUSTER MEET 127.0.0.1 {port}"));
    eventually("they meet", || nodes.iter().all(|node| node.run("CLUSTER NODES").matches(" connected").count() == 2));
    nodes[1].client().check(&format!("CLUSTER SETSLOT 3300 IMPORTING {from} => OK"));
    nodes[0].client().check(&format!(
        "MSET {{b}}1 x {{b}}2 y
        CLUSTER SETSLOT 3300 MIGRATING {to} => OK
        MIGRATE 127.0.0.1 {port} {{b}}1 0 5000 => OK
        GET {{b}}1 => !ASK 3300 127.0.0.1:{port}
        GET {{b}}2 => y
        MGET {{b}}1 {{b}}2 => !TRYAGAIN...
        CLUSTER SETSLOT 3300 NODE {to} => !ERR Can't assign hashslot 3300..."
    ));
    assert!(nodes[0].run("CLUSTER NODES").contains(&format!("0-16383 [3300->-{to}]")));
    nodes[1].client().check(&format!(
        "GET {{b}}1 => !MOVED...\nASKING\nGET {{b}}1 => x\nGET {{b}}1 => !MOVED...\nASKING\nMGET {{b}}1 {{b}}2 => !TRYAGAIN...
        CLUSTER SETSLOT 3300 STABLE\nCLUSTER COUNTKEYSINSLOT 3300 => 1\nCLUSTER SETSLOT 3300 IMPORTING {from}"
    ));
    nodes[0].client().check(&format!("MIGRATE 127.0.0.1 {port} {{b}}2 0 5000 => OK"));
    nodes[1].client().check(&format!("CLUSTER SETSLOT 3300 NODE {to} => OK\nMGET {{b}}1 {{b}}2 => [x y]"));
    nodes[0].client().check(&format!("CLUSTER SETSLOT 3300 NODE {to} => OK\nGET b => !MOVED 3300 127.0.0.1:{port}"));

    nodes[1].client().check(&format!("CLUSTER MIGRATESLOTS SLOTSRANGE 3300 3300 NODE {from} => OK"));
    eventually("it moves back whole", || nodes[1].run("CLUSTER GETSLOTMIGRATIONS").contains("state success"));
    nodes[0].client().check("MGET {b}1 {b}2 => [x y]");
}

#[test]
fn redis_cli_shapes_a_cluster_under_load() {
    if !has("redis-cli") {
        return;
    }
    let nodes: Vec<_> = (0..5).map(|_| Server::russet("--cluster-enabled yes")).collect();
    let [a, b, c, d, e] = [0, 1, 2, 3, 4].map(|index| format!("127.0.0.1:{}", nodes[index].port));
    let id = |index: usize| nodes[index].run("CLUSTER MYID");
    let run = |line: String| {
        let output =
            Command::new("redis-cli").arg("--cluster").args(line.split(' ')).arg("--cluster-yes").output().unwrap();
        (output.status.success(), String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned())
    };
    let change = |line: String, size: usize| {
        let (succeeded, output) = run(line);
        assert!(succeeded && !output.contains("[ERR]"), "{output}");
        eventually("the nodes agree", || {
            let (is_sound, report) = run(format!("check {a}"));
            is_sound
                && report.matches("   slots:").count() == size
                && nodes[..size].iter().all(|it| it.run("CLUSTER NODES").lines().count() == size)
        });
    };
    change(format!("create {a} {b} {c}"), 3);
    let ledger = Ledger::start(&nodes[..3], 2000);
    change(format!("add-node {d} {a}"), 4);
    change(format!("add-node {e} {a} --cluster-slave --cluster-master-id {}", id(0)), 5);
    change(format!("reshard {a} --cluster-from {} --cluster-to {} --cluster-slots 20", id(0), id(3)), 5);
    assert!(key_count(&nodes[3]) > 0);
    change(format!("rebalance {a} --cluster-weight {}=0", id(3)), 5);
    change(format!("del-node {a} {}", id(4)), 4);
    change(format!("del-node {a} {}", id(3)), 3);
    ledger.stop().assert_kept(&nodes[..3]);
    nodes[4].client().check("DBSIZE => 0");
}

#[test]
fn a_shard_has_the_functions_before_its_first_slot() {
    let role = |number: usize| format!("--cluster-enabled yes --appendonly yes --shard-name {}", number.min(1));
    let mut nodes: Vec<_> = crate::deployment::unstarted(3, role).into_iter().map(Server::started).collect();
    nodes[0].client().check("RUSSET BOOTSTRAP 0-16383");
    nodes[1].client().check("RUSSET BOOTSTRAP ''");
    await_settled(&nodes);
    let load = |name: &str, answer: u32| {
        format!(
            "FUNCTION LOAD REPLACE \"#!lua name={name}\\nredis.register_function('{name}', function() return {answer} end)\""
        )
    };
    let move_slots = |nodes: &[Server], slots: &str| {
        eventually("the slots move", || {
            nodes[0].run(&format!("RUSSET MOVE {slots} 1"));
            nodes[1].info("slots").ends_with(slots.split('-').next_back().unwrap())
        });
        await_settled(nodes);
    };
    nodes[1].client().check(&load("one", 0));
    nodes[0].client().check(&load("one", 1));
    move_slots(&nodes, "0-4000");
    nodes[1].client().check("FCALL one 1 b => 1");

    // A shard that serves keeps its own version, and takes what it lacks.
    nodes[1].client().check(&load("one", 11));
    nodes[0].client().check(&load("two", 2));
    move_slots(&nodes, "4001-5000");
    nodes[1].client().check("FCALL one 1 b => 11\nFCALL two 1 b => 2");
    assert!(nodes[2].run("FUNCTION LIST").contains("library_name two"));
    nodes[1].kill();
    nodes[1].start();
    eventually("it has kept them", || nodes[1].run("FUNCTION LIST").contains("library_name two"));
}

#[test]
fn a_slot_moves_with_its_keys_in_every_database_under_writes() {
    let mut nodes = cluster(2, 2, "--cluster-databases 4");
    let in_database = |node: &Server, db: usize| {
        let mut client = node.client();
        client.check(&format!("READONLY\nSELECT {db}"));
        client
    };
    (0..4).for_each(|db| in_database(&nodes[0], db).write_sample(&format!("{{b}}{db}:"), 3000));
    nodes[0].client().check("SELECT 4 => !ERR DB index is out of range\nSET b 1\nCOPY b b DB 3 => 1\nMOVE b 1 => 1");
    let mut writers = [1, 2].map(|db| in_database(&nodes[0], db));
    let mut counts = [0, 0];
    nodes[0].client().check("RUSSET MOVE 3000-3999 1");
    for turn in (0..2).cycle() {
        match writers[turn].run("INCR {b}count").parse() {
            Ok(count) => counts[turn] = count,
            Err(_) => break,
        }
    }
    let is_whole = |node: &Server| {
        let sizes = [0, 1, 2, 3].map(|db| in_database(node, db).run("DBSIZE"));
        let found = [1, 2].map(|db| in_database(node, db).run("GET {b}count"));
        sizes == ["3000", "3002", "3001", "3001"] && found == counts.map(|count: u32| count.to_string())
    };
    eventually("both copies have every database", || nodes[2..].iter().all(is_whole));
    eventually("the source keeps none", || nodes[..2].iter().all(|node| !node.run("INFO keyspace").contains("db")));
    nodes[2].kill();
    nodes[2].start();
    await_settled(&nodes);
    eventually("its own log has them", || is_whole(&nodes[2]));
}
