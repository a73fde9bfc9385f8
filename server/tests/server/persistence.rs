use crate::RUSSET;
use std::{fs, io::Write, process::Command};
use testkit::{Server, eventually, has};

const INCREMENT: &str = "appendonlydir/appendonly.aof.1.incr.aof";

fn copy_data(from: &Server, to: &Server) {
    fs::create_dir(to.path("appendonlydir")).unwrap();
    let logs = fs::read_dir(from.path("appendonlydir")).into_iter().flatten();
    for name in
        logs.map(|file| format!("appendonlydir/{}", file.unwrap().file_name().display())).chain(["dump.rdb".into()])
    {
        _ = fs::copy(from.path(&name), to.path(&name));
    }
}

/// The types that `write_sample` leaves out.
const MORE_TYPES: &str = "
    XADD s 1-1 a b\nXADD s 2-1 a c\nXADD s 3-1 d e\nXDEL s 3-1\nXGROUP CREATE s g 0
    XREADGROUP GROUP g reader COUNT 1 STREAMS s >\nXGROUP CREATECONSUMER s g idle\nXGROUP CREATE empty g $ MKSTREAM
    PFADD hll a b c\nGEOADD places 13.36 38.11 Palermo\nSETBIT bits 70000 1\nSET number -12345678901
    FUNCTION LOAD \"#!lua name=lib\\nredis.register_function('one', function() return 1 end)\"";
const FIELD_EXPIRY: &str = "HSET timed a 1 b 2\nHPEXPIREAT timed 4102444800500 FIELDS 1 a";

fn everything(server: &Server) -> impl PartialEq + std::fmt::Debug + use<> {
    let questions = ["XPENDING s g", "XINFO GROUPS empty", "PFCOUNT hll", "FCALL one 0"];
    let (mut client, has_timed_fields) = (server.client(), server.run("EXISTS timed") == "1");
    let fields = has_timed_fields.then(|| client.run("HPEXPIRETIME timed FIELDS 2 a b"));
    let first = (questions.map(|question| client.run(question)), fields, client.contents());
    client.check("SELECT 3");
    (first, client.contents())
}

/// `redis7-server` is Redis 7.0.
#[test]
fn files_go_both_ways_with_stock_servers() {
    let forms = ["", "--appendonly yes", "--appendonly yes --aof-use-rdb-preamble no"];
    for peer in ["redis-server", "valkey-server", "redis7-server"].into_iter().filter(|peer| has(peer)) {
        let cases = [(RUSSET, peer), (peer, RUSSET)].into_iter().flat_map(|pair| forms.map(|form| (pair, form)));
        for ((writer, reader), options) in cases.filter(|(pair, form)| *form != forms[2] || pair.0 != RUSSET) {
            let mut source = Server::new(writer, options).started();
            let mut client = source.client();
            if (writer, reader) == (RUSSET, "valkey-server") {
                client.check("CONFIG SET rdb-field-expiry-form valkey");
            }
            client.write_sample("a", 300);
            client.check(MORE_TYPES);
            client.check(if peer == "redis7-server" { "" } else { FIELD_EXPIRY });
            client.check(if options.is_empty() { "SAVE" } else { "BGREWRITEAOF" });
            source.await_info("aof_rewrite_in_progress", "0");
            if !options.is_empty() {
                client.write_sample("b", 300);
                client.check("XADD s * f g\nXREADGROUP GROUP g reader STREAMS s >\nXACK s g 1-1\nPFADD hll d");
                client.check(if peer == "redis7-server" { "" } else { "HEXPIRE timed 1000 FIELDS 1 b" });
                client.check("MULTI\nSPOP b1\nINCRBYFLOAT n 1.5\nEXPIRE n 1000\nSELECT 3\nSET elsewhere 1\nEXEC");
            }
            let (written, target) = (everything(&source), Server::new(reader, options));
            source.terminate();
            copy_data(&source, &target);
            assert_eq!(everything(&target.started()), written, "{writer} to {reader} {options}");
        }
    }
}

#[test]
fn a_single_file_aof_is_loaded_and_made_multi_part() {
    let mut server = Server::new(RUSSET, "--appendonly yes");
    fs::write(server.path("appendonly.aof"), "*3\r\n$3\r\nSET\r\n$1\r\na\r\n$1\r\n1\r\n").unwrap();
    for expected in ["2", "3"] {
        server.start();
        assert_eq!(server.run("INCR a"), expected);
        server.kill();
    }
}

#[test]
fn a_snapshot_keeps_what_the_eviction_policy_goes_by() {
    for (policy, option, question) in
        [("allkeys-lru", "IDLETIME", "OBJECT IDLETIME k"), ("allkeys-lfu", "FREQ", "OBJECT FREQ k")]
    {
        let mut server = Server::russet(&format!("--maxmemory-policy {policy} --lfu-decay-time 0"));
        let mut client = server.client();
        client.check("SET k v");
        let payload = client.call(&["DUMP", "k"]);
        client.call(&[b"RESTORE", &b"k"[..], b"0", payload.as_bytes().unwrap(), b"REPLACE", option.as_bytes(), b"200"]);
        client.check("SAVE");
        server.kill();
        server.start();
        assert!((200..255).contains(&server.run(question).parse::<u32>().unwrap()), "{policy}");
    }
}

