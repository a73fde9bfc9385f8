//! What involves more than one connection, or a connection's limits.

use russet_resp::Frame;
use std::io::Write;
use testkit::{Server, eventually, has, show};

#[test]
fn blocked_clients_are_served_in_order() {
    let server = Server::russet("");
    let mut waiting = [(); 3].map(|()| server.client());
    let last = waiting[2].run("CLIENT ID");
    for (count, client) in (1..).zip(&mut waiting) {
        client.send_line("BLPOP other queue 0");
        client.send_line("PING");
        server.await_info("blocked_clients", &count.to_string());
    }
    server.client().check(&format!("MULTI\nRPUSH queue gone\nDEL queue\nEXEC\nRPUSH queue a b => 2\nCLIENT UNBLOCK {last} ERROR => 1\nBLPOP queue 0.01 => nil"));
    let replies = waiting.each_mut().map(|client| [show(&client.receive()), show(&client.receive())].join(" "));
    assert_eq!(replies, ["[queue a] PONG", "[queue b] PONG", "!UNBLOCKED client unblocked via CLIENT UNBLOCK PONG"]);
}

#[test]
fn a_watched_key_that_changes_in_any_way_stops_exec() {
    let server = Server::russet("");
    let changes = [
        ("SET k 2", "nil"),
        ("PEXPIRE k 0", "nil"),
        ("FLUSHALL", "nil"),
        ("SWAPDB 0 1", "nil"),
        ("RENAME k j", "nil"),
        ("GET k", "[PONG]"),
        ("SET j 1", "[PONG]"),
    ];
    for (change, outcome) in changes {
        let mut client = server.client();
        client.check("SET k 1\nWATCH k\nMULTI\nPING => QUEUED");
        server.client().check(change);
        assert_eq!(client.run("EXEC"), outcome, "{change}");
    }
}

#[test]
fn changes_reach_subscribers_and_caches() {
    let server = Server::russet("--notify-keyspace-events Ex");
    let (mut subscriber, mut cache) = (server.client(), server.client());
    subscriber.check("PSUBSCRIBE __keyevent@0__:*\nGET k => !ERR Can't execute 'get'...");
    cache.check("HELLO 3\nCLIENT TRACKING ON\nGET k");
    server.client().check("SET k 1 PX 1");
    assert_eq!(show(&subscriber.receive()), "[pmessage __keyevent@0__:* __keyevent@0__:expired k]");
    assert_eq!(
        cache.receive(),
        Frame::Push(vec![Frame::Bulk(b"invalidate".into()), Frame::Array(vec![Frame::Bulk(b"k".into())])])
    );
}

#[test]
fn users_get_only_what_their_rules_allow() {
    let server = Server::russet("--requirepass sesame --slowlog-log-slower-than 0");
    let mut admin = server.client();
    admin.check("GET a => !NOAUTH...\nAUTH wrong => !WRONGPASS...\nAUTH sesame\nACL SETUSER app on >secret ~app:* &news +@read +publish +eval (+set ~log:*)");
    server.client().check(
        r#"AUTH app secret
        GET app:1 => nil
        GET other => !NOPERM No permissions to access a key
        SET app:1 x => !NOPERM No permissions to access a key
        SET log:1 x => OK
        DEL app:1 => !NOPERM User app has no permissions to run the 'del' command
        PUBLISH gossip x => !NOPERM No permissions to access a channel
        SORT_RO app:1 GET other* => !ERR GET option of SORT denied...
        EVAL "return redis.call('get', 'other')" 0 => !ERR ACL failure in script..."#,
    );
    let shown = [admin.run("SLOWLOG GET -1"), admin.run("ACL LOG"), admin.run("ACL LIST"), server.log()].concat();
    assert!(shown.contains("(redacted)") && !shown.contains("secret") && !shown.contains("sesame"), "{shown}");
}

#[test]
fn a_password_file_rotates_without_a_restart() {
    let server = Server::new(crate::RUSSET, "--requirepass-file password");
    std::fs::write(server.path("password"), "old\r\n").unwrap();
    let server = server.started();
    let mut client = server.client();
    client.check("AUTH old");
    std::fs::write(server.path("password"), "new\n").unwrap();
    eventually("the new password works", || server.run("AUTH new") == "OK");
    client.check("PING => PONG\nAUTH old => !WRONGPASS...");
}

