//! The options that make a write depend on a string's value, or on its digest.

use crate::args::{Args, keyword};

#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Comparison {
    pub(crate) is_of_digest: bool,
    pub(crate) wants_equal: bool,
}

impl Comparison {
    /// Reads IFEQ, IFNE, IFDEQ or IFDNE, in lower case.
    pub fn of_option(word: &[u8]) -> Option<Self> {
        match word {
            b"ifeq" => Some(Self { is_of_digest: false, wants_equal: true }),
            b"ifne" => Some(Self { is_of_digest: false, wants_equal: false }),
            b"ifdeq" => Some(Self { is_of_digest: true, wants_equal: true }),
            b"ifdne" => Some(Self { is_of_digest: true, wants_equal: false }),
            _ => None,
        }
    }

    /// Whether any of these arguments is one of those options, in any letter case.
    pub fn is_among(args: &Args) -> bool {
        args.iter().any(|arg| Self::of_option(&keyword(arg)).is_some())
    }
}
