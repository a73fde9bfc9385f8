//! The spellings of an entry's id.

use crate::{
    args::{Args, Options, at_least},
    error::{Error, Outcome, error, require},
};
use russet_format::StreamId;

pub const INVALID: Error = Error::fixed("ERR Invalid stream ID specified as stream command argument");

/// `MS`, `MS-SEQUENCE`, or `MS-*`, which gives no sequence.
pub fn parts(arg: &[u8], default_sequence: u64) -> Outcome<(u64, Option<u64>)> {
    let text = str::from_utf8(arg).ok().filter(|text| text.len() < 128).ok_or(INVALID)?;
    let number = |text: &str| text.parse::<u64>().map_err(|_| INVALID);
    match text.split_once('-') {
        Some((ms, "*")) => Ok((number(ms)?, None)),
        Some((ms, sequence)) => Ok((number(ms)?, Some(number(sequence)?))),
        None => Ok((number(text)?, Some(default_sequence))),
    }
}

pub fn exact(arg: &[u8]) -> Outcome<StreamId> {
    let (ms, sequence) = parts(arg, 0)?;
    Ok(StreamId { ms, sequence: sequence.ok_or(INVALID)? })
}

pub fn all_exact(args: &Args) -> Outcome<Vec<StreamId>> {
    args.iter().map(|arg| exact(arg)).collect()
}

/// What follows the word IDS: a count, and that many ids.
pub fn counted<'a, 'b>(options: &mut Options<'a, 'b>) -> Outcome<&'b Args<'a>> {
    let count = at_least(options.value()?, 1, "Number of IDs must be a positive integer")?;
    require!(count <= options.left(), "ERR The `numids` parameter must match the number of arguments");
    options.0.split_off(..count).ok_or(Error::SYNTAX)
}

/// An exact id, or `-` or `+` for the lowest and the highest.
pub fn bound(arg: &[u8]) -> Outcome<StreamId> {
    match arg {
        b"-" => Ok(StreamId::default()),
        b"+" => Ok(StreamId::MAX),
        _ => exact(arg),
    }
}

/// The first id of an interval, where `(` leaves the given one out.
pub fn start(arg: &[u8]) -> Outcome<StreamId> {
    match arg.strip_prefix(b"(") {
        Some(excluded) => exact(excluded)?.next().ok_or_else(|| error!("ERR invalid start ID for the interval")),
        None => bound(arg),
    }
}

/// The last id of an interval. With no sequence, it is the last of its millisecond.
pub fn end(arg: &[u8]) -> Outcome<StreamId> {
    let last =
        |arg| parts(arg, u64::MAX).and_then(|(ms, sequence)| Ok(StreamId { ms, sequence: sequence.ok_or(INVALID)? }));
    match arg {
        [b'(', excluded @ ..] => {
            last(excluded)?.previous().ok_or_else(|| error!("ERR invalid end ID for the interval"))
        }
        b"-" | b"+" => bound(arg),
        _ => last(arg),
    }
}
