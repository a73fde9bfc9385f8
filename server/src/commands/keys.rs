//! Commands on keys of any type.

use super::{databases::database_number, scan};
use crate::{
    args::{Args, Options, is},
    engine::Engine,
    error::{Error, Outcome, require},
    glob,
    table::{commands, container, help},
};
use russet_resp::{Reply, parse_integer};
use russet_store::{AccessPolicy, Collection, Entry, Event, ValueRef};

commands! {
    "copy", -3, [WRITE DENYOOM KEYSPACE], [key(1, RO | ACCESS), key(2, OW | UPDATE)] => copy;
    "del", -2, [WRITE KEYSPACE], [keys(1, -1, 1, RM | DELETE)], "multi_shard >agg_sum" => delete;
    "exists", -2, [READONLY FAST KEYSPACE], [keys(1, -1, 1, RO)], "multi_shard >agg_sum" => exists;
    "keys", 2, [READONLY KEYSPACE DANGEROUS], [], "all_shards" => keys;
    "move", 3, [WRITE FAST KEYSPACE], [key(1, RW | ACCESS | UPDATE)] => move_key;
    "object", -2, [], [] => container;
    "object|encoding", 3, [READONLY KEYSPACE], [key(2, RO)]
        => |cx, args| object(cx, args, |reply, entry, _, _| Ok(reply.bulk(encoding(entry))));
    "object|freq", 3, [READONLY KEYSPACE], [key(2, RO)] => |cx, args| object(cx, args, frequency);
    "object|help", 2, [LOADING STALE KEYSPACE], [] => help;
    "object|idletime", 3, [READONLY KEYSPACE], [key(2, RO)] => |cx, args| object(cx, args, idle_time);
    "object|refcount", 3, [READONLY KEYSPACE], [key(2, RO)]
        => |cx, args| object(cx, args, |reply, _, _, _| Ok(reply.integer(1)));
    "randomkey", 1, [READONLY KEYSPACE], [], "all_shards >special"
        => random_key;
    "rename", 3, [WRITE KEYSPACE], [key(1, RW | ACCESS | DELETE), key(2, OW | UPDATE)] => rename;
    "renamenx", 3, [WRITE FAST KEYSPACE], [key(1, RW | ACCESS | DELETE), key(2, OW | INSERT)] => rename;
    "scan", -2, [READONLY KEYSPACE], [], "special >special" => scan::keyspace;
    "touch", -2, [READONLY FAST KEYSPACE], [keys(1, -1, 1, RO)], "multi_shard >agg_sum" => touch;
    "type", 2, [READONLY FAST KEYSPACE], [key(1, RO)]
        => |cx, args| Ok(cx.reply.status(cx.db.inspect(args[1]).map_or("none", |entry| entry.kind().name())));
    "unlink", -2, [WRITE FAST KEYSPACE], [keys(1, -1, 1, RM | DELETE)], "multi_shard >agg_sum" => delete;
}

impl Engine {
    /// Makes a computed value a key's, as the STORE commands do. An empty one removes the key.
    pub fn store_result<T: Collection>(&mut self, key: &[u8], value: T, event: &'static str) {
        if value.is_void() {
            self.db.remove(key, Event::DEL);
        } else {
            self.db.put(Entry::new(key, value, None), Event { class: T::EVENTS, name: event });
        }
    }
}

fn delete(cx: &mut Engine, args: &Args) -> Outcome {
    Ok(cx.reply.count(args[1..].iter().filter(|key| cx.db.remove(key, Event::DEL)).count()))
}

fn exists(cx: &mut Engine, args: &Args) -> Outcome {
    Ok(cx.reply.count(args[1..].iter().filter(|key| cx.db.inspect(key).is_some()).count()))
}

fn touch(cx: &mut Engine, args: &Args) -> Outcome {
    let touching = std::mem::replace(&mut cx.db.touching, true);
    cx.reply.count(args[1..].iter().filter(|key| cx.db.get(key).is_some()).count());
    cx.db.touching = touching;
    Ok(())
}

fn keys(cx: &mut Engine, args: &Args) -> Outcome {
    glob::check_cost(args[1])?;
    let place = cx.reply.defer();
    let found =
        cx.db.entries().filter(|entry| !cx.db.is_due(entry.expires_at()) && glob::matches(args[1], entry.key()));
    let count = found.map(|entry| cx.reply.bulk(entry.key())).count();
    Ok(cx.reply.close(place, Reply::array, count))
}

