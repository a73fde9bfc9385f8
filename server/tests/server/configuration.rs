//! Changing settings and users, and what the next start makes of that.

use crate::RUSSET;
use russet_resp::encode_command;
use std::fs;
use testkit::Server;

fn with_files(options: &str, files: &[(&str, &str)]) -> Server {
    let server = Server::new(RUSSET, options);
    files.iter().for_each(|(name, content)| fs::write(server.path(name), content).unwrap());
    server
}

#[test]
fn a_managed_node_refuses_what_it_would_forget_and_names_the_field() {
    let options =
        "node.conf --deployment-id one --shard-name 0 --node-name n --system-password-file system --aclfile users";
    let mut server =
        with_files(options, &[("node.conf", "timeout 77\n"), ("system", "s"), ("users", "user ann")]).started();
    let changes = [
        ("ACL SETUSER bob on", "spec.auth.usersSecret"),
        ("ACL DELUSER ann", "spec.auth.usersSecret"),
        ("ACL SAVE", "spec.auth.usersSecret"),
        ("CONFIG SET notify-keyspace-events Ex", "spec.config.notify-keyspace-events"),
        ("CONFIG SET timeout 77 maxmemory 1gb", "spec.memory.max"),
        ("CONFIG SET requirepass x", "spec.auth"),
        ("CONFIG REWRITE", "spec.config"),
    ];
    for (change, field) in changes {
        let reply = server.run(change);
        assert!(
            reply.starts_with("!ERR") && reply.contains(&format!("Use {field} in its resource")),
            "{change}: {reply}"
        );
    }
    server
        .client()
        .check("ACL USERS => [ann default]\nCONFIG SET timeout 77 => OK\nCONFIG GET maxmemory => [maxmemory 0]");
    server
        .client()
        .check("AUTH russet-system s\nCONFIG SET maxmemory 1gb => OK\nCONFIG REWRITE => !ERR The operator...");
    server.kill();
    server.start();
    assert_eq!(fs::read_to_string(server.path("node.conf")).unwrap(), "timeout 77\n");
}

#[test]
fn a_rewrite_leaves_included_files_their_part_and_the_next_start_works() {
    let included = "user ann on >a +@all\ntimeout 5\nmaxclients 50\nhz 20\nsave 10 1\n";
    let files = [("main.conf", "hz 30\ninclude shared\nuser bob on >b\ndir data\n"), ("shared", included)];
    let mut server = with_files("main.conf ", &files);
    fs::create_dir(server.path("data")).unwrap();
    server.start();
    server.client().check("CONFIG SET timeout 0 hz 40 save '500 5'\nACL SETUSER cy on\nCONFIG REWRITE");
    let rewritten = fs::read_to_string(server.path("main.conf")).unwrap();
    server.client().check("CONFIG REWRITE");
    assert_eq!(fs::read_to_string(server.path("main.conf")).unwrap().lines().count(), rewritten.lines().count());
    assert!(rewritten.contains("save \"\"\nsave 500 5\n") && !rewritten.contains("maxclients"), "{rewritten}");
    for _ in 0..2 {
        server.kill();
        server.start();
        server.client().check(
            "CONFIG GET timeout => [timeout 0]
            CONFIG GET hz => [hz 40]
            CONFIG GET maxclients => [maxclients 50]
            ACL USERS => [ann bob cy default]
            CONFIG REWRITE
            ACL DELUSER ann
            CONFIG REWRITE => !ERR Rewriting config file: the user 'ann' has changed, and an included file...",
        );
    }
}

#[test]
fn a_sentinel_refuses_an_included_line_that_its_next_start_would_find_twice() {
    let files = [("main.conf", "include shared\n"), ("shared", "sentinel monitor a 127.0.0.1 1 1\n")];
    let fault = with_files("main.conf --sentinel", &files).try_start().unwrap_err();
    assert!(fault.contains("must be in the Sentinel's own file"), "{fault}");
}

#[test]
fn user_data_can_be_kept_from_the_log() {
    let key_twice = b"REDIS0009\x00\x06secret\x01v\x00\x06secret\x01v\xff\0\0\0\0\0\0\0\0";
    let mut failing_write = Vec::new();
    encode_command(&mut failing_write, &["XADD", "s", "1", "a", "b"]);
    encode_command(&mut failing_write, &["XGROUP", "CREATECONSUMER", "s", "secret", "c"]);
    for (name, content) in [("dump.rdb", &key_twice[..]), ("appendonly.aof", &failing_write)] {
        for hides in ["no", "yes"] {
            let mut server = Server::new(RUSSET, &format!("--hide-user-data-from-log {hides}"));
            fs::write(server.path(name), content).unwrap();
            let log = server.try_start().unwrap_err();
            assert_eq!(log.contains("secret"), hides == "no", "{log}");
        }
    }
}
