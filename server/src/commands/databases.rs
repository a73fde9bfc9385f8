//! Commands on whole databases, and on the server.

use crate::{
    args::{Args, integer_between, is},
    clients::Wait,
    engine::Engine,
    error::{Error, Outcome, error, require},
    table::{commands, container, help},
};

commands! {
    "dbsize", 1, [READONLY FAST KEYSPACE], [], "all_shards >agg_sum"
        => |cx, _| Ok(cx.reply.count(cx.db.size(cx.db.selected()).keys));
    "flushall", -1, [WRITE KEYSPACE DANGEROUS], [], "all_shards >all_succeeded" => |cx, args| flush(cx, args, None);
    "flushdb", -1, [WRITE KEYSPACE DANGEROUS], [], "all_shards >all_succeeded"
        => |cx, args| flush(cx, args, Some(cx.db.selected()));
    "lolwut", -1, [READONLY FAST], []
        => |cx, _| Ok(cx.reply.text(format!("Russet {}, for Redis ver. {}\n", crate::VERSION, crate::REDIS_VERSION)));
    "module", -2, [], [] => container;
    "module|help", 2, [LOADING STALE], [] => help;
    "module|list", 2, [ADMIN NOSCRIPT], [] => |cx, _| Ok(cx.reply.array(0));
    "swapdb", 3, [WRITE FAST KEYSPACE DANGEROUS], [] => swap;
    "time", 1, [LOADING STALE FAST], [] => time;
}

pub fn database_number(arg: &[u8]) -> Outcome<i64> {
    integer_between(arg, i32::MIN.into(), i32::MAX.into())
}

impl Engine {
    pub(super) fn database(&self, index: i64) -> Outcome<usize> {
        usize::try_from(index)
            .ok()
            .filter(|index| *index < self.db.database_count())
            .ok_or_else(|| error!("ERR DB index is out of range"))
    }
}

/// Whether the options of a flush say ASYNC.
pub fn is_async(options: &Args) -> Option<bool> {
    match options {
        [] => Some(false),
        [mode] if is(mode, "sync") || is(mode, "async") => Some(is(mode, "async")),
        _ => None,
    }
}

fn flush(cx: &mut Engine, args: &Args, only: Option<usize>) -> Outcome {
    let in_background = is_async(&args[1..]).ok_or(Error::SYNTAX)?;
    cx.flush(only);
    // Logged even when there was nothing to remove, since a writable replica may have more.
    cx.effects.log(args);
    if !in_background && !cx.db.garbage.is_empty() {
        // Only this client waits for the memory to be freed, where it can.
        if cx.can_block() {
            return Ok(cx.block(Wait::Freed, 0, args));
        }
        cx.db.garbage.clear();
    }
    Ok(cx.reply.ok())
}

fn swap(cx: &mut Engine, args: &Args) -> Outcome {
    require!(!cx.settings.cluster_enabled, "ERR SWAPDB is not allowed in cluster mode");
    let first = database_number(args[1]).map_err(|_| error!("ERR invalid first DB index"))?;
    let second = database_number(args[2]).map_err(|_| error!("ERR invalid second DB index"))?;
    let (first, second) = (cx.database(first)?, cx.database(second)?);
    cx.db.swap(first, second);
    if first != second {
        [first, second].into_iter().for_each(|db| cx.report_replacement(db));
        cx.invalidate_everything();
    }
    Ok(cx.reply.ok())
}

fn time(cx: &mut Engine, _: &Args) -> Outcome {
    let micros = cx.scripting.running.as_ref().map_or(cx.clock.unix_micros(), |run| run.unix_micros);
    Ok(cx.reply.bulks([micros / 1_000_000, micros % 1_000_000].map(|part| part.to_string())))
}
