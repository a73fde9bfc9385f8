//! CLIENT PAUSE.

use super::hold::Hold;
use crate::engine::Engine;

#[derive(Default)]
pub struct Pause {
    writes_until: Option<u64>,
    all_until: Option<u64>,
    pub(super) hold: Option<Hold>,
    pub for_shutdown: bool,
    /// The log must end here, so that a replica can have all of it.
    pub for_handover: bool,
}

impl Pause {
    #[inline]
    pub fn holds_all(&self) -> bool {
        self.all_until.is_some() || self.for_shutdown
    }

    /// Whether no client at all may write.
    #[inline]
    pub fn stops_log(&self) -> bool {
        self.writes_until.is_some() || self.for_handover || self.holds_all()
    }

    /// Whether CLIENT HOLD-WRITES is in force.
    #[inline]
    pub fn is_held(&self) -> bool {
        self.hold.is_some()
    }

    #[inline]
    pub fn holds_writes(&self) -> bool {
        self.stops_log() || self.is_held()
    }

    pub fn next_deadline(&self) -> Option<u64> {
        let hold_until = self.hold.as_ref().map(|hold| hold.until);
        [self.writes_until, self.all_until, hold_until].into_iter().flatten().min()
    }
}

impl Engine {
    /// A pause can be lengthened and made stricter, never the reverse.
    pub fn pause_clients(&mut self, millis: u64, all: bool) {
        let until = if all { &mut self.pause.all_until } else { &mut self.pause.writes_until };
        *until = Some(self.clock.millis().saturating_add(millis)).max(*until);
        self.refresh_modes();
    }

    pub fn unpause_clients(&mut self) {
        (self.pause.writes_until, self.pause.all_until) = (None, None);
        self.refresh_modes();
        self.clients.release_postponed();
    }

    pub fn end_pause_if_due(&mut self) {
        let now = self.clock.millis();
        if self.pause.next_deadline().is_some_and(|deadline| deadline <= now) {
            self.pause.writes_until.take_if(|until| *until <= now);
            self.pause.all_until.take_if(|until| *until <= now);
            self.pause.hold.take_if(|hold| hold.until <= now);
            self.refresh_modes();
            self.clients.release_postponed();
        }
    }
}
