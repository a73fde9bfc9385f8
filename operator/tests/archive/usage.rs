//! Mistakes, passwords, and what the operator relies on.

use std::fs;

use russet_archive::Time;
use serde_json::{Value, json};
use testkit::{REDIS, eventually, free_port};

use crate::rig::{Archive, Server, agent_status};

fn summary(archive: &Archive) -> Value {
    serde_json::from_slice(&fs::read(archive.path("summary")).unwrap()).unwrap()
}

#[test]
fn a_mistake_is_named_and_no_password_is_repeated() {
    let (archive, closed) = (Archive::in_directory(), free_port());
    for (line, words) in [
        ("backup redis://:hunter2@127.0.0.1:port --to ARCHIVE", "invalid port"),
        (&format!("backup redis://:hunter2@127.0.0.1:{closed}"), "--to ARCHIVE"),
        (&format!("archive redis://:hunter2@127.0.0.1:{closed} --to ARCHIVE"), "cannot reach 127.0.0.1"),
        ("restore redis://:hunter2@127.0.0.1 --dry-run", "an archive is s3://bucket/prefix or a directory"),
        ("restore ARCHIVE --time 2026-12-25T10:15:30 --dry-run", "has no time zone"),
        ("restore ARCHIVE", "--to-rdb"),
        ("restore ARCHIVE --dry-run --summary-file summary", "holds no backups"),
    ] {
        assert!(!archive.refuses(line, words).contains("hunter2"), "{line}");
    }
    assert!(summary(&archive)["error"].as_str().unwrap().contains("holds no backups"));
}

#[test]
fn a_restore_never_guesses_between_histories_or_overwrites_a_file() {
    require!(REDIS);
    let (archive, full, empty) = (Archive::in_directory(), Server::start(REDIS, ""), Server::start(REDIS, ""));
    full.run("SET a 1");
    let first = archive.run(&format!("backup {} --to ARCHIVE --summary-file summary", full.url()));
    assert_eq!(summary(&archive), first);
    archive.run(&format!("backup {} --to ARCHIVE", empty.url()));

    archive.refuses("restore ARCHIVE --dry-run", "choose one with --deployment-id");
    archive.refuses("restore ARCHIVE --dry-run --deployment-id other", "has no history 'other'");
    let restore = format!("restore ARCHIVE --to-rdb out --deployment-id {}", first["deploymentId"].as_str().unwrap());
    assert_eq!(archive.run(&restore)["keys"], 1);
    archive.refuses(&restore, "dump.rdb already exists");
}

#[test]
fn the_agent_waits_for_its_server_and_follows_its_password_and_spec() {
    require!(REDIS);
    let (archive, mut server, port) = (Archive::in_directory(), Server::start(REDIS, ""), free_port());
    let reports = |words: &str| agent_status(port)["error"].to_string().contains(words);
    server.kill();
    fs::write(archive.path("password"), "old\r\n").unwrap();
    fs::write(archive.path("spec"), r#"{"shards": 1}"#).unwrap();
    let files = "--password-file password --spec-file spec";
    let url = format!("redis://backup@127.0.0.1:{}", server.port);
    let mut agent = archive.spawn(&format!("agent {url} --to ARCHIVE {files} --status-address 127.0.0.1:{port}"));
    eventually("the agent says that its server is away", || reports("cannot reach"));

    server.restart();
    // The rights that docs/backup-and-restore.md asks for.
    server.run("ACL SETUSER backup on >old +psync +replconf +info +config|get +cluster|nodes +cluster|myshardid");
    eventually("the agent archives", || agent_status(port)["archivedTo"].is_string());
    let before = archive.windows()[0].1;
    server.run("ACL SETUSER backup <old >new;CLIENT KILL USER backup");
    eventually("the agent says that it is locked out", || reports("WRONGPASS"));
    fs::write(archive.path("password"), "new").unwrap();
    fs::write(archive.path("spec"), r#"{"shards": 2}"#).unwrap();
    archive.await_time(Time::now());
    let status = agent_status(port);
    assert_eq!([&status["active"], &status["error"]], [&json!(true), &json!(null)]);
    archive.await_time(Time::now());
    agent.stop();

    let spec = |options: &str| archive.run(&format!("restore ARCHIVE --dry-run {options}"))["spec"].clone();
    assert_eq!((spec(&format!("--time {before}")), spec("")), (json!({"shards": 1}), json!({"shards": 2})));
}
