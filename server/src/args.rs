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

/// The items from `start` to `stop`, both included, where a negative index counts from the end.
pub fn index_range(start: i64, stop: i64, length: usize) -> Range<usize> {
    let length = length as i64;
    let from_start = |index: i64| if index < 0 { index + length } else { index };
    let (start, stop) = (from_start(start).max(0), from_start(stop).min(length - 1));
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
