//! INCREX: an increment within bounds, which may set an expiry too.

use super::counter;
use crate::{
    args::{Args, Options, integer},
    context::Context,
    data::expiry::Unit,
    error::{Error, Outcome, error, fail, require},
    long_double::LongDouble,
};
use russet_resp::{Reply, parse_integer};
use russet_store::{Entry, Event};

/// As it was sent.
#[derive(Default)]
struct Request<'a> {
    amount: Option<Amount>,
    lower: Option<&'a [u8]>,
    upper: Option<&'a [u8]>,
    saturates: bool,
    expiry: Option<(Unit, &'a [u8])>,
    persists: bool,
    /// ENX: an expiry that the key has stays.
    keeps_expiry: bool,
}

#[derive(Clone, Copy)]
enum Amount {
    Integer(i64),
    Float(LongDouble),
}

/// What INCREX needs of its two kinds of number.
trait Number: Copy + PartialOrd {
    const EVENT: Event;
    /// How an error says that some text is not one.
    const MISMATCH: &str;

    fn zero() -> Self;
    fn limits() -> (Self, Self);
    fn parse(text: &[u8]) -> Option<Self>;
    fn parse_stored(text: &[u8]) -> Outcome<Self>;
    /// `None` past the limits.
    fn plus(self, amount: Self) -> Option<Self>;
    fn distance_from(self, start: Self) -> Outcome<Self>;
    fn text(self) -> String;
    fn write(self, reply: &mut Reply);
}

impl Number for i64 {
    const EVENT: Event = Event::string("incrby");
    const MISMATCH: &str = "is not an integer or out of range";

    fn zero() -> Self {
        0
    }

    fn limits() -> (Self, Self) {
        (Self::MIN, Self::MAX)
    }

    fn parse(text: &[u8]) -> Option<Self> {
        parse_integer(text)
    }

    fn parse_stored(text: &[u8]) -> Outcome<Self> {
        integer(text)
    }

    fn plus(self, amount: Self) -> Option<Self> {
        self.checked_add(amount)
    }

    fn distance_from(self, start: Self) -> Outcome<Self> {
        self.checked_sub(start).ok_or(Error::fixed("ERR applied increment would overflow"))
    }

    fn text(self) -> String {
        self.to_string()
    }

    fn write(self, reply: &mut Reply) {
        reply.integer(self);
    }
}

impl Number for LongDouble {
    const EVENT: Event = Event::string("incrbyfloat");
    const MISMATCH: &str = "is not a valid float";

    fn zero() -> Self {
        Self::zero()
    }

    fn limits() -> (Self, Self) {
        (Self::largest().negated(), Self::largest())
    }

    fn parse(text: &[u8]) -> Option<Self> {
        Self::parse(text)
    }

    fn parse_stored(text: &[u8]) -> Outcome<Self> {
        let value = Self::parse(text).ok_or(Error::NOT_FLOAT)?;
        require!(value.is_finite(), "ERR value cannot be Infinity");
        Ok(value)
    }

    fn plus(self, amount: Self) -> Option<Self> {
        self.finite_sum(amount)
    }

    fn distance_from(self, start: Self) -> Outcome<Self> {
        self.finite_sum(start.negated()).ok_or(Error::fixed("ERR applied increment would be Infinity"))
    }

    fn text(self) -> String {
        self.to_text()
    }

    fn write(self, reply: &mut Reply) {
        reply.double_text(&self.to_text());
    }
}

fn named<T: Number>(name: &str, text: &[u8]) -> Outcome<T> {
    T::parse(text).ok_or_else(|| error!("ERR {name} {}", T::MISMATCH))
}