#[test]
fn a_file_with_bloom_filters_comes_with_a_warning() {
    let server = Server::russet("");
    server.client().check("BF.ADD filter a\nSAVE");
    assert!(server.log().contains("so Redis cannot load it without its Bloom module"));
}

#[test]
fn a_loading_server_says_how_far_it_is() {
    let mut server = Server::russet("");
    server.client().write_sample("key", 2000);
    server.client().check("SAVE\nCONFIG SET key-load-delay 500");
    let mut reloader = server.client();
    reloader.send_line("DEBUG RELOAD NOSAVE");
    server.await_info("loading", "1");
    server.client().check("GET key5 => !LOADING...");
    assert!(server.info("loading_loaded_perc").parse::<f64>().is_ok());
    server.kill();
}

#[test]
fn check_reports_damage_and_repairs_it_keeping_the_original() {
    let mut server = Server::russet("--appendonly yes");
    server.client().check("SET a 1\nSET b 2\nSET c 3");
    server.terminate();
    let directory = server.path("appendonlydir");
    let check = |flags: &[&str]| {
        let output = Command::new(RUSSET).arg("check").args(flags).arg(&directory).output().unwrap();
        (output.status.success(), String::from_utf8([output.stdout, output.stderr].concat()).unwrap())
    };
    assert!(check(&[]).0);
    let mut bytes = fs::read(server.path(INCREMENT)).unwrap();
    let offset = bytes.windows(20).position(|window| window == b"*3\r\n$3\r\nSET\r\n$1\r\nb\r\n").unwrap();
    bytes[offset + 4] = b'?';
    fs::write(server.path(INCREMENT), &bytes).unwrap();
    let (is_sound, report) = check(&[]);
    assert!(!is_sound && report.contains(&format!("{INCREMENT}: it is damaged at byte {offset}")), "{report}");
    assert!(server.try_start().is_err() && check(&["--repair"]).0 && check(&[]).0);
    assert_eq!(fs::read(server.path(&format!("{INCREMENT}.original-1"))).unwrap(), bytes);
    server.start();
    server.client().check("MGET a b c => [1 nil nil]");
}

#[test]
fn stock_redis_check_rdb_accepts_a_snapshot() {
    if has("redis-check-rdb") {
        let server = Server::russet("");
        server.client().write_sample("key", 1000);
        server.client().check("HSET h f v\nHEXPIRE h 1000 FIELDS 1 f\nSAVE");
        let check = Command::new("redis-check-rdb").arg(server.path("dump.rdb")).output().unwrap();
        let report = String::from_utf8_lossy(&check.stdout);
        assert!(
            check.status.success() && report.contains("Checksum OK") && report.contains("1001 keys read"),
            "{report}"
        );
    }
}

#[test]
fn a_snapshot_holds_the_instant_at_which_it_began() {
    let mut server = Server::russet("--rdb-key-save-delay 50");
    let mut client = server.client();
    client.write_sample("key", 6000);
    let before = client.contents();
    client.check("BGSAVE");
    client.write_sample("key", 3000);
    client.check("SWAPDB 0 1\nFLUSHALL\nSET late 1");
    server.await_info("rdb_bgsave_in_progress", "0");
    server.kill();
    server.start();
    assert_eq!(server.client().contents(), before);
}

#[test]
fn a_torn_tail_is_cut_and_damage_is_refused() {
    let mut server = Server::russet("--appendonly yes");
    server.client().check("SET a 1");
    let tails: [&[u8]; 4] = [
        b"*3\r\n$3\r\nSET\r\n$1\r\na",
        b"*1\r\n$5\r\nMULTI\r\n*2\r\n$3\r\nDEL\r\n$1\r\na\r\n",
        &[0; 5000],
        b"*3\r\n$3\r\nSET\r\n$1\r\na\r\n$2\r\n\0\0\0\0\0\0",
    ];
    let append = |server: &Server, bytes: &[u8]| {
        fs::File::options().append(true).open(server.path(INCREMENT)).unwrap().write_all(bytes).unwrap()
    };
    for (round, tail) in tails.into_iter().enumerate() {
        server.kill();
        append(&server, tail);
        server.start();
        assert!(server.log().contains("is cut at byte"));
        assert_eq!(server.run("INCR a"), (round + 2).to_string());
    }
    server.kill();
    let sound = fs::metadata(server.path(INCREMENT)).unwrap().len();
    append(&server, b"???*2\r\n$3\r\nDEL\r\n$1\r\na\r\n");
    let fault = server.try_start().unwrap_err();
    assert!(fault.contains(INCREMENT) && fault.contains(&format!("damaged at byte {sound}")), "{fault}");
    assert!(fs::metadata(server.path(INCREMENT)).unwrap().len() > sound);
}

