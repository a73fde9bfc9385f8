//! The runner reports on a copy of this program, whose sample test needs a peer.

#[macro_use]
extern crate testkit;

use std::{
    env, fs,
    os::unix::fs::symlink,
    path::Path,
    process::{Command, ExitCode},
};

const PEER: &str = "russet-sample-peer";

fn main() -> ExitCode {
    testkit::run_tests()
}

#[test]
#[ignore = "the other tests here run it"]
fn sample() {
    require!(PEER);
    println!("the sample ran");
}

fn run_sample(path: &Path, ci: &str) -> String {
    let mut copy = Command::new(env::current_exe().unwrap());
    copy.args(["--ignored", "--exact", "sample", "no-such-test", "--color", "never"]).env("PATH", path).env("CI", ci);
    String::from_utf8(copy.output().unwrap().stdout).unwrap()
}

#[test]
fn a_test_is_ignored_until_its_peer_is_installed() {
    let folder = tempfile::tempdir().unwrap();
    let report = run_sample(folder.path(), "");
    assert!(report.contains("it needs russet-sample-peer"), "{report}");
    assert!(report.contains("ok. 0 passed; 0 failed; 1 ignored"), "{report}");

    let any_program = ["/usr/bin/true", "/bin/true"].into_iter().find(|path| fs::exists(path).unwrap());
    symlink(any_program.unwrap(), folder.path().join(PEER)).unwrap();
    let report = run_sample(folder.path(), "");
    assert!(report.contains("the sample ran"), "{report}");
    assert!(report.contains("ok. 1 passed; 0 failed; 0 ignored"), "{report}");
}

#[test]
fn in_ci_a_missing_peer_is_a_failure() {
    let report = run_sample(tempfile::tempdir().unwrap().path(), "true");
    assert!(report.contains("FAILED. 0 passed; 1 failed; 0 ignored"), "{report}");
}
