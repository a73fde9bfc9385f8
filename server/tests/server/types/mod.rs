//! Streams, HyperLogLogs, places, JSON and Bloom filters: seeded commands go to Russet and to stock Redis, whose replies,
//! stored forms and replicas must agree. `RUSSET_ROUNDS` makes the runs longer.

use testkit::{Server, eventually};

mod bloom;
mod compare;
mod geo;
mod hyperloglog;
mod json;
mod stream;

fn follow(replica: &Server, primary: &Server) {
    replica.run(&format!("REPLICAOF 127.0.0.1 {}", primary.port));
    replica.await_info("master_link_status", "up");
}

fn catch_up(replica: &Server, primary: &Server) {
    let offset = |server: &Server| server.info("master_repl_offset").parse::<u64>().unwrap();
    let wanted = offset(primary);
    eventually("the replica catches up", || offset(replica) >= wanted);
    assert_eq!(primary.info("sync_full"), primary.info("connected_slaves"), "a replica had to sync again");
}
