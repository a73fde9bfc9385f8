//! How long a replica waits before it tries to sync again.

const FIRST_MILLIS: u64 = 50;
const LONGEST_WHILE_UNREACHABLE: u64 = 500;
/// Less than a restarted primary waits to hear from a replica that has more.
const LONGEST_WHILE_REFUSED: u64 = 3000;
const FIRST_AFTER_SNAPSHOT: u64 = 1000;
const LONGEST_AFTER_SNAPSHOT: u64 = 60_000;
/// A link that lasts this long was worth its snapshot.
const STEADY_MILLIS: u64 = 10_000;

/// How far a try got, and so what it cost the primary.
#[derive(Clone, Copy)]
pub enum Failure {
    Unreachable,
    Refused,
    AfterSnapshot,
}

#[derive(Default)]
pub struct Backoff {
    /// Failed tries since the last link.
    tries: u32,
    /// Snapshots in a row that have led to no steady link.
    snapshots: u32,
    /// When the link came up, and whether it began with a snapshot.
    linked: (u64, bool),
}

fn doubled(first: u64, times: u32, longest: u64) -> u64 {
    (first << times.min(16)).min(longest)
}

impl Backoff {
    /// The wait in milliseconds. The first ones are short, as a new primary may be a moment from ready.
    pub fn after_failure(&mut self, failure: Failure) -> u64 {
        let tries = self.tries;
        self.tries = tries.saturating_add(1);
        match failure {
            Failure::Unreachable => doubled(FIRST_MILLIS, tries, LONGEST_WHILE_UNREACHABLE),
            Failure::Refused => doubled(FIRST_MILLIS, tries, LONGEST_WHILE_REFUSED),
            Failure::AfterSnapshot => {
                self.snapshots = self.snapshots.saturating_add(1);
                doubled(FIRST_AFTER_SNAPSHOT, self.snapshots - 1, LONGEST_AFTER_SNAPSHOT)
            }
        }
    }

    pub fn note_link(&mut self, now: u64, by_snapshot: bool) {
        self.tries = 0;
        self.linked = (now, by_snapshot);
    }

    pub fn after_lost_link(&mut self, now: u64) -> u64 {
        let (since, by_snapshot) = self.linked;
        if now - since >= STEADY_MILLIS {
            self.snapshots = 0;
        } else if by_snapshot {
            self.snapshots = self.snapshots.saturating_add(1);
        }
        match self.snapshots.checked_sub(2) {
            Some(times) if by_snapshot => doubled(FIRST_AFTER_SNAPSHOT, times, LONGEST_AFTER_SNAPSHOT),
            _ => 2 * FIRST_MILLIS,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_wait_grows_with_what_a_try_costs_the_primary() {
        let waits = |failure| {
            let mut backoff = Backoff::default();
            [(); 8].map(|()| backoff.after_failure(failure))
        };
        assert_eq!(waits(Failure::Unreachable), [50, 100, 200, 400, 500, 500, 500, 500]);
        assert_eq!(waits(Failure::Refused), [50, 100, 200, 400, 800, 1600, 3000, 3000]);
        assert_eq!(waits(Failure::AfterSnapshot), [1000, 2000, 4000, 8000, 16_000, 32_000, 60_000, 60_000]);
    }

    #[test]
    fn full_syncs_whose_links_do_not_last_back_off_too() {
        let mut backoff = Backoff::default();
        let waits = [5, 5, 5, 5, STEADY_MILLIS, 5].map(|lifetime| {
            backoff.note_link(0, true);
            backoff.after_lost_link(lifetime)
        });
        assert_eq!(waits, [100, 1000, 2000, 4000, 100, 100]);
    }
}
