use crate::harness::{Client, RUSSET, Server, eventually, has, number_from_env, show};
use std::{fs, io::Write, process::Command, time::Duration};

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

#[test]
fn files_go_both_ways_with_stock_servers() {
    for peer in ["redis-server", "valkey-server"].into_iter().filter(|peer| has(peer)) {
        for (writer, reader, options) in [
            (RUSSET, peer, ""),
            (peer, RUSSET, ""),
            (RUSSET, peer, "--appendonly yes"),
            (peer, RUSSET, "--appendonly yes"),
        ] {
            let mut source = Server::new(writer, options).started();
            source.client().write_sample("a", 300);
            source.client().check(if options.is_empty() { "SAVE" } else { "BGREWRITEAOF" });
            source.await_info("aof_rewrite_in_progress", "0");
            if !options.is_empty() {
                source.client().write_sample("b", 300);
                source
                    .client()
                    .check("MULTI\nSPOP b1\nINCRBYFLOAT n 1.5\nEXPIRE n 1000\nSELECT 3\nSET elsewhere 1\nEXEC");
            }
            let (written, target) = (source.client().contents(), Server::new(reader, options));
            source.terminate();
            copy_data(&source, &target);
            assert!(written.len() >= 300);
            assert_eq!(target.started().client().contents(), written, "{writer} to {reader} {options}");
        }
    }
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

/// Appends numbers to a list until the server dies. Returns how many were acknowledged.
fn append_until_killed(mut client: Client, first: usize) -> usize {
    let append = |number: &usize| {
        client.send_line(&format!("RPUSH history {number}"));
        client.try_receive().is_some_and(|reply| show(&reply) == (number + 1).to_string())
    };
    (first..).take_while(append).count()
}

/// `RUSSET_KILL_ROUNDS` sets the length of the run.
#[test]
fn no_acknowledged_write_is_lost_to_kill_9() {
    let rounds = number_from_env("RUSSET_KILL_ROUNDS", 8);
    for policy in ["always", "everysec"] {
        let (mut random, mut kept) = (fastrand::Rng::with_seed(1), 0);
        let mut server = Server::russet(&format!(
            "--appendonly yes --appendfsync {policy} --auto-aof-rewrite-min-size 4kb --auto-aof-rewrite-percentage 5"
        ));
        for round in 0..rounds {
            let (client, mut other) = (server.client(), server.client());
            let writer = std::thread::spawn(move || append_until_killed(client, kept));
            for _ in 0..random.usize(1..5) {
                other.run(["BGREWRITEAOF", "BGSAVE", "PING"][random.usize(..3)]);
                std::thread::sleep(Duration::from_micros(random.u64(..20_000)));
            }
            server.kill();
            let acknowledged = kept + writer.join().unwrap();
            server.start();
            let history = server.client().call(&["LRANGE", "history", "0", "-1"]);
            kept = history.as_items().unwrap().len();
            assert!(
                (acknowledged..=acknowledged + 1).contains(&kept),
                "{policy}, round {round}: {kept} of {acknowledged}"
            );
            assert!(
                history.as_items().unwrap().iter().enumerate().all(|(index, item)| show(item) == index.to_string())
            );
        }
        assert!(kept > 0);
    }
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
    append(&server, b"\0\0\0*2\r\n$3\r\nDEL\r\n$1\r\na\r\n");
    let fault = server.try_start().unwrap_err();
    assert!(fault.contains(INCREMENT) && fault.contains(&format!("damaged at byte {sound}")), "{fault}");
    assert!(fs::metadata(server.path(INCREMENT)).unwrap().len() > sound);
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
