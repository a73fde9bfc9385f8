//! The work that the clock calls for.

use super::Engine;

/// How long one slice of the expiry sweep may hold up clients.
const SWEEP_MICROS: u64 = 1000;

#[derive(Default)]
pub struct Chores {
    pub next_tick: u64,
    pub evicting: bool,
    sweeping: bool,
    pub compaction: super::compaction::Compaction,
    /// After a signal to stop: the time until which a handover may take.
    pub stopping: Option<u64>,
    /// DEBUG SET-ACTIVE-EXPIRE 0.
    pub sweep_disabled: bool,
    /// DEBUG PAUSE-CRON 1.
    pub paused: bool,
}

impl Chores {
    pub fn is_behind(&self) -> bool {
        self.evicting || self.sweeping || self.compaction.has_time()
    }
}

impl Engine {
    pub(super) fn do_chores(&mut self) {
        self.clock.tick();
        self.db.now = self.clock.unix_millis();
        if self.clock.millis() >= self.chores.next_tick {
            self.chores.next_tick = self.clock.millis() + 1000 / self.settings.ticks_per_second.clamp(1, 500);
            if !self.chores.paused {
                self.tick();
            }
        }
        if self.chores.sweeping {
            self.sweep_expired();
        }
        if self.chores.evicting {
            self.make_room();
        }
        self.compact_in_background();
    }

    fn tick(&mut self) {
        self.chores.sweeping = !self.chores.sweep_disabled;
        self.stats.sample(self.clock.millis());
        self.follow_credential_files();
        self.tend_clients();
        self.tend_tracking();
        self.tend_persistence();
        self.tend_memory();
        self.tend_followers();
        self.tend_upstream();
        self.net.tend(&self.settings, self.clock.millis());
        // A listener that ran out of file descriptors gets no new event for the connections that it left waiting.
        if std::mem::take(&mut self.net.accept_failed) {
            (0..self.net.listener_count()).for_each(|index| self.accept_clients(index));
        }
    }

    fn sweep_expired(&mut self) {
        let began = self.clock.micros;
        self.db.journal.observed = self.changes_are_observed();
        while self.chores.sweeping && self.clock.micros - began < SWEEP_MICROS {
            self.chores.sweeping = !self.snapshot_is_congested() && self.db.expire_some();
            self.commit_removals();
            self.clock.tick();
        }
        self.stats.sweep_micros += self.clock.micros - began;
        self.note_latency("expire-cycle", self.clock.micros - began);
    }
}
