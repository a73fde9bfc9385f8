//! A restore that is interrupted, and run again.

use std::fs;

use russet_archive::Time;
use testkit::{MINIO, REDIS, eventually};

use crate::{
    managed::{fenced_cluster, form, moment},
    rig::{Archive, Contents, Fault, Relay, Server, Store, Workload, contents},
};

const FIRST_SNAPSHOT: &str = "/shards/0/snapshots/";
const SECOND_SNAPSHOT: &str = "/shards/1/snapshots/";

/// Two moments of a cluster of two shards.
fn archive_cluster(archive: &Archive) -> [(Time, Contents); 2] {
    let (nodes, slots) = fenced_cluster("shop", 2);
    let mut agents = [0, 1].map(|shard| archive.spawn(&format!("agent {} --to ARCHIVE", nodes[shard].url())));
    form(&nodes, &slots);
    archive.await_time(Time::now());
    let mut workload = Workload::new(31);
    let moments = [(); 2].map(|()| {
        workload.write_to_cluster(&nodes, 500);
        moment(&nodes)
    });
    archive.await_time(Time::now());
    agents.iter_mut().for_each(|agent| agent.stop());
    moments
}

/// Kills it while it waits for the second shard's snapshot.
fn interrupt(archive: &Archive, relay: &Relay, line: &str, is_first_done: impl Fn() -> bool) {
    relay.take_requests();
    relay.set(Fault::StallAt(SECOND_SNAPSHOT));
    let mut restore = archive.spawn(line);
    eventually("one shard is done", || relay.has_carried(SECOND_SNAPSHOT) && is_first_done());
    restore.kill();
    relay.set(Fault::None);
}

/// Returns the count of keys, and whether the first shard was read.
fn finish(archive: &Archive, relay: &Relay, line: &str) -> (usize, bool) {
    relay.take_requests();
    let keys = archive.run(line)["keys"].as_u64().unwrap() as usize;
    (keys, relay.has_carried(FIRST_SNAPSHOT))
}

#[test]
fn the_shards_that_were_done_are_not_replayed_again_unless_the_target_is_another() {
    require!(REDIS, MINIO);
    let store = Store::start(MINIO).unwrap();
    let (archive, relay) = store.relayed_archive("shop", u64::MAX);
    let moments = archive_cluster(&archive);
    let first_time = moments[0].0;

    for (index, (time, expected)) in moments.iter().enumerate() {
        let must_start_over = *time != first_time;
        let to_files = |time| format!("restore ARCHIVE --time {time} --to-rdb out{index}");
        interrupt(&archive, &relay, &to_files(first_time), || true);
        let folder = archive.path(&format!("out{index}"));
        assert!(!folder.join("shard-0.rdb").exists());
        assert_eq!(finish(&archive, &relay, &to_files(*time)), (expected.len(), must_start_over));
        let files: Vec<_> = fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path()).collect();
        assert_eq!(files.len(), 2);
        assert_eq!(contents(&files.iter().map(|file| Server::load(REDIS, file)).collect::<Vec<_>>()), *expected);

        let (nodes, slots) = fenced_cluster("copy", 2);
        let targets = format!("{}={} {}={}", nodes[0].url(), slots[0], nodes[1].url(), slots[1]);
        let into_nodes = |time| format!("restore ARCHIVE --time {time} --into-node {targets}");
        interrupt(&archive, &relay, &into_nodes(first_time), || !nodes[0].info("cmdstat_replay|keep").is_empty());
        eventually("the other node drops its part", || nodes[1].info("node_state") == "fenced");
        assert_eq!(nodes[0].info("node_state"), "replaying");
        assert_eq!(finish(&archive, &relay, &into_nodes(*time)), (expected.len(), must_start_over));
        form(&nodes, &slots);
        assert_eq!(contents(&nodes), *expected);
    }
}
