//! What keeps an old archive as quick as a young one. `RUSSET_DAYS` sets the length of the generated log.

use std::{
    fs,
    path::{Path, PathBuf},
    process::Command,
    thread::sleep,
    time::{Duration, Instant, SystemTime},
};

use russet_archive::Time;
use testkit::{MINIO, REDIS, eventually, free_port, number_from_env};

use crate::rig::{Archive, Clock, Fault, RUSSET, Server, Store, Workload, agent_status, files_under};

/// The peak of a command's resident memory, in MiB, and what it prints.
fn measure(command: &mut Command) -> (u64, String) {
    let mut child = command.stdout(std::process::Stdio::piped()).spawn().unwrap();
    let mut peak = 0;
    while child.try_wait().unwrap().is_none() {
        let status = fs::read_to_string(format!("/proc/{}/status", child.id())).unwrap_or_default();
        let line = status.lines().find_map(|line| line.strip_prefix("VmHWM:"));
        peak = line.map_or(peak, |line| line.trim().trim_end_matches(" kB").parse::<u64>().unwrap() / 1024);
        sleep(Duration::from_millis(5));
    }
    let output = child.wait_with_output().unwrap();
    assert!(output.status.success() && peak > 0);
    (peak, String::from_utf8(output.stdout).unwrap())
}

#[test]
#[cfg(target_os = "linux")]
fn a_log_of_one_second_segments_is_planned_in_little_memory() {
    let (archive, clock, seconds) = (Archive::in_directory(), Clock::new(), number_from_env("RUSSET_DAYS", 2) * 86_400);
    clock.set(-(seconds as i64));
    let server = Server::start_with_clock(&clock, "");
    let mut backup = archive.command(&format!("backup {} --to ARCHIVE --deployment-id shop", server.url()));
    assert!(clock.give_to(&mut backup).output().unwrap().status.success());
    let (young, _) = measure(&mut archive.command("backup verify ARCHIVE"));

    let (start, id) = (archive.windows()[0].0.0, server.info("master_replid"));
    let folder = archive.path("archive/v1/shop/shards/0/log");
    fs::create_dir(&folder).unwrap();
    // Links spare the file system an inode for each. A file takes only so many.
    let mut original = archive.path("empty");
    for second in 0..seconds {
        let (first, last, offset) = (start + second * 1000 + 1, start + second * 1000 + 1000, second * 100);
        let name = folder.join(format!("{last}-{first}-{id}-{offset}-{}.log.zst", offset + 100));
        if second % 10_000 == 0 {
            fs::write(&name, "").unwrap();
            original = name;
        } else {
            fs::hard_link(&original, name).unwrap();
        }
    }
    let (middle, end) = (Time(start + seconds * 500), Time(start + seconds * 1000));
    for (line, words) in [
        ("restore ARCHIVE --dry-run".into(), format!("then {seconds} log segments up to {end}")),
        (format!("restore ARCHIVE --dry-run --time {middle}"), format!("then {} log segments", seconds / 2)),
        ("backup list ARCHIVE".into(), format!("restorable from {}", Time(start))),
    ] {
        let (peak, output) = measure(&mut archive.command(&line));
        eprintln!("{line}: {peak} MiB with {seconds} segments; a new archive's restore takes {young} MiB");
        assert!(output.contains(&words), "{output}");
        // Most of it is the pages of the program, which an unoptimised build has many more of.
        assert!(peak <= if cfg!(debug_assertions) { young + 16 } else { 64 }, "{line}: {peak} MiB");
    }
}

fn segments(archive: &Archive) -> Vec<PathBuf> {
    let entries = fs::read_dir(archive.path("archive/v1/shop/shards/0/log")).into_iter().flatten();
    entries.map(|entry| entry.unwrap().path()).filter(|path| path.extension().is_some_and(|it| it == "zst")).collect()
}

#[test]
fn an_archiver_compacts_the_log_that_it_finds_and_every_moment_stays() {
    require!(REDIS);
    let (archive, clock) = (Archive::in_directory(), Clock::new());
    // Noon, two days ago, so that no day ends during the test.
    let behind = (Time::now().0 / 1000 % 86_400 + 36 * 3600) as i64;
    clock.set(-behind);
    let server = Server::start_with_clock(&clock, "");
    let line = format!("archive {} --to ARCHIVE --deployment-id shop", server.url());
    let mut archiver = archive.spawn_command(clock.give_to(&mut archive.command(&line)));
    eventually("the log is stored", || !segments(&archive).is_empty());
    let mut moments = Vec::new();
    while segments(&archive).len() < 14 {
        server.run(&format!("RPUSH list {0};SET key{0} 1", moments.len()));
        sleep(Duration::from_millis(2));
        moments.push((Time::now().minus(Duration::from_secs(behind as u64)), server.contents()));
        sleep(Duration::from_millis(700));
    }
    archiver.stop();
    let parts = segments(&archive);

    clock.set(0);
    archiver = archive.spawn(&line);
    eventually("the parts are merged", || segments(&archive).iter().any(|path| holds_several(path, &parts)));
    archiver.kill();
    archive.check(&moments[2..4]);
    for path in segments(&archive) {
        let file = fs::File::options().write(true).open(path).unwrap();
        file.set_modified(SystemTime::now() - Duration::from_secs(2 * 3600)).unwrap();
    }
    let _archiver = archive.spawn(&line);
    eventually("the parts are removed", || parts.iter().filter(|path| !path.exists()).count() >= 2);
    archive.check(&moments.into_iter().step_by(3).collect::<Vec<_>>());
}

