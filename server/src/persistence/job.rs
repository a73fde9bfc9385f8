//! One purpose of snapshots: the RDB file, or a new base for the AOF.

use std::io;

/// How long after a failure a snapshot is tried again.
const RETRY_MILLIS: u64 = 5000;

/// Times are those of `Clock::millis`.
pub struct Job {
    /// What it writes, for the log.
    product: &'static str,
    is_wanted: bool,
    running_since: Option<u64>,
    error: Option<String>,
    last_seconds: Option<u64>,
    count: u64,
    retry_at: u64,
}

impl Job {
    pub(super) fn new(product: &'static str) -> Self {
        Self { product, is_wanted: false, running_since: None, error: None, last_seconds: None, count: 0, retry_at: 0 }
    }

    pub fn is_wanted(&self) -> bool {
        self.is_wanted
    }

    pub fn running_since(&self) -> Option<u64> {
        self.running_since
    }

    /// Whether it is wanted or running.
    pub fn is_open(&self) -> bool {
        self.is_wanted || self.running_since.is_some()
    }

    #[inline]
    pub fn error(&self) -> Option<&str> {
        self.error.as_deref()
    }

    /// How long the last run took.
    pub fn last_seconds(&self) -> Option<u64> {
        self.last_seconds
    }

    /// Runs since the statistics were reset.
    pub fn count(&self) -> u64 {
        self.count
    }

    pub(super) fn reset_count(&mut self) {
        self.count = 0;
    }

    pub(super) fn set_wanted(&mut self, is_wanted: bool) {
        self.is_wanted = is_wanted;
    }

    pub(super) fn take_wanted(&mut self) -> bool {
        std::mem::take(&mut self.is_wanted)
    }

    /// Wants it, unless it is running or has failed within `RETRY_MILLIS` and `extra_rest`.
    pub(super) fn want_when_rested(&mut self, now: u64, extra_rest: u64) {
        let is_rested = self.error.is_none() || now >= self.retry_at + extra_rest;
        self.is_wanted |= self.running_since.is_none() && is_rested;
    }

    pub(super) fn begin(&mut self, now: u64) {
        self.running_since = Some(now);
        self.count += 1;
    }

    pub(super) fn cancel(&mut self) {
        self.running_since = None;
    }

    pub(super) fn end(&mut self, outcome: io::Result<()>, now: u64) {
        self.last_seconds = self.running_since.take().map(|since| (now - since) / 1000);
        self.error = outcome.err().map(|error| error.to_string());
        match &self.error {
            Some(error) => tracing::warn!("Cannot write {}: {error}", self.product),
            None => tracing::info!("Wrote {}", self.product),
        }
        self.retry_at = now + RETRY_MILLIS;
    }
}
