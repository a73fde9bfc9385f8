//! A child of `russet up`: this same program, with other arguments.

use std::{
    fs::{self, File},
    io::{Read, Seek, SeekFrom},
    path::PathBuf,
    process::Stdio,
    sync::LazyLock,
    time::{Duration, Instant},
};

use anyhow::{Context, bail};
use rustix::process::{Pid, Signal, kill_process};
use tokio::process::{Child, Command};

use crate::supervision::SUPERVISED;

const GRACE: Duration = Duration::from_secs(60);
const BACKOFF: Duration = Duration::from_secs(1);
const LOG_TAIL: u64 = 2048;

/// Looked up once, as the system no longer knows it after an upgrade replaces the file.
static SELF: LazyLock<Option<PathBuf>> = LazyLock::new(|| std::env::current_exe().ok());

#[derive(Clone, PartialEq)]
pub struct Program {
    pub arguments: Vec<String>,
    pub variables: Vec<(&'static str, String)>,
    pub log: String,
}

pub struct Process {
    pub program: Program,
    child: Child,
    ended: Option<Instant>,
}

impl Process {
    pub fn start(program: Program) -> anyhow::Result<Self> {
        let log = File::options().create(true).append(true).open(&program.log);
        let log = log.with_context(|| format!("cannot open {}", program.log))?;
        let mut command = Command::new(SELF.as_ref().context("cannot find this program's own file")?);
        command.args(&program.arguments).envs(program.variables.iter().cloned()).env(SUPERVISED, "1");
        // In a group of its own it does not get the terminal's Ctrl-C, so the order of stopping is ours.
        command.process_group(0).stdin(Stdio::null()).stdout(log.try_clone()?).stderr(log);
        Ok(Self { child: command.spawn().context("cannot start a child process")?, program, ended: None })
    }

    /// How it ended, with its last words, once it has.
    pub fn end(&mut self) -> Option<String> {
        let status = self.child.try_wait().ok()??;
        self.ended.get_or_insert_with(Instant::now);
        let has_failed = status.code().is_some_and(|code| code != 0);
        let last_words = if has_failed { self.last_line() } else { None };
        Some(format!("{} (see {})", last_words.unwrap_or_else(|| format!("it ended with {status}")), self.program.log))
    }

    fn last_line(&self) -> Option<String> {
        let mut log = File::open(&self.program.log).ok()?;
        let mut tail = Vec::new();
        log.seek(SeekFrom::Start(fs::metadata(&self.program.log).ok()?.len().saturating_sub(LOG_TAIL))).ok()?;
        log.read_to_end(&mut tail).ok()?;
        String::from_utf8_lossy(&tail).trim().lines().next_back().map(Into::into)
    }

    /// Starts it again if it ended a moment ago.
    pub fn revive(&mut self) -> anyhow::Result<()> {
        if self.end().is_some() && self.ended.is_some_and(|ended| ended.elapsed() >= BACKOFF) {
            *self = Self::start(self.program.clone())?;
        }
        Ok(())
    }

    pub async fn stop(&mut self) -> anyhow::Result<()> {
        // It has no id once it has been waited for, so this never signals a stranger.
        let Some(pid) = self.child.id().and_then(|id| Pid::from_raw(id.try_into().ok()?)) else { return Ok(()) };
        kill_process(pid, Signal::TERM)?;
        if tokio::time::timeout(GRACE, self.child.wait()).await.is_err() {
            self.child.kill().await?;
            bail!("a child did not stop within {GRACE:?}, and was killed (see {})", self.program.log);
        }
        Ok(())
    }
}
