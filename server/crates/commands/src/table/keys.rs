//! Where a command's keys are among its arguments, and what it does to them: Redis's key specifications.

use crate::args::{Args, is};
use russet_resp::parse_integer;
use smallvec::SmallVec;

pub type KeyFlags = u16;

pub const RO: KeyFlags = 1 << 0;
pub const RW: KeyFlags = 1 << 1;
pub const OW: KeyFlags = 1 << 2;
pub const RM: KeyFlags = 1 << 3;
pub const ACCESS: KeyFlags = 1 << 4;
pub const UPDATE: KeyFlags = 1 << 5;
pub const INSERT: KeyFlags = 1 << 6;
pub const DELETE: KeyFlags = 1 << 7;
/// A shard channel, which is routed like a key.
pub const NOT_KEY: KeyFlags = 1 << 8;
pub const INCOMPLETE: KeyFlags = 1 << 9;
pub const VARIABLE_FLAGS: KeyFlags = 1 << 10;

pub fn flag_names(flags: KeyFlags) -> Vec<&'static str> {
    let names = "RO RW OW RM access update insert delete not_key incomplete variable_flags".split(' ');
    names.enumerate().filter(|(bit, _)| flags >> bit & 1 == 1).map(|(_, name)| name).collect()
}

#[derive(Clone, Copy, Debug)]
pub struct KeySpec {
    pub place: Place,
    pub flags: KeyFlags,
}

/// `last` counts from the first key, or from the end when it is negative.
#[derive(Clone, Copy, Debug)]
pub enum Place {
    Range {
        first: usize,
        last: isize,
        step: usize,
    },
    /// The number at `index` says how many keys follow it.
    Counted {
        index: usize,
        step: usize,
    },
    /// The keys follow a word, and take one part in `limit` of the remaining arguments.
    After {
        word: &'static str,
        from: isize,
        last: isize,
        limit: usize,
    },
    /// Only the command's own syntax tells.
    Hidden,
}

pub const fn key(first: usize, flags: KeyFlags) -> KeySpec {
    keys(first, 0, 1, flags)
}

pub const fn keys(first: usize, last: isize, step: usize, flags: KeyFlags) -> KeySpec {
    KeySpec { place: Place::Range { first, last, step }, flags }
}

pub const fn counted(index: usize, step: usize, flags: KeyFlags) -> KeySpec {
    KeySpec { place: Place::Counted { index, step }, flags }
}

pub const fn after(word: &'static str, from: isize, last: isize, limit: usize, flags: KeyFlags) -> KeySpec {
    KeySpec { place: Place::After { word, from, last, limit }, flags }
}

pub const fn hidden(flags: KeyFlags) -> KeySpec {
    KeySpec { place: Place::Hidden, flags }
}

/// Each key's index among the arguments, and its use.
pub type KeyList = SmallVec<[(usize, KeyFlags); 4]>;

impl Place {
    /// The first index, the one past the last, and the step. `None` when the arguments are malformed.
    pub(super) fn locate(self, args: &Args) -> Option<(usize, usize, usize)> {
        let end = |first: usize, last: isize, limit: usize| match usize::try_from(last) {
            Ok(last) => Some(first + last + 1),
            Err(_) => (args.len().checked_sub(first)? / limit.max(1) + first + 1).checked_add_signed(last),
        };
        let (first, end, step) = match self {
            Self::Range { first, last, step } => (first, end(first, last, 1)?, step),
            Self::Counted { index, step } => {
                let count = usize::try_from(parse_integer(args.get(index)?)?).ok()?;
                (index + 1, count.checked_mul(step)?.checked_add(index + 1)?, step)
            }
            Self::After { word, from, last, limit } => {
                let found = (from.unsigned_abs()..args.len() - 1).find(|index| is(args[*index], word))?;
                (found + 1, end(found + 1, last, limit)?, 1)
            }
            Self::Hidden => return None,
        };
        (end <= args.len()).then_some((first, end, step))
    }
}

impl KeySpec {
    pub(super) fn is_after_options(&self) -> bool {
        matches!(self.place, Place::After { .. } | Place::Hidden)
    }
}
