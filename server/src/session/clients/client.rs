//! One connection.

use super::{
    follower::{Follower, Handshake},
    output::Output,
    pending::{Blocked, Scope, Subscriptions, Tracker, Transaction},
};
use crate::{base::allocator::footprint, net::Socket, session::acl::UserRef};
use russet_commands::table::Row;
use russet_resp::{Protocol, RequestParser};
use std::net::SocketAddr;

/// A client's place in the list of clients. It is used again once the client is gone; an id is not.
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
        /// It has said `CLIENT CAPA redirect`, and so looks for the primary by itself.
        const REDIRECTS = 1 << 25;
        /// Its turn ended before its requests did. Nothing more is read until they have run.
        const GAVE_WAY = 1 << 26;

        /// It is never closed for the memory that it holds.
        const SPARED = Self::NO_EVICT.bits() | Self::HOLDER.bits();
        const PER_REQUEST = Self::REPLY_OFF.bits() | Self::SKIP_REPLY.bits() | Self::CACHING.bits() | Self::ASKING.bits();
    }
}

/// Times are those of `Clock::millis`.
#[derive(Default)]
pub struct Client {
    pub id: u64,
    pub state: State,
    pub(super) socket: Option<Socket>,
    /// The far and near addresses, unless it uses the Unix socket.
    pub addresses: Option<(SocketAddr, SocketAddr)>,
    pub(in crate::session) input: Vec<u8>,
    /// How much of `input` has been run.
    pub(in crate::session) consumed: usize,
    pub(in crate::session) parser: RequestParser,
    /// The memory of `input` and `parser` while requests run from them.
    pub(in crate::session) running_input: usize,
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
    pub(in crate::session) watch_memory: usize,
    pub blocked: Option<Box<Blocked>>,
    pub subscriptions: Option<Box<Subscriptions>>,
    pub tracking: Option<Box<Tracker>>,
    pub handshake: Option<Box<Handshake>>,
    pub follower: Option<Box<Follower>>,
    pub bytes_read: u64,
    pub bytes_written: u64,
    pub commands: u64,
    pub(super) over_soft_limit_since: Option<u64>,
    pub(super) counted_memory: usize,
}

impl Client {
    #[inline]
    pub fn is(&self, state: State) -> bool {
        self.state.intersects(state)
    }

    pub fn user_name(&self) -> String {
        self.user.as_ref().map_or("(superuser)".into(), |user| user.borrow().name.clone())
    }

    #[inline]
    pub fn uses_tls(&self) -> bool {
        self.socket.as_ref().is_some_and(Socket::is_tls)
    }

    pub fn input_capacity(&self) -> usize {
        self.input.capacity()
    }

    pub fn subscription_count(&self, scope: Scope) -> usize {
        self.subscriptions.as_ref().map_or(0, |own| own.of(scope).len())
    }

    pub fn subscriptions_in(&self, scope: Scope) -> Vec<Vec<u8>> {
        self.subscriptions.iter().flat_map(|own| own.of(scope)).cloned().collect()
    }

    #[inline]
    pub fn memory(&self) -> usize {
        let buffers = footprint(self.input.capacity()) + self.parser.memory() + self.running_input;
        let names = self.name.len() + self.library[0].len() + self.library[1].len();
        let queued = self.transaction.as_ref().map_or(0, |transaction| transaction.memory);
        let subscribed = self.subscriptions.as_ref().map_or(0, |subscriptions| subscriptions.memory());
        let tracked = self.tracking.as_ref().map_or(0, |tracker| tracker.memory);
        let waiting = self.blocked.as_ref().map_or(0, |blocked| blocked.memory) + self.watch_memory;
        size_of::<Self>() + buffers + self.output.memory() + names + queued + subscribed + tracked + waiting
    }

    pub fn is_local(&self) -> bool {
        self.addresses.is_none_or(|(far, _)| far.ip().to_canonical().is_loopback())
    }
}
