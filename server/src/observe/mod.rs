//! What the server records about its own work: counters, slow commands, latency spikes, and MONITOR.

pub mod latency;
pub mod metrics;
pub mod monitor;
mod secrets;
pub mod slow_log;
mod stats;

pub use latency::Latency;
pub use slow_log::SlowLog;
pub use stats::Stats;

use crate::{
    args::Args,
    engine::Engine,
    table::{Flags, Row},
};

impl Engine {
    #[inline]
    pub fn record_call(&mut self, row: &Row, args: &Args, micros: u64, failed: bool) {
        self.stats.calls += 1;
        self.clients[self.current].commands += 1;
        let stats = &mut self.stats.commands[row.id];
        stats.calls += 1;
        stats.micros += micros;
        stats.failed += u64::from(failed);
        if self.settings.latency_tracking {
            stats.histogram.record(micros);
        }
        if micros >= self.settings.slow_microseconds as u64 && !row.is(Flags::SKIP_SLOWLOG) {
            self.record_slow_call(row, args, micros);
        }
        self.note_latency(if row.is(Flags::FAST) { "fast-command" } else { "command" }, micros);
    }
}
