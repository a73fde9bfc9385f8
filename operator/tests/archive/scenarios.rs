//! Failures from the field, each run on every store. `RUSSET_REAL_TIME=1` gives their waits the full length.

use std::{
    fs,
    thread::{self, sleep},
    time::Duration,
};

use russet_archive::Time;
use testkit::{Process, REDIS, S3_KEY, S3_SECRET, eventually, free_port, http_get, number_from_env};

use crate::{
    managed::{bootstrap, fenced, moment},
    rig::{Archive, Fault, RUSSET, Server, Store, Workload, agent_status},
};

fn length(real_seconds: u64, short_seconds: u64) -> Duration {
    Duration::from_secs(if number_from_env("RUSSET_REAL_TIME", 0) == 1 { real_seconds } else { short_seconds })
}

fn agent(archive: &Archive, server: &Server) -> Process {
    archive.spawn(&format!("agent {} --to ARCHIVE --deployment-id shop", server.url()))
}

fn primary_and_replica() -> [Server; 2] {
    let primary = Server::start(RUSSET, "");
    let replica = Server::start(RUSSET, &format!("--replicaof 127.0.0.1 {}", primary.port));
    eventually("the replica syncs", || replica.info("master_link_status") == "up");
    [primary, replica]
}

pub fn a_key_that_was_made_persistent_outlives_its_old_expiry(store: &Store) {
    for (program, prefix) in [(RUSSET, "expiry"), (REDIS, "stock-expiry")] {
        let (archive, server) = (store.archive(prefix), Server::start(program, ""));
        let mut archiver = archive.follow(&server, "");
        let deadline = Time::now().0 + 4000;
        server.run(&format!("SET kept 1 PXAT {deadline};SET gone 1 PXAT {deadline};INCR kept;PERSIST kept"));
        archiver.stop();
        eventually("the keys' time is over", || Time::now().0 > deadline);
        assert_eq!(archive.restore(""), server.contents());
        let report = archive.run("restore ARCHIVE --to-rdb out");
        assert_eq!((report["keys"].as_u64(), report["expired"].as_u64()), (Some(2), Some(1)));
    }
}

pub fn idle_times_are_restorable_and_others_are_refused_with_the_range(store: &Store) {
    let (archive, server) = (store.archive("idle"), Server::start(RUSSET, ""));
    server.run("SET a 1");
    let (_archiver, idle) = (archive.follow(&server, ""), length(600, 2));
    let middle = Time::now().plus(idle / 2);
    sleep(idle);
    // The restore has to wait for the second.
    archive.check(&[middle, Time::now().plus(Duration::from_secs(2))].map(|time| (time, server.contents())));
    let first = archive.windows()[0].0;
    for time in [Time(first.0 - 1), Time::now().plus(Duration::from_secs(3600))] {
        archive.refuses(&format!("restore ARCHIVE --time {time} --to-rdb out"), &format!("times are from {first} to"));
    }
    assert!(!archive.path("out").exists());
}

pub fn a_history_goes_on_with_its_volume_and_a_new_one_is_never_taken_for_the_latest(store: &Store) {
    let (archive, mut nodes) = (store.archive("again"), [fenced("first", 0, "")]);
    bootstrap(&nodes[0], "");
    for round in 0..2 {
        let mut archiver = archive.follow(&nodes[0], "");
        nodes[0].run(&format!("SET round{round} 1"));
        archiver.stop();
        nodes[0].stop();
        nodes[0].restart();
        eventually("the node serves", || nodes[0].info("node_state") == "serving");
    }
    assert_eq!((archive.windows().len(), archive.restore("")), (1, nodes[0].contents()));

    let empty = fenced("second", 0, "");
    bootstrap(&empty, "");
    archive.run(&format!("backup {} --to ARCHIVE", empty.url()));
    archive.refuses("restore ARCHIVE --to-rdb out", "choose one with --deployment-id");
    assert_eq!(archive.restore("--deployment-id first"), nodes[0].contents());
}

pub fn a_promoted_replica_fills_in_what_stalled_uploads_lost(store: &Store) {
    let ((stalling, relay), archive) = (store.relayed_archive("stalled", u64::MAX), store.archive("stalled"));
    let (mut nodes, mut workload, mut moments) = (primary_and_replica(), Workload::new(14), Vec::new());
    let mut agents = [agent(&stalling, &nodes[0]), agent(&archive, &nodes[1])];
    archive.await_time(Time::now());
    relay.set(Fault::Stall);
    for _ in 0..2 {
        workload.write(&nodes[0], 200);
        moments.push(moment(&nodes[..1]));
        sleep(length(20, 2) / 2);
    }
    eventually("the replica has it all", || nodes[1].contents() == moments[1].1);
    agents[0].kill();
    nodes[0].kill();
    nodes[1].run("REPLICAOF NO ONE");
    workload.write(&nodes[1], 200);
    moments.push(moment(&nodes[1..]));
    archive.await_time(Time::now());
    archive.check(&moments);
    assert_eq!((archive.windows().len(), nodes[1].info("sync_full")), (1, "0".into()));
    relay.set(Fault::None);
}

