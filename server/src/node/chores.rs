//! The state of the work that the server does between requests.

use crate::core::Compaction;

#[derive(Default)]
pub struct Chores {
    pub(super) next_tick: u64,
    pub(super) is_evicting: bool,
    pub(super) is_indexing: bool,
    pub(super) is_sweeping: bool,
    pub(super) compaction: Compaction,
    pub(super) is_sweep_disabled: bool,
    pub(super) is_paused: bool,
}

impl Chores {
    /// Whether some work should go on without a wait.
    pub fn is_behind(&self) -> bool {
        self.is_evicting || self.is_indexing || self.is_sweeping || self.compaction.has_time()
    }

    pub fn next_tick(&self) -> u64 {
        self.next_tick
    }

    pub fn compaction(&self) -> &Compaction {
        &self.compaction
    }

    #[inline]
    pub fn note_command(&mut self, micros: u64) {
        self.compaction.note_command(micros);
    }

    /// After a change of settings, which may have lowered the limit.
    pub fn check_memory_soon(&mut self) {
        self.is_evicting = true;
        self.is_indexing = true;
    }

    /// DEBUG SET-ACTIVE-EXPIRE.
    pub fn enable_sweep(&mut self, is_enabled: bool) {
        self.is_sweep_disabled = !is_enabled;
    }

    /// DEBUG PAUSE-CRON.
    pub fn pause_ticks(&mut self, is_paused: bool) {
        self.is_paused = is_paused;
    }
}