#[test]
fn each_limit_refuses_and_the_server_goes_on() {
    let server = Server::russet(
        "--requirepass p --proto-max-bulk-len 2mb --client-query-buffer-limit 1mb --client-output-buffer-limit 'normal 1mb 0 0'",
    );
    let oversized = [b"*2\r\n$2000000\r\n".to_vec(), vec![b'x'; 1_500_000]].concat();
    let cases: [(bool, &[u8], Option<&str>); 7] = [
        (false, b"*11\r\n", Some("unauthenticated multibulk length")),
        (false, b"*1\r\n$16385\r\n", Some("unauthenticated bulk length")),
        (true, b"*1\r\n$3000000\r\n", Some("invalid bulk length")),
        (true, b"*3000000000\r\n", Some("invalid multibulk length")),
        (true, &oversized, None),
        (true, b"SADD s member\r\nSRANDMEMBER s -1000000000000\r\n", None),
        (true, b"POST / HTTP/1.1\r\nFLUSHALL\r\n", None),
    ];
    for (logs_in, bytes, fault) in cases {
        let mut client = server.client();
        client.check(if logs_in { "AUTH p" } else { "" });
        _ = client.stream.write_all(bytes);
        let error =
            std::iter::from_fn(|| client.try_receive()).map(|reply| show(&reply)).find(|reply| reply.starts_with('!'));
        assert_eq!(error, fault.map(|fault| format!("!ERR Protocol error: {fault}")));
    }
    let mut client = server.client();
    client.check("AUTH p\nDBSIZE => 1\nSETRANGE k 3000000 x => !ERR string exceeds...\nCONFIG SET maxclients 1");
    assert_eq!(show(&server.client().receive()), "!ERR max number of clients reached");
}

#[test]
fn memory_stays_within_maxmemory() {
    for (policy, outcome) in
        [("allkeys-lru", "OK"), ("allkeys-lfu", "OK"), ("volatile-ttl", "OK"), ("noeviction", "!OOM")]
    {
        let server = Server::russet(&format!("--maxmemory 6mb --maxmemory-policy {policy}"));
        let (mut client, value) = (server.client(), "x".repeat(10_000));
        let replies: Vec<_> =
            (0..1500).map(|key| show(&client.call(&["SET", &key.to_string(), &value, "EX", "1000"]))).collect();
        assert!(replies[0] == "OK" && replies[1499].starts_with(outcome), "{policy}: {}", replies[1499]);
        assert!(server.info("used_memory").parse::<usize>().unwrap() < (6 << 20) + 100_000, "{policy}");
    }
}

#[test]
fn the_table_agrees_with_stock_redis_on_arity_keys_and_writes() {
    if has("redis-server") {
        let (ours, theirs) = (Server::russet(""), Server::new("redis-server", "").started());
        let (names, mut clients) = (ours.client().call(&["COMMAND", "LIST"]), [ours.client(), theirs.client()]);
        let mut compared = 0;
        for name in names.as_items().unwrap().iter().map(show).filter(|name| !name.contains('.')) {
            let [ours, theirs] = clients.each_mut().map(|client| {
                let info = client.call(&["COMMAND", "INFO", &name]);
                let fields = info.as_items()?[0].as_items()?;
                Some([1, 3, 4, 5, 6].map(|index| testkit::show_sorted(&fields[index], 1)))
            });
            compared += usize::from(theirs.is_some());
            assert!(theirs.is_none() || ours == theirs, "{name}: {ours:?} and {theirs:?}");
        }
        assert!(compared > 300);
    }
}

#[test]
fn io_threads_keep_each_clients_replies_whole_and_in_order() {
    let server = Server::russet("--io-threads 3 --appendonly yes --appendfsync always");
    let converse = |number: usize| {
        let (mut client, key) = (server.client(), format!("key{number}"));
        for round in 0..30 {
            // Some take several reads, and fill the socket on the way back.
            let value = key.repeat([1, 500, 100_000][round % 3]);
            [&["SET", &key, &value][..], &["GET", &key], &["INCR", "rounds"]].iter().for_each(|it| client.send(it));
            assert!([(); 3].map(|()| show(&client.receive()))[1] == value);
        }
        client.send(&["GET", &key]);
        client.stream.shutdown(std::net::Shutdown::Write).unwrap();
        assert_eq!(show(&client.receive()).len(), key.len() * 100_000);
    };
    std::thread::scope(|scope| (0..12).for_each(|number| _ = scope.spawn(move || converse(number))));
    server.client().check("GET rounds => 360");
    server.await_info("connected_clients", "1");
    assert!(["reads", "writes"].iter().all(|it| server.info(&format!("io_threaded_{it}_processed")) != "0"));
}

