//! What a program that reads the write log needs to know of commands.

use crate::{glob, table};

/// The keys that a command names. One that Russet does not know names none.
pub fn keys_of<'a>(command: &[&'a [u8]]) -> Vec<&'a [u8]> {
    let keys = table::resolve(command).map(|row| row.find_keys(command)).unwrap_or_default();
    keys.into_iter().map(|(index, _)| command[index]).collect()
}

/// As KEYS matches.
pub fn key_matches(pattern: &[u8], key: &[u8]) -> bool {
    glob::matches(pattern, key)
}
