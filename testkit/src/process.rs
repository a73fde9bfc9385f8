//! A child process that does not outlive its test.

use rustix::process::{Pid, Signal, WaitId, WaitIdOptions, kill_process, waitid};
use std::process::{Child, Command, Stdio};

/// Killed when dropped.
pub struct Process(Child);

impl Process {
    #[track_caller]
    pub fn start(command: &mut Command) -> Self {
        match command.stdin(Stdio::null()).spawn() {
            Ok(child) => Self(child),
            Err(error) => panic!("cannot run {:?}: {error}", command.get_program()),
        }
    }

    pub fn id(&self) -> u32 {
        self.0.id()
    }

    pub fn has_exited(&mut self) -> bool {
        self.0.try_wait().unwrap().is_some()
    }

    /// After `STOP`, none of its threads runs any more.
    pub fn signal(&self, signal: Signal) {
        let pid = Pid::from_child(&self.0);
        kill_process(pid, signal).unwrap();
        if signal == Signal::STOP {
            let options = WaitIdOptions::STOPPED | WaitIdOptions::EXITED | WaitIdOptions::NOWAIT;
            waitid(WaitId::Pid(pid), options).unwrap();
        }
    }

    /// Asks it to stop, and expects a clean exit.
    #[track_caller]
    pub fn stop(&mut self) {
        self.stop_with(Signal::TERM);
    }

    #[track_caller]
    pub fn stop_with(&mut self, signal: Signal) {
        self.signal(signal);
        let status = self.0.wait().unwrap();
        assert!(status.success(), "it ended with {status}");
    }

    /// Asks it to stop, and says whether it ended well.
    pub fn stops_cleanly(&mut self) -> bool {
        self.signal(Signal::TERM);
        self.0.wait().unwrap().success()
    }

    /// As `kill -9`.
    pub fn kill(&mut self) {
        _ = self.0.kill();
        _ = self.0.wait();
    }
}

impl From<Child> for Process {
    fn from(child: Child) -> Self {
        Self(child)
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        self.kill();
    }
}