impl<'a> Request<'a> {
    fn parse(args: &Args<'a>) -> Outcome<Self> {
        let mut it = Self::default();
        let mut options = Options(args);
        while let Some(word) = options.word() {
            let has_expiry = it.expiry.is_some() || it.persists;
            match (&word[..], Unit::of_option(&word)) {
                (_, Some(unit)) if !has_expiry => it.expiry = Some((unit, options.value()?)),
                (b"persist", _) if !has_expiry && !it.keeps_expiry => it.persists = true,
                (b"enx", _) if !it.persists && !it.keeps_expiry => it.keeps_expiry = true,
                (b"saturate", _) if !it.saturates => it.saturates = true,
                (b"lbound", _) if it.lower.is_none() => it.lower = Some(options.value()?),
                (b"ubound", _) if it.upper.is_none() => it.upper = Some(options.value()?),
                (b"byint", _) if it.amount.is_none() => {
                    it.amount = Some(Amount::Integer(named("Increment", options.value()?)?));
                }
                (b"byfloat", _) if it.amount.is_none() => {
                    let amount: LongDouble = named("Increment", options.value()?)?;
                    require!(amount.is_finite(), "ERR BYFLOAT increment cannot be Infinity");
                    it.amount = Some(Amount::Float(amount));
                }
                _ => return Err(Error::SYNTAX),
            }
        }
        Ok(it)
    }

    fn bounds<T: Number>(&self) -> Outcome<(T, T)> {
        let lower = self.lower.map_or(Ok(T::limits().0), |text| named("LBOUND", text))?;
        let upper = self.upper.map_or(Ok(T::limits().1), |text| named("UBOUND", text))?;
        if lower > upper {
            fail!("ERR LBOUND can't be greater than UBOUND");
        }
        Ok((lower, upper))
    }
}

pub fn add(cx: &mut Context, args: &Args) -> Outcome {
    let request = Request::parse(&args[2..])?;
    match request.amount.unwrap_or(Amount::Integer(1)) {
        Amount::Integer(amount) => add_number(cx, args[1], amount, &request),
        Amount::Float(amount) => add_number(cx, args[1], amount, &request),
    }
}

/// The reply is the key's value and what was added to it.
fn add_number<T: Number>(cx: &mut Context, key: &[u8], amount: T, request: &Request) -> Outcome {
    let (lower, upper) = request.bounds::<T>()?;
    require!(!request.keeps_expiry || request.expiry.is_some(), "ERR ENX flag requires an expiration");
    let time = request.expiry.map(|(unit, text)| unit.read_time(text, cx.db.now, b"increx")).transpose()?;
    let (stored, old_expiry) = counter(cx.db.get(key))?;
    let old = T::parse_stored(stored)?;
    let new = match old.plus(amount) {
        Some(sum) if (lower..=upper).contains(&sum) => Some(sum),
        _ if !request.saturates => None,
        Some(sum) => Some(if sum < lower { lower } else { upper }),
        None => Some(if amount < T::zero() { lower } else { upper }),
    };
    let added = new.map_or(Ok(T::zero()), |new| new.distance_from(old))?;
    if let Some(new) = new {
        let expiry = match time {
            _ if request.persists => Expiry::Removed { had_one: old_expiry.is_some() },
            Some(time) if !(request.keeps_expiry && old_expiry.is_some()) => Expiry::Set(time),
            _ => Expiry::Kept(old_expiry),
        };
        store(cx, key, new.text().as_bytes(), expiry, T::EVENT);
    }
    cx.reply.array(2);
    new.unwrap_or(old).write(cx.reply);
    Ok(added.write(cx.reply))
}

enum Expiry {
    Kept(Option<u64>),
    Set(i64),
    Removed { had_one: bool },
}

fn store(cx: &mut Context, key: &[u8], value: &[u8], expiry: Expiry, event: Event) {
    match expiry {
        Expiry::Kept(time) => {
            cx.db.put(Entry::string(key, value, time), event);
            cx.effects.log(&[b"SET", key, value, b"KEEPTTL"]);
        }
        Expiry::Set(time) if cx.is_past(time) => {
            if cx.db.peek(key).is_some() {
                cx.expire_key(key, time);
            }
        }
        Expiry::Set(time) => {
            cx.db.put(Entry::string(key, value, Some(time as u64)), event);
            cx.db.journal.record(cx.db.selected(), key, Event::generic("expire"));
            cx.effects.log(&[b"SET", key, value, b"PXAT", itoa::Buffer::new().format(time).as_bytes()]);
        }
        Expiry::Removed { had_one } => {
            cx.db.put(Entry::string(key, value, None), event);
            if had_one {
                cx.db.journal.record(cx.db.selected(), key, Event::generic("persist"));
            }
            cx.effects.log(&[b"SET", key, value]);
        }
    }
}
