//! CLIENT PAUSE.

use crate::engine::Engine;

#[derive(Default)]
pub struct Pause {
    writes_until: Option<u64>,
    all_until: Option<u64>,
    pub for_shutdown: bool,
    /// The log must end here, so that a replica can have all of it.
    pub for_handover: bool,
}

impl Pause {
    #[inline]
    pub fn holds_all(&self) -> bool {
        self.all_until.is_some() || self.for_shutdown
    }

    #[inline]
    pub fn holds_writes(&self) -> bool {
        self.writes_until.is_some() || self.for_handover || self.holds_all()
    }

    pub fn next_deadline(&self) -> Option<u64> {
        self.writes_until.into_iter().chain(self.all_until).min()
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
            self.refresh_modes();
            self.clients.release_postponed();
        }
    }
}