#[test]
fn a_client_reads_on_while_other_tests_look_for_peers_that_are_missing() {
    let server = Server::russet("");
    let mut client = server.client();
    std::thread::scope(|scope| {
        let search = scope
            .spawn(|| (0..1000).for_each(|_| assert!(std::process::Command::new("no-such-peer").output().is_err())));
        while !search.is_finished() {
            client.check("DEBUG SLEEP 0.005 => OK");
        }
    });
}

#[test]
fn changes_to_a_hashs_fields_are_announced_as_redis_announces_them() {
    require!("redis-server");
    let lines = "HSET h a 1 b 2 a 3\nHSET \"k\\nx\" \"f\\n\" 1\nHDEL h a z\nHINCRBY h c 1\nHSETNX h d 1
        HEXPIRE h 100 FIELDS 2 b z\nHPERSIST h FIELDS 2 b c\nHSETEX h EX 100 FIELDS 1 e 1\nHGETEX h PXAT 1 FIELDS 1 e
        HGETDEL h FIELDS 2 d z\nHPEXPIRE h 1 FIELDS 1 b\nDEBUG SLEEP 0.01\nHGET h b\nPUBLISH end end";
    let [ours, theirs] = [crate::RUSSET, "redis-server"].map(|program| {
        let server = Server::new(program, "--notify-keyspace-events hKSTIV").started();
        let mut watcher = server.client();
        watcher.check("PSUBSCRIBE *");
        server.client().check(lines);
        std::iter::repeat_with(|| show(&watcher.receive())).take_while(|it| !it.ends_with("end]")).collect::<Vec<_>>()
    });
    assert!(ours.len() > 50 && ours == theirs, "{ours:#?}\n{theirs:#?}");
}

#[test]
fn hotkeys_finds_the_heaviest_key_among_many() {
    let server = Server::russet("");
    let mut client = server.client();
    client.check(
        "HOTKEYS GET => nil\nSETRANGE hot 1000 x\nHOTKEYS START METRICS 1 NET COUNT 1\nHOTKEYS RESET => !ERR...",
    );
    let reads =
        (0..20_000).map(|number| vec!["GET".into(), if number % 100 == 0 { "hot".into() } else { number.to_string() }]);
    client.pipeline::<String>(&reads.collect::<Vec<_>>()).unwrap();
    client.check("HOTKEYS STOP => OK\nGET hot");
    let found = client.run("HOTKEYS GET");
    assert!(found.starts_with("[[tracking-active 0") && found.ends_with("by-net-bytes [hot 203200]]]"), "{found}");
}

#[test]
fn a_slow_pipeline_lets_others_in_and_runs_whole_though_its_client_has_gone() {
    for options in ["", "--io-threads 2"] {
        let server = Server::russet(&format!("--enable-debug-command yes {options}"));
        let mut other = server.client();
        let mut slow = server.client();
        slow.stream.write_all("DEBUG SLEEP 0.01\r\nINCR n\r\n".repeat(200).as_bytes()).unwrap();
        eventually("it has begun", || other.run("EXISTS n") == "1");
        assert_ne!(other.call(&["GET", "n"]).as_str(), Some("200"));
        drop(slow);
        eventually("all has run", || other.call(&["GET", "n"]).as_str() == Some("200"));
    }
}

#[test]
fn large_replies_of_a_pipeline_come_whole_and_in_order() {
    let server = Server::russet("");
    let mut client = server.client();
    let values = [10, 20_000, 70_000, 300_000].map(|length| format!("{length:06}").repeat(length / 6));
    values.iter().for_each(|value| _ = client.call(&["SET", &value[..6], value]));
    let wanted: Vec<_> = values.iter().cycle().take(200).collect();
    let requests: String = wanted.iter().map(|value| format!("GET {}\r\n", &value[..6])).collect();
    client.stream.write_all(requests.as_bytes()).unwrap();
    client.stream.shutdown(std::net::Shutdown::Write).unwrap();
    assert!(wanted.into_iter().all(|value| client.receive().as_str() == Some(value)));
}
