//! What a node keeps track of about its commits, beside the offset.

use crate::core::Core;

#[derive(Default)]
pub struct Commits {
    /// One write at a time is timed: where it ends, and when it had run, in microseconds.
    timed: Option<(u64, u64)>,
    count: u64,
    micros: u64,
    lacked_copies: bool,
    /// Since when a replica has had writes that may not be committed, and no primary to ask.
    in_doubt_since: Option<u64>,
    has_given_up: bool,
}

impl Commits {
    /// How many commits have been timed, and how long they took together.
    pub fn timings(&self) -> (u64, u64) {
        (self.count, self.micros)
    }

    pub fn time(&mut self, core: &Core) {
        let now = core.clock.micros();
        if let Some((_, began)) = self.timed.take_if(|(end, _)| *end <= core.committed.offset()) {
            self.count += 1;
            self.micros += now - began;
        }
        if core.has_writes_in_flight() {
            self.timed.get_or_insert((core.log.writes_end(), now));
        }
    }

    /// Returns whether the lack is new.
    pub fn note_copies(&mut self, lacks_copies: bool) -> bool {
        self.in_doubt_since = None;
        self.has_given_up = false;
        !std::mem::replace(&mut self.lacked_copies, lacks_copies) && lacks_copies
    }

    /// Returns whether the replica gives up now.
    pub fn note_doubt(&mut self, is_in_doubt: bool, now: u64, patience: u64) -> bool {
        self.timed = None;
        self.in_doubt_since = is_in_doubt.then(|| self.in_doubt_since.unwrap_or(now));
        let gives_up = self.in_doubt_since.is_some_and(|since| now - since > patience);
        !std::mem::replace(&mut self.has_given_up, gives_up) && gives_up
    }

    /// Whether a replica refuses reads, which would otherwise wait without end.
    pub fn has_given_up(&self) -> bool {
        self.has_given_up
    }
}
