//! A place in the write log, and how it descends from earlier logs.

use crate::base::random_id;
use std::{fmt, str::FromStr};

/// Enough for several restarts in a row, and few enough for one line of an AOF, which Redis reads into 1 KiB.
const MAX_ANCESTORS: usize = 12;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Position {
    pub id: String,
    pub offset: u64,
    /// Earlier ids, newest first, each with the offset up to which its log is this one.
    pub ancestors: Vec<(String, u64)>,
}

impl Position {
    /// The start of a log that continues no other.
    pub fn fresh(offset: u64) -> Self {
        Self { id: random_id(), offset, ancestors: Vec::new() }
    }

    /// Goes on from here under another id.
    pub fn fork(&mut self, id: String) {
        self.ancestors.truncate(MAX_ANCESTORS - 1);
        self.ancestors.insert(0, (std::mem::replace(&mut self.id, id), self.offset));
    }

    /// Whether that log, up to that offset, is a prefix of this one.
    pub fn descends_from(&self, id: &str, offset: u64) -> bool {
        (self.id == id && offset <= self.offset) || self.ancestors.iter().any(|(old, end)| old == id && offset <= *end)
    }
}

/// `<id>:<offset>`, and then the same for each ancestor.
impl fmt::Display for Position {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}", self.id, self.offset)?;
        self.ancestors.iter().try_for_each(|(id, end)| write!(f, " {id}:{end}"))
    }
}

impl FromStr for Position {
    type Err = ();

    fn from_str(text: &str) -> Result<Self, ()> {
        let mut places = text.split_whitespace().take(MAX_ANCESTORS + 1).map(|word| {
            let (id, offset) = word.split_once(':')?;
            let offset = offset.parse::<u64>().ok().filter(|offset| *offset < 1 << 62)?;
            (id.len() == 40 && id.bytes().all(|digit| digit.is_ascii_hexdigit())).then(|| (id.to_owned(), offset))
        });
        let (id, offset) = places.next().flatten().ok_or(())?;
        Ok(Self { id, offset, ancestors: places.collect::<Option<_>>().ok_or(())? })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_fork_shares_only_what_came_before_it() {
        let mut position = Position::fresh(100);
        let parent = position.id.clone();
        position.fork(random_id());
        position.offset = 200;
        assert!(position.descends_from(&parent, 100) && !position.descends_from(&parent, 101));
        assert!(position.descends_from(&position.id, 200) && !position.descends_from(&position.id, 201));
    }

    #[test]
    fn the_longest_position_reads_back_and_fits_an_aof_line() {
        let mut position = Position::fresh((1 << 62) - 1);
        (0..50).for_each(|_| position.fork(random_id()));
        assert_eq!(position.to_string().parse(), Ok(position.clone()));
        assert!(position.to_string().len() < 900);
    }
}
