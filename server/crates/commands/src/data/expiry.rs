//! The expiry of keys, and the ways in which commands spell a time.

use crate::{
    args::{Args, excerpt, integer, keyword, text},
    context::{Context, Handler},
    error::{Error, Outcome, error, fail, require},
    table::commands,
};
use russet_store::Event;

commands! {
    Handler:
    "expire", -3, [WRITE FAST KEYSPACE], [key(1, RW | UPDATE)] => |cx, args| expire(cx, args, Unit::Seconds);
    "expireat", -3, [WRITE FAST KEYSPACE], [key(1, RW | UPDATE)] => |cx, args| expire(cx, args, Unit::UnixSeconds);
    "expiretime", 2, [READONLY FAST KEYSPACE], [key(1, RO | ACCESS)]
        => |cx, args| time_left(cx, args, Unit::UnixSeconds);
    "persist", 2, [WRITE FAST KEYSPACE], [key(1, RW | UPDATE)] => persist;
    "pexpire", -3, [WRITE FAST KEYSPACE], [key(1, RW | UPDATE)] => |cx, args| expire(cx, args, Unit::Millis);
    "pexpireat", -3, [WRITE FAST KEYSPACE], [key(1, RW | UPDATE)] => |cx, args| expire(cx, args, Unit::UnixMillis);
    "pexpiretime", 2, [READONLY FAST KEYSPACE], [key(1, RO | ACCESS)]
        => |cx, args| time_left(cx, args, Unit::UnixMillis);
    "pttl", 2, [READONLY FAST KEYSPACE], [key(1, RO | ACCESS)] => |cx, args| time_left(cx, args, Unit::Millis);
    "ttl", 2, [READONLY FAST KEYSPACE], [key(1, RO | ACCESS)] => |cx, args| time_left(cx, args, Unit::Seconds);
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Unit {
    Seconds,
    Millis,
    UnixSeconds,
    UnixMillis,
}

impl Unit {
    /// Reads EX, PX, EXAT or PXAT, in lower case.
    pub fn of_option(word: &[u8]) -> Option<Self> {
        match word {
            b"ex" => Some(Self::Seconds),
            b"px" => Some(Self::Millis),
            b"exat" => Some(Self::UnixSeconds),
            b"pxat" => Some(Self::UnixMillis),
            _ => None,
        }
    }

    /// The Unix milliseconds that the value of one of those options means.
    pub fn read_time(self, amount: &[u8], now: u64, command: &[u8]) -> Outcome<i64> {
        let amount = Some(integer(amount)?).filter(|amount| *amount > 0);
        amount.and_then(|amount| self.to_unix_millis(amount, now)).ok_or_else(|| invalid_time(command))
    }

    /// The milliseconds in one of it, and the time from which it counts.
    pub fn scale(self, now: u64) -> (i64, i64) {
        let millis = if matches!(self, Self::Seconds | Self::UnixSeconds) { 1000 } else { 1 };
        (millis, if matches!(self, Self::Seconds | Self::Millis) { now as i64 } else { 0 })
    }

    pub fn to_unix_millis(self, amount: i64, now: u64) -> Option<i64> {
        let (millis, base) = self.scale(now);
        amount.checked_mul(millis)?.checked_add(base)
    }
}

pub fn invalid_time(command: &[u8]) -> Error {
    error!("ERR invalid expire time in '{}' command", text(command).to_lowercase())
}

/// NX, XX, GT and LT.
#[derive(Clone, Copy, Default)]
pub struct Condition {
    if_none: bool,
    if_some: bool,
    if_later: bool,
    if_sooner: bool,
}

impl Condition {
    /// Returns whether the word is one of the four.
    pub fn add(&mut self, word: &[u8]) -> bool {
        match &keyword(word)[..] {
            b"nx" => self.if_none = true,
            b"xx" => self.if_some = true,
            b"gt" => self.if_later = true,
            b"lt" => self.if_sooner = true,
            _ => return false,
        }
        true
    }

    pub fn count(self) -> usize {
        [self.if_none, self.if_some, self.if_later, self.if_sooner].into_iter().filter(|given| *given).count()
    }

    /// No expiry counts as the latest.
    pub fn allows(self, current: Option<u64>, new: i64) -> bool {
        match current {
            None => !self.if_some && !self.if_later,
            Some(current) => {
                !self.if_none && (!self.if_later || new > current as i64) && (!self.if_sooner || new < current as i64)
            }
        }
    }
}

fn expire(cx: &mut Context, args: &Args, unit: Unit) -> Outcome {
    let mut condition = Condition::default();
    if let Some(word) = args[3..].iter().find(|word| !condition.add(word)) {
        fail!("ERR Unsupported option {}", excerpt(word));
    }
    let Condition { if_none, if_some, if_later, if_sooner } = condition;
    require!(
        !(if_none && (if_some || if_later || if_sooner)),
        "ERR NX and XX, GT or LT options at the same time are not compatible"
    );
    require!(!(if_later && if_sooner), "ERR GT and LT options at the same time are not compatible");
    let time = unit.to_unix_millis(integer(args[2])?, cx.db.now).ok_or_else(|| invalid_time(args[0]))?;
    let allowed = cx.db.get(args[1]).is_some_and(|entry| condition.allows(entry.expires_at(), time));
    if allowed {
        cx.expire_key(args[1], time);
    }
    Ok(cx.reply.flag(allowed))
}

fn persist(cx: &mut Context, args: &Args) -> Outcome {
    let expires = cx.db.get(args[1]).is_some_and(|entry| entry.expires_at().is_some());
    if expires {
        cx.db.set_expiry(args[1], None, Event::generic("persist"));
    }
    Ok(cx.reply.flag(expires))
}

fn time_left(cx: &mut Context, args: &Args, unit: Unit) -> Outcome {
    let (millis, base) = unit.scale(cx.db.now);
    let rounded = |time: u64| ((time.saturating_sub(base as u64) + millis as u64 / 2) / millis as u64) as i64;
    Ok(cx.reply.integer(cx.db.inspect(args[1]).map_or(-2, |entry| entry.expires_at().map_or(-1, rounded))))
}
