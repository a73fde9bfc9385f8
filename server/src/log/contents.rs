//! What a write log may hold.

use super::options;
use russet_commands::{
    args::{Args, excerpt},
    table::{Flags, Row, Table},
};
use russet_format::dump::{self, DumpError};

/// What a command is to one who applies a log.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Part {
    /// MULTI and EXEC.
    Bracket,
    Note,
    Replconf,
    Select,
    /// It changes the cache of scripts, which Redis 6 logs for the sake of a later EVALSHA.
    Scripts,
    Write,
}

/// A logged command's row and part, or why Russet cannot apply a command of that name and length.
#[inline]
pub fn classify(table: &Table, command: &Args) -> Result<(&'static Row, Part), String> {
    let Ok(row) = table.resolve(command) else {
        return Err(format!(
            "the log holds the command '{}', which Russet does not know in that form",
            name(table, command)
        ));
    };
    let part = match row.name {
        "multi" | "exec" => Part::Bracket,
        "ping" => Part::Note,
        "replconf" => Part::Replconf,
        "select" => Part::Select,
        "script|load" | "script|flush" => Part::Scripts,
        _ if row.is(Flags::WRITE | Flags::MAY_REPLICATE) => Part::Write,
        name => return Err(format!("the log holds the command '{name}', which is not a write")),
    };
    Ok((row, part))
}

/// With its subcommand, if it is a command that has some.
fn name(table: &Table, command: &Args) -> String {
    let has_subcommands = command.first().and_then(|name| table.named(name)).is_some_and(Row::has_subcommands);
    let words: Vec<_> = command.iter().take(1 + usize::from(has_subcommands)).map(|word| excerpt(word)).collect();
    words.join(" ")
}

/// Whether Russet could apply this command of a write log, as far as that can be told without the data. An error names
/// the command or the option that it lacks.
pub fn check_logged(table: &Table, command: &Args) -> Result<(), String> {
    let (row, _) = classify(table, command)?;
    if let Some(option) = options::first_unknown(row.name, command) {
        return Err(format!("the log holds the command '{}' with {option}, which Russet lacks", name(table, command)));
    }
    let payload = match row.name {
        "restore" | "restore-asking" => dump::decode(command[3]).map(drop),
        "function|restore" => dump::decode_functions(command[2]).map(drop),
        _ => Ok(()),
    };
    payload.map_err(|fault| {
        let cause = match fault {
            DumpError::Footer => "its RDB version is one that Russet does not read".into(),
            DumpError::Data(problem) => problem.to_string(),
        };
        format!("the log holds the command '{}' with a payload that cannot be read: {cause}", name(table, command))
    })
}
