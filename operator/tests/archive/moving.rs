//! Data of every type goes from each peer into Russet and back, and `russet check` says beforehand what would not.

use std::{fs, io::Write, path::PathBuf, process::Command};

use russet_resp::{Frame, encode_command};
use serde_json::{Value, json};
use testkit::{REDIS, REDIS_6, REDIS_7, REDIS_CLI, VALKEY, eventually};

use crate::{
    rig::{Archive, RUSSET, Server},
    stock_cluster::cluster_with,
};

/// Small and large values of each type that the peer has, under keys that end in `round`.
fn fill(peer: &Server, program: &str, round: &str) {
    let many: String = (0..600).map(|number| format!(" {number} item{number}")).collect();
    let mut lines = format!(
        "SET text# {};SET number# -12;SET timed# 1 PXAT 4102444800000;SETBIT bits# 99999 1;PFADD seen# a b c;\
         RPUSH list# a 1;RPUSH long-list# {many};SADD numbers# 1 2;SADD set# a b;SADD large-set# {many};\
         HSET hash# a 1;HSET large-hash# {many};ZADD zset# 1.5 a -inf b;ZADD large-zset# {many};GEOADD places# 13.4 52.5 a;\
         XADD stream# 1-1 a b;XADD stream# 2-1 c d;XADD stream# 3-1 e f;XDEL stream# 2-1;XGROUP CREATE stream# group 0;\
         XREADGROUP GROUP group reader COUNT 1 STREAMS stream# >;",
        "words".repeat(500)
    );
    if program != REDIS_6 {
        let library =
            format!("#!lua name=library{round}\nredis.register_function('f{round}', function() return 7 end)");
        peer.send(&[vec!["FUNCTION".into(), "LOAD".into(), library]]).unwrap();
    }
    if [REDIS, VALKEY].contains(&program) {
        lines += "HSET fields# a 1 b 2;HPEXPIREAT fields# 4102444800000 FIELDS 1 a;";
    }
    if program == REDIS {
        lines += &format!("ARMSET array# {many};ARSET array# 40000 1.5 -7 x;ARRING ring# 2 a b c;");
    }
    peer.run(&(lines + "SELECT 9;SET elsewhere# 1").replace('#', round));
}

/// The peer's own digest, and what that leaves out.
fn state(peer: &Server) -> Vec<Frame> {
    let mut lines = vec!["DEBUG DIGEST".to_string()];
    for round in ["1", "2"] {
        let each =
            "XPENDING stream# group;XINFO GROUPS stream#;FCALL f# 0;HPEXPIRETIME fields# FIELDS 2 a b;ARNEXT ring#";
        lines.extend(each.replace('#', round).split(';').map(String::from));
    }
    peer.send(&lines.iter().map(|line| line.split(' ').map(String::from).collect()).collect::<Vec<_>>()).unwrap()
}

fn save(server: &Server) -> PathBuf {
    PathBuf::from(server.run("SAVE;CONFIG GET dir").field("dir").unwrap().as_str().unwrap()).join("dump.rdb")
}

fn follow(program: &'static str, primary: &Server) -> Server {
    let replica = Server::start(program, &format!("--replicaof 127.0.0.1 {}", primary.port));
    eventually("it is in sync", || replica.info("master_link_status") == "up");
    replica
}

fn restore_into(archive: &Archive, program: &'static str) -> Server {
    let target = Server::start(program, "");
    archive.run(&format!("restore ARCHIVE --into {}", target.url()));
    target
}

fn goes_in_and_back_out(program: &'static str) {
    require!(program);
    let (peer, archive) = (Server::start(program, ""), Archive::in_directory());
    fill(&peer, program, "1");
    let (replica, mut archiver) = (follow(RUSSET, &peer), archive.follow(&peer, ""));
    fill(&peer, program, "2");
    assert_eq!(peer.run("SET last 1;WAIT 1 30000"), Frame::Integer(1));
    replica.run("REPLICAOF NO ONE");
    archiver.stop();
    let ways_in = [
        ("replication", replica),
        ("file", Server::load(RUSSET, &save(&peer))),
        ("archive", restore_into(&archive, RUSSET)),
    ];

    for (way_in, russet) in ways_in {
        let archive = Archive::in_directory();
        archive.run(&format!("backup {} --to ARCHIVE", russet.url()));
        let mut ways_out = vec![("archive", restore_into(&archive, program))];
        if program == VALKEY {
            russet.run("CONFIG SET rdb-field-expiry-form valkey");
        }
        // Its files cannot hold all that a stream has now.
        if program != REDIS_6 {
            ways_out
                .extend([("file", Server::load(program, &save(&russet))), ("replication", follow(program, &russet))]);
        }
        for (way_out, copy) in ways_out {
            if way_out == "replication" {
                copy.run("REPLICAOF NO ONE");
            }
            assert_eq!(state(&copy), state(&peer), "in by {way_in}, and out by {way_out}");
        }
    }
}

#[test]
fn redis_6_goes_in_and_back_out() {
    goes_in_and_back_out(REDIS_6);
}

#[test]
fn redis_7_goes_in_and_back_out() {
    goes_in_and_back_out(REDIS_7);
}

#[test]
fn redis_8_goes_in_and_back_out() {
    goes_in_and_back_out(REDIS);
}

#[test]
fn valkey_goes_in_and_back_out() {
    goes_in_and_back_out(VALKEY);
}

fn gzip(bytes: &[u8]) -> Vec<u8> {
    let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    encoder.write_all(bytes).and_then(|()| encoder.finish()).unwrap()
}

