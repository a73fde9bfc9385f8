//! "Restorable" and "healthy" are true.

use std::{fs, path::PathBuf, thread::sleep, time::Duration};

use russet_archive::Time;
use testkit::{MINIO, Process, REDIS, eventually, free_port, http_get};

use crate::{
    managed::{bootstrap, fenced, introduce, moment},
    rig::{Archive, Clock, Fault, MONTH, RUSSET, Server, Store, Workload, agent_status, contents},
};

fn agent(archive: &Archive, server: &Server, port: u16) -> Process {
    archive
        .spawn(&format!("agent {} --to ARCHIVE --deployment-id shop --status-address 127.0.0.1:{port}", server.url()))
}

fn is_healthy(port: u16) -> bool {
    let metrics = http_get(port, "/metrics").unwrap_or_default();
    ["active", "healthy"].iter().all(|name| metrics.contains(&format!("\nrusset_archive_{name} 1")))
}

fn objects(archive: &Archive, folder: &str) -> Vec<PathBuf> {
    let entries = fs::read_dir(archive.path(&format!("archive/v1/shop/{folder}"))).unwrap();
    let mut paths: Vec<_> =
        entries.map(|entry| entry.unwrap().path()).filter(|path| path.extension().is_some()).collect();
    paths.sort();
    paths
}

#[test]
fn a_lost_snapshot_or_segment_is_noticed_and_mended() {
    require!(REDIS);
    let (archive, server, port) = (Archive::in_directory(), Server::start(RUSSET, ""), free_port());
    let mut running = agent(&archive, &server, port);
    eventually("it is healthy", || is_healthy(port));
    for (round, folder) in
        ["shards/0/snapshots", "shards/0/log", "manifests", "shards/0/snapshots"].into_iter().enumerate()
    {
        Workload::new(40).write(&server, 50);
        archive.await_time(Time::now());
        let restarts = round == 3;
        if restarts {
            running.stop();
        }
        objects(&archive, folder).iter().for_each(|path| fs::remove_file(path).unwrap());
        if restarts {
            assert_eq!(archive.windows(), []);
            running = agent(&archive, &server, port);
        } else {
            eventually("it says so", || agent_status(port)["error"].to_string().contains("cannot be restored"));
        }
        archive.await_time(Time::now());
        eventually("it is healthy again", || is_healthy(port));
        assert_eq!(archive.restore(""), server.contents(), "{folder}");
    }
}

#[test]
fn times_are_right_again_once_a_clock_is_and_nothing_is_pruned() {
    require!(REDIS);
    for (jump, moves_archiver) in [(MONTH, false), (MONTH, true), (-MONTH, false), (20, true)] {
        let (archive, clock) = (Archive::in_directory(), Clock::new());
        let nodes = [Server::start_with_clock(&clock, "")];
        let mut command = archive.command(&format!("archive {} --to ARCHIVE --retention 7d", nodes[0].url()));
        if moves_archiver {
            clock.give_to(&mut command);
        }
        let mut archiver = archive.spawn_command(&mut command);
        archive.await_time(Time::now());
        nodes[0].run("SET before 1");
        let mut moments = vec![moment(&nodes)];
        nodes[0].run("SET next 1");
        clock.set(jump);
        sleep(Duration::from_millis(500));
        nodes[0].run("SET during 1");
        let (during, _) = moment(&nodes);
        if jump.abs() == MONTH {
            archive.refuses(&format!("backup {} --to ARCHIVE", nodes[0].url()), "which other clocks contradict");
        }
        sleep(Duration::from_millis(1500));
        clock.set(0);
        sleep(Duration::from_millis(200));
        for key in ["after", "last"] {
            nodes[0].run(&format!("SET {key} 1"));
            moments.push(moment(&nodes));
        }
        archive.await_time(Time::now());
        archiver.stop();
        archive.refuses(&format!("restore ARCHIVE --time {during} --dry-run"), "hole");
        assert!(archive.windows().last().unwrap().1 <= Time::now());

        clock.set(MONTH);
        let pruned = clock.give_to(&mut archive.command("backup prune ARCHIVE --retention 7d")).output().unwrap();
        assert!(String::from_utf8_lossy(&pruned.stdout).contains("0 snapshots and 0 log segments"));
        archive.check(&moments);
    }
}

