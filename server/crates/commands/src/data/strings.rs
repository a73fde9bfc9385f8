//! Strings.

use super::{conditions::Condition, expiry::Unit};
use crate::{
    args::{Args, Options, integer, is},
    comparison::Comparison,
    context::{Context, Handler},
    error::{Error, Outcome, error, require},
    table::commands,
};
use russet_resp::parse_integer;
use russet_store::{Entry, Event, Keyspace, Text};

commands! {
    Handler:
    "append", 3, [WRITE DENYOOM FAST STRING], [key(1, RW | INSERT)] => append;
    "get", 2, [READONLY FAST STRING], [key(1, RO | ACCESS)]
        => |cx, args| Ok(cx.reply.bulk_or_null(cx.db.string(args[1])?));
    "getdel", 2, [WRITE FAST STRING], [key(1, RW | ACCESS | DELETE)] => get_and_delete;
    "getex", -2, [WRITE FAST STRING], [key(1, RW | ACCESS | UPDATE)] => get_and_expire;
    "getrange", 4, [READONLY STRING], [key(1, RO | ACCESS)] => get_range;
    "getset", 3, [WRITE DENYOOM FAST STRING], [key(1, RW | ACCESS | UPDATE)]
        => |cx, args| store(cx, &[b"SET", args[1], args[2]], SetOptions { get: true, ..SetOptions::default() }).map(drop);
    "mget", -2, [READONLY FAST STRING], [keys(1, -1, 1, RO | ACCESS)], "multi_shard" => get_many;
    "mset", -3, [WRITE DENYOOM STRING], [keys(1, -1, 2, OW | UPDATE)], "multi_shard >all_succeeded" => set_many;
    "msetex", -4, [WRITE DENYOOM STRING], [counted(1, 2, OW | UPDATE)], "multi_shard >all_succeeded" => set_many_expiring;
    "msetnx", -3, [WRITE DENYOOM STRING], [keys(1, -1, 2, OW | INSERT)] => set_many;
    "psetex", 4, [WRITE DENYOOM STRING], [key(1, OW | UPDATE)] => |cx, args| set_expiring(cx, args, Unit::Millis);
    "set", -3, [WRITE DENYOOM STRING], [key(1, RW | ACCESS | UPDATE | VARIABLE_FLAGS)] => set;
    "setex", 4, [WRITE DENYOOM STRING], [key(1, OW | UPDATE)] => |cx, args| set_expiring(cx, args, Unit::Seconds);
    "setnx", 3, [WRITE DENYOOM FAST STRING], [key(1, OW | INSERT)] => set_if_new;
    "setrange", 4, [WRITE DENYOOM STRING], [key(1, RW | UPDATE)] => set_range;
    "strlen", 2, [READONLY FAST STRING], [key(1, RO)]
        => |cx, args| Ok(cx.reply.count(cx.db.string(args[1])?.map_or(0, <[u8]>::len)));
    "substr", 4, [READONLY STRING], [key(1, RO | ACCESS)] => get_range;
}

const SET: Event = Event::string("set");

/// The options of SET, MSETEX and GETEX.
#[derive(Clone, Copy, Default)]
struct SetOptions<'a> {
    /// Whether the key must exist, or must not.
    exists: Option<bool>,
    holds: Option<Condition<'a>>,
    get: bool,
    expiry: Option<(Unit, &'a [u8])>,
    /// PERSIST for GETEX, and otherwise KEEPTTL.
    other_expiry: bool,
}

impl<'a> SetOptions<'a> {
    fn parse(args: &Args<'a>, is_set: bool) -> Outcome<Self> {
        let mut it = Self::default();
        let mut options = Options(args);
        while let Some(word) = options.word() {
            if let Some(comparison) = Comparison::of_option(&word) {
                let fits = is_set && it.exists.is_none() && it.holds.is_none_or(|it| it.comparison == comparison);
                require!(fits, "{}", Error::SYNTAX);
                it.holds = Some(Condition { comparison, operand: options.value()? });
                continue;
            }
            match (&word[..], Unit::of_option(&word)) {
                (_, Some(unit)) if !it.other_expiry && it.expiry.is_none_or(|(earlier, _)| earlier == unit) => {
                    it.expiry = Some((unit, options.value()?))
                }
                (b"nx" | b"xx", _) if is_set && it.exists != Some(word[0] == b'n') => it.exists = Some(word[0] == b'x'),
                (b"get", _) if is_set => it.get = true,
                (b"keepttl" | b"persist", _) if is_set == (word[0] == b'k') && it.expiry.is_none() => {
                    it.other_expiry = true
                }
                _ => return Err(Error::SYNTAX),
            }
        }
        Ok(it)
    }

