//! How a Job that runs a user's command says how far it has got: by lines in its log, which are no part of its result.

use std::fmt;

/// Asks for such lines.
pub const PROGRESS_VARIABLE: &str = "RUSSET_RELAYED_PROGRESS";

/// No result holds a control character.
const START: &str = "\u{1e}progress ";

/// In bytes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct ProgressLine {
    pub done: u64,
    pub total: u64,
}

impl ProgressLine {
    pub fn parse(line: &str) -> Option<Self> {
        let (done, total) = line.strip_prefix(START)?.split_once(' ')?;
        Some(Self { done: done.parse().ok()?, total: total.parse().ok()? })
    }
}

impl fmt::Display for ProgressLine {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{START}{} {}", self.done, self.total)
    }
}
