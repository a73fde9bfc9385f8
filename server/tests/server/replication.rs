use crate::{RUSSET, deployment::Ledger};
use std::{
    io::Write,
    net::TcpListener,
    time::{Duration, Instant},
};
use testkit::{Client, Server, eventually, has, show};

fn replica_of(primary: &Server, program: &'static str, options: &str) -> Server {
    let replica = Server::new(program, &format!("--replicaof 127.0.0.1 {} {options}", primary.port)).started();
    replica.await_info("master_link_status", "up");
    replica
}

#[track_caller]
fn assert_in_step(primary: &Server, replica: &Server) {
    let offset = |server: &Server| server.info("master_repl_offset").parse::<u64>().unwrap();
    let (end, id) = (offset(primary), primary.info("master_replid"));
    eventually("the replica catches up", || offset(replica) >= end && replica.info("master_replid") == id);
    assert_eq!(replica.client().contents(), primary.client().contents());
}

/// Russet with each stock server in both orders, and with itself.
fn pairs() -> impl Iterator<Item = (&'static str, &'static str)> {
    let peers = ["redis7-server", "redis-server", "valkey-server"].into_iter().filter(|peer| has(peer));
    peers.flat_map(|peer| [(RUSSET, peer), (peer, RUSSET)]).chain([(RUSSET, RUSSET)])
}

#[test]
fn stock_servers_sync_under_load_and_resume_after_a_cut() {
    for (first, second) in pairs() {
        let primary = Server::new(first, "--repl-diskless-sync-delay 0 --repl-backlog-size 64mb").started();
        primary.client().write_sample("early", 400);
        let ledger = Ledger::start(std::slice::from_ref(&primary), 50);
        let replica = replica_of(&primary, second, "");
        primary.client().write_sample("late", 400);
        primary.client().check(
            "SPOP late1\nSET short 1 EX 1000\nINCRBYFLOAT n 0.1\nHINCRBYFLOAT h f 0.1\nBLPOP late0 0\nWAIT 1 0 => 1
            CLIENT KILL TYPE replica => 1",
        );
        primary.client().write_sample("missed", 100);
        primary.await_info("sync_partial_ok", "1");
        ledger.await_writes(100);
        ledger.stop();
        assert_in_step(&primary, &replica);
        assert_eq!(primary.info("sync_full"), "1", "{first} to {second}");
        replica.client().check("SET a 1 => !READONLY...");
    }
}

#[test]
fn restarts_of_either_side_need_no_full_sync() {
    let mut primary = Server::russet("--appendonly yes");
    let mut replica = replica_of(&primary, RUSSET, "--appendonly yes");
    let mut writer = primary.client();
    writer.check("SELECT 5\nSET a 1\nWAIT 1 0 => 1");
    replica.kill();
    // The log does not select the database again, so the replica must remember it.
    writer.check("SET b 2");
    primary.client().write_sample("missed", 100);
    for _ in 0..2 {
        primary.kill();
        primary.start();
        primary.client().check("INCR restarts");
    }
    replica.start();
    assert_in_step(&primary, &replica);
    replica.client().check("SELECT 5\nMGET a b => [1 2]");
    assert_eq!([primary.info("sync_full"), primary.info("sync_partial_ok")], ["0", "1"]);
}

#[test]
fn a_promoted_replica_continues_its_primarys_log() {
    let primary = Server::russet("");
    let (heir, other) = (replica_of(&primary, RUSSET, ""), replica_of(&primary, RUSSET, ""));
    primary.client().check("SET a 1\nWAIT 2 0 => 2\nCLIENT PAUSE 60000 WRITE");
    [&heir, &other].into_iter().for_each(|replica| assert_in_step(&primary, replica));
    heir.client().check("REPLICAOF NO ONE\nSET b 2");
    other.client().check(&format!("REPLICAOF 127.0.0.1 {}", heir.port));
    assert_in_step(&heir, &other);
    assert_eq!([heir.info("sync_full"), heir.info("sync_partial_ok")], ["0", "1"]);
}

#[test]
fn a_primary_that_restarts_with_less_does_not_overwrite_its_replica() {
    for setup in ["SET saved 1\nSAVE", "PING"] {
        let mut primary = Server::russet("");
        let replica = replica_of(&primary, RUSSET, "");
        primary.client().check(&format!("{setup}\nSET unsaved 1\nWAIT 1 0 => 1"));
        primary.kill();
        primary.start();
        eventually("the replica is refused", || replica.info("sync_error").contains("restarted with less data"));
        primary.client().check("SET new 1 => !MISCONF...\nPING => !MISCONF...");
        replica.client().check(&format!("GET unsaved => 1\nREPLICAOF 127.0.0.1 {} => OK", primary.port));
        assert_in_step(&primary, &replica);
        replica.client().check("GET unsaved => nil");
        eventually("the primary takes writes again", || primary.run("SET new 1") == "OK");
    }
}

