use russet_resp::{encode_command, key_slot};
use testkit::{Client, Server, show};

fn snapshot(script: &str) -> Vec<u8> {
    let server = Server::russet("");
    server.client().check(&format!("{script}\nSAVE"));
    std::fs::read(server.path("dump.rdb")).unwrap()
}

/// Sends one source in awkward pieces, and returns the first error.
fn send_source(client: &mut Client, slots: &str, snapshot: &[u8], commands: &str) -> Option<String> {
    let mut log = Vec::new();
    commands.split("; ").for_each(|command| encode_command(&mut log, &command.split(' ').collect::<Vec<_>>()));
    client.check(&format!("REPLAY SOURCE {slots}"));
    let pieces = snapshot.chunks(7).map(|piece| (b"RDB", piece)).chain(log.chunks(5).map(|piece| (b"LOG", piece)));
    pieces.map(|(part, piece)| show(&client.call(&[b"REPLAY", &part[..], piece]))).find(|reply| reply != "OK")
}

#[test]
fn a_replay_runs_on_the_logs_clock() {
    let server = Server::russet("--replay-only yes");
    let mut client = server.client();
    client.check("REPLAY BEGIN\nGET a => !LOADING...");
    let log = "PING 4102444800000; EXPIRE a 10; SET old 1 PXAT 5; APPEND old 2; MULTI; INCR a; INCR a; EXEC";
    assert_eq!(send_source(&mut client, "", &snapshot("SET a 1"), log), None);
    client.check("REPLAY END => [keys 2 expired 1 filters 0 conflicts 0 listed []]\nMGET a old => [3 12]\nPEXPIRETIME a => 4102444810000");
}

#[test]
fn each_source_gives_only_its_slots() {
    let (server, data) = (Server::russet("--replay-only yes"), snapshot("MSET a old b old c old"));
    let mut client = server.client();
    client.check("REPLAY BEGIN");
    assert_eq!(send_source(&mut client, &key_slot(b"a").to_string(), &data, "SET a first; SET b first"), None);
    assert_eq!(
        send_source(&mut client, &key_slot(b"b").to_string(), &data, "FLUSHALL; SET a second; APPEND b second"),
        None
    );
    client.check("REPLAY END\nMGET a b c => [first second nil]");
}

#[test]
fn a_fault_names_its_cause_and_drops_the_data() {
    let (server, data) = (Server::russet("--replay-only yes"), snapshot("SET a 1"));
    for (log, cause) in [
        ("TS.ADD a 1 1", "'TS.ADD'"),
        ("LPUSH a 1", "WRONGTYPE"),
        ("SHUTDOWN", "not a write"),
        ("MULTI; DEL a", "inside a command or a transaction"),
    ] {
        let mut client = server.client();
        client.check("REPLAY BEGIN");
        let fault = send_source(&mut client, "", &data, log).unwrap_or_else(|| client.run("REPLAY END"));
        assert!(fault.contains(cause), "{fault}");
        assert_eq!([server.info("db0"), server.info("node_state")], ["", "fenced"]);
    }
    Server::russet("").client().check("REPLAY BEGIN => !ERR REPLAY needs a fenced node...");
}

#[test]
fn a_replay_that_is_kept_outlasts_its_connection_until_it_takes_another_step() {
    let (server, data) = (Server::russet("--replay-only yes"), snapshot("SET a 1"));
    let fill_and_leave = |last_steps: &str| {
        let mut client = server.client();
        client.check("REPLAY BEGIN");
        assert_eq!(send_source(&mut client, "", &data, "INCR a"), None);
        client.check(last_steps);
        drop(client);
        server.await_info("connected_clients", "1");
    };
    fill_and_leave("REPLAY KEEP first => OK\nREPLAY SOURCE => OK");
    server.client().check("REPLAY RESUME first => 0");
    assert_eq!([server.info("db0"), server.info("node_state")], ["", "fenced"]);

    fill_and_leave("REPLAY KEEP first => OK");
    assert_eq!(server.info("node_state"), "replaying");
    server.client().check(
        "REPLAY RESUME other => 0
         REPLAY END => !ERR REPLAY BEGIN must come first...
         REPLAY RESUME first => 1
         REPLAY END
         GET a => 2",
    );
}

#[test]
fn a_skipped_write_is_left_out_and_what_no_longer_applies_is_listed() {
    let (server, data) = (Server::russet("--replay-only yes"), snapshot("MSET a 1 b 1 old 7"));
    let mut client = server.client();
    client.check("REPLAY BEGIN");
    assert_eq!(send_source(&mut client, "", &data, "PING 4102444800000; PEXPIREAT old 4102444800500"), None);
    client.check("REPLAY SKIP");
    let log = "MULTI; FLUSHALL; SELECT 2; SET dropped 1; EXEC; SET there 1; SELECT 0; PING 4102444801000; \
               SET a 2 NX; LPUSH b x; INCR old; HSET h f v; HPEXPIREAT h 4102444900000 FIELDS 1 f; SET unwanted 1";
    let mut bytes = Vec::new();
    log.split("; ")
        .for_each(|command| russet_resp::encode_command(&mut bytes, &command.split(' ').collect::<Vec<_>>()));
    client.call(&[&b"REPLAY"[..], b"LOG", &bytes]);
    let report = client.run("REPLAY END SHIFT 5 MATCH ? MATCH old MATCH there MATCH dropped");
    assert!(
        report.contains(
            "conflicts 2 listed [[set 0 a it took effect only because of the skipped write] [lpush 0 b WRONGTYPE"
        ),
        "{report}"
    );
    client.check("MGET a b old unwanted => [1 1 1 nil]\nHPEXPIRETIME h FIELDS 1 f => [4102444900005]");
    client.check("SELECT 2\nKEYS * => [there]");
}
