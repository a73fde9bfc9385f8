use crate::harness::{RUSSET, Server, eventually, has, show};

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

#[test]
fn replicas_and_primaries_can_be_stock_servers() {
    let peers = ["redis-server", "valkey-server"].into_iter().filter(|peer| has(peer));
    for (first, second) in peers.flat_map(|peer| [(RUSSET, peer), (peer, RUSSET)]).chain([(RUSSET, RUSSET)]) {
        let primary = Server::new(first, "--repl-diskless-sync-delay 0").started();
        primary.client().write_sample("early", 400);
        let replica = replica_of(&primary, second, "");
        primary.client().write_sample("late", 400);
        primary.client().check(
            "SPOP late1\nSET short 1 EX 1000\nINCRBYFLOAT n 0.1\nHINCRBYFLOAT h f 0.1\nBLPOP late0 0\nWAIT 1 0 => 1",
        );
        assert_in_step(&primary, &replica);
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
fn a_follower_that_is_ahead_of_a_restarted_primary_starts_over() {
    let mut primary = Server::russet("");
    let replica = replica_of(&primary, RUSSET, "");
    primary.client().check("SET saved 1\nSAVE\nSET unsaved 1\nWAIT 1 0 => 1");
    primary.kill();
    primary.start();
    primary.client().write_sample("new", 50);
    assert_in_step(&primary, &replica);
    assert_eq!(primary.info("sync_full"), "1");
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
            Some(mark) => {
                let earlier = std::mem::replace(&mut time, mark.trim_end_matches(']').parse::<u64>().unwrap());
                assert!(time >= earlier && !writes.contains(&"[MULTI]".into()));
            }
            None if time > 0 => writes.push(command),
            None => panic!("{command} has no time"),
        }
    }
    assert_eq!(writes.join(""), "[SELECT 0][SADD s a][SREM s a][MULTI][SET k v PXAT 4102444800000][DEL k][EXEC]");
    assert_eq!([server.info("connected_slaves"), server.info("connected_archivers")], ["0", "1"]);
}
