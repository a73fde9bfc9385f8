//! One stock server as the source.

use std::{thread::sleep, time::Duration};

use russet_archive::Time;
use russet_resp::Frame;
use testkit::{REDIS, Signal, VALKEY, eventually};

use crate::rig::{Archive, Contents, Server, Workload};

/// A time at which the data is surely as it is now. A stock write's time may be up to a second late.
pub fn moment(contents: Contents) -> (Time, Contents) {
    sleep(Duration::from_millis(1050));
    let time = Time::now();
    sleep(Duration::from_millis(2));
    (time, contents)
}

#[test]
fn an_archiver_that_is_stopped_between_two_connections_reads_the_rest() {
    require!(REDIS);
    let (archive, server) = (Archive::in_directory(), Server::start(REDIS, ""));
    let mut archiver = archive.follow(&server, "");
    server.run("CLIENT KILL TYPE replica;SET last 1");
    eventually("it notices", || archive.log().contains("WARN"));
    archiver.stop();
    assert_eq!(archive.restore(""), server.contents());
}

#[test]
fn a_backup_gives_back_every_key() {
    require!(REDIS, VALKEY);
    for (program, options) in [(REDIS, ""), (REDIS, "--repl-diskless-sync no"), (VALKEY, "")] {
        let (archive, server) = (Archive::in_directory(), Server::start(program, options));
        Workload::new(1).write(&server, 2000);
        let expected = server.contents();
        let taken = archive.run(&format!("backup {} --to ARCHIVE --id first", server.url()));
        assert_eq!(taken["keys"], expected.len());
        server.run("FLUSHALL;SET later 1");
        archive.run(&format!("backup {} --to ARCHIVE", server.url()));

        assert_eq!(archive.restore("--backup first"), expected);
        assert_eq!(archive.restore(&format!("--time {}", taken["time"].as_str().unwrap())), expected);
        assert_eq!(archive.restore(""), server.contents());
    }
}

#[test]
fn any_time_is_restored_even_after_a_flush() {
    require!(REDIS, VALKEY);
    for program in [REDIS, VALKEY] {
        let (archive, server, mut workload) = (Archive::in_directory(), Server::start(program, ""), Workload::new(2));
        workload.write(&server, 500);
        let (mut archiver, mut moments) = (archive.follow(&server, ""), Vec::new());
        for round in 0..3 {
            workload.write(&server, 500);
            server.run(&format!("SET long {};PUBLISH news 1", round.to_string().repeat(1 << 20)));
            // The archiver is no replica to wait for.
            assert_eq!(server.run("INCR n;WAIT 1 20"), Frame::Integer(0));
            moments.push(moment(server.contents()));
            if round == 1 {
                archive.run(&format!("backup {} --to ARCHIVE", server.url()));
            }
        }
        server.run("FLUSHALL;SET last 1");
        archiver.stop();
        archive.check(&moments);
        assert_eq!(archive.restore(""), server.contents());
    }
}

#[test]
fn a_restarted_archiver_goes_on_from_the_backlog_or_shows_a_hole() {
    require!(REDIS);
    let server = Server::start(REDIS, "--repl-backlog-size 100kb");
    let (archive, mut workload) = (Archive::in_directory(), Workload::new(3));
    let mut moments = Vec::new();
    for (missed, snapshots) in [(0, 1), (100, 1), (20_000, 2)] {
        workload.write(&server, missed + 1);
        let (unwatched, _) = moment(Contents::new());
        let mut archiver = archive.follow(&server, "");
        workload.write(&server, 100);
        moments.push(moment(server.contents()));
        archive.await_time(Time::now());
        archiver.kill();
        assert_eq!(server.info("sync_full"), snapshots.to_string());
        archive.refuses(&format!("restore ARCHIVE --time {unwatched} --dry-run"), "nearest restorable times");
    }
    archive.check(&moments);
}

#[test]
fn writes_made_while_the_archiver_stalled_are_kept_but_not_misdated() {
    require!(REDIS);
    let (archive, server) = (Archive::in_directory(), Server::start(REDIS, ""));
    let archiver = archive.follow(&server, "");
    archiver.signal(Signal::STOP);
    server.run("SET a 1");
    let (unwatched, _) = moment(Contents::new());
    sleep(Duration::from_millis(500));
    archiver.signal(Signal::CONT);
    archive.await_time(Time::now());
    archive.refuses(&format!("restore ARCHIVE --time {unwatched} --dry-run"), "hole");
    assert_eq!(archive.restore(""), server.contents());
}

#[test]
fn a_failover_forks_the_history_with_no_new_snapshot() {
    require!(REDIS);
    let (archive, old, mut workload) = (Archive::in_directory(), Server::start(REDIS, ""), Workload::new(4));
    let new = Server::start(REDIS, &format!("--replicaof 127.0.0.1 {}", old.port));
    eventually("the replica syncs", || new.info("master_link_status") == "up");
    let agent = |server: &Server| archive.spawn(&format!("agent {} --to ARCHIVE --deployment-id shop", server.url()));
    let mut agents = [agent(&old), agent(&new)];
    archive.await_time(Time::now());
    workload.write(&old, 300);
    let mut moments = vec![moment(old.contents())];

    // The old primary is cut off, but still takes writes and reaches the archive.
    new.run("REPLICAOF NO ONE");
    eventually("the second agent takes over", || archive.log().matches("archiving shard").count() == 2);
    for _ in 0..2 {
        workload.write(&new, 300);
        workload.write(&old, 300);
        moments.push(moment(new.contents()));
    }
    agents.iter_mut().rev().for_each(|agent| agent.stop());
    archive.check(&moments);
    assert_eq!(archive.restore(""), new.contents());
    assert_eq!(new.info("sync_full"), "0");
}

#[test]
fn a_restore_fills_an_empty_server_of_either_make_and_no_other() {
    require!(REDIS, VALKEY);
    let (archive, source) = (Archive::in_directory(), Server::start(REDIS, "--databases 40"));
    Workload::new(5).write(&source, 2000);
    source.run("SELECT 39;SET far 1;SELECT 0;HSET fields a 1 b 2;HPEXPIRE fields 900000 FIELDS 1 a");
    archive.run(&format!("backup {} --to ARCHIVE", source.url()));
    for program in [REDIS, VALKEY] {
        let target = Server::start(program, "--databases 40");
        archive.run(&format!("restore ARCHIVE --into {}", target.url()));
        assert_eq!(target.contents(), source.contents());
        let expiries = "HPEXPIRETIME fields FIELDS 2 a b";
        assert_eq!(target.run(expiries), source.run(expiries));
        archive.refuses(&format!("restore ARCHIVE --into {}", target.url()), "restore into an empty server");
    }
    let small = Server::start(REDIS, "");
    archive.refuses(&format!("restore ARCHIVE --into {}", small.url()), "refused database 39");
}
