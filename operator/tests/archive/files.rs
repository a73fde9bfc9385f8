//! Plain RDB and AOF files, in and out.

use std::fs;

use testkit::{REDIS, VALKEY, eventually};

use crate::{
    managed::restore_into_cluster,
    rig::{Archive, RUSSET, Server, Workload},
};

#[test]
fn exports_load_in_stock_servers_or_say_why_not() {
    require!(REDIS, VALKEY);
    let (archive, server) = (Archive::in_directory(), Server::start(RUSSET, ""));
    Workload::new(19).write(&server, 500);
    server.run("HSET timed a 1;HEXPIRE timed 1000 FIELDS 1 a");
    archive.run(&format!("backup {} --to ARCHIVE", server.url()));
    for (program, options) in [(REDIS, ""), (VALKEY, "--for-valkey")] {
        archive.run(&format!("restore ARCHIVE --to-aof {program} {options}"));
        let loaded = Server::start(program, &format!("--appendonly yes --dir {}", archive.path(program).display()));
        assert_eq!(loaded.contents(), server.contents());
    }
    server.run("BF.ADD filter a");
    archive.run(&format!("backup {} --to ARCHIVE", server.url()));
    assert!(archive.run("restore ARCHIVE --to-rdb out")["warnings"][0].as_str().unwrap().contains("1 Bloom filter,"));
}

#[test]
fn a_users_own_rdb_or_aof_is_restored() {
    require!(REDIS);
    for preamble in ["yes", "no"] {
        let (mut archive, own) = (Archive::in_directory(), tempfile::tempdir().unwrap());
        let options = format!("--appendonly yes --aof-use-rdb-preamble {preamble} --dir {}", own.path().display());
        let server = Server::start(REDIS, &options);
        server.run("MSET a 1 b 2 c 3;SADD left x;BGREWRITEAOF");
        eventually("the rewrite ends", || server.info("aof_rewrite_in_progress") == "0");
        server.run("SAVE");
        let saved = server.contents();
        server.run("RENAME a moved;SUNIONSTORE both left right;PING");
        let parts = ["2.base.rdb", "2.base.aof", "2.incr.aof"]
            .map(|part| fs::read(own.path().join(format!("appendonlydir/appendonly.aof.{part}"))));
        fs::write(own.path().join("single.aof"), parts.into_iter().flatten().flatten().collect::<Vec<_>>()).unwrap();
        for (name, expected) in [("dump.rdb", saved), ("", server.contents()), ("single.aof", server.contents())] {
            archive.location = own.path().join(name).display().to_string();
            assert_eq!(restore_into_cluster(&archive, "", 2), expected, "{name}");
        }
        archive.refuses("restore ARCHIVE --time now --dry-run", "is no archive");
        fs::write(&archive.location, "*3\r\n$3\r\nSET\r\nnonsense\r\n").unwrap();
        archive.refuses("restore ARCHIVE --to-rdb out", "single.aof");
    }
}

#[test]
fn inspect_lists_the_biggest_keys_and_prefixes() {
    let (archive, server) = (Archive::in_directory(), Server::start(RUSSET, ""));
    server.run("SETRANGE page:home 9000 x;SETRANGE user:1:bio 500 x;SET user:2:bio x EX 100;RPUSH queue a b c");
    archive.run(&format!("backup {} --to ARCHIVE", server.url()));
    archive.run("restore ARCHIVE --to-rdb out");
    for source in ["ARCHIVE", "out/dump.rdb"] {
        let found = archive.run(&format!("inspect {source} --top 2"));
        let names = |list: &str, field: &str| {
            found[list].as_array().unwrap().iter().map(|it| it[field].clone()).collect::<Vec<_>>()
        };
        assert_eq!(
            [names("keys", "key"), names("prefixes", "prefix")],
            [["page:home", "user:1:bio"], ["page:", "user:"]]
        );
        assert_eq!(
            [&found["total"]["keys"], &found["prefixes"][1]["expiring"], &found["types"]["list"]["keys"]],
            [4, 1, 1]
        );
        assert!((9001..9030).contains(&found["keys"][0]["bytes"].as_u64().unwrap()));
    }
}
