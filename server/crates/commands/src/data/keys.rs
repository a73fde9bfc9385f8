//! Commands on keys of any type.

use super::scan;
use crate::{
    args::{Args, Options, database, database_number, is},
    context::{Context, Handler},
    error::{Error, Outcome, require},
    glob,
    table::commands,
};
use russet_resp::{Reply, parse_integer};
use russet_store::{AccessPolicy, Entry, Event, ValueRef};

commands! {
    Handler:
    "copy", -3, [WRITE DENYOOM KEYSPACE], [key(1, RO | ACCESS), key(2, OW | UPDATE)] => copy;
    "del", -2, [WRITE KEYSPACE], [keys(1, -1, 1, RM | DELETE)], "multi_shard >agg_sum" => delete;
    "exists", -2, [READONLY FAST KEYSPACE], [keys(1, -1, 1, RO)], "multi_shard >agg_sum" => exists;
    "keys", 2, [READONLY KEYSPACE DANGEROUS], [], "all_shards" => keys;
    "move", 3, [WRITE FAST KEYSPACE], [key(1, RW | ACCESS | UPDATE)] => move_key;
    "object", -2, [], [];
    "object|encoding", 3, [READONLY KEYSPACE], [key(2, RO)]
        => |cx, args| object(cx, args, |reply, entry, _, _| Ok(reply.bulk(encoding(entry))));
    "object|freq", 3, [READONLY KEYSPACE], [key(2, RO)] => |cx, args| object(cx, args, frequency);
    "object|help", 2, [LOADING STALE KEYSPACE], [];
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

fn delete(cx: &mut Context, args: &Args) -> Outcome {
    Ok(cx.reply.count(args[1..].iter().filter(|key| cx.db.remove(key, Event::DEL)).count()))
}

fn exists(cx: &mut Context, args: &Args) -> Outcome {
    Ok(cx.reply.count(args[1..].iter().filter(|key| cx.db.inspect(key).is_some()).count()))
}

fn touch(cx: &mut Context, args: &Args) -> Outcome {
    let touching = std::mem::replace(&mut cx.db.touching, true);
    cx.reply.count(args[1..].iter().filter(|key| cx.db.get(key).is_some()).count());
    cx.db.touching = touching;
    Ok(())
}

fn keys(cx: &mut Context, args: &Args) -> Outcome {
    glob::check_cost(args[1])?;
    let place = cx.reply.defer();
    let found =
        cx.db.entries().filter(|entry| !cx.db.is_due(entry.expires_at()) && glob::matches(args[1], entry.key()));
    let count = found.map(|entry| cx.reply.bulk(entry.key())).count();
    Ok(cx.reply.close(place, Reply::array, count))
}

fn random_key(cx: &mut Context, _: &Args) -> Outcome {
    cx.reply.bulk_or_null(cx.db.random_key());
    cx.follow_up().logs_removals_apart = true;
    Ok(())
}

fn rename(cx: &mut Context, args: &Args) -> Outcome {
    let from = args[1];
    let to = args[2];
    let only_new = is(args[0], "renamenx");
    cx.db.get(from).ok_or(Error::NO_KEY)?;
    let moves = from != to && !(only_new && cx.db.get(to).is_some());
    if moves && let Some(entry) = cx.db.take(from, Event::generic("rename_from")) {
        cx.db.put(entry.relabel(to, entry.expires_at()), Event::generic("rename_to"));
    }
    Ok(if only_new { cx.reply.flag(moves) } else { cx.reply.ok() })
}

fn move_key(cx: &mut Context, args: &Args) -> Outcome {
    require!(may_name_databases(cx), "ERR MOVE is not allowed in cluster mode");
    let key = args[1];
    let target = database(cx.db.database_count(), database_number(args[2])?)?;
    require!(target != cx.db.selected(), "ERR source and destination objects are the same");
    let moves = cx.db.get(key).is_some() && cx.db.within(target, |db| db.get(key).is_none());
    if moves && let Some(entry) = cx.db.take(key, Event::generic("move_from")) {
        cx.db.within(target, |db| db.put(entry, Event::generic("move_to")));
    }
    Ok(cx.reply.flag(moves))
}

fn copy(cx: &mut Context, args: &Args) -> Outcome {
    let from = args[1];
    let to = args[2];
    let mut options = Options(&args[3..]);
    let mut target = cx.db.selected();
    let mut replace = false;
    while let Some(word) = options.word() {
        match &word[..] {
            b"replace" => replace = true,
            b"db" => {
                let number = database_number(options.value()?)?;
                require!(
                    number == 0 || may_name_databases(cx),
                    "ERR Copying to another database is not allowed in cluster mode"
                );
                target = database(cx.db.database_count(), number)?;
            }
            _ => return Err(Error::SYNTAX),
        }
    }
    require!(from != to || target != cx.db.selected(), "ERR source and destination objects are the same");
    cx.check_room_for(cx.db.peek(from).map_or(0, Entry::memory))?;
    let copy = cx.db.get(from).map(|entry| entry.relabel(to, entry.expires_at()));
    let copied = cx.db.within(target, |db| match copy {
        Some(copy) if replace || db.get(to).is_none() => {
            db.put(copy, Event::generic("copy_to"));
            true
        }
        _ => false,
    });
    Ok(cx.reply.flag(copied))
}

pub fn encoding(entry: &Entry) -> &'static str {
    match entry.value() {
        ValueRef::Inline(russet_store::Kind::String, bytes) if parse_integer(bytes).is_some() => "int",
        ValueRef::Inline(russet_store::Kind::String, bytes) if bytes.len() <= 44 => "embstr",
        value => value.object().encoding(),
    }
}

fn object(cx: &mut Context, args: &Args, answer: fn(&mut Reply, &Entry, AccessPolicy, u64) -> Outcome) -> Outcome {
    let policy = cx.db.access;
    let now = cx.db.now;
    match cx.db.inspect(args[2]) {
        Some(entry) => answer(cx.reply, entry, policy, now),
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

fn may_name_databases(cx: &Context) -> bool {
    !cx.limits.is_cluster || cx.db.database_count() > 1
}
