//! Stopping without losing a write.

use super::Engine;
use crate::cluster::Phase;
use std::time::Duration;

#[derive(Clone, Copy, Default)]
pub struct Shutdown {
    /// Whether to write an RDB file. By default, the `save` rules decide.
    pub save: Option<bool>,
    /// Does not wait for replicas.
    pub now: bool,
    /// Stops even if the data cannot be written.
    pub force: bool,
}

impl Engine {
    /// A primary among peers first hands over, and serves on until that is done.
    pub(super) fn stop_if_signalled(&mut self) {
        if self.background.take_termination() && self.chores.stopping.is_none() {
            log::warn!("Received a signal to stop");
            let patience = if self.hand_over_before_stopping() { self.settings.shutdown_timeout * 1000 } else { 0 };
            self.chores.stopping = Some(self.clock.millis() + patience);
        }
        let Some(deadline) = self.chores.stopping else { return };
        if self.clock.millis() >= deadline || !self.is_handing_over() {
            self.chores.stopping = None;
            self.shut_down(Shutdown::default());
        }
    }

    /// Returns only if the data could not be written.
    pub fn shut_down(&mut self, how: Shutdown) {
        if self.persistence.loading.is_some() || self.lifecycle.phase() != Phase::Serving || self.settings.sentinel_mode
        {
            self.exit();
        }
        if !how.now && !self.reentered {
            self.let_followers_catch_up();
        }
        let save = how.save.unwrap_or(!self.settings.save_rules.is_empty());
        match self.write_final_files(save) {
            Err(error) if !how.force => log::warn!("Not stopping, because data would be lost: {error:#}"),
            _ => self.exit(),
        }
    }

    fn let_followers_catch_up(&mut self) {
        let deadline = self.clock.millis() + self.settings.shutdown_timeout * 1000;
        self.pause.for_shutdown = true;
        self.refresh_modes();
        self.replication.wants_acknowledgements = true;
        self.request_acknowledgements();
        while !self.followers_have_everything() && self.clock.millis() < deadline {
            self.breathe(Duration::from_millis(10));
        }
        self.pause.for_shutdown = false;
        self.refresh_modes();
        self.clients.release_postponed();
    }

    pub fn exit(&mut self) -> ! {
        self.cancel_snapshot();
        self.send_output();
        for path in [&self.settings.pid_file, &self.settings.unix_socket] {
            _ = std::fs::remove_file(path);
        }
        log::warn!("Stopped");
        std::process::exit(0)
    }
}
