//! Waiting for something that another process does.

use std::{
    fmt::Debug,
    thread::sleep,
    time::{Duration, Instant},
};

const SHORTEST_PAUSE: Duration = Duration::from_millis(10);
const USUAL: Patience = Patience { limit: Duration::from_secs(90), longest_pause: Duration::from_millis(100) };

#[derive(Clone, Copy)]
pub struct Patience {
    pub limit: Duration,
    pub longest_pause: Duration,
}

impl Patience {
    /// Looks until what it sees is right, and gives that.
    #[track_caller]
    pub fn until<T: Debug>(self, look: impl FnMut() -> T, is_right: impl Fn(&T) -> bool) -> T {
        match self.poll(look, is_right) {
            Ok(seen) => seen,
            Err(seen) => panic!("after {:?} it is still {seen:?}", self.limit),
        }
    }

    fn poll<T>(self, mut look: impl FnMut() -> T, is_right: impl Fn(&T) -> bool) -> Result<T, T> {
        let began = Instant::now();
        loop {
            let asked = Instant::now();
            let seen = look();
            if is_right(&seen) {
                return Ok(seen);
            }
            if began.elapsed() >= self.limit {
                return Err(seen);
            }
            // A costly look is repeated less often, so that it does not starve what it waits for.
            sleep((asked.elapsed() * 4).clamp(SHORTEST_PAUSE, self.longest_pause));
        }
    }
}

#[track_caller]
pub fn eventually(what: &str, holds: impl FnMut() -> bool) {
    assert!(USUAL.poll(holds, |holds| *holds).is_ok(), "gave up waiting until {what}");
}