    fn time(&self, now: u64, command: &[u8]) -> Outcome<Option<i64>> {
        self.expiry.map(|(unit, amount)| unit.read_time(amount, now, command)).transpose()
    }
}

fn set(cx: &mut Context, args: &Args) -> Outcome {
    if args.len() == 3 {
        cx.db.put_string(args[1], args[2], SET);
        return Ok(cx.reply.ok());
    }
    let options = SetOptions::parse(&args[3..], true)?;
    match store(cx, args, options)? {
        _ if options.get => {}
        true => cx.reply.ok(),
        false => cx.reply.null(),
    }
    Ok(())
}

fn set_expiring(cx: &mut Context, args: &Args, unit: Unit) -> Outcome {
    store(cx, &[args[0], args[1], args[3]], SetOptions { expiry: Some((unit, args[2])), ..SetOptions::default() })?;
    Ok(cx.reply.ok())
}

/// `args` starts with the command, the key and the value. Returns whether the conditions held.
fn store(cx: &mut Context, args: &Args, options: SetOptions) -> Outcome<bool> {
    let key = args[1];
    let value = args[2];
    let time = options.time(cx.db.now, args[0])?;
    cx.db.reading = options.get;
    let old = cx.db.get(key);
    let existed = old.is_some();
    let kept = if options.other_expiry { old.and_then(Entry::expires_at) } else { None };
    let old = match old {
        Some(old) if options.get || options.holds.is_some() => Some(old.value().string().ok_or(Error::WRONG_TYPE)?),
        _ => None,
    };
    let holds = options.holds.map_or(Ok(true), |condition| condition.holds_for(old))?;
    if options.get {
        cx.reply.bulk_or_null(old);
    }
    if !holds || options.exists.is_some_and(|wanted| wanted != existed) {
        return Ok(false);
    }
    // The condition is logged too, for a restore that leaves out an earlier write.
    let condition = options.exists.map(|wanted| if wanted { &b"XX"[..] } else { b"NX" });
    match time {
        Some(time) if cx.is_past(time) => {
            if existed {
                cx.expire_key(key, time);
            }
        }
        Some(time) => {
            cx.db.put(Entry::string(key, value, Some(time as u64)), SET);
            cx.db.journal.record(cx.db.selected(), key, Event::generic("expire"));
            if !(args.len() == 5 && is(args[3], "pxat")) {
                let mut digits = itoa::Buffer::new();
                cx.effects.log_with(&[b"SET", key, value, b"PXAT", digits.format(time).as_bytes()], condition);
            }
        }
        None => {
            cx.db.put(Entry::string(key, value, kept), SET);
            cx.effects.log_with(&[b"SET", key, value, b"KEEPTTL"][..3 + usize::from(options.other_expiry)], condition);
        }
    }
    Ok(true)
}

fn set_if_new(cx: &mut Context, args: &Args) -> Outcome {
    let is_new = cx.db.get(args[1]).is_none();
    if is_new {
        cx.db.put(Entry::string(args[1], args[2], None), SET);
    }
    Ok(cx.reply.flag(is_new))
}

fn set_many(cx: &mut Context, args: &Args) -> Outcome {
    let only_new = is(args[0], "msetnx");
    let (pairs, []) = args[1..].as_chunks() else { return Err(Error::arity(if only_new { "msetnx" } else { "mset" })) };
    if only_new && pairs.iter().any(|[key, _]| cx.db.get(key).is_some()) {
        return Ok(cx.reply.flag(false));
    }
    for pairs in pairs.chunks(Keyspace::PREFETCH_BATCH) {
        cx.db.prefetch(cx.db.selected(), pairs.iter().map(|[key, _]| *key));
        pairs.iter().for_each(|[key, value]| cx.db.put(Entry::string(key, value, None), SET));
    }
    Ok(if only_new { cx.reply.flag(true) } else { cx.reply.ok() })
}

/// It is logged as a SET for each key, which every version of Redis can replay.
fn set_many_expiring(cx: &mut Context, args: &Args) -> Outcome {
    let count = parse_integer(args[1]).filter(|count| (1..=i32::MAX.into()).contains(count));
    let count = count.ok_or_else(|| error!("ERR invalid numkeys value"))? as usize;
    let split = args[2..].split_at_checked(2 * count);
    let (pairs, options) = split.ok_or_else(|| error!("ERR wrong number of key-value pairs"))?;
    let (pairs, _) = pairs.as_chunks::<2>();
    let options = SetOptions::parse(options, true)?;
    require!(!options.get && options.holds.is_none(), "{}", Error::SYNTAX);
    options.time(cx.db.now, args[0])?;
    if options.exists.is_some_and(|wanted| pairs.iter().any(|[key, _]| cx.db.get(key).is_some() != wanted)) {
        return Ok(cx.reply.flag(false));
    }
    for [key, value] in pairs {
        store(cx, &[args[0], key, value], SetOptions { exists: None, ..options })?;
    }
    Ok(cx.reply.flag(true))
}

