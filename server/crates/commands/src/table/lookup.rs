//! Finding the row that a request names.

use super::{declare::Signature, flags::Flags};
use crate::{
    args::{Args, excerpt, keyword},
    error::{Error, Outcome, error},
};
use ahash::AHashMap;
use russet_resp::Reply;
use std::ops::Deref;

/// A command with its place in the whole table.
pub struct Row {
    /// Its index in [`Table::all`].
    pub id: usize,
    pub group: &'static str,
    signature: &'static Signature,
    subcommands: AHashMap<&'static [u8], &'static Row>,
}

pub struct Table {
    rows: Vec<&'static Row>,
    by_name: AHashMap<&'static [u8], &'static Row>,
    /// Most names again, by [`as_number`], which is quicker to hash and compare.
    by_number: AHashMap<u64, &'static Row>,
}

/// A name of up to seven bytes, in lower case. The leading 1 keeps zero bytes significant.
#[inline]
fn as_number(name: &[u8]) -> Option<u64> {
    (name.len() < 8).then(|| name.iter().fold(1, |number, byte| number << 8 | u64::from(byte.to_ascii_lowercase())))
}

impl Table {
    /// `commands` are in order of name, each with its group. The rows are never freed.
    pub fn new(commands: &[(&'static str, &'static Signature)]) -> Self {
        let mut table = Self { rows: Vec::new(), by_name: AHashMap::new(), by_number: AHashMap::new() };
        let mut subcommands_of = AHashMap::<&str, AHashMap<_, _>>::new();
        // Backwards, so that subcommands are there before the command that holds them.
        for (id, &(group, signature)) in commands.iter().enumerate().rev() {
            let subcommands = subcommands_of.remove(signature.name).unwrap_or_default();
            let row: &Row = Box::leak(Box::new(Row { id, group, signature, subcommands }));
            table.rows.push(row);
            match signature.name.split_once('|') {
                Some((parent, name)) => subcommands_of.entry(parent).or_default().insert(name.as_bytes(), row),
                None => table.by_name.insert(signature.name.as_bytes(), row),
            };
        }
        table.rows.reverse();
        table.by_number.extend(table.by_name.iter().filter_map(|(name, row)| Some((as_number(name)?, *row))));
        table
    }

    /// Every command and subcommand, in order of name.
    pub fn all(&self) -> impl ExactSizeIterator<Item = &'static Row> {
        self.rows.iter().copied()
    }

    pub fn top_level(&self) -> impl Iterator<Item = &'static Row> {
        self.all().filter(|row| !row.name.contains('|'))
    }

    #[inline]
    pub fn command(&self, name: &[u8]) -> Option<&'static Row> {
        match as_number(name) {
            Some(number) => self.by_number.get(&number).copied(),
            None => self.by_name.get(&keyword(name)[..]).copied(),
        }
    }

    /// Finds `get` or `config|get`.
    pub fn named(&self, name: &[u8]) -> Option<&'static Row> {
        let mut parts = name.splitn(2, |byte| *byte == b'|');
        let parent = self.command(parts.next()?)?;
        parts.next().map_or(Some(parent), |name| parent.subcommand(name))
    }

    /// The command or subcommand that a request names. Its arity is not yet checked.
    #[inline]
    pub fn lookup(&self, args: &Args) -> Outcome<&'static Row> {
        let row = args.first().and_then(|name| self.command(name)).ok_or_else(|| unknown_command(args))?;
        match args.get(1) {
            Some(name) if row.has_subcommands() => row.subcommand(name).ok_or_else(|| unknown_subcommand(row, name)),
            _ => Ok(row),
        }
    }

    /// Looks a request up and checks its arity.
    #[inline]
    pub fn resolve(&self, args: &Args) -> Outcome<&'static Row> {
        let row = self.lookup(args)?;
        row.check_arity(args)?;
        Ok(row)
    }

    /// Answers a row that has no handler.
    pub fn reply_with_help(&self, row: &Row, reply: &mut Reply) -> Outcome {
        let parent = row.name.strip_suffix("|help").and_then(|name| self.command(name.as_bytes()));
        let parent = parent.ok_or(Error::SYNTAX)?;
        let subcommands = parent.subcommands();
        let title = parent.name.to_uppercase();
        reply.array(subcommands.len() + 1);
        reply.status(format!("{title} <subcommand> [<arg> [value] [opt] ...]. Subcommands are:"));
        for subcommand in subcommands {
            reply.status(subcommand.name[parent.name.len() + 1..].to_uppercase());
        }
        Ok(())
    }
}

impl Deref for Row {
    type Target = Signature;

    #[inline]
    fn deref(&self) -> &Signature {
        self.signature
    }
}

impl Row {
    fn subcommand(&self, name: &[u8]) -> Option<&'static Self> {
        self.subcommands.get(&keyword(name)[..]).copied()
    }

    #[inline]
    pub fn has_subcommands(&self) -> bool {
        !self.subcommands.is_empty()
    }

    pub fn subcommands(&self) -> Vec<&'static Self> {
        let mut rows: Vec<_> = self.subcommands.values().copied().collect();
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

#[cold]
fn unknown_subcommand(parent: &Row, name: &[u8]) -> Error {
    error!("ERR unknown subcommand '{}'. Try {} HELP.", excerpt(name), parent.name.to_uppercase())
}

/// For a subcommand whose arguments make no sense.
pub fn bad_subcommand(args: &Args) -> Error {
    let parent = excerpt(args[0]).to_uppercase();
    let name = excerpt(args.get(1).copied().unwrap_or_default());
    error!("ERR unknown subcommand or wrong number of arguments for '{name}'. Try {parent} HELP.")
}
