//! Paths, in Redis's dialect. It is older than RFC 9535 and picks other values in places. A logged write must change
//! the values that it changed on its primary, so no library of the standard fits.

mod filter;
mod select;
mod syntax;

use crate::{Step, Value};
use filter::Filter;
use select::Search;
use std::{cmp::Ordering, sync::Arc};

#[derive(Debug)]
pub struct Path(Vec<Segment>);

#[derive(Debug)]
enum Segment {
    Names(Vec<Arc<str>>),
    Indexes(Vec<i64>),
    Slice {
        start: i64,
        end: i64,
        step: usize,
    },
    Children,
    /// The value itself, and all that is within it.
    Descendants,
    Filter(Filter),
}

/// The way from the root to one value.
pub type Place = Vec<Step>;

/// The end of a path that can name only one value.
pub enum Ending {
    Name { parent: Path, name: Arc<str> },
    Index,
}

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum PathError {
    #[error("the path is not valid from character {0} on")]
    Syntax(usize),
    #[error("the path is longer than {} bytes", syntax::MAX_LENGTH)]
    TooLong,
    #[error("the path nests deeper than {} filters", syntax::MAX_NESTING)]
    TooDeep,
    #[error("the path is too costly: it visits this document's values too many times")]
    TooCostly,
}

impl Path {
    /// A path without `$` stands for one value, and a command answers with that in place of a list.
    pub fn is_legacy(text: &[u8]) -> bool {
        !matches!(text, [b'$'] | [b'$', b'.' | b'[', ..])
    }

    pub fn parse(text: &[u8]) -> Result<Self, PathError> {
        syntax::parse(text).map(Self)
    }

    pub fn is_root(&self) -> bool {
        self.0.is_empty()
    }

    pub fn values<'a>(&self, root: &'a Value) -> Result<Vec<&'a Value>, PathError> {
        Ok(Search::new(root).run(&self.0, root)?.into_iter().map(|((), value)| value).collect())
    }

    pub fn places<'a>(&self, root: &'a Value) -> Result<Vec<(Place, &'a Value)>, PathError> {
        Search::new(root).run(&self.0, root)
    }

    /// `None` for the root, and for a path that could name several values.
    pub fn into_ending(mut self) -> Option<Ending> {
        let is_single = |segment: &Segment| match segment {
            Segment::Names(names) => names.len() == 1,
            Segment::Indexes(indexes) => indexes.len() == 1,
            _ => false,
        };
        if !self.0.iter().all(is_single) {
            return None;
        }
        match self.0.pop()? {
            Segment::Names(mut names) => Some(Ending::Name { name: names.pop()?, parent: self }),
            _ => Some(Ending::Index),
        }
    }
}

/// An order in which a change at one place moves none that comes later. It is Redis's, which counts a name of digits
/// as an index; that matters because it decides the order of the members that a removal leaves.
pub fn inner_first(one: &[Step], other: &[Step]) -> Ordering {
    fn rank(step: &Step) -> (Option<std::cmp::Reverse<usize>>, &str) {
        match step {
            Step::Name(name) => (name.parse().ok().map(std::cmp::Reverse), name),
            Step::Index(index) => (Some(std::cmp::Reverse(*index)), ""),
        }
    }
    let mut steps = one.iter().zip(other).map(|(one, other)| rank(one).cmp(&rank(other)));
    steps.find(|order| order.is_ne()).unwrap_or(other.len().cmp(&one.len()))
}
