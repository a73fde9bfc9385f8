//! Counting what clients hold, and closing those that hold too much.

use super::{Client, ClientKey, State};
use crate::{
    allocator::{footprint, used_memory},
    engine::Engine,
    settings::kinds::Share,
};

/// A limit that is too small for any client would lock everyone out.
const LEAST_LIMIT: usize = 128 * 1024;
/// What a name costs in the tables of subscriptions, watches, waits or prefixes, beside its bytes.
const NAME_OVERHEAD: usize = 320;

/// The memory for a key or a channel that a client and one of the server's tables each hold.
pub fn memory_of_name(name: &[u8]) -> usize {
    2 * footprint(name.len()) + NAME_OVERHEAD
}

pub(super) fn memory_of_command(args: &[Vec<u8>]) -> usize {
    args.iter().map(|arg| footprint(arg.len())).sum::<usize>() + footprint(size_of_val(args))
}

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

    #[inline]
    pub fn memory(&self) -> usize {
        let buffers = footprint(self.input.capacity()) + self.parser.memory() + self.running_input;
        let names = self.name.len() + self.library[0].len() + self.library[1].len();
        let queued = self.transaction.as_ref().map_or(0, |transaction| transaction.memory);
        let subscribed = self.subscriptions.as_ref().map_or(0, |subscriptions| subscriptions.memory);
        let tracked = self.tracking.as_ref().map_or(0, |tracker| tracker.memory);
        let waiting = self.blocked.as_ref().map_or(0, |blocked| blocked.memory) + self.watch_memory;
        size_of::<Self>() + buffers + self.output.memory() + names + queued + subscribed + tracked + waiting
    }
}

impl Engine {
    pub fn memory_of_clients(&self) -> usize {
        self.clients.memory + self.clients.closed_memory + self.tracking.memory
    }

    /// Counts a client's memory, and closes those most to blame while all together hold too much.
    #[inline]
    pub fn count_memory(&mut self, key: ClientKey) {
        let client = &mut self.clients[key];
        let memory = client.memory_to_count();
        let before = std::mem::replace(&mut client.counted_memory, memory);
        self.clients.memory = self.clients.memory + memory - before;
        while self.clients.memory > LEAST_LIMIT && self.clients_hold_too_much() {
            let candidates = self.clients.iter().filter(|(_, it)| it.counted_memory > 0 && !it.is(State::SPARED));
            let Some((worst, client)) = candidates.max_by_key(|(_, client)| client.blame()) else { return };
            log::warn!("Closing client {}, because clients are over maxmemory-clients", client.id);
            self.stats.evicted_clients += 1;
            self.clients.close(worst);
        }
    }

    #[inline]
    fn clients_hold_too_much(&self) -> bool {
        let held = self.clients.memory + self.tracking.memory;
        match (self.settings.max_client_memory, self.settings.client_memory_limit()) {
            (Share::Auto, _) => self.standing_budget().is_some_and(|budget| {
                held > budget.share && held > budget.room(used_memory().saturating_sub(self.memory_of_clients()))
            }),
            (_, limit) => limit > 0 && self.clients.memory > limit,
        }
    }

    /// Whether a client's unfinished request and queued commands, of this length, could be run within the limit.
    pub(super) fn request_fits(&self, key: ClientKey, length: usize) -> bool {
        // Its buffer grows by doubling, and the log takes a write in two steps.
        let needed = length.saturating_mul(if self.log.active { 3 } else { 2 });
        self.clients[key].is(State::SPARED)
            || self.client_budget().is_none_or(|budget| needed <= budget.room(used_memory().saturating_sub(length)))
    }
}