#[test]
fn a_hung_upload_is_tried_again_and_health_follows_the_lag() {
    let Some(store) = Store::start(MINIO) else { return };
    let ((archive, relay), server, port) =
        (store.relayed_archive("hung", u64::MAX), Server::start(RUSSET, ""), free_port());
    let _agent = agent(&archive, &server, port);
    eventually("it is healthy", || is_healthy(port));
    relay.set(Fault::HangAt("PUT /"));
    eventually("an upload hangs", || relay.is_sound());
    let time = Time::now();
    eventually("the log goes on", || agent_status(port)["archivedTo"].as_str() > Some(&time.to_string()));
    relay.set(Fault::Stall);
    eventually("it is not healthy", || !is_healthy(port));
    relay.set(Fault::None);
    eventually("it is healthy again", || is_healthy(port));

    relay.set(Fault::CutListings);
    for command in ["restore ARCHIVE --to-rdb out", "backup verify ARCHIVE", "backup list ARCHIVE"] {
        archive.refuses(command, "cut its listing short");
    }
}

/// Writes far more than the servers' backlogs hold.
fn outrun_the_backlog(server: &Server) {
    for round in 0..20 {
        server.run(&format!("SET large {};INCR rounds", round.to_string().repeat(100_000)));
    }
}

#[test]
fn a_node_that_starts_to_archive_while_the_store_is_down_keeps_its_log() {
    require!(REDIS);
    let Some(store) = Store::start(MINIO) else { return };
    for program in [RUSSET, REDIS] {
        let prefix = if program == RUSSET { "russet" } else { "stock" };
        let ((archive, relay), port) = (store.relayed_archive(prefix, u64::MAX), free_port());
        let old = Server::start(program, "--repl-backlog-size 200kb");
        let new = Server::start(program, &format!("--repl-backlog-size 200kb --replicaof 127.0.0.1 {}", old.port));
        eventually("the replica syncs", || new.info("master_link_status") == "up");
        let mut agents = [agent(&archive, &old, free_port()), agent(&archive, &new, port)];
        archive.await_time(Time::now());
        let mut moments = Vec::new();
        for (round, fault) in [Fault::Down, Fault::Stall].into_iter().enumerate() {
            relay.set(fault);
            if round == 0 {
                agents[0].kill();
                old.run("INCR rounds;WAIT 1 10000");
                new.run("REPLICAOF NO ONE");
            } else {
                agents[1].kill();
                agents[1] = agent(&archive, &new, port);
            }
            eventually("it keeps the log", || archive.log().matches("keeping the log").count() > round);
            outrun_the_backlog(&new);
            moments.push(crate::stock::moment(new.contents()));
            assert!(agent_status(port)["spooledBytes"].as_u64() > Some(0) && !is_healthy(port));
            relay.set(Fault::None);
            archive.await_time(Time::now());
        }
        archive.check(&moments);
        assert_eq!(new.info("sync_full"), "0", "{program}");
        assert!(program == REDIS || archive.windows().len() == 1);
    }
}

#[test]
fn slots_that_come_and_go_while_the_store_is_down_are_right_or_a_hole() {
    require!(REDIS);
    let Some(store) = Store::start(MINIO) else { return };
    for outlives_outage in [true, false] {
        let (archive, relay) = store.relayed_archive(&outlives_outage.to_string(), u64::MAX);
        let nodes = [0, 1, 2].map(|shard| fenced("shop", shard, "--cluster-enabled yes"));
        introduce(&nodes);
        let mut agents = nodes.each_ref().map(|node| agent(&archive, node, free_port()));
        [(0, "0-8191"), (1, "8192-16383")].into_iter().for_each(|(index, slots)| bootstrap(&nodes[index], slots));
        eventually("the cluster forms", || nodes[0].text("CLUSTER INFO").contains("state:ok"));
        nodes[0].run("MSET deleted{b} 1 kept{b} 1");
        archive.await_time(Time::now());

        relay.set(Fault::Down);
        nodes[2].send(&[vec!["RUSSET".into(), "BOOTSTRAP".into(), String::new()]]).unwrap();
        eventually("the new shard's log is kept", || {
            archive.log().contains(&format!("log of 127.0.0.1:{}", nodes[2].port))
        });
        let move_slots = |from: usize, to: usize| {
            let command = format!("RUSSET MOVE 3000-4000 {to}").split(' ').map(String::from).collect();
            let commands = [command];
            eventually("the move starts", || nodes[from].send(&commands).unwrap()[0].as_str() == Some("OK"));
            eventually("the slots have moved", || {
                nodes[from].info("move_state") == "done" && nodes[from].run("KEYS *").as_items() == Some(&[])
            });
        };
        move_slots(0, 2);
        nodes[2].run("DEL deleted{b}");
        let away = moment(&nodes);
        move_slots(2, 0);
        let back = moment(&nodes);
        if !outlives_outage {
            agents[2].kill();
        }
        relay.set(Fault::None);
        archive.await_time(Time::now());
        if outlives_outage {
            eventually("the new shard is archived", || archive.windows().len() == 1);
            archive.check(&[away]);
        } else {
            archive.refuses(&format!("restore ARCHIVE --time {} --dry-run", away.0), "no log shows where they went");
        }
        archive.check(&[back]);
        assert_eq!(archive.restore(""), contents(&nodes));
    }
}