#[test]
fn a_dump_is_read_as_redis_cli_pipes_it_and_as_it_is_compressed() {
    require!(REDIS, REDIS_CLI);
    let (peer, mut archive) = (Server::start(REDIS, "--rdbcompression no"), Archive::in_directory());
    fill(&peer, REDIS, "1");
    peer.run("SETRANGE large 5000000 x");
    let piped = Command::new(REDIS_CLI).args(["-p", &peer.port.to_string(), "--rdb", "-"]).output().unwrap().stdout;
    assert!(piped[piped.len() - 40..].iter().all(u8::is_ascii_hexdigit), "it has no mark at its end");
    let (head, tail) = piped.split_at(1000);
    let zstd = zstd::encode_all(&piped[..], 1).unwrap();
    let forms = [
        ("dump.rdb", piped.clone()),
        ("dump", piped.clone()),
        ("dump.rdb.gz", gzip(&piped)),
        ("joined.gz", [gzip(head), gzip(tail)].concat()),
        ("dump.rdb.zst", zstd.clone()),
    ];
    for (name, bytes) in forms {
        fs::write(archive.path(name), bytes).unwrap();
        archive.location = name.into();
        assert_eq!(archive.restore(""), peer.contents(), "{name}");
        assert_eq!(archive.run("inspect ARCHIVE")["total"]["keys"], peer.contents().len(), "{name}");
    }
    fs::write(archive.path("more.rdb"), [&piped[..], b"*1\r\n"].concat()).unwrap();
    archive.refuses("restore more.rdb --to-rdb out", "bytes follow the end");
}

#[test]
fn an_aof_loses_only_its_torn_tail_and_a_cut_compressed_one_is_refused() {
    require!(REDIS);
    let log = |lines: &str| {
        let mut bytes = Vec::new();
        lines.split(';').for_each(|line| encode_command(&mut bytes, &line.split(' ').collect::<Vec<_>>()));
        bytes
    };
    let (whole, mut archive) = (log("SET a 1;SET zeros \0\0\0;INCR a"), Archive::in_directory());
    let wanted = Server::start(REDIS, "");
    wanted.run("SET a 2;SET zeros \0\0\0");
    let torn = &log("SET b some-value")[..30];
    let tails = [torn.to_vec(), log("MULTI;INCR a"), [torn, &[0; 900_000]].concat(), vec![0; 4096]];
    archive.location = "log.aof".into();
    for tail in tails {
        fs::write(archive.path("log.aof"), [&whole[..], &tail].concat()).unwrap();
        assert_eq!(archive.restore(""), wanted.contents());
    }
    fs::write(archive.path("log.aof"), [&whole[..], &[0; 900_000], &whole].concat()).unwrap();
    archive.refuses("restore log.aof --to-rdb out", "log.aof");
    for packed in [gzip(&whole), zstd::encode_all(&whole[..], 1).unwrap()] {
        fs::write(archive.path("log.aof"), &packed[..packed.len() - 5]).unwrap();
        archive.refuses("restore log.aof --to-rdb out", "is damaged");
    }
}

/// What `russet check` finds, and whether all would move.
fn check(archive: &Archive, source: &str) -> (Value, bool) {
    let output = archive.command(&format!("check {source} -o json")).output().unwrap();
    let found = serde_json::from_slice(&output.stdout);
    (found.unwrap_or_else(|_| panic!("{}", String::from_utf8_lossy(&output.stderr))), output.status.success())
}

#[test]
fn check_counts_a_servers_data_and_prints_a_manifest_that_is_valid() {
    require!(REDIS);
    let (peer, archive) =
        (Server::start(REDIS, "--databases 40 --maxmemory-policy allkeys-lfu"), Archive::in_directory());
    fill(&peer, REDIS, "1");
    peer.run("SELECT 30;SETRANGE large 200000000 x;ACL SETUSER ann on;MODULE LIST;VCARD none");
    let (found, would_move) = check(&archive, &peer.url());
    assert!(would_move && found["types"]["array"] == 2 && found["types"]["string"] == 7, "{found}");
    let spec = json!({
        "config": {"databases": "31"},
        "memory": {"policy": "allkeys-lfu"},
        "replicaOf": {"host": "127.0.0.1", "port": peer.port},
        "resources": {"limits": {"memory": "512Mi"}},
    });
    assert_eq!(found["manifest"]["spec"], spec);
    let text = archive.text(&format!("check {}", peer.url()));
    assert!(text.contains("vcard") && text.contains("auth.usersSecret: ann") && !text.contains("zadd"), "{text}");
    fs::write(archive.path("moved.yaml"), text).unwrap();
    archive.text("up moved.yaml --check");

    let nodes = cluster_with(3, "--rename-command PSYNC hidden");
    let (found, _) = check(&archive, &nodes[1].url());
    let manifest = &found["manifest"];
    assert!(manifest["kind"] == "RedisCluster" && manifest["spec"]["shards"] == 3, "{manifest}");
    assert!(manifest["spec"]["restoreFrom"].is_object(), "{manifest}");
}

#[test]
fn check_names_the_types_that_would_not_move_from_a_server_and_from_its_file() {
    require!(REDIS);
    let (peer, archive) = (Server::start(REDIS, ""), Archive::in_directory());
    peer.run("SET a 1;VADD first VALUES 2 1 2 x;VADD second VALUES 2 3 4 y;PEXPIRE second 900000;RPUSH b 1");
    for source in [peer.url(), save(&peer).display().to_string()] {
        let (found, would_move) = check(&archive, &source);
        assert!(!would_move, "{found}");
        assert_eq!(found["obstacles"], json!(["2 keys of the type vectorset"]));
        assert_eq!(found["types"], json!({"list": 1, "string": 1}));
    }
}
