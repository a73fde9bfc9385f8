//! Hiding passwords from MONITOR and the slow log.

use crate::settings::{self, Traits};
use russet_commands::{
    args::{ArgList, Args, is},
    table::Row,
};

pub(super) fn redact<'a>(row: &Row, args: &Args<'a>) -> ArgList<'a> {
    let follows = |index: usize, word: &str, distance: usize| index > distance && is(args[index - distance], word);
    let is_secret = |index: usize| match row.name {
        "auth" => index >= 1,
        "acl|setuser" | "acl|getuser" | "acl|deluser" => index >= 2,
        "hello" => follows(index, "auth", 1) || follows(index, "auth", 2),
        "migrate" => {
            index > 6 && (follows(index, "auth", 1) || follows(index, "auth2", 1) || follows(index, "auth2", 2))
        }
        "config|set" if index >= 3 && index % 2 == 1 => {
            settings::named(args[index - 1]).is_some_and(|setting| setting.traits.contains(Traits::SECRET))
        }
        _ => false,
    };
    args.iter().enumerate().map(|(index, arg)| if is_secret(index) { b"(redacted)" } else { *arg }).collect()
}
