//! Scheduled snapshots, retention and verification.

use std::fs;

use russet_archive::Time;
use serde_json::json;
use testkit::{REDIS, eventually, free_port};

use crate::rig::{Archive, RUSSET, Server, Workload, agent_status};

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