fn get_many(cx: &mut Context, args: &Args) -> Outcome {
    cx.reply.array(args.len() - 1);
    for keys in args[1..].chunks(Keyspace::PREFETCH_BATCH) {
        cx.db.prefetch(cx.db.selected(), keys.iter().copied());
        keys.iter().for_each(|key| cx.reply.bulk_or_null(cx.db.string(key).ok().flatten()));
    }
    Ok(())
}

/// Replies as GET does, and returns whether the key exists.
fn reply_with_value(cx: &mut Context, key: &[u8]) -> Outcome<bool> {
    cx.db.reading = true;
    let value = cx.db.string(key)?;
    cx.reply.bulk_or_null(value);
    Ok(value.is_some())
}

fn get_and_delete(cx: &mut Context, args: &Args) -> Outcome {
    if reply_with_value(cx, args[1])? {
        cx.db.remove(args[1], Event::DEL);
        cx.effects.log(&[b"DEL", args[1]]);
    }
    Ok(())
}

fn get_and_expire(cx: &mut Context, args: &Args) -> Outcome {
    let key = args[1];
    let options = SetOptions::parse(&args[2..], false)?;
    if !reply_with_value(cx, key)? {
        return Ok(());
    }
    if let Some(time) = options.time(cx.db.now, args[0])? {
        cx.expire_key(key, time);
    } else if options.other_expiry && cx.db.peek(key).is_some_and(|entry| entry.expires_at().is_some()) {
        cx.db.set_expiry(key, None, Event::generic("persist"));
        cx.effects.log(&[b"PERSIST", key]);
    }
    Ok(())
}

/// The units from `start` to `end` as GETRANGE and the bit commands count them: an end before the string is its start.
pub fn clamped_range(start: i64, end: i64, length: u64) -> std::ops::Range<u64> {
    let from_start = |index: i64| if index < 0 { length.saturating_add_signed(index) } else { index as u64 };
    let first = from_start(start);
    let past = (from_start(end) + 1).min(length);
    if first < past { first..past } else { 0..0 }
}

fn get_range(cx: &mut Context, args: &Args) -> Outcome {
    let start = integer(args[2])?;
    let end = integer(args[3])?;
    let value = cx.db.string(args[1])?.unwrap_or_default();
    if start < 0 && start > end {
        return Ok(cx.reply.bulk(""));
    }
    let range = clamped_range(start, end, value.len() as u64);
    Ok(cx.reply.bulk(&value[range.start as usize..range.end as usize]))
}

fn check_length(cx: &Context, length: usize) -> Outcome {
    require!(length <= cx.longest_string(), "ERR string exceeds maximum allowed size (proto-max-bulk-len)");
    Ok(())
}

fn write_at(cx: &mut Context, key: &[u8], offset: usize, bytes: &[u8], event: &'static str) -> Outcome {
    let mut text = cx.db.edit_or_create::<Text>(key)?;
    text.grow_to(offset + bytes.len());
    text.0[offset..][..bytes.len()].copy_from_slice(bytes);
    text.changed(event);
    Ok(cx.reply.count(text.0.len()))
}

fn append(cx: &mut Context, args: &Args) -> Outcome {
    let Some(length) = cx.db.string(args[1])?.map(<[u8]>::len) else {
        cx.db.put(Entry::string(args[1], args[2], None), Event::string("append"));
        return Ok(cx.reply.count(args[2].len()));
    };
    check_length(cx, length + args[2].len())?;
    write_at(cx, args[1], length, args[2], "append")
}

fn set_range(cx: &mut Context, args: &Args) -> Outcome {
    let offset = usize::try_from(integer(args[2])?).map_err(|_| error!("ERR offset is out of range"))?;
    let length = cx.db.string(args[1])?.map_or(0, <[u8]>::len);
    if args[3].is_empty() {
        return Ok(cx.reply.count(length));
    }
    check_length(cx, offset + args[3].len())?;
    cx.check_room_for(offset.saturating_sub(length))?;
    write_at(cx, args[1], offset, args[3], "setrange")
}
