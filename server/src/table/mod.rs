//! The command table. Each family of commands declares its rows beside its handlers. Dispatch, COMMAND, ACLs,
//! cluster routing and the manual's list of commands all read them from here.

mod flags;
pub mod keys;

pub use flags::{CATEGORIES, Flags};

use crate::{
    args::{Args, excerpt, keyword},
    engine::Engine,
    error::{Error, Outcome, error},
};
use ahash::AHashMap;
use std::{ops::Deref, sync::LazyLock};

pub type Handler = fn(&mut Engine, &Args) -> Outcome;

pub struct Command {
    /// In lower case. A subcommand's is `config|get`.
    pub name: &'static str,
    /// The count of arguments with the name; when negative, the least count.
    pub arity: i32,
    pub flags: Flags,
    pub keys: &'static [keys::KeySpec],
    /// For cluster clients: where to send it, and after `>` how to merge the replies.
    pub routing: &'static str,
    pub run: Handler,
}

/// Declares a family's `COMMANDS`. A row is: name, arity, `[flags]`, `[keys]`, optional routing, `=>` handler.
macro_rules! commands {
    ($($name:literal, $arity:literal, [$($flag:ident)*], [$($key:expr),*] $(, $routing:literal)? => $run:expr;)*) => {
        pub const COMMANDS: &[$crate::table::Command] = {
            use $crate::table::{Command, Flags};
            &[$(Command {
                name: $name,
                arity: $arity,
                flags: Flags::empty()$(.union(Flags::$flag))*.with_implied(),
                keys: &[$({ use $crate::table::keys::*; $key }),*],
                routing: concat!("" $(, $routing)?),
                run: $run,
            }),*]
        };
    };
}
pub(crate) use commands;

/// A command with its place in the whole table.
pub struct Row {
    /// Its index in [`all`].
    pub id: usize,
    pub group: &'static str,
    command: &'static Command,
    subcommands: AHashMap<&'static [u8], usize>,
}

impl Deref for Row {
    type Target = Command;

    fn deref(&self) -> &Command {
        self.command
    }
}

struct Table {
    rows: Vec<Row>,
    by_name: AHashMap<&'static [u8], usize>,
    /// Most names again, by [`as_number`], which is quicker to hash and compare.
    by_number: AHashMap<u64, usize>,
}

/// A name of up to seven bytes, in lower case. The leading 1 keeps zero bytes significant.
#[inline]
fn as_number(name: &[u8]) -> Option<u64> {
    (name.len() < 8).then(|| name.iter().fold(1, |number, byte| number << 8 | u64::from(byte.to_ascii_lowercase())))
}

static TABLE: LazyLock<Table> = LazyLock::new(|| {
    let families = crate::commands::FAMILIES.iter();
    let mut commands: Vec<_> = families.flat_map(|(group, rows)| rows.iter().map(move |row| (*group, row))).collect();
    commands.sort_by_key(|(_, command)| command.name);
    let mut table = Table { rows: Vec::new(), by_name: AHashMap::new(), by_number: AHashMap::new() };
    for (id, (group, command)) in commands.into_iter().enumerate() {
        table.rows.push(Row { id, group, command, subcommands: AHashMap::new() });
        match command.name.split_once('|') {
            Some((parent, name)) => {
                table.rows[table.by_name[parent.as_bytes()]].subcommands.insert(name.as_bytes(), id)
            }
            None => table.by_name.insert(command.name.as_bytes(), id),
        };
    }
    table.by_number.extend(table.by_name.iter().filter_map(|(name, id)| Some((as_number(name)?, *id))));
    table
});

/// Every command and subcommand, in order of name.
pub fn all() -> &'static [Row] {
    &TABLE.rows
}

pub fn top_level() -> impl Iterator<Item = &'static Row> {
    all().iter().filter(|row| !row.name.contains('|'))
}

