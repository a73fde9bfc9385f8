//! Reading a command's words.

use russet_resp::{SlotSet, SlotSetError};

/// Why a command cannot be read. Each message is the reply that the client gets.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum CommandError {
    /// The server words this one as it does for every command, with the names in it.
    #[error("ERR unknown subcommand or wrong number of arguments")]
    Subcommand,
    #[error("ERR syntax error")]
    Syntax,
    #[error("ERR value is not an integer or out of range")]
    NotInteger,
    #[error("ERR timeout is not an integer or out of range")]
    TimeoutNotInteger,
    #[error("ERR timeout is negative")]
    NegativeTimeout,
    #[error("ERR {0}")]
    Slots(#[from] SlotSetError),
    #[error("ERR RUSSET BOOTSTRAP takes the slots, as one argument, in cluster mode and only there")]
    BootstrapSlots,
    #[error("ERR the slots are one argument, such as 0-5460,6000")]
    SourceSlots,
}

pub(crate) fn is(word: &[u8], keyword: &str) -> bool {
    word.eq_ignore_ascii_case(keyword.as_bytes())
}

pub(crate) fn text(word: &[u8]) -> String {
    String::from_utf8_lossy(word).into_owned()
}

pub(crate) fn slots(word: &[u8]) -> Result<SlotSet, CommandError> {
    Ok(text(word).parse()?)
}

#[cfg(test)]
pub(crate) fn split(line: &str) -> Vec<&[u8]> {
    line.split(' ').map(str::as_bytes).collect()
}
