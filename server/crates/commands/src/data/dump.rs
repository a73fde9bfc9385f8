//! DUMP and RESTORE.

use super::expiry::invalid_time;
use crate::{
    args::{Args, Options, integer},
    context::{Context, Handler},
    error::{Error, Outcome, error, require},
    table::commands,
    values,
};
use russet_store::Event;

commands! {
    Handler:
    "dump", 2, [READONLY KEYSPACE], [key(1, RO | ACCESS)]
        => |cx, args| Ok(cx.reply.bulk_or_null(cx.db.get(args[1]).map(|entry| values::dump_as(entry.value(), cx.limits.rdb_form))));
    "restore", -4, [WRITE DENYOOM KEYSPACE DANGEROUS], [key(1, OW | UPDATE)] => restore;
    "restore-asking", -4, [WRITE DENYOOM ASKING KEYSPACE DANGEROUS], [key(1, OW | UPDATE)] => restore;
}

fn restore(cx: &mut Context, args: &Args) -> Outcome {
    let key = args[1];
    let mut options = Options(&args[4..]);
    let mut replace = false;
    let mut is_absolute = false;
    let mut idle = None;
    let mut frequency = None;
    while let Some(word) = options.word() {
        match &word[..] {
            b"replace" => replace = true,
            b"absttl" => is_absolute = true,
            b"idletime" if frequency.is_none() => {
                idle = Some(
                    u64::try_from(options.integer()?)
                        .map_err(|_| error!("ERR Invalid IDLETIME value, must be >= 0"))?,
                )
            }
            b"freq" if idle.is_none() => {
                frequency = Some(
                    u8::try_from(options.integer()?)
                        .map_err(|_| error!("ERR Invalid FREQ value, must be >= 0 and <= 255"))?,
                )
            }
            _ => return Err(Error::SYNTAX),
        }
    }
    let exists = cx.db.get(key).is_some();
    require!(replace || !exists, "BUSYKEY Target key name already exists.");
    let ttl = integer(args[2])?;
    require!(ttl >= 0, "ERR Invalid TTL value, must be >= 0");
    let base = if is_absolute { 0 } else { cx.db.now as i64 };
    let time = (ttl > 0).then(|| ttl.checked_add(base).ok_or_else(|| invalid_time(b"restore"))).transpose()?;
    let value = russet_format::dump::decode(args[3]).map_err(|fault| error!("ERR {fault}"))?;
    let mut entry = values::to_entry(key, &value, time.map(|time| time as u64), &cx.db.limits)
        .map_err(|_| error!("ERR Bad data format"))?;
    match time.filter(|time| cx.is_past(*time)) {
        Some(time) if exists => cx.expire_key(key, time),
        Some(_) => {}
        None => {
            entry.set_access(values::access_from(cx.db, idle, frequency));
            cx.db.put(entry, Event::generic("restore"));
            if let Some(time) = time
                && !is_absolute
            {
                cx.effects.log_with(
                    &[args[0], key, time.to_string().as_bytes()],
                    args[3..].iter().copied().chain([&b"ABSTTL"[..]]),
                );
            }
        }
    }
    Ok(cx.reply.ok())
}
