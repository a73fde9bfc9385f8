//! Real client libraries run the patterns that applications build on Redis, from several connections at once, and
//! each pattern asserts its invariant. The servers are the `russet-server` that `cargo test` has built.

#[macro_use]
extern crate testkit;

mod redis_rs;

use std::process::Command;

use testkit::{NODE_REDIS, REDIS_PY, RQ, Server, node};

const HERE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/clients");

fn main() -> std::process::ExitCode {
    testkit::run_tests()
}

fn run(mut interpreter: Command, file: &str) {
    let servers = [(); 3].map(|()| Server::russet(""));
    let ports = servers.each_ref().map(|server| server.port.to_string());
    let output = interpreter.arg(format!("{HERE}/{file}")).args(ports).output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&[output.stdout, output.stderr].concat()));
}

#[test]
fn redis_py_and_rq() {
    require!(REDIS_PY, RQ);
    run(Command::new("python3"), "patterns.py");
}

#[test]
fn node_redis() {
    require!(NODE_REDIS);
    run(node(), "patterns.js");
}
