//! Which keys a logged write may change.

use russet_resp::parse_integer;

/// What the server's table of commands knows.
#[derive(Clone, Copy)]
pub struct Knowledge {
    pub keys_of: for<'a> fn(&[&'a [u8]]) -> Vec<&'a [u8]>,
    pub keys_changed_by: for<'a> fn(&[&'a [u8]]) -> Vec<&'a [u8]>,
    /// As KEYS matches a pattern with a key.
    pub matches: fn(&[u8], &[u8]) -> bool,
}

#[derive(Debug, PartialEq)]
pub enum Reach<'a> {
    /// Each with its database.
    Keys(Vec<(u32, &'a [u8])>),
    Flush(Option<u32>),
    Swap(u32, u32),
}

impl Knowledge {
    pub(crate) fn reach<'a>(&self, db: u32, words: &[&'a [u8]]) -> Reach<'a> {
        let is = |word: &[u8], known: &str| word.eq_ignore_ascii_case(known.as_bytes());
        let number = |word: &[u8]| parse_integer(word).and_then(|db| db.try_into().ok()).unwrap_or(db);
        match *words {
            [name, ..] if is(name, "flushall") => Reach::Flush(None),
            [name, ..] if is(name, "flushdb") => Reach::Flush(Some(db)),
            [name, first, second] if is(name, "swapdb") => Reach::Swap(number(first), number(second)),
            [name, key, other] if is(name, "move") => Reach::Keys(vec![(db, key), (number(other), key)]),
            [name, _, copy, ref options @ ..] if is(name, "copy") => {
                let other = options.windows(2).rfind(|option| is(option[0], "db"));
                Reach::Keys(vec![(other.map_or(db, |option| number(option[1])), copy)])
            }
            _ => Reach::Keys((self.keys_changed_by)(words).into_iter().map(|key| (db, key)).collect()),
        }
    }
}

impl Reach<'_> {
    /// Whether it may change every key of that database.
    pub fn covers(&self, db: u32) -> bool {
        match *self {
            Self::Keys(_) => false,
            Self::Flush(only) => only.is_none_or(|only| only == db),
            Self::Swap(first, second) => db == first || db == second,
        }
    }
}
