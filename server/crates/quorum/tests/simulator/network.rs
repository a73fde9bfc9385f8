//! Time, and messages that are late, out of order or lost.

use fastrand::Rng;
use std::collections::{BTreeMap, BTreeSet};

pub struct Network<E> {
    pub now: u64,
    pub random: Rng,
    /// Pairs of sender and recipient.
    cut: BTreeSet<(usize, usize)>,
    /// Out of 100.
    loss: u8,
    slowest: u64,
    events: BTreeMap<(u64, u64), E>,
    count: u64,
}

impl<E> Network<E> {
    pub fn new(seed: u64) -> Self {
        Self {
            now: 0,
            random: Rng::with_seed(seed),
            cut: BTreeSet::new(),
            loss: 0,
            slowest: 3,
            events: BTreeMap::new(),
            count: 0,
        }
    }

    pub fn after(&mut self, delay: u64, event: E) {
        self.count += 1;
        self.events.insert((self.now + delay, self.count), event);
    }

    pub fn send(&mut self, from: usize, to: usize, event: E) {
        if !self.cut.contains(&(from, to)) && self.random.u8(..100) >= self.loss {
            let delay = self.random.u64(1..=self.slowest);
            self.after(delay, event);
        }
    }

    pub fn connects(&self, first: usize, second: usize) -> bool {
        !self.cut.contains(&(first, second)) && !self.cut.contains(&(second, first))
    }

    pub fn next_before(&mut self, end: u64) -> Option<E> {
        let entry = self.events.first_entry().filter(|entry| entry.key().0 <= end);
        self.now = entry.as_ref().map_or(end, |entry| entry.key().0);
        entry.map(|entry| entry.remove())
    }

    /// A partition, a loss in one direction, a bad spell, or the end of all those.
    pub fn disturb(&mut self, hosts: usize) {
        let inside: Vec<bool> = (0..hosts).map(|_| self.random.u8(..3) == 0).collect();
        let across =
            (0..hosts * hosts).map(|it| (it / hosts, it % hosts)).filter(|(from, to)| inside[*from] && !inside[*to]);
        match self.random.u8(..7) {
            0 => self.cut.extend(across.flat_map(|(from, to)| [(from, to), (to, from)])),
            1 => self.cut.extend(across),
            2 => self.cut.extend((0..hosts).map(|_| (self.random.usize(..hosts), self.random.usize(..hosts)))),
            3 => (self.loss, self.slowest) = (self.random.u8(..30), self.random.u64(3..600)),
            _ => self.heal(),
        }
    }

    /// Cuts these pairs of hosts apart, both ways, and joins all others.
    pub fn cut_only(&mut self, pairs: &[(usize, usize)]) {
        self.cut = pairs.iter().flat_map(|&(one, other)| [(one, other), (other, one)]).collect();
    }

    pub fn heal(&mut self) {
        (self.cut, self.loss, self.slowest) = (BTreeSet::new(), 0, 3);
    }
}
