//! The error reply of a command.

use russet_store::WrongType;
use std::borrow::Cow;

/// Its text starts with its code, as in `ERR syntax error`.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct Error(pub Cow<'static, str>);

pub type Outcome<T = ()> = Result<T, Error>;

impl Error {
    pub const SYNTAX: Self = Self::fixed("ERR syntax error");
    pub const NOT_INTEGER: Self = Self::fixed("ERR value is not an integer or out of range");
    pub const NOT_FLOAT: Self = Self::fixed("ERR value is not a valid float");
    pub const NO_KEY: Self = Self::fixed("ERR no such key");
    pub const OUT_OF_MEMORY: Self = Self::fixed("OOM command not allowed when used memory > 'maxmemory'.");
    pub const NO_ROOM: Self =
        Self::fixed("OOM This request would take the server past its memory limit. Split it up, or raise maxmemory.");
    pub const WRONG_TYPE: Self = Self::fixed("WRONGTYPE Operation against a key holding the wrong kind of value");

    pub const fn fixed(text: &'static str) -> Self {
        Self(Cow::Borrowed(text))
    }

    /// `reply` starts with its code.
    pub fn new(reply: impl ToString) -> Self {
        Self(reply.to_string().into())
    }

    /// Its text without the code `ERR`, for a message that quotes it.
    pub fn cause(&self) -> &str {
        self.0.trim_start_matches("ERR ")
    }

    #[cold]
    pub fn arity(command: &str) -> Self {
        error!("ERR wrong number of arguments for '{command}' command")
    }
}

impl From<WrongType> for Error {
    fn from(_: WrongType) -> Self {
        Self::WRONG_TYPE
    }
}

/// An [`Error`] from a format string.
#[macro_export]
macro_rules! error {
    ($($format:tt)*) => { $crate::Error(format!($($format)*).into()) };
}

/// Returns an [`Error`].
#[macro_export]
macro_rules! fail {
    ($($format:tt)*) => { return Err($crate::error!($($format)*)) };
}

/// Returns an [`Error`] unless the condition holds.
#[macro_export]
macro_rules! require {
    ($condition:expr, $($format:tt)*) => { if !$condition { $crate::fail!($($format)*) } };
}

pub(crate) use {error, fail, require};
