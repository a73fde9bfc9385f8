//! What makes requests wait: CLIENT PAUSE, CLIENT HOLD-WRITES, a handover and a shutdown.

use russet_commands::{Outcome, require};

/// Times are those of `Clock::millis`.
#[derive(Default)]
pub struct Pause {
    writes_until: Option<u64>,
    all_until: Option<u64>,
    hold: Option<Hold>,
    is_for_shutdown: bool,
    is_for_handover: bool,
}

/// A write pause that lets one connection through, for a restore into a live server.
struct Hold {
    token: Vec<u8>,
    /// The id of the connection that may write.
    holder: u64,
    until: u64,
}

impl Pause {
    #[inline]
    pub fn holds_all(&self) -> bool {
        self.all_until.is_some() || self.is_for_shutdown
    }

    /// Whether no client at all may write.
    #[inline]
    pub fn stops_log(&self) -> bool {
        self.writes_until.is_some() || self.is_for_handover || self.holds_all()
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

    /// The id of the connection that has the hold.
    #[inline]
    pub fn holder(&self) -> Option<u64> {
        self.hold.as_ref().map(|hold| hold.holder)
    }

    #[inline]
    pub fn holds_writes_of(&self, client_id: u64) -> bool {
        self.stops_log() || self.holder().is_some_and(|holder| holder != client_id)
    }

    #[inline]
    pub fn is_for_handover(&self) -> bool {
        self.is_for_handover
    }

    pub fn next_deadline(&self) -> Option<u64> {
        let hold_until = self.hold.as_ref().map(|hold| hold.until);
        [self.writes_until, self.all_until, hold_until].into_iter().flatten().min()
    }

    /// For what would take data or the role away from under the holder.
    pub fn check_not_held(&self) -> Outcome {
        require!(!self.is_held(), "TRYAGAIN Writes are held for a restore; try again when that ends");
        Ok(())
    }

    /// With `renews`, the token's hold must still be in force.
    pub fn check_token(&self, token: &[u8], renews: bool) -> Outcome {
        let is_own = self.hold.as_ref().is_some_and(|hold| hold.token == token);
        require!(is_own || !self.is_held(), "ERR Writes are held under another token, as by another restore");
        require!(is_own || !renews, "ERR The hold on writes has lapsed, so other clients may have written since");
        Ok(())
    }

    /// A pause can be lengthened and made stricter, never the reverse.
    pub fn extend(&mut self, until: u64, holds_all: bool) {
        let deadline = if holds_all { &mut self.all_until } else { &mut self.writes_until };
        *deadline = Some(until).max(*deadline);
    }

    pub fn lift(&mut self) {
        self.writes_until = None;
        self.all_until = None;
    }

    pub fn hold(&mut self, token: &[u8], holder: u64, until: u64) {
        self.hold = Some(Hold { token: token.to_vec(), holder, until });
    }

    /// Returns whether there was a hold.
    pub(super) fn end_hold(&mut self) -> bool {
        self.hold.take().is_some()
    }

    /// The log must end here, so that a replica can have all of it.
    pub fn set_for_handover(&mut self, is_on: bool) {
        self.is_for_handover = is_on;
    }

    pub fn set_for_shutdown(&mut self, is_on: bool) {
        self.is_for_shutdown = is_on;
    }

    /// Returns whether anything ended.
    #[inline]
    pub(super) fn end_what_is_due(&mut self, now: u64) -> bool {
        if self.next_deadline().is_none_or(|deadline| deadline > now) {
            return false;
        }
        self.writes_until.take_if(|until| *until <= now);
        self.all_until.take_if(|until| *until <= now);
        self.hold.take_if(|hold| hold.until <= now);
        true
    }
}
