//! Counting what clients hold, and closing those that hold too much.

use super::{
    client::{Client, ClientKey, State},
    registry::Clients,
};
use crate::{
    base::allocator::{footprint, used_memory},
    core::Core,
    settings::kinds::Share,
};

/// A limit that is too small for any client would lock everyone out.
const LEAST_LIMIT: usize = 128 * 1024;

impl Client {
    /// Who goes first: one that holds much, and above all one that is not reading. Requests that run are soon gone.
    fn blame(&self) -> usize {
        let is_reader_behind =
            self.is(State::CONGESTED | State::SUBSCRIBED | State::MONITOR) && !self.output.is_empty();
        self.counted_memory.saturating_sub(self.running_input) * if is_reader_behind { 4 } else { 1 }
    }

    /// A follower's part of the log and of a snapshot have bounds of their own.
    #[inline]
    fn memory_to_count(&self) -> usize {
        match &self.follower {
            _ if self.is(State::CLOSED | State::PRIMARY) => 0,
            None => self.memory(),
            Some(follower) if follower.handshake.takes_slots => 0,
            Some(follower) => match &follower.copy {
                Some(copy) => self.memory() + footprint(copy.capacity()),
                None => footprint(self.input.capacity()),
            },
        }
    }
}

impl Clients {
    /// What the open connections hold themselves.
    pub fn own_memory(&self) -> usize {
        self.memory
    }

    pub fn total_memory(&self) -> usize {
        self.memory + self.closed_memory + self.tracking_memory
    }

    pub fn set_tracking_memory(&mut self, bytes: usize) {
        self.tracking_memory = bytes;
    }

    /// Counts a client's memory, and closes those most to blame while all together hold too much.
    #[inline]
    pub fn count_memory(&mut self, core: &mut Core, key: ClientKey) {
        let client = &mut self.all[key];
        let memory = client.memory_to_count();
        let before = std::mem::replace(&mut client.counted_memory, memory);
        self.memory = self.memory + memory - before;
        while self.memory > LEAST_LIMIT && self.hold_too_much(core) {
            let candidates = self.all.iter().filter(|(_, it)| it.counted_memory > 0 && !it.is(State::SPARED));
            let Some((worst, client)) = candidates.max_by_key(|(_, client)| client.blame()) else { return };
            tracing::warn!("Closing client {}, because clients are over maxmemory-clients", client.id);
            core.stats.evicted_clients += 1;
            self.close(worst);
        }
    }

    #[inline]
    fn hold_too_much(&self, core: &Core) -> bool {
        if core.settings.max_client_memory != Share::Auto {
            let limit = core.settings.client_memory_limit();
            return limit > 0 && self.memory > limit;
        }
        let Some(budget) = core.standing_budget() else { return false };
        let held = self.memory + self.tracking_memory;
        held > budget.share() && held > budget.room(used_memory().saturating_sub(self.total_memory()))
    }

    /// Whether a client's unfinished request and queued commands, of this length, could be run within the limit.
    pub fn request_fits(&self, core: &Core, key: ClientKey, length: usize) -> bool {
        // Its buffer grows by doubling, and the log takes a write in two steps.
        let needed = length.saturating_mul(if core.log.is_active() { 3 } else { 2 });
        self[key].is(State::SPARED)
            || core.client_budget().is_none_or(|budget| needed <= budget.room(used_memory().saturating_sub(length)))
    }
}
