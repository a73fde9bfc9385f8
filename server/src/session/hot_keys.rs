//! Which keys take the most time and traffic, while HOTKEYS is looking.

use crate::base::cpu::{Usage, process_usage};
use russet_resp::{SlotSet, key_slot};
use std::collections::HashMap;

/// Twice this many keys are counted, and then the lighter half is forgotten.
const KEPT: usize = 4096;
/// A longer key is counted by its start.
const LONGEST_KEY: usize = 1024;

/// Time in microseconds, and traffic in bytes.
#[derive(Clone, Copy, Default)]
pub struct Cost {
    pub micros: u64,
    pub bytes: u64,
}

impl Cost {
    fn add(&mut self, other: Self) {
        self.micros += other.micros;
        self.bytes += other.bytes;
    }
}

#[derive(Default)]
pub struct Ranking {
    weights: HashMap<Vec<u8>, u64>,
    pub total: u64,
}

impl Ranking {
    fn add(&mut self, key: &[u8], weight: u64) {
        self.total += weight;
        let key = &key[..key.len().min(LONGEST_KEY)];
        match self.weights.get_mut(key) {
            Some(sum) => *sum += weight,
            None => _ = self.weights.insert(key.to_vec(), weight),
        }
        if self.weights.len() >= 2 * KEPT {
            self.weights = self.top(KEPT).into_iter().map(|(key, weight)| (key.to_vec(), weight)).collect();
        }
    }

    pub fn top(&self, count: usize) -> Vec<(&[u8], u64)> {
        let mut all: Vec<_> = self.weights.iter().map(|(key, weight)| (&key[..], *weight)).collect();
        all.sort_unstable_by_key(|(key, weight)| (std::cmp::Reverse(*weight), *key));
        all.retain(|(_, weight)| *weight > 0);
        all.truncate(count);
        all
    }
}

/// One collection. Times are Unix milliseconds.
pub struct HotKeys {
    pub count: usize,
    /// One command in this many is counted.
    pub sample_ratio: u32,
    pub slots: Option<SlotSet>,
    pub by_time: Option<Ranking>,
    pub by_traffic: Option<Ranking>,
    pub began: u64,
    pub ends: u64,
    pub usage_at_start: Usage,
    pub of_all: Cost,
    pub of_slots: Cost,
    pub of_sampled: Cost,
}

impl HotKeys {
    pub fn new(now: u64) -> Self {
        Self {
            count: 10,
            sample_ratio: 1,
            slots: None,
            by_time: None,
            by_traffic: None,
            began: now,
            ends: u64::MAX,
            usage_at_start: process_usage(),
            of_all: Cost::default(),
            of_slots: Cost::default(),
            of_sampled: Cost::default(),
        }
    }

    pub fn is_active(&self, now: u64) -> bool {
        now < self.ends
    }

    /// A command's cost is shared evenly among its keys.
    pub fn record(&mut self, keys: &[&[u8]], cost: Cost) {
        self.of_all.add(cost);
        let is_selected = |key: &&[u8]| self.slots.as_ref().is_none_or(|slots| slots.contains(key_slot(key)));
        if !keys.first().is_some_and(is_selected) {
            return;
        }
        self.of_slots.add(cost);
        if fastrand::u32(..self.sample_ratio) != 0 {
            return;
        }
        self.of_sampled.add(cost);
        for (ranking, weight) in [(&mut self.by_time, cost.micros), (&mut self.by_traffic, cost.bytes)] {
            if let Some(ranking) = ranking {
                keys.iter().for_each(|key| ranking.add(key, weight / keys.len() as u64));
            }
        }
    }
}
