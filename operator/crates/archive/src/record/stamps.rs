//! Times for the writes of a server that has no time marks.
//!
//! A write's time is when it arrived. That is wrong whenever the archiver is behind, so the server is also asked for
//! its offset a few times a second: each answer dates the writes before it, and proves that there were no others.

use std::{collections::VecDeque, time::Duration};

use crate::Time;

/// A write whose time is less certain than this is *late*, and the times that it might have are not restorable.
const TOLERANCE: Duration = Duration::from_secs(1);

/// The server's log ended at `offset` at some moment between `asked` and `answered`.
#[derive(Clone, Copy, Debug)]
pub struct Probe {
    pub asked: Time,
    pub answered: Time,
    pub offset: u64,
}

pub struct Stamps {
    /// Every write made before this has arrived.
    known: Time,
    /// Those that the log has yet to reach.
    ahead: VecDeque<Probe>,
}

impl Stamps {
    pub fn new(known: Time) -> Self {
        Self { known, ahead: VecDeque::new() }
    }

    pub fn add(&mut self, probe: Probe) {
        self.ahead.push_back(probe);
    }

    /// The time before which there is no write beyond `offset`.
    pub fn reach(&mut self, offset: u64) -> Time {
        while let Some(probe) = self.ahead.pop_front_if(|probe| probe.offset <= offset) {
            self.known = self.known.max(probe.asked);
        }
        self.known
    }

    /// The time of the write that starts at `offset`, and whether it is late.
    pub fn stamp(&mut self, offset: u64, now: Time) -> (Time, bool) {
        let earliest = self.reach(offset);
        let latest = self.ahead.front().map_or(now, |probe| probe.answered);
        (latest, latest.since(earliest) > TOLERANCE)
    }
}
