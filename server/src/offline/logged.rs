//! What a program that reads the write log needs to know of commands.

use crate::{dispatch::table, log};
use russet_commands::{
    glob,
    table::keys::{NOT_KEY, RO},
};

/// Whether Russet could apply this command of a write log, as far as that can be told without the data. An error names
/// the command or the option that it lacks.
pub fn check_logged(command: &[&[u8]]) -> Result<(), String> {
    log::check_logged(table(), command)
}

/// `name` is as in `INFO commandstats`, such as `config|get`.
pub fn has_command(name: &str) -> bool {
    table().named(name.as_bytes()).is_some()
}

/// The keys that a command names. One that Russet does not know names none.
pub fn keys_of<'a>(command: &[&'a [u8]]) -> Vec<&'a [u8]> {
    let keys = table().resolve(command).map(|row| row.find_keys(command)).unwrap_or_default();
    keys.into_iter().map(|(index, _)| command[index]).collect()
}

/// Those of them that it may change.
pub fn keys_changed_by<'a>(command: &[&'a [u8]]) -> Vec<&'a [u8]> {
    let keys = table().resolve(command).map(|row| row.find_keys(command)).unwrap_or_default();
    keys.into_iter().filter(|(_, flags)| flags & (RO | NOT_KEY) == 0).map(|(index, _)| command[index]).collect()
}

/// As KEYS matches.
pub fn key_matches(pattern: &[u8], key: &[u8]) -> bool {
    glob::matches(pattern, key)
}
