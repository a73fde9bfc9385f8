//! The parts that every command works with.

use super::{
    budget::{Budget, container_limit},
    latency::Latency,
    renames::Renames,
    request::{Mode, Request},
    stats::Stats,
};
use crate::{
    base::{Background, Clock, allocator::used_memory, random_id},
    log::{Committed, WriteLog},
    settings::{Settings, file::ConfigFile, kinds::Share},
};
use russet_commands::{
    Effects, Error, Limits,
    args::Args,
    table::{Row, Table},
};
use russet_resp::Reply;
use russet_store::Keyspace;

pub struct Core {
    pub db: Keyspace,
    pub log: WriteLog,
    pub committed: Committed,
    pub table: &'static Table,
    pub renames: Renames,
    pub settings: Settings,
    /// What data commands need of the settings.
    pub limits: Limits,
    pub request: Request,
    /// The output of the client whose command is running.
    pub reply: Reply,
    pub effects: Effects,
    pub clock: Clock,
    pub background: Background,
    pub stats: Stats,
    pub latency: Latency,
    config_file: Option<ConfigFile>,
    run_id: String,
    container_limit: Option<usize>,
    /// The past moment that the data shows, on a server that only shows one.
    frozen_at: Option<u64>,
}

/// A request that is set aside while others run.
#[must_use]
pub struct Suspended {
    request: Request,
    mode: Mode,
    now: u64,
    is_reading: bool,
}

/// What to return to after a log has been applied.
#[must_use]
pub struct BeforeApplying {
    reply: Reply,
    db: usize,
    mode: Mode,
    was_applying: bool,
}

impl Core {
    pub fn new(
        settings: Settings,
        config_file: Option<ConfigFile>,
        table: &'static Table,
        renames: Renames,
        background: Background,
    ) -> Self {
        let mut core = Self {
            db: Keyspace::new(settings.database_count(), settings.cluster_enabled),
            log: WriteLog::new(),
            committed: Committed::default(),
            table,
            renames,
            limits: settings.command_limits(),
            settings,
            request: Request::IDLE,
            reply: Reply::default(),
            effects: Effects::default(),
            clock: Clock::new(),
            background,
            stats: Stats::new(table.all().len(), 0),
            latency: Latency::default(),
            config_file,
            run_id: random_id(),
            container_limit: container_limit(),
            frozen_at: None,
        };
        core.follow_settings();
        core.update_data_time();
        core
    }

    pub fn config_file(&self) -> Option<&ConfigFile> {
        self.config_file.as_ref()
    }

    pub fn run_id(&self) -> &str {
        &self.run_id
    }

    pub fn follow_settings(&mut self) {
        self.db.limits = self.settings.encoding_limits();
        self.db.access = self.settings.access_policy();
        self.limits = self.settings.command_limits();
    }

    /// The keyspace's time stands still between calls of this.
    #[inline]
    pub fn update_data_time(&mut self) {
        self.db.now = self.frozen_at.unwrap_or_else(|| self.clock.unix_millis());
    }

    /// With `None`, the keyspace's time follows the clock again.
    pub fn freeze_data_time(&mut self, time: Option<u64>) {
        self.frozen_at = time;
        self.update_data_time();
    }

    #[inline]
    pub fn is_frozen(&self) -> bool {
        self.frozen_at.is_some()
    }

    /// Whether the data holds a write that no client may see yet.
    #[inline]
    pub fn has_writes_in_flight(&self) -> bool {
        self.committed.offset() < self.log.writes_end()
    }

    pub fn reply_error(&mut self, error: &Error) {
        if error.0.starts_with("READONLY") {
            self.request.note_read_only_refusal();
        }
        self.stats.count_error(error.0.as_bytes());
        self.reply.error(error.0.as_bytes());
    }

    #[inline]
    pub fn note_latency(&mut self, cause: &'static str, micros: u64) {
        let threshold = self.settings.latency_threshold;
        if threshold > 0 && micros / 1000 >= threshold {
            self.latency.add(cause, self.clock.unix_seconds(), micros / 1000);
        }
    }

    pub fn free_garbage(&mut self) {
        for garbage in self.db.garbage.drain(..) {
            self.background.free(garbage);
        }
    }

    pub fn reset_statistics(&mut self) {
        self.stats = Stats::new(self.table.all().len(), self.stats.startup_memory);
        self.db.stats = Default::default();
        self.background.reset_statistics();
    }
}

/// Running requests.
impl Core {
    fn mode(&self) -> Mode {
        Mode { expiry: self.db.expiry, logs_writes: self.effects.is_logging() }
    }

    #[inline]
    pub fn enter_mode(&mut self, mode: Mode) {
        self.db.expiry = mode.expiry;
        self.effects.set_logging(mode.logs_writes);
    }

