//! Plain files in and out, and what keeps an archive trustworthy: encryption, schedules and verification.

use std::fs;

use russet_archive::Time;
use serde_json::json;

use crate::{
    managed::restore_into_cluster,
    rig::{Archive, REDIS, RUSSET, Server, VALKEY, Workload, eventually, free_port, require},
    scenarios::agent_status,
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
    assert!(archive.run("restore ARCHIVE --to-rdb out")["warnings"][0].as_str().unwrap().contains("1 Bloom filters"));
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
        fs::write(&archive.location, "*3\r\n$3\r\nSET\r\nnonsense").unwrap();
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

#[test]
fn an_encrypted_archive_from_a_tls_server_opens_only_with_its_keys() {
    require!(REDIS);
    let (mut archive, port) = (Archive::in_directory(), free_port());
    let identity = rcgen::generate_simple_self_signed(["127.0.0.1".into()]).unwrap();
    let [certificate, key, keys] = ["tls.crt", "tls.key", "keys"].map(|name| archive.path(name).display().to_string());
    fs::write(&certificate, identity.cert.pem()).and(fs::write(&key, identity.signing_key.serialize_pem())).unwrap();
    let tls = format!("--tls-port {port} --tls-cert-file {certificate} --tls-key-file {key} --tls-auth-clients no");
    let (server, url) = (Server::start(RUSSET, &tls), format!("rediss://127.0.0.1:{port}?ssl_ca_certs={certificate}"));
    let (old, new) = ("o".repeat(32), "n".repeat(32));
    fs::write(&keys, &old).unwrap();
    archive.key_file = Some(keys.clone().into());

    server.run("SET first 1");
    let mut archiver = archive.spawn(&format!("archive {url} --to ARCHIVE"));
    archive.await_time(Time::now());
    fs::write(&keys, format!("{new}\n{old}\n")).unwrap();
    Workload::new(20).write(&server, 500);
    archiver.stop();
    let expected = server.contents();
    archive.run(&format!("restore ARCHIVE --into {url} --overwrite"));
    assert_eq!(server.contents(), expected);
    fs::write(&keys, &new).unwrap();
    archive.refuses("restore ARCHIVE --dry-run", "no key here opens it");
    archive.key_file = None;
    archive.refuses("restore ARCHIVE --dry-run", "RUSSET_ENCRYPTION_KEY_FILE");
}

#[test]
fn the_agent_keeps_the_manifests_schedules_and_retention_using_a_replica() {
    require!(REDIS);
    let (archive, primary, port) = (Archive::in_directory(), Server::start(RUSSET, ""), free_port());
    let replica = Server::start(RUSSET, &format!("--replicaof 127.0.0.1 {}", primary.port));
    eventually("the replica syncs", || replica.info("master_link_status") == "up");
    fs::write(archive.path("spec"), "{}").unwrap();
    let options = format!("--spec-file spec --verify-here --status-address 127.0.0.1:{port}");
    let mut agent = archive.spawn(&format!("agent {} --to ARCHIVE {options}", primary.url()));
    eventually("it gives the window", || agent_status(port)["restorableFrom"].is_string());
    let (first, mut workload) = (agent_status(port)["restorableFrom"].clone(), Workload::new(21));

    let backup = json!({"destination": "s3://b", "schedule": "* * * * * *", "keepBackups": 4, "verifySchedule": "*/2 * * * * *"});
    fs::write(archive.path("spec"), json!({"spec": {"backup": backup}}).to_string()).unwrap();
    eventually("the window moves on, and is verified", || {
        workload.write(&primary, 20);
        let status = agent_status(port);
        status["restorableFrom"].as_str() > first.as_str()
            && status["verification"].is_object()
            && status["verification"]["error"].is_null()
    });
    agent.stop();
    assert!(archive.log().contains(&format!("snapshot of shard 0 from 127.0.0.1:{}", replica.port)));
    assert_eq!((primary.info("sync_full"), archive.restore("")), ("2".into(), primary.contents()));
    archive.run("backup prune ARCHIVE --keep-backups 2");
    // One more stays if it was taken within the segment that the older of the two needs.
    let kept = archive.run("backup list ARCHIVE")["histories"][0]["backups"].as_array().unwrap().len();
    assert!((2..=3).contains(&kept), "{kept}");
    archive.run("backup verify ARCHIVE --all");
}

#[test]
fn verify_finds_a_log_that_does_not_lead_to_the_next_snapshot() {
    require!(REDIS);
    let (archive, server) = (Archive::in_directory(), Server::start(REDIS, "--enable-debug-command yes"));
    let _archiver = archive.follow(&server, "");
    let back_up = || {
        archive.run(&format!("backup {} --to ARCHIVE", server.url()));
        archive.await_time(Time::now());
    };
    Workload::new(22).write(&server, 1000);
    back_up();
    let report = archive.run("backup verify ARCHIVE");
    assert_eq!([&report["keys"], &report["comparedShards"]], [server.contents().len(), 1]);
    // These keys reach no log.
    server.run("DEBUG POPULATE 3;SET logged 1");
    back_up();
    archive.refuses("backup verify ARCHIVE", "give other data than the snapshot");
}
