//! Real client libraries find the new primary by themselves.

use crate::{
    RUSSET,
    deployment::{cluster, with_sentinels},
    sentinel::watched,
};
use std::{
    io::{BufRead, BufReader, Write},
    process::{Command, Stdio},
};
use testkit::{NODE_REDIS, REDIS_PY, Server, eventually, node};

const QUICK: &str = "--cluster-node-timeout 2000";

/// The script adds 1 to the key `b` at the start and at each line of input, and prints the sum.
fn follow(script: &str, mode: &str, entry: u16, fault: impl FnOnce()) {
    let (library, mut interpreter) =
        if script.ends_with("py") { (REDIS_PY, Command::new("python3")) } else { (NODE_REDIS, node()) };
    require!(library);
    let arguments =
        [&format!("{}/tests/server/libraries/{script}", env!("CARGO_MANIFEST_DIR")), mode, &entry.to_string()];
    let mut child = interpreter.args(arguments).stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
    let mut sums = BufReader::new(child.stdout.take().unwrap()).lines().map(Result::unwrap);
    assert_eq!(sums.next().as_deref(), Some("1"));
    fault();
    child.stdin.take().unwrap().write_all(b"\n").unwrap();
    assert_eq!(sums.next().as_deref(), Some("2"));
    assert!(child.wait().unwrap().success());
}

fn kill_primary(nodes: &mut [Server]) {
    eventually("the replica has the write", || nodes[1].run("DBSIZE") == "1");
    nodes[0].kill();
}

#[test]
fn redis_py_follows_a_cluster() {
    let mut nodes = cluster(2, 2, QUICK);
    follow("follow.py", "cluster", nodes[2].port, || kill_primary(&mut nodes));
}

#[test]
fn redis_py_follows_either_kind_of_sentinel() {
    follow_sentinels("follow.py");
}

fn follow_sentinels(script: &str) {
    let mut nodes = with_sentinels(2, 1, QUICK);
    follow(script, "sentinel", nodes[2].port, || kill_primary(&mut nodes));
    let (mut servers, sentinels) = watched(RUSSET, &[100, 100], &[RUSSET; 2]);
    follow(script, "sentinel", sentinels[0].port, || kill_primary(&mut servers));
}

/// node-redis 4 reads the slots again only when it gets MOVED, so the old primary must come back, as a pod does.
#[test]
fn node_redis_follows_a_cluster() {
    let mut nodes = cluster(2, 2, QUICK);
    follow("follow.js", "cluster", nodes[2].port, || {
        kill_primary(&mut nodes);
        nodes[1].await_info("is_primary", "1");
        nodes[0].start();
    });
}

#[test]
#[ignore = "needs node-redis 5 or later in NODE_PATH, and Debian has 4"]
fn node_redis_follows_either_kind_of_sentinel() {
    follow_sentinels("follow.js");
}
