//! Giving effect to the settings that are not simply read when they are needed.

use super::Settings;
use crate::engine::Engine;
use anyhow::{Context, anyhow, ensure};
use nix::sys::resource::{Resource, getrlimit, setrlimit};

/// File descriptors that are kept for the server's own use.
const RESERVED_FILES: u64 = 32;

impl Settings {
    pub fn enter_directory(&mut self) -> anyhow::Result<()> {
        std::env::set_current_dir(&self.directory).with_context(|| format!("cannot enter dir '{}'", self.directory))?;
        self.directory = std::env::current_dir()?.to_string_lossy().into_owned();
        Ok(())
    }

    /// Raises the process's limit on open files to fit `maxclients`, and lowers `maxclients` where it cannot.
    pub fn fit_file_limit(&mut self) {
        let Ok((soft, hard)) = getrlimit(Resource::RLIMIT_NOFILE) else { return };
        let wanted = (self.max_clients as u64 + RESERVED_FILES).min(hard);
        let limit =
            if wanted > soft && setrlimit(Resource::RLIMIT_NOFILE, wanted, hard).is_ok() { wanted } else { soft };
        let room = limit.saturating_sub(RESERVED_FILES).max(1) as usize;
        if room < self.max_clients {
            log::warn!("maxclients is lowered to {room}, because the process may open only {limit} files");
            self.max_clients = room;
        }
    }
}

impl Engine {
    /// Changes the settings, all or none.
    pub fn change_settings(&mut self, new: Settings, resets_password: bool) -> anyhow::Result<()> {
        new.check().map_err(|fault| anyhow!(fault))?;
        let old = std::mem::replace(&mut self.settings, new);
        let outcome = self
            .apply_settings(&old)
            .and_then(|()| if resets_password { self.acl.set_default_password(&self.settings) } else { Ok(()) });
        if outcome.is_err() {
            let refused = std::mem::replace(&mut self.settings, old);
            self.apply_settings(&refused).unwrap_or_else(|error| log::warn!("Cannot restore a setting: {error:#}"));
        }
        outcome
    }

    fn apply_settings(&mut self, old: &Settings) -> anyhow::Result<()> {
        macro_rules! changed {
            ($($field:ident)*) => { $(self.settings.$field != old.$field)||* };
        }
        if changed!(max_clients) {
            let wanted = self.settings.max_clients;
            self.settings.fit_file_limit();
            let room = self.settings.max_clients;
            ensure!(
                room == wanted,
                "The operating system is not able to handle the specified number of clients, try with {room}"
            );
        }
        if changed!(directory) {
            let in_use = self.persistence.aof.is_some() || self.cluster.is_some() || self.persistence.is_busy();
            ensure!(!in_use, "dir cannot change while the AOF, a snapshot or the node's state is in it");
            self.settings.enter_directory()?;
        }
        if changed!(port bind tls_port) {
            ensure!(
                self.cluster.is_none()
                    || !changed!(port bind) && self.settings.cluster_bus_port() == old.cluster_bus_port(),
                "port and bind are fixed while the cluster bus runs"
            );
            self.net.listen(&self.settings).context("Unable to listen on this port")?;
        } else if changed!(tls_certificate tls_key tls_authority tls_clients) {
            self.net.tls.load(&self.settings)?;
        }
        if changed!(password password_file) {
            self.acl.set_default_password(&self.settings)?;
        }
        if changed!(append_only) {
            self.switch_aof();
        }
        log::set_max_level(self.settings.log_level);
        (self.db.limits, self.db.access) = (self.settings.encoding_limits(), self.settings.access_policy());
        self.chores.evicting = true;
        Ok(())
    }
}