#[test]
fn a_restart_that_lost_no_write_needs_no_help() {
    let mut primary = Server::russet("");
    let replica = replica_of(&primary, RUSSET, "");
    primary.client().check("SET a 1\nWAIT 1 0 => 1\nSAVE");
    let saved = replica.info("master_repl_offset");
    eventually("a time mark follows", || replica.info("master_repl_offset") != saved);
    primary.kill();
    primary.start();
    primary.client().check("SET b 1");
    assert_in_step(&primary, &replica);
}

#[test]
fn failover_swaps_roles_with_russet_and_stock_replicas() {
    for (first, second) in pairs() {
        let old = Server::new(first, "--repl-diskless-sync-delay 0").started();
        let new = replica_of(&old, second, "");
        old.client().write_sample("key", 200);
        old.client()
            .check(&format!("WAIT 1 0 => 1\nFAILOVER TO 127.0.0.1 {} => OK\nSET a 1 => !READONLY...", new.port));
        new.client().check("SET a 2");
        assert_in_step(&new, &old);
        assert_eq!([new.info("sync_full"), old.info("master_failover_state")], ["0", "no-failover"]);
    }
}

#[test]
fn a_failover_that_cannot_finish_leaves_the_primary_as_it_was() {
    let primary = Server::russet("");
    primary.client().check("FAILOVER => !ERR FAILOVER requires connected replicas.\nFAILOVER ABORT => !ERR No...");
    let replica = replica_of(&primary, RUSSET, "");
    replica.client().check("CLIENT PAUSE 60000 WRITE");
    primary.client().check("SET a 1\nFAILOVER TIMEOUT 50\nINCR a => 2\nFAILOVER\nFAILOVER ABORT\nINCR a => 3");
    assert_eq!(primary.info("role"), "master");
}

const EMPTY_RDB: &[u8] = b"REDIS0009\xff\0\0\0\0\0\0\0\0";

/// Plays a primary for the next replica that connects, up to its PSYNC.
fn greet_replica(listener: &TcpListener) -> Client {
    let mut primary = Client::over(listener.accept().unwrap().0);
    while !show(&primary.receive()).starts_with("[PSYNC") {
        primary.stream.write_all(b"+OK\r\n").unwrap();
    }
    primary
}

fn send_snapshot(primary: &mut Client, snapshot: &[u8]) {
    let head = format!("+FULLRESYNC {} 0\r\n${}\r\n", "a".repeat(40), snapshot.len());
    primary.stream.write_all(&[head.as_bytes(), snapshot].concat()).unwrap();
}

fn replica_of_listener(options: &str) -> (TcpListener, Server) {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let port = listener.local_addr().unwrap().port();
    (listener, Server::russet(&format!("--replicaof 127.0.0.1 {port} {options}")))
}

#[test]
fn a_write_that_russet_lacks_stops_a_replica_by_name_before_its_transaction() {
    for (write, name) in [("TS.ADD c 1 1", "'TS.ADD'"), ("BITOP NAND c a b", "'BITOP' with NAND")] {
        let (listener, replica) = replica_of_listener("");
        let mut primary = greet_replica(&listener);
        send_snapshot(&mut primary, EMPTY_RDB);
        ["SET a 1", "MULTI", "SET b 1", write, "EXEC", "SET d 1"].iter().for_each(|line| primary.send_line(line));
        eventually("it stops", || replica.info("sync_error").contains(name));
        replica.client().check("KEYS * => [a]");
        assert_eq!(replica.info("master_link_status"), "down");
    }
}

#[test]
fn a_write_that_fails_halfway_through_a_transaction_ends_the_replicas_history() {
    let (listener, replica) = replica_of_listener("");
    let mut primary = greet_replica(&listener);
    send_snapshot(&mut primary, EMPTY_RDB);
    ["MULTI", "INCR n", "LPUSH n 1", "EXEC", "SET d 1"].iter().for_each(|line| primary.send_line(line));
    eventually("it stops", || replica.info("sync_error").contains("'lpush' failed: WRONGTYPE"));
    replica.client().check("EXISTS d => 0");
    assert_ne!(replica.info("master_replid"), "a".repeat(40));
}

/// `redis6-server` is Redis 6.2.
#[test]
fn redis_6s_scripts_are_applied_from_its_stream_and_its_aof() {
    if !has("redis6-server") {
        return;
    }
    for effects in ["yes", "no"] {
        let options = format!("--appendonly yes --lua-replicate-commands {effects}");
        let mut primary = Server::new("redis6-server", &options).started();
        let mut client = primary.client();
        let early = client.run("SCRIPT LOAD \"return redis.call('incr', 'early')\"");
        let replica = replica_of(&primary, RUSSET, "");
        let late = client.run("SCRIPT LOAD \"return redis.call('incr', 'late')\"");
        client.check(&format!("EVALSHA {early} 0\nEVALSHA {late} 0\n").repeat(2));
        client.check("EVAL \"redis.call('set', 'plain', 1)\" 0\nSCRIPT FLUSH\nSET last 1");
        eventually("the replica has it all", || replica.run("MGET early late plain last") == "[2 2 1 1]");
        client.check("SADD s d b a c\nEVAL \"redis.call('rpush', 'l', unpack(redis.call('smembers', 's')))\" 0");
        eventually("the order is the same", || replica.run("LRANGE l 0 -1") == client.run("LRANGE l 0 -1"));

        primary.terminate();
        let heir = Server::new(RUSSET, "--appendonly yes");
        std::fs::copy(primary.path("appendonly.aof"), heir.path("appendonly.aof")).unwrap();
        heir.started().client().check("MGET early late plain last => [2 2 1 1]");
    }
}