/// Whether a segment begins as one of the others does, and ends as another.
fn holds_several(segment: &Path, others: &[PathBuf]) -> bool {
    let field =
        |path: &Path, index| path.file_name().unwrap().to_str().unwrap().split('-').nth(index).map(String::from);
    let shares = |index| others.iter().any(|other| field(other, index) == field(segment, index));
    !others.iter().any(|other| other == segment) && shares(0) && shares(3)
}

#[test]
fn a_log_that_has_outgrown_its_snapshot_gets_another_with_no_schedule() {
    let (archive, server) = (Archive::in_directory(), Server::start(RUSSET, "--repl-backlog-size 300mb"));
    let _archiver = archive.follow(&server, "--deployment-id shop");
    let snapshots = || fs::read_dir(archive.path("archive/v1/shop/manifests")).unwrap().count();
    let command = vec![vec!["SET".to_string(), "large".into(), "x".repeat(1 << 20)]];
    let write = |mebibytes| (0..mebibytes).for_each(|_| _ = server.send(&command).unwrap());
    write(240);
    archive.await_time(Time::now());
    assert_eq!(snapshots(), 1);
    write(20);
    eventually("a snapshot is taken", || snapshots() == 2);
    archive.await_time(Time::now());
    assert_eq!(archive.windows().len(), 1);
    assert_eq!(archive.run("backup verify ARCHIVE")["comparedShards"], 1);
}

#[test]
fn a_longer_interval_makes_fewer_segments() {
    let (archive, server) = (Archive::in_directory(), Server::start(RUSSET, ""));
    let _archiver = archive.follow(&server, "--deployment-id shop --interval 4s");
    let (mut workload, before, began) = (Workload::new(5), segments(&archive).len(), Instant::now());
    eventually("three more are stored", || {
        workload.write(&server, 5);
        segments(&archive).len() >= before + 3
    });
    assert!(began.elapsed() >= Duration::from_secs(7));
    archive.refuses(&format!("archive {} --to ARCHIVE --interval 5m", server.url()), "from 1s to 1m");
}

#[test]
fn where_it_may_not_delete_or_objects_are_locked_nothing_is_merged_and_the_agent_is_healthy() {
    require!(MINIO);
    let (made, clock) = (Archive::in_directory(), Clock::new());
    clock.set(-3 * 3600);
    let server = Server::start_with_clock(&clock, "");
    let line = format!("archive {} --to ARCHIVE --deployment-id shop", server.url());
    let mut archiver = made.spawn_command(clock.give_to(&mut made.command(&line)));
    eventually("there is log to merge", || {
        server.run("INCR n");
        segments(&made).len() >= 12
    });
    archiver.stop();
    drop(server);

    let store = Store::start(MINIO).unwrap();
    let (denied, relay) = store.relayed_archive("denied", u64::MAX);
    relay.set(Fault::Deny("DELETE"));
    for (archive, obstacle) in [(denied, "it may not delete"), (store.locked_archive(), "the bucket locks")] {
        store.upload(&made.path("archive"), &archive);
        let old_log = || archive.run(&format!("restore ARCHIVE --dry-run --time {}", made.windows()[0].1));
        let (before, server, port) = (old_log(), Server::start(RUSSET, ""), free_port());
        let options = format!("--deployment-id shop --status-address 127.0.0.1:{port}");
        let _agent = archive.spawn(&format!("agent {} --to ARCHIVE {options}", server.url()));
        eventually("it says why", || archive.log().contains(&format!("the log is not compacted, as {obstacle}")));
        eventually("it is healthy", || {
            let status = agent_status(port);
            status["restorableFrom"].is_string() && status["error"].is_null() && status["upkeepError"].is_null()
        });
        assert_eq!(old_log(), before);
    }
    assert_eq!(store.delete_markers(), 0);
}

#[test]
fn an_archive_is_verified_once_a_week_unless_that_is_turned_off() {
    let clock = Clock::new();
    let server = Server::start_with_clock(&clock, "--repl-timeout 1000000");
    let archives = [Archive::in_directory(), Archive::in_directory()];
    let start = |archive: &Archive, flag| {
        let line = format!("archive {} --to ARCHIVE --deployment-id shop {flag}", server.url());
        archive.spawn_command(clock.give_to(&mut archive.command(&line)))
    };
    let _archivers = [start(&archives[0], ""), start(&archives[1], "--no-verify")];
    eventually("the log is stored", || archives.iter().all(|archive| !segments(archive).is_empty()));
    clock.skip(7 * 86_400);
    eventually("it is verified", || archives[0].log().contains("passed its verification"));
    let stored = segments(&archives[1]).len();
    eventually("the other goes on", || {
        server.run("INCR n");
        segments(&archives[1]).len() >= stored + 2
    });
    assert!(!archives[1].log().contains("verification"));
}

#[test]
fn the_list_gives_the_stored_bytes_the_requests_and_the_time_to_restore() {
    require!(MINIO);
    let store = Store::start(MINIO).unwrap();
    let (archive, server) = (Archive::in_directory(), Server::start(RUSSET, ""));
    let mut archiver = archive.follow(&server, "--deployment-id shop");
    eventually("a few seconds have writes", || {
        server.run("INCR n");
        segments(&archive).len() >= 6
    });
    archiver.stop();
    let size: u64 = files_under(&archive.path("archive")).iter().map(|path| path.metadata().unwrap().len()).sum();
    let copy = store.archive("copy");
    store.upload(&archive.path("archive"), &copy);
    for archive in [archive, copy] {
        let usage = archive.run("backup list ARCHIVE")["histories"][0]["usage"].take();
        assert_eq!([&usage["storedBytes"], &usage["restoreSeconds"]], [size, 2]);
        assert!((1_000_000..9_000_000).contains(&usage["requestsPerMonth"].as_u64().unwrap()), "{usage}");
    }
}
