//! CLIENT HOLD-WRITES: a write pause that lets one connection through, for a restore into a live server.

use super::{ClientKey, State};
use crate::{
    engine::Engine,
    error::{Outcome, require},
};

pub struct Hold {
    token: Vec<u8>,
    /// The id of the connection that may write.
    holder: u64,
    pub(super) until: u64,
}

impl Engine {
    /// Takes, renews or, with no time, releases the hold. With `renews`, the token's hold must still be in force.
    pub fn hold_writes(&mut self, token: &[u8], millis: u64, renews: bool) -> Outcome {
        self.end_pause_if_due();
        let is_held = self.pause.is_held();
        let is_own = self.pause.hold.as_ref().is_some_and(|hold| hold.token == token);
        require!(is_own || !is_held, "ERR Writes are held under another token, as by another restore");
        require!(is_own || !renews, "ERR The hold on writes has lapsed, so other clients may have written since");
        if millis == 0 {
            self.client_mut().state.remove(State::HOLDER);
            return Ok(self.end_hold());
        }
        if !is_held {
            self.check_hold_can_begin()?;
        }
        let until = self.clock.millis().saturating_add(millis);
        self.pause.hold = Some(Hold { token: token.to_vec(), holder: self.client().id, until });
        self.client_mut().state.insert(State::HOLDER);
        // A write of an earlier holder may be waiting, and must now fail.
        self.clients.release_postponed();
        self.refresh_modes();
        Ok(())
    }

    fn check_hold_can_begin(&self) -> Outcome {
        require!(self.replication.upstream.is_none(), "ERR Writes can be held only on a primary");
        let is_handing_over = self.pause.for_handover || self.chores.stopping.is_some();
        require!(!is_handing_over, "TRYAGAIN Writes cannot be held while this primary hands over");
        require!(!self.is_moving_slots(), "TRYAGAIN Writes cannot be held while slots are moving");
        Ok(())
    }

    pub fn end_hold(&mut self) {
        if self.pause.hold.take().is_some() {
            self.refresh_modes();
            self.clients.release_postponed();
        }
    }

    pub fn holder(&self) -> Option<ClientKey> {
        self.clients.by_id(self.pause.hold.as_ref()?.holder)
    }

    #[inline]
    pub fn is_holder(&self) -> bool {
        self.pause.hold.as_ref().is_some_and(|hold| hold.holder == self.client().id)
    }

    /// Refuses the write of a connection that counts on a hold which it no longer has.
    #[inline]
    pub fn check_hold_stands(&self) -> Outcome {
        require!(
            !self.client().is(State::HOLDER) || self.is_holder(),
            "ERR This connection's hold on writes has lapsed; take or release one with CLIENT HOLD-WRITES"
        );
        Ok(())
    }

    /// For what would take data or the role away from under the holder.
    pub fn check_not_held(&self) -> Outcome {
        require!(!self.pause.is_held(), "TRYAGAIN Writes are held for a restore; try again when that ends");
        Ok(())
    }
}
