//! Connections, and what each is waiting for.

mod blocking;
mod hold;
mod input;
mod io_threads;
mod lifecycle;
mod look_ahead;
mod memory;
mod output;
mod pause;
mod transaction;

pub use blocking::{Blocked, Blocking, KeyWait, Wait};
pub use io_threads::start_io_threads;
pub use memory::memory_of_name;
pub use output::Output;
pub use pause::Pause;
pub use transaction::{Transaction, Watches};

use crate::{
    acl::UserRef,
    messaging::{Subscriptions, Tracker},
    net::Socket,
    replication::{Follower, Handshake},
    table::Row,
};
use ahash::AHashMap;
use russet_resp::{Protocol, RequestParser};
use slab::Slab;
use std::{
    collections::VecDeque,
    net::SocketAddr,
    ops::{Deref, DerefMut},
};

/// A client's place in [`Clients`]. It is used again once the client is gone; an id is not.
pub type ClientKey = usize;

/// The client, with no socket, that applies an AOF and that is current between commands.
pub const INTERNAL: ClientKey = 0;

bitflags::bitflags! {
    #[derive(Clone, Copy, Default)]
    pub struct State: u32 {
        /// The socket may have more to read.
        const READABLE = 1 << 0;
        const HUNG_UP = 1 << 1;
        /// The socket takes no more until it says so.
        const CONGESTED = 1 << 2;
        const QUEUED = 1 << 3;
        const OUTPUT_QUEUED = 1 << 4;
        const EXECUTING = 1 << 5;
        const POSTPONED = 1 << 6;
        /// It goes once its output is sent.
        const CLOSING = 1 << 7;
        /// It goes at the end of this turn, and its output with it.
        const CLOSED = 1 << 8;
        const AUTHENTICATED = 1 << 9;
        const SUBSCRIBED = 1 << 10;
        const MONITOR = 1 << 11;
        /// It reads the write log.
        const FOLLOWER = 1 << 12;
        /// It is this replica's link to its primary.
        const PRIMARY = 1 << 13;
        const REPLY_OFF = 1 << 14;
        const SKIP_REPLY = 1 << 15;
        const CACHING = 1 << 16;
        const READ_ONLY = 1 << 17;
        const NO_EVICT = 1 << 18;
        const NO_TOUCH = 1 << 19;
        /// A key that it watches has changed.
        const WATCH_BROKEN = 1 << 20;
        const ASKING = 1 << 21;
        /// It brings slots from another shard.
        const IMPORT = 1 << 22;
        /// An I/O thread has done its read for this turn.
        const READ_AHEAD = 1 << 23;
        /// It has taken a hold on writes and not released it, so it may write only under that hold.
        const HOLDER = 1 << 24;

        /// It is never closed for the memory that it holds.
        const SPARED = Self::NO_EVICT.bits() | Self::HOLDER.bits();
        const PER_REQUEST = Self::REPLY_OFF.bits() | Self::SKIP_REPLY.bits() | Self::CACHING.bits() | Self::ASKING.bits();
    }
}

/// Times are [`crate::engine::Clock::millis`].
#[derive(Default)]
pub struct Client {
    pub id: u64,
    pub state: State,
    pub socket: Option<Socket>,
    /// The far and near addresses, unless it uses the Unix socket.
    pub addresses: Option<(SocketAddr, SocketAddr)>,
    pub input: Vec<u8>,
    /// How much of `input` has been run.
    pub consumed: usize,
    parser: RequestParser,
    /// The memory of `input` and `parser` while requests run from them.
    running_input: usize,
    pub output: Output,
    pub protocol: Protocol,
    pub db: usize,
    /// `None` for the server's own clients, which may do anything.
    pub user: Option<UserRef>,
    pub name: String,
    pub library: [String; 2],
    pub created: u64,
    pub last_active: u64,
    pub last_command: Option<&'static Row>,
    /// The end of its last write in the log.
    pub write_offset: u64,
    pub transaction: Option<Box<Transaction>>,
    pub watched: Vec<Vec<u8>>,
    watch_memory: usize,
    pub blocked: Option<Box<Blocked>>,
    pub subscriptions: Option<Box<Subscriptions>>,
    pub tracking: Option<Box<Tracker>>,
    pub handshake: Option<Box<Handshake>>,
    pub follower: Option<Box<Follower>>,
    pub bytes_read: u64,
    pub bytes_written: u64,
    pub commands: u64,
    over_soft_limit_since: Option<u64>,
    counted_memory: usize,
}