#[test]
fn a_replica_with_no_link_is_not_backed_up() {
    require!(REDIS);
    for program in [RUSSET, REDIS] {
        let (archive, server) = (Archive::in_directory(), Server::start(program, ""));
        server.run(&format!("SET stale 1;REPLICAOF 127.0.0.1 {}", free_port()));
        for command in ["backup", "archive"] {
            archive.refuses(&format!("{command} {} --to ARCHIVE", server.url()), "no link to its primary");
        }
    }
}

#[test]
fn other_data_at_the_same_address_gets_a_history_of_its_own() {
    require!(REDIS);
    for program in [RUSSET, REDIS] {
        let (archive, mut server) = (Archive::in_directory(), Server::start(program, ""));
        let (backup, name) = (format!("backup {} --to ARCHIVE", server.url()), format!("127.0.0.1-{}", server.port));
        server.run("SET first 1");
        assert_eq!([&archive.run(&backup)["deploymentId"], &archive.run(&backup)["deploymentId"]], [&name, &name]);
        let (first, mut archiver) = (server.contents(), archive.follow(&server, ""));
        server.kill();
        server.restart();
        server.run("SET second 1");
        eventually("it goes on elsewhere", || archive.log().contains(&format!("of '{name}.2'")));
        archiver.stop();
        assert_eq!(archive.run(&backup)["deploymentId"], format!("{name}.2"));
        archive.refuses("restore ARCHIVE --dry-run", "choose one with --deployment-id");
        assert_eq!(archive.restore(&format!("--deployment-id {name}")), first);
        assert_eq!(archive.restore(&format!("--deployment-id {name}.2")), server.contents());
    }
}

#[test]
fn nothing_plain_goes_into_an_encrypted_archive() {
    let (mut archive, servers) = (Archive::in_directory(), [Server::start(RUSSET, ""), Server::start(RUSSET, "")]);
    fs::write(archive.path("key"), "k".repeat(32)).unwrap();
    archive.key_file = Some(archive.path("key"));
    archive.run(&format!("backup {} --to ARCHIVE --deployment-id shop", servers[0].url()));
    fs::write(archive.path("key"), "another key".repeat(4)).unwrap();
    archive.refuses(&format!("backup {} --to ARCHIVE --deployment-id shop", servers[0].url()), "is encrypted");
    archive.key_file = None;
    for (server, options) in [(&servers[0], "--deployment-id shop"), (&servers[1], "")] {
        for command in ["backup", "archive"] {
            archive.refuses(&format!("{command} {} --to ARCHIVE {options}", server.url()), "is encrypted");
        }
    }
    let port = free_port();
    let _agent = agent(&archive, &servers[0], port);
    eventually("the agent says why", || agent_status(port)["error"].to_string().contains("is encrypted"));
    assert_eq!(
        (objects(&archive, "manifests").len(), fs::read_dir(archive.path("archive/v1")).unwrap().count()),
        (1, 1)
    );
}

fn scatter_strays(folder: PathBuf) {
    for entry in fs::read_dir(&folder).unwrap().map(Result::unwrap).filter(|entry| entry.path().is_dir()) {
        scatter_strays(entry.path());
    }
    fs::create_dir(folder.join("@eaDir")).unwrap();
    for name in ["Thumbs.db", "copy of 1.json.zst", "@eaDir/Thumbs.db"] {
        fs::write(folder.join(name), "stray").unwrap();
    }
}

#[test]
fn an_object_matters_only_to_the_restores_that_need_it() {
    require!(REDIS);
    let (archive, nodes) = (Archive::in_directory(), [Server::start(RUSSET, "")]);
    let mut archiver = archive.follow(&nodes[0], "--deployment-id shop");
    let mut moments = Vec::new();
    for id in ["one", "two", "three"] {
        nodes[0].run(&format!("SET {id} 1"));
        archive.run(&format!("backup {} --to ARCHIVE --deployment-id shop --id {id}", nodes[0].url()));
        moments.push(moment(&nodes));
    }
    archive.await_time(Time::now());
    archiver.stop();
    fs::write(&objects(&archive, "manifests")[1], "spoilt").unwrap();
    fs::remove_file(&objects(&archive, "shards/0/snapshots")[2]).unwrap();
    fs::write(&objects(&archive, "shards/0/claims")[0], "spoilt").unwrap();
    scatter_strays(archive.path("archive"));

    archive.check(&moments);
    assert_eq!([archive.restore(""), archive.restore("--backup three")], [nodes[0].contents(), nodes[0].contents()]);
    archive.refuses("restore ARCHIVE --backup one --dry-run", "is damaged");
    archive.refuses("restore ARCHIVE --backup two --dry-run", "is missing");
    archive.refuses("backup verify ARCHIVE --all", "is damaged");
    let histories = archive.run("backup list ARCHIVE")["histories"].clone();
    let lengths =
        [&histories, &histories[0]["backups"], &histories[0]["faults"]].map(|it| it.as_array().unwrap().len());
    assert_eq!((lengths, archive.writes("").len()), ([1, 1, 3], 3));

    // The newest state is in a backup alone, so an older one is never given in its place.
    nodes[0].run("SET four 1");
    archive.run(&format!("backup {} --to ARCHIVE --deployment-id shop", nodes[0].url()));
    let newest =
        objects(&archive, "manifests").into_iter().rfind(|path| path.to_string_lossy().contains("manifests/1"));
    fs::write(newest.unwrap(), "spoilt").unwrap();
    archive.refuses("restore ARCHIVE --dry-run", "is damaged");
}