    /// Sets how much the request that starts now may allocate, and how long its reply may get.
    #[inline]
    pub fn begin_request(&mut self, is_paused: bool) {
        let Some(budget) = self.budget() else { return self.request.begin(is_paused, usize::MAX) };
        let used = used_memory();
        self.request.begin(is_paused, used.saturating_add(budget.room(used)));
        self.limit_reply();
    }

    pub fn suspend_request(&mut self) -> Suspended {
        let request = std::mem::replace(&mut self.request, Request::INTERLEAVED);
        Suspended { request, mode: self.mode(), now: self.db.now, is_reading: self.db.reading }
    }

    pub fn resume_request(&mut self, suspended: Suspended) {
        self.request = suspended.request;
        self.enter_mode(suspended.mode);
        self.db.now = suspended.now;
        self.db.reading = suspended.is_reading;
    }

    /// From here on, commands come from a log that has selected `db`, and their replies go nowhere.
    pub fn begin_applying(&mut self, db: usize) -> BeforeApplying {
        let before = BeforeApplying {
            reply: std::mem::take(&mut self.reply),
            db: self.db.selected(),
            mode: self.mode(),
            was_applying: self.request.is_applying(),
        };
        self.request.set_applying(true);
        self.enter_mode(Mode::APPLYING);
        self.db.select(db);
        before
    }

    /// Returns the database that the log has selected by now.
    pub fn end_applying(&mut self, before: BeforeApplying) -> usize {
        let db = self.db.selected();
        self.reply = before.reply;
        self.db.select(before.db);
        self.enter_mode(before.mode);
        self.request.set_applying(before.was_applying);
        db
    }

    /// Adds a finished command to the log's open unit, after the removals that it met on its way. Returns
    /// whether the command itself is logged.
    #[inline]
    pub fn collect_effects(&mut self, row: &Row, args: &Args, has_written: bool) -> bool {
        if !self.db.journal.expired.is_empty() {
            self.collect_removals(|_| {});
        }
        let length = self.log.uncommitted_length();
        if let Some(replacement) = self.effects.replacement() {
            self.log.unit().add_replacement(self.db.selected(), row, args, replacement);
            self.effects.clear_replacement();
        } else if has_written && self.effects.is_enabled() {
            self.log.unit().add_command(self.db.selected(), args);
        }
        self.log.uncommitted_length() > length
    }

    /// Moves the open unit to the log.
    #[inline]
    pub fn commit(&mut self) {
        self.log.commit(self.db.now);
    }

    /// Logs what has expired, each removal as its own unit unless a transaction or a script is running. Keys that no
    /// request named may be in any slots, and a cluster replica would refuse them in one unit.
    pub fn commit_removals(&mut self) {
        let now = self.db.now;
        if self.request.is_nested() {
            self.collect_removals(|_| {})
        } else {
            self.collect_removals(|log| log.commit(now))
        }
    }

    pub fn commit_evictions(&mut self) {
        if !self.log.unit().is_empty() {
            return self.commit_removals();
        }
        let now = self.db.now;
        self.collect_removals(|log| log.commit_eviction(now));
    }

    fn collect_removals(&mut self, after_each: impl Fn(&mut WriteLog)) {
        let removals = self.db.journal.expired.drain(..);
        if self.effects.is_enabled() {
            for expired in removals {
                self.log.unit().add_removal(&expired);
                after_each(&mut self.log);
            }
        }
    }
}

/// Memory beside the data.
impl Core {
    /// `None` when nothing limits the server's memory.
    #[inline]
    pub fn standing_budget(&self) -> Option<Budget> {
        let limit = if self.settings.max_memory > 0 { self.settings.max_memory } else { self.container_limit? };
        Some(Budget::new(limit, self.settings.client_memory_limit()))
    }

    /// That of the running command. A log holds only what its source allowed, so it has none.
    #[inline]
    pub fn budget(&self) -> Option<Budget> {
        if self.request.is_applying() { None } else { self.standing_budget() }
    }

    /// The same, unless `maxmemory-clients` frees clients of it.
    #[inline]
    pub fn client_budget(&self) -> Option<Budget> {
        if self.settings.max_client_memory == Share::Bytes(0) { None } else { self.budget() }
    }

    #[inline]
    pub fn limit_reply(&mut self) {
        // Its client must then fit beside the others, with the reply rounded up by the allocator.
        let room = self.client_budget().map(|budget| budget.room_to_grow(used_memory()) / 4 * 3);
        self.reply.ceiling = room.map(|room| self.reply.bytes.len().saturating_add(room));
    }

    /// What the running request may still allocate. Its writes will be copied to the log.
    pub fn room_for_request(&self) -> usize {
        self.request.room(used_memory() + self.log.uncommitted_length())
    }
}
