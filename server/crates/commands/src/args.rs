//! Reading a command's arguments.

use crate::error::{Error, Outcome, error, require};
use russet_resp::{parse_double, parse_integer};
use smallvec::SmallVec;
use std::{borrow::Cow, ops::Range};

/// A command's name and arguments. Dispatch has checked their count against the table.
pub type Args<'a> = [&'a [u8]];
pub type ArgList<'a> = SmallVec<[&'a [u8]; 8]>;

pub fn owned(args: &Args) -> Vec<Vec<u8>> {
    args.iter().map(|arg| arg.to_vec()).collect()
}

pub fn borrowed(args: &[impl AsRef<[u8]>]) -> ArgList<'_> {
    args.iter().map(AsRef::as_ref).collect()
}

pub fn text(arg: &[u8]) -> Cow<'_, str> {
    String::from_utf8_lossy(arg)
}

/// At most 128 bytes of an argument, for an error message.
pub fn excerpt(arg: &[u8]) -> Cow<'_, str> {
    text(&arg[..arg.len().min(128)])
}

/// Whether an argument is this word, in any letter case.
#[inline]
pub fn is(arg: &[u8], word: &str) -> bool {
    arg.eq_ignore_ascii_case(word.as_bytes())
}

/// An argument in lower case, to `match` on. One that is too long to be a keyword matches none.
#[inline]
pub fn keyword(arg: &[u8]) -> SmallVec<[u8; 32]> {
    let mut word = SmallVec::from_slice(if arg.len() > 64 { &[] } else { arg });
    word.make_ascii_lowercase();
    word
}

#[inline]
pub fn integer(arg: &[u8]) -> Outcome<i64> {
    parse_integer(arg).ok_or(Error::NOT_INTEGER)
}

pub fn integer_between(arg: &[u8], min: i64, max: i64) -> Outcome<i64> {
    let value = integer(arg)?;
    require!((min..=max).contains(&value), "ERR value is out of range, value must between {min} and {max}");
    Ok(value)
}

/// An integer of at least `min`, with one message for every fault.
pub fn at_least(arg: &[u8], min: usize, message: &str) -> Outcome<usize> {
    let value = parse_integer(arg).and_then(|value| usize::try_from(value).ok());
    value.filter(|value| *value >= min).ok_or_else(|| error!("ERR {message}"))
}

pub fn count(arg: &[u8]) -> Outcome<usize> {
    at_least(arg, 0, "value is out of range, must be positive")
}

pub fn double(arg: &[u8]) -> Outcome<f64> {
    parse_double(arg).ok_or(Error::NOT_FLOAT)
}

/// Reads a timeout in seconds, as milliseconds. Zero is for ever. `now` is in Unix milliseconds.
pub fn timeout_in_seconds(now: u64, arg: &[u8]) -> Outcome<u64> {
    let seconds = parse_double(arg).ok_or_else(|| error!("ERR timeout is not a float or out of range"))?;
    checked_timeout(now, (seconds * 1000.0).ceil() as i64)
}

pub fn timeout_in_millis(now: u64, arg: &[u8]) -> Outcome<u64> {
    let millis = parse_integer(arg).ok_or_else(|| error!("ERR timeout is not an integer or out of range"))?;
    checked_timeout(now, millis)
}

fn checked_timeout(now: u64, millis: i64) -> Outcome<u64> {
    require!(millis >= 0, "ERR timeout is negative");
    require!(millis.checked_add(now as i64).is_some(), "ERR timeout is out of range");
    Ok(millis as u64)
}

pub fn database_number(arg: &[u8]) -> Outcome<i64> {
    integer_between(arg, i32::MIN.into(), i32::MAX.into())
}

/// Checks a [`database_number`] against the count of databases.
pub fn database(count: usize, number: i64) -> Outcome<usize> {
    let index = usize::try_from(number).ok().filter(|index| *index < count);
    index.ok_or_else(|| error!("ERR DB index is out of range"))
}

/// Whether the options of a flush say ASYNC.
pub fn is_async(options: &Args) -> Option<bool> {
    match options {
        [] => Some(false),
        [mode] if is(mode, "sync") || is(mode, "async") => Some(is(mode, "async")),
        _ => None,
    }
}

/// The items from `start` to `stop`, both included, where a negative index counts from the end.
pub fn index_range(start: i64, stop: i64, length: usize) -> Range<usize> {
    let length = length as i64;
    let from_start = |index: i64| if index < 0 { index + length } else { index };
    let start = from_start(start).max(0);
    let stop = from_start(stop).min(length - 1);
    if start > stop { 0..0 } else { start as usize..stop as usize + 1 }
}

/// The optional arguments of a command, read in order.
#[derive(Clone)]
pub struct Options<'a, 'b>(pub &'b Args<'a>);

impl<'a> Options<'a, '_> {
    /// The next argument, as a [`keyword`].
    pub fn word(&mut self) -> Option<SmallVec<[u8; 32]>> {
        self.value().ok().map(keyword)
    }

    /// The next argument, whose absence is a syntax error.
    pub fn value(&mut self) -> Outcome<&'a [u8]> {
        self.0.split_off_first().copied().ok_or(Error::SYNTAX)
    }

    pub fn integer(&mut self) -> Outcome<i64> {
        integer(self.value()?)
    }

    pub fn left(&self) -> usize {
        self.0.len()
    }
}