#[test]
fn a_write_that_could_not_be_replayed_is_reported_at_once_and_a_snapshot_follows() {
    require!(REDIS);
    let (archive, server, port) = (Archive::in_directory(), Server::start(REDIS, ""), free_port());
    // Russet has every write of this Redis, so one is given another name on its way.
    let relay = crate::rig::Relay::start(server.port, u64::MAX);
    relay.set(Fault::Rewrite("ARSET", "NEWER"));
    let _agent =
        archive.spawn(&format!("agent redis://{} --to ARCHIVE --status-address 127.0.0.1:{port}", relay.address));
    eventually("it is healthy", || is_healthy(port));
    server.run("MSET a 1 a2 2");
    let before = crate::stock::moment(server.contents());
    server.run("MULTI;ARSET b 0 1;DEL b;SET c 1;EXEC");
    eventually("it names the command", || agent_status(port)["error"].to_string().to_uppercase().contains("NEWER"));
    let blocked = Time::now();
    eventually("a snapshot mends it", || is_healthy(port));
    archive.await_time(Time::now());
    assert!(archive.windows().iter().all(|(from, to)| !(*from..=*to).contains(&blocked)));
    archive.refuses(&format!("restore ARCHIVE --time {blocked} --dry-run"), "cannot replay");
    archive.check(&[before]);
    assert_eq!(archive.restore(""), server.contents());
}

#[test]
fn a_snapshot_that_could_not_be_read_is_reported_and_not_listed() {
    require!(REDIS);
    let (archive, server) = (Archive::in_directory(), Server::start(REDIS, "--rdbchecksum no"));
    let relay = crate::rig::Relay::start(server.port, u64::MAX);
    relay.set(Fault::Rewrite("REDIS0014", "REDIS0099"));
    archive.refuses(&format!("backup redis://{} --to ARCHIVE", relay.address), "RDB version 99");
    assert_eq!(archive.windows(), []);
    let port = free_port();
    let _agent =
        archive.spawn(&format!("agent redis://{} --to ARCHIVE --status-address 127.0.0.1:{port}", relay.address));
    eventually("the agent says so", || agent_status(port)["error"].to_string().contains("RDB version 99"));
    assert_eq!(archive.windows(), []);
}

#[test]
fn a_stock_server_shuts_down_with_no_wait_for_the_archiver() {
    require!(REDIS);
    // It would otherwise outlast this test's patience.
    let (archive, server) = (Archive::in_directory(), Server::start(REDIS, "--shutdown-timeout 1000"));
    let mut archiver = archive.follow(&server, "");
    server.run("SET last 1");
    let expected = server.contents();
    server.signal(testkit::Signal::TERM);
    eventually("the server has gone", || server.send(&[vec!["PING".into()]]).is_err());
    archiver.stop();
    assert_eq!(archive.restore(""), expected);
}

#[test]
fn the_archiver_does_not_stand_in_for_a_replica_that_writes_need() {
    require!(REDIS);
    let (archive, primary) = (Archive::in_directory(), Server::start(REDIS, "--min-replicas-to-write 1"));
    let mut replica = Server::start(REDIS, &format!("--replicaof 127.0.0.1 {}", primary.port));
    let takes_writes = || primary.send(&[vec!["INCR".into(), "n".into()]]).unwrap()[0].as_integer().is_some();
    eventually("the primary takes writes", takes_writes);
    let _archiver = archive.follow(&primary, "");
    replica.kill();
    eventually("the primary refuses writes", || !takes_writes());
    replica.restart();
    eventually("the primary takes writes again", takes_writes);
    archive.await_time(Time::now());
    assert_eq!(archive.restore(""), primary.contents());
}
