//! Real client libraries find the new primary by themselves.

use crate::{
    deployment::{cluster, with_sentinels},
    harness::{RUSSET, Server, eventually},
    sentinel::watched,
};
use std::{
    io::{BufRead, BufReader, Write},
    process::{Command, Stdio},
};

const QUICK: &str = "--cluster-node-timeout 2000";

/// The script adds 1 to the key `b` at the start and at each line of input, and prints the sum.
fn follow(script: &str, mode: &str, entry: u16, fault: impl FnOnce()) {
    let (interpreter, probe) =
        if script.ends_with("py") { ("python3", ["-c", "import redis"]) } else { ("node", ["-e", "require('redis')"]) };
    let command = || {
        let mut command = Command::new(interpreter);
        command.env("NODE_PATH", std::env::var("NODE_PATH").unwrap_or("/usr/share/nodejs".into()));
        command
    };
    if !command().args(probe).output().is_ok_and(|output| output.status.success()) {
        assert!(std::env::var("CI").as_deref() != Ok("true"), "{interpreter} cannot run: {}", probe[1]);
        return eprintln!("skipped: {interpreter} cannot run: {}", probe[1]);
    }
    let arguments =
        [&format!("{}/tests/server/libraries/{script}", env!("CARGO_MANIFEST_DIR")), mode, &entry.to_string()];
    let mut child = command().args(arguments).stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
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
