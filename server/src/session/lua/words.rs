//! The words of a command that a script calls.

use russet_commands::{Error, Outcome, require};
use smallvec::SmallVec;
use std::borrow::Cow;

pub type Word<'a> = Cow<'a, [u8]>;

/// `None` stands for a value that is neither a string nor a number.
#[inline]
pub fn command<'a>(values: impl Iterator<Item = Option<Word<'a>>>) -> Outcome<SmallVec<[Word<'a>; 8]>> {
    let mut words = SmallVec::new();
    for value in values {
        words.push(value.ok_or(Error::fixed("ERR Lua redis lib command arguments must be strings or integers"))?);
    }
    require!(!words.is_empty(), "ERR Please specify at least one argument for this redis lib call");
    Ok(words)
}
