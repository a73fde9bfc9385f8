//! The engine's view of time. Reading it is free; it moves only when told to.

use std::time::{Instant, SystemTime};

pub struct Clock {
    origin: Instant,
    /// Microseconds since the start. It never jumps, so durations and timeouts use it.
    micros: u64,
    /// The Unix time of `origin` in microseconds, by the system's clock as it is now set.
    origin_unix: u64,
}

impl Clock {
    pub fn new() -> Self {
        let mut clock = Self { origin: Instant::now(), micros: 0, origin_unix: 0 };
        clock.synchronize();
        clock
    }

    #[inline]
    pub fn tick(&mut self) -> u64 {
        let elapsed = self.origin.elapsed();
        self.micros = elapsed.as_secs() * 1_000_000 + u64::from(elapsed.subsec_micros());
        self.micros
    }

    /// Also follows any change to the system's clock.
    pub fn synchronize(&mut self) {
        let unix = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_micros() as u64;
        self.origin_unix = unix.saturating_sub(self.tick());
    }

    #[inline]
    pub fn micros(&self) -> u64 {
        self.micros
    }

    #[inline]
    pub fn millis(&self) -> u64 {
        self.micros / 1000
    }

    /// Whole seconds since an earlier value of [`Self::millis`].
    pub fn seconds_since(&self, millis: u64) -> u64 {
        self.millis().saturating_sub(millis) / 1000
    }

    #[inline]
    pub fn unix_micros(&self) -> u64 {
        self.origin_unix + self.micros
    }

    #[inline]
    pub fn unix_millis(&self) -> u64 {
        self.unix_micros() / 1000
    }

    pub fn unix_seconds(&self) -> u64 {
        self.unix_micros() / 1_000_000
    }
}