pub fn a_cut_off_primary_is_never_chosen_after_the_promotion(store: &Store) {
    let (archive, nodes, mut workload) = (store.archive("cut-off"), primary_and_replica(), Workload::new(15));
    let mut agents = nodes.each_ref().map(|node| agent(&archive, node));
    archive.await_time(Time::now());
    workload.write(&nodes[0], 200);
    let mut moments = vec![moment(&nodes[..1])];
    eventually("the replica has it all", || nodes[1].contents() == moments[0].1);
    nodes[1].run("REPLICAOF NO ONE;SET promoted 1");
    for _ in 0..2 {
        nodes.iter().for_each(|node| workload.write(node, 200));
        moments.push(moment(&nodes[1..]));
    }
    nodes[0].run("SET doomed 1");
    eventually("the second agent takes over", || archive.log().matches("archiving shard").count() == 2);
    agents.iter_mut().rev().for_each(Process::stop);
    archive.check(&moments[..2]);
    assert_eq!(archive.restore(""), nodes[1].contents());
    assert_eq!(archive.writes("--key doomed")[0]["abandoned"], true);
}

pub fn pruning_that_is_killed_leaves_every_retained_moment(store: &Store) {
    let (archive, neighbour) = (store.archive("shop"), store.archive("shop2/"));
    let (nodes, mut workload, mut moments) = ([Server::start(RUSSET, "")], Workload::new(16), Vec::new());
    let backup = format!("backup {} --to ARCHIVE", nodes[0].url());
    (0..2).for_each(|_| _ = neighbour.run(&backup));
    let mut archiver = archive.follow(&nodes[0], "");
    for round in 0..6 {
        workload.write(&nodes[0], 100);
        moments.push(moment(&nodes));
        archive.await_time(Time::now());
        // The last snapshot is older than the whole window.
        if round < 3 {
            archive.run(&format!("{backup} --id round{round}"));
        }
    }
    archiver.stop();
    let prune = || format!("backup prune ARCHIVE --retention {}ms", Time::now().0 - moments[3].0.0 - 2);
    let (before, mut random) = (store.objects("shop/").len(), fastrand::Rng::with_seed(1));
    thread::scope(|scope| {
        let restoring = scope.spawn(|| archive.check(&moments[4..]));
        while !restoring.is_finished() {
            let _killed = Process::start(archive.command(&prune()).stdout(std::process::Stdio::null()));
            sleep(Duration::from_millis(random.u64(..600)));
        }
    });
    archive.run(&prune());
    archive.check(&moments[4..]);
    assert_eq!(archive.restore("--backup round2"), moments[2].1);
    archive.refuses(&format!("restore ARCHIVE --time {} --dry-run", moments[0].0), "nearest restorable times");
    assert!(store.objects("shop/").len() <= before - 5);
    assert_eq!(store.objects("shop2/").len(), 4);
}

pub fn every_page_of_a_listing_is_read(store: &Store) {
    let (archive, server) = (store.archive("pages"), Server::start(REDIS, ""));
    archive.run(&format!("backup {} --to ARCHIVE --deployment-id shop", server.url()));
    let (start, id) = (archive.windows()[0].0, server.info("master_replid"));
    for n in 0..2500 {
        let (time, offset) = (start.0 + 1 + n, n * 10);
        store.put(&format!("pages/v1/shop/shards/0/log/{time}-{time}-{id}-{offset}-{}.log.zst", offset + 10), b"");
    }
    assert_eq!(archive.windows(), [(start, Time(start.0 + 2499))]);
}

pub fn uploads_resume_after_keys_expire_and_the_lag_shows(store: &Store) {
    let ((archive, relay), nodes, port) =
        (store.relayed_archive("keys", u64::MAX), [Server::start(RUSSET, "")], free_port());
    let mut agent =
        archive.command(&format!("agent {} --to ARCHIVE --status-address 127.0.0.1:{port}", nodes[0].url()));
    let _agent = archive.spawn_command(agent.env("RUSSET_S3_KEYS", archive.scratch.path()));
    let reports = |words: &str| agent_status(port)["error"].to_string().contains(words);
    eventually("the missing file is named", || reports("/AWS_ACCESS_KEY_ID"));
    fs::write(archive.path("AWS_SECRET_ACCESS_KEY"), "revoked").unwrap();
    fs::write(archive.path("AWS_ACCESS_KEY_ID"), S3_KEY).unwrap();
    eventually("the store refuses the keys", || reports("SignatureDoesNotMatch"));
    fs::write(archive.path("AWS_SECRET_ACCESS_KEY"), format!("{S3_SECRET}\n")).unwrap();
    eventually("it gives the window", || agent_status(port)["restorableFrom"].is_string());

    relay.set(Fault::Refuse(400, "ExpiredToken"));
    Workload::new(17).write(&nodes[0], 200);
    let (expected, outage) = (moment(&nodes), length(60, 2));
    sleep(outage);
    eventually("the refusal is reported", || reports("ExpiredToken"));
    let metrics = http_get(port, "/metrics").unwrap();
    let figure = |name: &str| metrics.lines().find_map(|line| line.strip_prefix(name)?.trim().parse::<f64>().ok());
    assert!(figure("russet_archive_lag_seconds") >= Some(outage.as_secs_f64() - 1.0), "{metrics}");
    assert_eq!(figure("russet_archive_healthy"), Some(0.0));
    relay.set(Fault::None);
    archive.await_time(Time::now());
    archive.check(&[expected]);
    assert_eq!((archive.windows().len(), nodes[0].info("sync_full")), (1, "1".into()));
}