fn random_key(cx: &mut Engine, _: &Args) -> Outcome {
    cx.reply.bulk_or_null(cx.db.random_key());
    Ok(cx.commit_removals())
}

fn rename(cx: &mut Engine, args: &Args) -> Outcome {
    let (from, to, only_new) = (args[1], args[2], is(args[0], "renamenx"));
    cx.db.get(from).ok_or(Error::NO_KEY)?;
    let moves = from != to && !(only_new && cx.db.get(to).is_some());
    if moves && let Some(entry) = cx.db.take(from, Event::generic("rename_from")) {
        cx.db.put(entry.relabel(to, entry.expires_at()), Event::generic("rename_to"));
    }
    Ok(if only_new { cx.reply.flag(moves) } else { cx.reply.ok() })
}

fn move_key(cx: &mut Engine, args: &Args) -> Outcome {
    require!(!cx.settings.cluster_enabled, "ERR MOVE is not allowed in cluster mode");
    let (key, target) = (args[1], cx.database(database_number(args[2])?)?);
    require!(target != cx.db.selected(), "ERR source and destination objects are the same");
    let moves = cx.db.get(key).is_some() && cx.db.within(target, |db| db.get(key).is_none());
    if moves && let Some(entry) = cx.db.take(key, Event::generic("move_from")) {
        cx.db.within(target, |db| db.put(entry, Event::generic("move_to")));
    }
    Ok(cx.reply.flag(moves))
}

fn copy(cx: &mut Engine, args: &Args) -> Outcome {
    let (from, to, mut options) = (args[1], args[2], Options(&args[3..]));
    let (mut target, mut replace) = (cx.db.selected(), false);
    while let Some(word) = options.word() {
        match &word[..] {
            b"replace" => replace = true,
            b"db" => {
                let number = database_number(options.value()?)?;
                require!(
                    number == 0 || !cx.settings.cluster_enabled,
                    "ERR Copying to another database is not allowed in cluster mode"
                );
                target = cx.database(number)?;
            }
            _ => return Err(Error::SYNTAX),
        }
    }
    require!(from != to || target != cx.db.selected(), "ERR source and destination objects are the same");
    cx.check_room_for(cx.db.peek(from).map_or(0, Entry::memory))?;
    let copy = cx.db.get(from).map(|entry| entry.relabel(to, entry.expires_at()));
    let copied = cx.db.within(target, |db| {
        copy.filter(|_| replace || db.get(to).is_none()).map(|copy| db.put(copy, Event::generic("copy_to")))
    });
    Ok(cx.reply.flag(copied.is_some()))
}

pub fn encoding(entry: &Entry) -> &'static str {
    match entry.value() {
        ValueRef::Inline(russet_store::Kind::String, bytes) if parse_integer(bytes).is_some() => "int",
        ValueRef::Inline(russet_store::Kind::String, bytes) if bytes.len() <= 44 => "embstr",
        value => value.object().encoding(),
    }
}

fn object(cx: &mut Engine, args: &Args, answer: fn(&mut Reply, &Entry, AccessPolicy, u64) -> Outcome) -> Outcome {
    let (policy, now) = (cx.db.access, cx.db.now);
    match cx.db.inspect(args[2]) {
        Some(entry) => answer(&mut cx.reply, entry, policy, now),
        None => Ok(cx.reply.null()),
    }
}

const POLICY_NOTE: &str =
    "Please note that when switching between policies at runtime LRU and LFU data will take some time to adjust.";

fn frequency(reply: &mut Reply, entry: &Entry, policy: AccessPolicy, now: u64) -> Outcome {
    require!(
        policy != AccessPolicy::Recency,
        "ERR An LFU maxmemory policy is not selected, access frequency not tracked. {POLICY_NOTE}"
    );
    Ok(reply.integer(policy.frequency(entry.access(), now).into()))
}

fn idle_time(reply: &mut Reply, entry: &Entry, policy: AccessPolicy, now: u64) -> Outcome {
    require!(
        policy == AccessPolicy::Recency,
        "ERR An LFU maxmemory policy is selected, idle time not tracked. {POLICY_NOTE}"
    );
    Ok(reply.integer(AccessPolicy::idle_seconds(entry.access(), now) as i64))
}
