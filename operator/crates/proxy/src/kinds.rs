//! What the proxy does with each command.

use russet_commands::table::{Flags, Row, Table};

/// How several shards' replies become one.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Merge {
    /// Each gives the same.
    First,
    /// One that is no error is enough.
    AnySuccess,
    Sum,
    /// Each value goes back to the place of its key.
    Values,
    Union,
    /// Lists of 0 and 1.
    And,
    AnyKey,
    Info,
    /// One text after another.
    Text,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    /// It has one key, at this place.
    OneKey(usize),
    /// It goes to the shard of its first key, or else to that of slot 0, which is where Pub/Sub meets.
    Plain,
    /// Each slot gets its own keys, which are this many arguments apart.
    Split(Merge, usize),
    Everywhere(Merge),
    Scan,
    Debug,
    /// It may hold up its connection.
    Blocking,
    /// It is about the client's connection, and so the proxy's own to answer.
    Session,
    Subscription,
    /// Its effect would fall on other clients, or on one server of several.
    Refused,
}

pub struct Kinds(Vec<Kind>);

impl Kinds {
    pub fn new(table: &Table) -> Self {
        Self(table.all().map(kind_of).collect())
    }

    #[inline]
    pub fn of(&self, row: &Row) -> Kind {
        self.0[row.id]
    }
}

fn kind_of(row: &Row) -> Kind {
    let family = row.name.split('|').next().unwrap_or_default();
    match (family, row.name) {
        (_, "mget") => Kind::Split(Merge::Values, 1),
        (_, "mset") => Kind::Split(Merge::First, 2),
        (_, "del" | "unlink" | "exists" | "touch") => Kind::Split(Merge::Sum, 1),
        (_, "dbsize") => Kind::Everywhere(Merge::Sum),
        (_, "keys" | "pubsub|shardchannels") => Kind::Everywhere(Merge::Union),
        (_, "script|exists") => Kind::Everywhere(Merge::And),
        (_, "script|kill" | "function|kill") => Kind::Everywhere(Merge::AnySuccess),
        (_, "randomkey") => Kind::Everywhere(Merge::AnyKey),
        (_, "client|list") => Kind::Everywhere(Merge::Text),
        (_, "info") => Kind::Everywhere(Merge::Info),
        (_, "flushall" | "flushdb" | "swapdb" | "script|load" | "script|flush" | "config|set" | "config|resetstat")
        | (_, "function|load" | "function|delete" | "function|flush" | "function|restore") => {
            Kind::Everywhere(Merge::First)
        }
        (_, "scan") => Kind::Scan,
        ("debug", _) => Kind::Debug,
        ("auth" | "hello" | "select" | "quit" | "reset" | "multi" | "exec" | "discard" | "watch" | "unwatch", _)
        | (_, "client|setname" | "client|getname" | "client|setinfo" | "client|id") => Kind::Session,
        ("subscribe" | "psubscribe" | "ssubscribe" | "unsubscribe" | "punsubscribe" | "sunsubscribe", _) => {
            Kind::Subscription
        }
        (_, "config|get" | "client|info" | "client|help" | "module|list") => Kind::Plain,
        ("client" | "cluster" | "clusterscan" | "asking" | "readonly" | "readwrite" | "wait" | "waitaof", _)
        | ("migrate" | "trimslots" | "restore-asking" | "sentinel", _) => Kind::Refused,
        _ if row.is(Flags::ADMIN) => Kind::Refused,
        _ if row.is(Flags::BLOCKING) => Kind::Blocking,
        _ => match row.legacy_key_range() {
            [first, last, _] if first > 0 && first == last && !row.has_movable_keys() => Kind::OneKey(first as usize),
            _ => Kind::Plain,
        },
    }
}
