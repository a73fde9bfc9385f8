//! The counters behind INFO.

use crate::base::allocator::used_memory;
use russet_commands::args::text;
use std::collections::{BTreeMap, VecDeque};

/// Scripts can make up error codes, so the kinds that are counted are bounded.
const MAX_ERROR_CODES: usize = 128;

#[derive(Default)]
pub struct Stats {
    /// By the id of their rows.
    pub commands: Vec<CommandStats>,
    pub calls: u64,
    pub errors: u64,
    pub errors_by_code: BTreeMap<String, u64>,
    pub connections: u64,
    pub rejected_connections: u64,
    pub evicted_clients: u64,
    pub input_disconnections: u64,
    pub output_disconnections: u64,
    pub reads: u64,
    pub writes: u64,
    pub threaded_reads: u64,
    pub threaded_writes: u64,
    pub bytes_read: u64,
    pub bytes_written: u64,
    pub full_syncs: u64,
    pub partial_syncs: u64,
    pub refused_partial_syncs: u64,
    pub failed_log_commands: u64,
    pub sweep_micros: u64,
    /// For authentication, commands, keys and channels.
    pub denials: [u64; 4],
    pub peak_memory: usize,
    pub startup_memory: usize,
    /// Whether memory was short when the running request was admitted.
    pub out_of_memory: bool,
    /// Recent times in milliseconds, each with the calls, bytes read and bytes written until then.
    samples: VecDeque<(u64, [u64; 3])>,
}

#[derive(Clone, Default)]
pub struct CommandStats {
    pub calls: u64,
    pub micros: u64,
    pub rejected: u64,
    pub failed: u64,
    pub histogram: Histogram,
}

impl Stats {
    pub fn new(command_count: usize, startup_memory: usize) -> Self {
        Self { startup_memory, commands: vec![CommandStats::default(); command_count], ..Self::default() }
    }

    pub fn uncount_error(&mut self, message: &[u8]) {
        self.errors = self.errors.saturating_sub(1);
        self.errors_by_code.entry(Self::error_code(message)).and_modify(|count| *count = count.saturating_sub(1));
    }

    fn error_code(message: &[u8]) -> String {
        let code = memchr::memchr(b' ', &message[..message.len().min(32)]).map_or(&b"ERR"[..], |end| &message[..end]);
        text(code).replace(|letter: char| !letter.is_ascii_graphic() || "#:".contains(letter), "_")
    }

    pub fn count_error(&mut self, message: &[u8]) {
        self.errors += 1;
        let code = Self::error_code(message);
        if self.errors_by_code.len() < MAX_ERROR_CODES || self.errors_by_code.contains_key(&code) {
            *self.errors_by_code.entry(code).or_default() += 1;
        }
    }

    pub fn sample(&mut self, now: u64) {
        self.peak_memory = self.peak_memory.max(used_memory());
        self.samples.truncate(15);
        self.samples.push_front((now, [self.calls, self.bytes_read, self.bytes_written]));
    }

    /// Calls, bytes read and bytes written, each per second.
    pub fn rates(&self) -> [u64; 3] {
        let (Some((end, last)), Some((start, first))) = (self.samples.front(), self.samples.back()) else {
            return [0; 3];
        };
        std::array::from_fn(|index| (last[index] - first[index]) * 1000 / (end - start).max(1))
    }
}

/// Counts of durations in microseconds, in sixteen buckets for each doubling.
#[derive(Clone, Default)]
pub struct Histogram(Vec<u64>);

impl Histogram {
    #[inline]
    pub fn record(&mut self, micros: u64) {
        let shift = (micros | 16).ilog2() - 4;
        let bucket = (shift * 16) as usize + (micros >> shift) as usize;
        if bucket >= self.0.len() {
            self.0.resize(bucket + 1, 0);
        }
        self.0[bucket] += 1;
    }

    /// For each bucket in use, its longest duration and the count of calls that took no longer.
    pub fn cumulative(&self) -> impl Iterator<Item = (u64, u64)> {
        self.0.iter().enumerate().filter(|(_, count)| **count > 0).scan(0, |total, (bucket, count)| {
            *total += count;
            let shift = (bucket / 16).saturating_sub(1);
            Some(((((bucket - shift * 16) as u64 + 1) << shift) - 1, *total))
        })
    }

    pub fn percentile(&self, percent: f64) -> Option<u64> {
        let wanted = self.0.iter().sum::<u64>() as f64 * percent / 100.0;
        self.cumulative().find(|(_, total)| *total as f64 >= wanted).map(|(micros, _)| micros)
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_percentile_is_within_a_sixteenth_above_the_truth() {
        for micros in [0, 1, 15, 16, 31, 32, 33, 1000, 123_456_789] {
            let mut histogram = super::Histogram::default();
            histogram.record(micros);
            let shown = histogram.percentile(50.0).unwrap();
            assert!((micros..=micros + micros / 16).contains(&shown), "{micros} shown as {shown}");
        }
    }
}
