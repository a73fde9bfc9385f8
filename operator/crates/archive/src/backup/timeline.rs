//! What a shard's clock should read, so that a clock that jumps dates nothing.
//!
//! The timeline runs on the monotonic clock. It follows the shard's clock through drift at once, and through a step
//! only when that has lasted and another clock agrees. An archive's times never go back, so a time that is wrongly
//! ahead would spoil every later one.

use std::{
    sync::{Arc, Mutex, MutexGuard, PoisonError},
    time::{Duration, Instant},
};

use crate::{Archive, Time};

/// A change of up to this many milliseconds is drift.
const DRIFT: i64 = 500;
/// Clocks that are further apart than this do not agree. S3 refuses requests past the same limit.
pub const MAX_SKEW: Duration = Duration::from_secs(15 * 60);
/// A step must last as long as it is large, up to these limits.
const WAIT_WITH_STORE: Duration = Duration::from_secs(10);
const WAIT_WITHOUT_STORE: Duration = Duration::from_secs(600);

/// The shard's clock read `time` at some moment between `asked` and `answered`.
#[derive(Clone, Copy)]
pub struct Reading {
    pub asked: Instant,
    pub answered: Instant,
    pub time: Time,
    /// It is this machine's clock, which can be read again at no cost.
    pub is_own: bool,
}

/// What the other clocks read.
#[derive(Clone, Copy)]
pub struct Witnesses {
    pub own: Time,
    pub store: Option<Time>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Now {
    pub time: Time,
    /// The shard's clock said the same when it was last read.
    pub is_sure: bool,
}

struct Line {
    origin: Instant,
    /// The time at `origin`, in Unix milliseconds. `None` until the first reading.
    start: Option<i64>,
    step: Option<Step>,
    follows_own_clock: bool,
}

struct Step {
    start: i64,
    since: Instant,
}

/// Its clones are one timeline.
#[derive(Clone)]
pub struct Timeline(Arc<Mutex<Line>>);

impl Reading {
    /// For a server that does not date its writes, this machine's clock is the shard's.
    pub fn of_own_clock() -> Self {
        let asked = Instant::now();
        let time = Time::now();
        Self { asked, answered: Instant::now(), time, is_own: true }
    }
}

impl Witnesses {
    pub fn of(archive: &Archive) -> Self {
        Self { own: Time::now(), store: archive.store.clock() }
    }

    pub fn best(self) -> Time {
        self.store.filter(|store| distance(*store, self.own) > MAX_SKEW).unwrap_or(self.own)
    }

    fn agree_with(self, time: Time) -> bool {
        distance(self.best(), time) <= MAX_SKEW
    }
}

fn distance(one: Time, other: Time) -> Duration {
    one.since(other).max(other.since(one))
}

impl Line {
    fn new(origin: Instant) -> Self {
        Self { origin, start: None, step: None, follows_own_clock: false }
    }

    fn elapsed(&self, at: Instant) -> i64 {
        at.saturating_duration_since(self.origin).as_millis() as i64
    }

    fn start_for(&self, time: Time, at: Instant) -> i64 {
        i64::try_from(time.0).unwrap_or(i64::MAX).saturating_sub(self.elapsed(at))
    }

    fn observe(&mut self, reading: Reading, witnesses: Witnesses) {
        self.follows_own_clock = reading.is_own;
        let earliest = self.start_for(reading.time, reading.answered);
        let latest = self.start_for(reading.time, reading.asked).max(earliest);
        let is_agreed = witnesses.agree_with(reading.time);
        let first = if is_agreed { latest } else { self.start_for(witnesses.best(), reading.answered) };
        // The first reading may have come before the store had answered.
        if witnesses.store.is_some() && !witnesses.agree_with(self.at(reading.answered).time) {
            self.start = None;
        }
        let start = *self.start.get_or_insert(first);
        let nearest = start.clamp(earliest, latest);
        if nearest.abs_diff(start) <= DRIFT as u64 {
            self.start = Some(nearest);
            self.step = None;
            return;
        }
        let is_same =
            |step: &Step| (earliest.saturating_sub(DRIFT)..=latest.saturating_add(DRIFT)).contains(&step.start);
        let step = self.step.take().filter(is_same).unwrap_or(Step { start: nearest, since: reading.answered });
        let limit = if witnesses.store.is_some() { WAIT_WITH_STORE } else { WAIT_WITHOUT_STORE };
        let wait = Duration::from_millis(nearest.abs_diff(start)).min(limit);
        if is_agreed && reading.answered.saturating_duration_since(step.since) >= wait {
            self.start = Some(latest);
        } else {
            self.step = Some(step);
        }
    }

