//! Arguments that several subcommands of CLIENT take.

use russet_commands::{
    Error, Outcome,
    args::{is, text},
    require,
};

/// Text that can stand in CLIENT LIST.
pub fn checked_name(name: &[u8], what: &str) -> Outcome<String> {
    require!(
        name.iter().all(u8::is_ascii_graphic),
        "ERR {what} cannot contain spaces, newlines or special characters."
    );
    Ok(text(name).into_owned())
}

pub fn on_or_off(arg: &[u8]) -> Outcome<bool> {
    if is(arg, "on") || is(arg, "off") { Ok(is(arg, "on")) } else { Err(Error::SYNTAX) }
}
