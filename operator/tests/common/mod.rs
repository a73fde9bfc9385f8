//! What every test of the `russet` program needs: peers, child processes and patience.

use std::{
    process::{Child, Command, Stdio},
    thread::sleep,
    time::{Duration, Instant},
};

use rustix::process::{Pid, Signal, kill_process};

pub const RUSSET: &str = env!("CARGO_BIN_EXE_russet");

/// Ends the test early unless these programs are on PATH. Under CI that is a failure.
macro_rules! require {
    ($($program:expr),+) => {
        if ![$($program),+].into_iter().all($crate::common::is_installed) {
            return;
        }
    };
}
pub(crate) use require;

pub fn is_installed(program: &str) -> bool {
    is_present(program, Command::new(program).arg("--version"))
}

/// Whether `probe` succeeds, and so shows that a peer is there.
pub fn is_present(peer: &str, probe: &mut Command) -> bool {
    let found = probe.output().is_ok_and(|output| output.status.success());
    assert!(found || std::env::var("CI").as_deref() != Ok("true"), "{peer} is not installed");
    if !found {
        eprintln!("skipped: {peer} is not installed");
    }
    found
}

#[track_caller]
pub fn eventually(what: &str, mut check: impl FnMut() -> bool) {
    let deadline = Instant::now() + Duration::from_secs(90);
    while !check() {
        assert!(Instant::now() < deadline, "timed out waiting until {what}");
        sleep(Duration::from_millis(100));
    }
}

/// Killed when dropped.
pub struct Process(Child);

impl Process {
    pub fn start(command: &mut Command) -> Self {
        Self(command.stdin(Stdio::null()).spawn().unwrap())
    }

    pub fn signal(&self, signal: Signal) {
        kill_process(Pid::from_child(&self.0), signal).unwrap();
    }

    /// Asks it to stop, and expects a clean exit.
    #[track_caller]
    pub fn stop(&mut self) {
        self.stop_with(Signal::TERM);
    }

    #[track_caller]
    pub fn stop_with(&mut self, signal: Signal) {
        self.signal(signal);
        assert!(self.0.wait().unwrap().success());
    }

    pub fn kill(&mut self) {
        _ = self.0.kill();
        _ = self.0.wait();
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        self.kill();
    }
}
