//! Which of a client's replies wait for the log to be committed.
//!
//! Each turn's replies wait by themselves, so a client that never stops writing still gets its earlier ones.

use std::collections::VecDeque;

/// In place of an offset: wherever the last write ends once the running request is in the log.
pub const PRESENT: u64 = u64::MAX;

/// Places count the bytes that have ever been written to the client.
#[derive(Default)]
pub struct Holds {
    /// What the replies from `unchecked` on wait for.
    awaited: u64,
    unchecked: u64,
    /// A place, and the offset for which the replies from there on wait.
    queue: VecDeque<(u64, u64)>,
}

impl Holds {
    /// For the latest replies.
    #[inline]
    pub fn await_offset(&mut self, offset: u64) {
        self.awaited = self.awaited.max(offset);
    }

    /// `end` is the place after the last reply, and `present` where the last write ends in the log.
    #[inline]
    pub(super) fn update(&mut self, end: u64, present: u64, committed: u64) {
        let awaited = std::mem::take(&mut self.awaited).min(present);
        let start = std::mem::replace(&mut self.unchecked, end);
        if awaited > committed && start < end && self.queue.back().is_none_or(|(_, last)| *last < awaited) {
            self.queue.push_back((start, awaited));
        }
        while self.queue.pop_front_if(|(_, offset)| *offset <= committed).is_some() {}
    }

    /// Whether the latest replies wait for what a running script has written.
    pub(super) fn awaits_present(&self) -> bool {
        self.awaited == PRESENT
    }

    /// The place of the first byte that may not leave.
    #[inline]
    pub(super) fn first_held(&self) -> Option<u64> {
        self.queue.front().map(|(place, _)| *place)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn earlier_replies_leave_while_later_ones_wait() {
        let mut holds = Holds::default();
        holds.update(10, 100, 0);
        assert_eq!(holds.first_held(), None);
        for (end, present) in [(20, 100), (30, 200), (40, 300)] {
            holds.await_offset(PRESENT);
            holds.update(end, present, 0);
        }
        for (committed, first_held) in [(99, Some(10)), (100, Some(20)), (299, Some(30)), (300, None)] {
            holds.update(50, 400, committed);
            assert_eq!(holds.first_held(), first_held);
        }
    }
}