#[test]
fn a_logged_script_that_draws_random_numbers_stops_a_replica() {
    let (listener, replica) = replica_of_listener("");
    let mut primary = greet_replica(&listener);
    send_snapshot(&mut primary, EMPTY_RDB);
    primary.send(&["EVAL", "redis.call('set', 'k', math.random(1000))", "0"]);
    eventually("it stops", || replica.info("sync_error").contains("math.random"));
    replica.client().check("EXISTS k => 0");
}

#[test]
fn a_snapshot_that_cannot_be_taken_leaves_the_old_data_and_is_asked_for_less_and_less() {
    let (listener, replica) = replica_of_listener("--databases 1");
    let mut primary = greet_replica(&listener);
    send_snapshot(&mut primary, EMPTY_RDB);
    primary.send_line("SET kept 1");
    eventually("it has the key", || replica.run("GET kept") == "1");
    drop(primary);
    let asked_at = [(); 3].map(|()| {
        let mut primary = greet_replica(&listener);
        let now = Instant::now();
        send_snapshot(&mut primary, b"REDIS0009\xfe\x01\x00\x01k\x01v\xff\0\0\0\0\0\0\0\0");
        now
    });
    assert!(asked_at[2] - asked_at[0] >= Duration::from_millis(2900));
    assert!(replica.info("sync_error").ends_with("keys in database 1, and this server has 1 database"));
    replica.client().check("GET kept => 1");
}

#[test]
fn a_chain_of_replicas_follows_a_resized_backlog() {
    let primary = Server::russet("");
    let middle = replica_of(&primary, RUSSET, "");
    let last = replica_of(&middle, RUSSET, "");
    primary.client().write_sample("key", 300);
    let held = primary.info("repl_backlog_first_byte_offset");
    primary.client().check("CONFIG SET repl-backlog-size 64mb\nCLIENT KILL TYPE replica => 1\nSET after 1");
    assert_in_step(&primary, &last);
    assert_eq!([primary.info("sync_full"), primary.info("repl_backlog_first_byte_offset")], ["1".into(), held]);
}

#[test]
fn the_log_is_deterministic_and_marked_with_time() {
    let server = Server::russet("");
    let (mut follower, mut client) = (server.client(), server.client());
    follower.check("REPLCONF capa archiver\nPSYNC ? -1 => FULLRESYNC...");
    follower.receive_snapshot();
    client.check(
        "SADD s a\nSPOP s\nGET missing\nDEL missing\nMULTI\nSET k v EXAT 4102444800\nGETDEL k\nEXEC\nWAIT 1 1 => 0",
    );
    let (mut time, mut writes) = (0, Vec::<String>::new());
    while writes.last().is_none_or(|last| last != "[EXEC]") {
        let command = show(&follower.receive());
        match command.strip_prefix("[PING ") {
            Some("noting reads]" | "by default]") => {}
            Some(note) if note.starts_with("reads") => writes.push(command),
            Some(mark) => {
                let earlier = std::mem::replace(&mut time, mark.trim_end_matches(']').parse::<u64>().unwrap());
                assert!(time >= earlier && !writes.contains(&"[MULTI]".into()));
            }
            None if time > 0 => writes.push(command),
            None => panic!("{command} has no time"),
        }
    }
    assert_eq!(
        writes.join(""),
        "[SELECT 0][SADD s a][PING reads 0:73][SREM s a][MULTI][SET k v PXAT 4102444800000][DEL k][EXEC]"
    );
    assert_eq!([server.info("connected_slaves"), server.info("connected_archivers")], ["0", "1"]);
}

#[test]
fn a_replica_passes_on_the_clients_of_its_primary_port_until_the_primary_changes() {
    let (primary, port) = (Server::russet(""), testkit::free_port());
    let replica = Server::russet(&format!("--replicaof 127.0.0.1 {} --primary-port {port}", primary.port));
    replica.await_info("master_link_status", "up");
    let mut passed_on = Client::connect(port).unwrap();
    passed_on.check("SET a 1\nWAIT 1 0 => 1");
    let redirection = format!("!REDIRECT 127.0.0.1:{}", primary.port);
    replica
        .client()
        .check(&format!("GET a => 1\nCLIENT CAPA redirect\nGET a => {redirection}\nDEL a => {redirection}\nPING"));

    replica.run("REPLICAOF NO ONE");
    assert_eq!(passed_on.try_receive(), None);
    Client::connect(port).unwrap().check("SET a 2");
    assert_eq!([&primary, &replica].map(|server| server.run("GET a")), ["1", "2"]);
}