#[test]
fn a_lost_sector_inside_a_value_or_a_note_is_a_torn_tail_and_a_values_own_zeros_are_not() {
    let (zeros, long) = ("\0".repeat(2000), "x".repeat(2000));
    for lost_in in [&b"xxxx"[..], b"#russet-synced"] {
        let mut server = Server::russet("--appendonly yes --appendfsync no");
        for (key, value) in [("zeros", &zeros), ("long", &long)] {
            server.client().call(&["SET", key, value]);
        }
        server.kill();
        let mut bytes = fs::read(server.path(INCREMENT)).unwrap();
        let is_in_value = lost_in[0] == b'x';
        if is_in_value {
            let start = bytes.windows(4).position(|window| window == lost_in).unwrap().next_multiple_of(512);
            bytes[start..start + 512].fill(0);
        } else {
            bytes.extend(lost_in);
            bytes.resize(bytes.len().next_multiple_of(512) + 512, 0);
            bytes.extend(b"\r\n*2\r\n$3\r\nDEL\r\n$5\r\nzeros\r\n");
        }
        fs::write(server.path(INCREMENT), bytes).unwrap();
        server.start();
        server.client().check(&format!("STRLEN zeros => 2000\nEXISTS long => {}", u8::from(!is_in_value)));
        assert!(server.log().contains("is cut at byte"));
    }
}

#[test]
fn a_power_cut_before_a_files_first_notes_are_synced_is_a_torn_tail() {
    let mut server = Server::russet("--appendonly yes");
    server.kill();
    fs::write(server.path(INCREMENT), [&[0; 512][..], b"3f:0\r\n"].concat()).unwrap();
    server.start();
}

#[test]
fn it_never_starts_empty_beside_data() {
    let mut server = Server::russet("--save '3600 1'");
    server.client().write_sample("key", 100);
    server.terminate();
    server.options = "--appendonly yes".into();
    server.start();
    server.client().check("DBSIZE => 100\nSET more 1");
    server.kill();
    fs::remove_file(server.path("dump.rdb")).unwrap();
    server.options = String::new();
    server.start();
    server.client().check("DBSIZE => 101");
    server.kill();
    fs::remove_file(server.path("appendonlydir/appendonly.aof.manifest")).unwrap();
    assert!(server.try_start().unwrap_err().contains("holds data but no manifest"));
}

#[test]
fn a_save_rule_saves_once_both_its_time_and_its_count_are_reached() {
    let mut server = Server::russet("--save '1 2'");
    let started = server.run("LASTSAVE");
    server.client().check("SET a 1\nDEBUG SLEEP 1.3");
    assert!(!server.path("dump.rdb").exists());
    server.client().check("SET b 2");
    eventually("it saves", || server.run("LASTSAVE") != started);
    server.kill();
    server.start();
    server.client().check("MGET a b => [1 2]");
}

#[test]
fn the_aof_can_be_turned_on_while_running() {
    let mut server = Server::russet("");
    server.client().check("SET before 1\nCONFIG SET appendonly yes\nSET during 1\nWAITAOF 1 0 0 => [1 0]");
    server.kill();
    server.options = "--appendonly yes".into();
    server.start();
    server.client().check("MGET before during => [1 1]");
}

#[test]
fn a_failed_save_refuses_writes_until_one_succeeds() {
    let server = Server::russet("--save '3600 1'");
    fs::create_dir_all(server.path("dump.rdb/in-the-way")).unwrap();
    server.client().check("SET a 1\nSAVE => !ERR cannot write the RDB file...\nSET a 2 => !MISCONF...\nGET a => 1");
    fs::remove_dir_all(server.path("dump.rdb")).unwrap();
    eventually("writes are taken again", || server.run("SET a 2") == "OK");
}

#[test]
fn rdbcompression_makes_a_file_smaller_and_redis_reads_it() {
    require!("redis-server");
    let server = Server::russet("");
    let text = "many words ".repeat(9000);
    server.client().call(&["MSET", "a", &text, "b", "short"]);
    server.client().call(&["RPUSH", "list", &text, &text]);
    let size = |compression: &str| {
        server.client().check(&format!("CONFIG SET rdbcompression {compression}\nSAVE"));
        std::fs::metadata(server.path("dump.rdb")).unwrap().len()
    };
    let (plain, compressed) = (size("no"), size("yes"));
    assert!(plain > 290_000 && compressed < 10_000, "{plain} and {compressed}");
    let mut redis = Server::new("redis-server", "");
    std::fs::copy(server.path("dump.rdb"), redis.path("dump.rdb")).unwrap();
    redis.start();
    assert_eq!(redis.client().contents(), server.client().contents());
}
