//! Spikes over `latency-monitor-threshold`, by cause.

use std::collections::{BTreeMap, VecDeque};

const KEPT_SAMPLES: usize = 160;

#[derive(Default)]
pub struct Latency(BTreeMap<&'static str, Spikes>);

#[derive(Default)]
pub struct Spikes {
    samples: VecDeque<(u64, u64)>,
    longest: u64,
}

impl Spikes {
    /// Each is a Unix second and its longest spike in milliseconds, oldest first.
    pub fn samples(&self) -> &VecDeque<(u64, u64)> {
        &self.samples
    }

    pub fn longest(&self) -> u64 {
        self.longest
    }
}

impl Latency {
    pub fn by_cause(&self) -> &BTreeMap<&'static str, Spikes> {
        &self.0
    }

    #[cold]
    pub(super) fn add(&mut self, cause: &'static str, unix_second: u64, millis: u64) {
        let spikes = self.0.entry(cause).or_default();
        spikes.longest = spikes.longest.max(millis);
        match spikes.samples.back_mut() {
            Some((second, longest)) if *second == unix_second => *longest = millis.max(*longest),
            _ => spikes.samples.push_back((unix_second, millis)),
        }
        if spikes.samples.len() > KEPT_SAMPLES {
            spikes.samples.pop_front();
        }
    }

    /// Returns how many causes it forgot.
    pub fn forget(&mut self, is_chosen: impl Fn(&str) -> bool) -> usize {
        let before = self.0.len();
        self.0.retain(|cause, _| !is_chosen(cause));
        before - self.0.len()
    }
}
