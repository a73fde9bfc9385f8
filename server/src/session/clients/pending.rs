//! What a client has asked for that outlasts the request: a transaction, a wait, subscriptions and tracking.

use crate::base::allocator::footprint;
use ahash::RandomState;
use indexmap::IndexSet;
use russet_commands::table::{Flags, Row};
use russet_store::Kind;
use std::collections::BTreeSet;

/// What a name costs in the tables of subscriptions, watches, waits or prefixes, beside its bytes.
const NAME_OVERHEAD: usize = 320;

/// The memory for a key or a channel that a client and one of the server's tables each hold.
pub fn memory_of_name(name: &[u8]) -> usize {
    2 * footprint(name.len()) + NAME_OVERHEAD
}

pub fn memory_of_command(args: &[Vec<u8>]) -> usize {
    args.iter().map(|arg| footprint(arg.len())).sum::<usize>() + footprint(size_of_val(args))
}

pub struct Transaction {
    pub commands: Vec<(&'static Row, Vec<Vec<u8>>)>,
    /// The flags that any of the commands has, and those that all have.
    pub any_flags: Flags,
    pub all_flags: Flags,
    pub memory: usize,
    /// Whether a command was refused as it was queued.
    pub refused: bool,
}

impl Default for Transaction {
    fn default() -> Self {
        Self { commands: Vec::new(), any_flags: Flags::empty(), all_flags: Flags::all(), memory: 0, refused: false }
    }
}

impl Transaction {
    pub fn push(&mut self, row: &'static Row, flags: Flags, args: Vec<Vec<u8>>) {
        if !self.refused {
            self.any_flags |= flags;
            self.all_flags &= flags;
            // The list of commands is half empty after it has grown.
            self.memory += memory_of_command(&args) + 2 * size_of::<(&Row, Vec<Vec<u8>>)>();
            self.commands.push((row, args));
        }
    }
}

pub struct Blocked {
    pub wait: Wait,
    pub deadline: Option<u64>,
    pub request: Vec<Vec<u8>>,
    pub memory: usize,
}

pub enum Wait {
    /// For a flush to free its memory.
    Freed,
    Keys {
        keys: Vec<Vec<u8>>,
        kind: Kind,
        wakes_on_removal: bool,
    },
    /// CLUSTER SETSLOT, for the other nodes to know of it.
    Agreement {
        slot: u16,
        owner: Option<String>,
    },
    Failover(Order),
    /// RUSSET TIME, for the program that fills this server to answer.
    Moment {
        answer: Vec<u8>,
    },
    /// WAIT, and with `local` WAITAOF.
    Durable {
        replicas: usize,
        local: Option<bool>,
    },
}

/// The primary that a client has asked to have replaced.
pub enum Order {
    /// On the bus, by its epoch.
    Epoch(u64),
    /// Watched by a Sentinel, by its group's name and epoch.
    Watched(String, u64),
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Scope {
    Channel,
    Pattern,
    Shard,
}

impl Scope {
    pub const ALL: [Self; 3] = [Self::Channel, Self::Pattern, Self::Shard];

    /// What the words `subscribe`, `unsubscribe` and `message` start with.
    pub fn prefix(self) -> &'static str {
        ["", "p", "s"][self as usize]
    }
}

#[derive(Default)]
pub struct Subscriptions {
    names: [IndexSet<Vec<u8>, RandomState>; 3],
    memory: usize,
}

impl Subscriptions {
    pub fn of(&self, scope: Scope) -> &IndexSet<Vec<u8>, RandomState> {
        &self.names[scope as usize]
    }

    pub fn is_empty(&self) -> bool {
        self.memory == 0
    }

    pub fn memory(&self) -> usize {
        self.memory
    }

    /// Returns whether it is new.
    pub fn add(&mut self, scope: Scope, name: &[u8]) -> bool {
        let is_new = self.names[scope as usize].insert(name.to_vec());
        if is_new {
            self.memory += memory_of_name(name);
        }
        is_new
    }

    /// Returns whether it was there.
    pub fn remove(&mut self, scope: Scope, name: &[u8]) -> bool {
        let was_there = self.names[scope as usize].swap_remove(name);
        if was_there {
            self.memory -= memory_of_name(name);
        }
        was_there
    }
}

#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub enum TrackingMode {
    #[default]
    Reads,
    OptIn,
    OptOut,
    Broadcast,
}

/// One client's choices.
#[derive(Default)]
pub struct Tracker {
    pub mode: TrackingMode,
    /// It is not told of its own writes.
    pub no_loop: bool,
    /// The id of the client that gets the messages.
    pub redirect: Option<u64>,
    pub redirect_broken: bool,
    pub prefixes: BTreeSet<Vec<u8>>,
    pub memory: usize,
}
