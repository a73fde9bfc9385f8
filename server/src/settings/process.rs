//! The settings that are properties of the process.

use super::table::Settings;
use anyhow::Context;
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

/// File descriptors that are kept for the server's own use.
const RESERVED_FILES: u64 = 32;

impl Settings {
    pub fn enter_directory(&mut self) -> anyhow::Result<()> {
        std::env::set_current_dir(&self.directory).with_context(|| format!("cannot enter dir '{}'", self.directory))?;
        self.directory = std::env::current_dir()?.to_string_lossy().into_owned();
        Ok(())
    }

    pub fn write_pid_file(&self) -> anyhow::Result<()> {
        if self.pid_file.is_empty() {
            return Ok(());
        }
        let written = std::fs::write(&self.pid_file, format!("{}\n", std::process::id()));
        written.with_context(|| format!("cannot write {}", self.pid_file))
    }

    /// Raises the process's limit on open files to fit `maxclients`, and lowers `maxclients` where it cannot.
    pub fn fit_file_limit(&mut self) {
        let Rlimit { current, maximum } = getrlimit(Resource::Nofile);
        let mut limit = current.unwrap_or(u64::MAX);
        let wanted = (self.max_clients as u64 + RESERVED_FILES).min(maximum.unwrap_or(u64::MAX));
        if wanted > limit && setrlimit(Resource::Nofile, Rlimit { current: Some(wanted), maximum }).is_ok() {
            limit = wanted;
        }
        let room = limit.saturating_sub(RESERVED_FILES).max(1) as usize;
        if room < self.max_clients {
            tracing::warn!("maxclients is lowered to {room}, because the process may open only {limit} files");
            self.max_clients = room;
        }
    }
}