impl Client {
    #[inline]
    pub fn is(&self, state: State) -> bool {
        self.state.intersects(state)
    }

    pub fn is_local(&self) -> bool {
        self.addresses.is_none_or(|(far, _)| far.ip().to_canonical().is_loopback())
    }
}

pub struct Clients {
    all: Slab<Client>,
    by_id: AHashMap<u64, ClientKey>,
    last_id: u64,
    /// Those with input to read or run.
    queued: VecDeque<ClientKey>,
    with_output: Vec<ClientKey>,
    postponed: Vec<ClientKey>,
    closed: Vec<ClientKey>,
    /// The sum of [`Client::memory`], as last counted.
    pub memory: usize,
    /// What clients that go at the end of this turn still hold.
    closed_memory: usize,
}

impl Clients {
    pub fn new() -> Self {
        let mut all = Slab::new();
        all.insert(Client::default());
        let (by_id, queued, with_output, postponed, closed) = Default::default();
        Self { all, by_id, last_id: 0, queued, with_output, postponed, closed, memory: 0, closed_memory: 0 }
    }

    pub fn by_id(&self, id: u64) -> Option<ClientKey> {
        self.by_id.get(&id).copied().filter(|key| !self[*key].is(State::CLOSED))
    }

    /// The connections that are open, oldest first.
    pub fn connected(&self) -> Vec<ClientKey> {
        let mut keys: Vec<_> = self.by_id.values().copied().filter(|key| !self[*key].is(State::CLOSED)).collect();
        keys.sort_unstable_by_key(|key| self[*key].id);
        keys
    }

    pub fn postponed_count(&self) -> usize {
        self.postponed.len()
    }

    pub fn has_queued(&self) -> bool {
        !self.queued.is_empty()
    }

    #[inline]
    pub fn queue(&mut self, key: ClientKey) {
        if self.enter(key, State::QUEUED) {
            self.queued.push_back(key);
        }
    }

    #[inline]
    pub fn queue_output(&mut self, key: ClientKey) {
        if self.enter(key, State::OUTPUT_QUEUED) {
            self.with_output.push(key);
        }
    }

    pub fn postpone(&mut self, key: ClientKey) {
        if self.enter(key, State::POSTPONED) {
            self.postponed.push(key);
        }
    }

    /// Lets every postponed request try again.
    pub fn release_postponed(&mut self) {
        for key in std::mem::take(&mut self.postponed) {
            self[key].state.remove(State::POSTPONED);
            self.queue(key);
        }
    }

    /// Lets one client's postponed request try again.
    pub fn release(&mut self, key: ClientKey) {
        if self[key].is(State::POSTPONED) {
            self.postponed.retain(|postponed| *postponed != key);
            self[key].state.remove(State::POSTPONED);
            self.queue(key);
        }
    }

    pub fn close(&mut self, key: ClientKey) {
        if key == INTERNAL || !self.enter(key, State::CLOSED) {
            return;
        }
        self.closed.push(key);
        // Others may need this memory before the turn is over.
        let client = &mut self.all[key];
        (client.output, client.input, client.consumed) = (Output::default(), Vec::new(), 0);
        client.follower.iter_mut().flat_map(|follower| &mut follower.copy).for_each(|copy| *copy = Vec::new());
        self.memory -= std::mem::take(&mut client.counted_memory);
        self.closed_memory += client.memory();
    }

    /// Returns whether the client was not yet in that state.
    #[inline]
    fn enter(&mut self, key: ClientKey, state: State) -> bool {
        self.all.get_mut(key).filter(|client| !client.is(state)).map(|client| client.state.insert(state)).is_some()
    }
}

impl Deref for Clients {
    type Target = Slab<Client>;

    fn deref(&self) -> &Slab<Client> {
        &self.all
    }
}

impl DerefMut for Clients {
    fn deref_mut(&mut self) -> &mut Slab<Client> {
        &mut self.all
    }
}