#[inline]
fn command(name: &[u8]) -> Option<&'static Row> {
    let table = &*TABLE;
    let id = match as_number(name) {
        Some(number) => table.by_number.get(&number),
        None => table.by_name.get(&keyword(name)[..]),
    };
    id.map(|id| &table.rows[*id])
}

/// Finds `get` or `config|get`.
pub fn named(name: &[u8]) -> Option<&'static Row> {
    let mut parts = name.splitn(2, |byte| *byte == b'|');
    let parent = command(parts.next()?)?;
    parts.next().map_or(Some(parent), |name| parent.subcommand(name))
}

/// The command or subcommand that a request names. Its arity is not yet checked.
#[inline]
pub fn lookup(args: &Args) -> Outcome<&'static Row> {
    let row = args.first().and_then(|name| command(name)).ok_or_else(|| unknown_command(args))?;
    match args.get(1) {
        Some(name) if !row.subcommands.is_empty() => row
            .subcommand(name)
            .ok_or_else(|| error!("ERR unknown subcommand '{}'. Try {} HELP.", excerpt(name), row.name.to_uppercase())),
        _ => Ok(row),
    }
}

/// Looks a request up and checks its arity.
pub fn resolve(args: &Args) -> Outcome<&'static Row> {
    lookup(args).and_then(|row| row.check_arity(args).map(|()| row))
}

#[cold]
pub fn unknown_command(args: &Args) -> Error {
    let mut shown = String::new();
    for arg in args.iter().skip(1) {
        let Some(room) = 128usize.checked_sub(shown.len()).filter(|room| *room > 0) else { break };
        shown += &format!("'{}' ", excerpt(&arg[..arg.len().min(room)]));
    }
    let name = excerpt(args.first().copied().unwrap_or_default());
    let with = if shown.is_empty() { "" } else { ", with args beginning with: " };
    error!("ERR unknown command '{name}'{with}{shown}")
}

impl Row {
    fn subcommand(&self, name: &[u8]) -> Option<&'static Self> {
        self.subcommands.get(&keyword(name)[..]).map(|id| &all()[*id])
    }

    pub fn has_subcommands(&self) -> bool {
        !self.subcommands.is_empty()
    }

    pub fn subcommands(&self) -> Vec<&'static Self> {
        let mut rows: Vec<_> = self.subcommands.values().map(|id| &all()[*id]).collect();
        rows.sort_by_key(|row| row.id);
        rows
    }

    #[inline]
    pub fn is(&self, flags: Flags) -> bool {
        self.flags.intersects(flags)
    }

    #[inline]
    pub fn check_arity(&self, args: &Args) -> Outcome {
        let needed = self.arity.unsigned_abs() as usize;
        let fits = args.len() == needed || (self.arity < 0 && args.len() > needed);
        if fits { Ok(()) } else { Err(Error::arity(self.name)) }
    }
}

/// The handler of a command that is only a home for subcommands.
pub fn container(_: &mut Engine, _: &Args) -> Outcome {
    Err(Error::SYNTAX)
}

/// The handler of every HELP subcommand.
pub fn help(cx: &mut Engine, args: &Args) -> Outcome {
    let parent = command(args[0]).ok_or(Error::SYNTAX)?;
    let subcommands = parent.subcommands();
    cx.reply.array(subcommands.len() + 1);
    cx.reply.status(format!("{} <subcommand> [<arg> [value] [opt] ...]. Subcommands are:", parent.name.to_uppercase()));
    subcommands.iter().for_each(|row| cx.reply.status(row.name[parent.name.len() + 1..].to_uppercase()));
    Ok(())
}

/// For a subcommand whose arguments make no sense.
pub fn bad_subcommand(args: &Args) -> Error {
    let (parent, name) = (excerpt(args[0]).to_uppercase(), excerpt(args.get(1).copied().unwrap_or_default()));
    error!("ERR unknown subcommand or wrong number of arguments for '{name}'. Try {parent} HELP.")
}