    fn at(&self, instant: Instant) -> Now {
        match self.start {
            Some(start) => {
                let time = Time(start.saturating_add(self.elapsed(instant)).max(0) as u64);
                Now { time, is_sure: self.step.is_none() }
            }
            None => Now { time: Time::now(), is_sure: false },
        }
    }

    /// Rounding puts the line up to 2 ms behind the clock, and a write that is dated by its arrival must not be early.
    fn refined(&self, instant: Instant, own: Time) -> Now {
        let now = self.at(instant);
        let is_near = distance(own, now.time) <= Duration::from_millis(DRIFT as u64);
        if self.follows_own_clock && is_near { Now { time: own, ..now } } else { now }
    }
}

impl Timeline {
    pub fn new() -> Self {
        Self(Arc::new(Mutex::new(Line::new(Instant::now()))))
    }

    fn line(&self) -> MutexGuard<'_, Line> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn observe(&self, reading: Reading, witnesses: Witnesses) {
        self.line().observe(reading, witnesses);
    }

    pub fn now(&self) -> Now {
        self.line().refined(Instant::now(), Time::now())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const START: i64 = 1_800_000_000_000;
    const MONTH: i64 = 30 * 86_400_000;

    /// Each phase is its length in seconds, and the errors of the shard's clock and of this machine's. Gives the
    /// timeline's error after each phase, and whether it is sure.
    fn run(has_store: bool, phases: &[(i64, i64, i64)]) -> Vec<(i64, bool)> {
        let origin = Instant::now();
        let (mut line, mut millis) = (Line::new(origin), 0);
        let mut phase = |&(seconds, shard, own): &(i64, i64, i64)| {
            let mut at = origin;
            for _ in 0..seconds {
                millis += 1000;
                at = origin + Duration::from_millis(millis as u64);
                let time = |error: i64| Time((START + millis + error) as u64);
                let witnesses = Witnesses { own: time(own), store: has_store.then(|| time(0)) };
                line.observe(Reading { asked: at, answered: at, time: time(shard), is_own: false }, witnesses);
            }
            let now = line.at(at);
            (now.time.0 as i64 - START - millis, now.is_sure)
        };
        phases.iter().map(&mut phase).collect()
    }

    #[test]
    fn a_jump_that_ends_moves_nothing() {
        for has_store in [false, true] {
            for (shard, own) in [(MONTH, 0), (MONTH, MONTH), (-MONTH, -MONTH), (30_000, 30_000)] {
                let found = run(has_store, &[(5, 0, 0), (5, shard, own), (1, 0, 0)]);
                assert_eq!(found, [(0, true), (0, false), (0, true)], "{shard} {own}");
            }
        }
    }

    #[test]
    fn a_step_is_followed_once_it_has_lasted_and_only_if_another_clock_agrees() {
        assert_eq!(run(true, &[(5, 0, 0), (12, 60_000, 0)])[1], (60_000, true));
        assert_eq!(run(false, &[(5, 0, 0), (4, -2000, -2000)])[1], (-2000, true));
        assert_eq!(run(false, &[(5, 0, 0), (1000, MONTH, 0)])[1], (0, false));
        assert_eq!(run(true, &[(5, 0, 0), (1000, MONTH, MONTH)])[1], (0, false));
        assert_eq!(run(true, &[(1, MONTH, MONTH), (1, 0, 0)]), [(0, false), (0, true)]);
    }

    #[test]
    fn a_wrong_start_is_given_up_once_the_store_has_answered() {
        let origin = Instant::now();
        let (mut line, right, wrong) = (Line::new(origin), Time(START as u64), Time((START + MONTH) as u64));
        for store in [None, Some(right)] {
            line.observe(
                Reading { asked: origin, answered: origin, time: wrong, is_own: false },
                Witnesses { own: wrong, store },
            );
        }
        assert_eq!(line.at(origin), Now { time: right, is_sure: false });
    }

    #[test]
    fn an_arrival_is_never_dated_before_the_own_clock_unless_that_has_jumped() {
        let origin = Instant::now();
        let at = |micros: u64| origin + Duration::from_micros(micros);
        // The clock is 0.9 ms into a millisecond at the origin.
        let clock = |micros: u64| Time(START as u64 + (micros + 900) / 1000);
        let mut line = Line::new(origin);
        let reading = Reading { asked: origin, answered: origin, time: clock(0), is_own: true };
        line.observe(reading, Witnesses { own: clock(0), store: None });
        for micros in (0..3000).step_by(50) {
            assert_eq!(line.refined(at(micros), clock(micros)).time, clock(micros));
        }
        assert_eq!(line.refined(origin, Time((START + MONTH) as u64)).time, clock(0));
    }

    #[test]
    fn drift_and_a_steady_skew_are_followed_at_once() {
        assert_eq!(run(false, &[(1, 90_000, 0), (1, 90_400, 0)]), [(90_000, true), (90_400, true)]);
    }
}
