//! Lua scripts and functions.

mod api;
mod convert;
pub mod eval;
pub mod functions;
mod libraries;
mod registry;
mod run;
mod stack;
mod vm;

pub use registry::{Library, library_name};

use crate::{
    args::{Args, excerpt},
    engine::Engine,
    error::{Outcome, error},
    table::{Flags, Row},
};

#[derive(Default)]
pub struct Scripting {
    pub scripts: eval::Scripts,
    pub functions: registry::Registry,
    pub running: Option<run::Run>,
}

bitflags::bitflags! {
    /// What a script declares of itself.
    #[derive(Clone, Copy, Default)]
    pub struct Declared: u8 {
        const NO_WRITES = 1;
        const ALLOW_OOM = 2;
        const ALLOW_STALE = 4;
        const NO_CLUSTER = 8;
        const ALLOW_CROSS_SLOT_KEYS = 16;
    }
}

impl Declared {
    fn names(self) -> Vec<String> {
        self.iter_names().map(|(name, _)| name.to_lowercase().replace('_', "-")).collect()
    }

    fn named(name: &[u8]) -> Option<Self> {
        Self::all().iter().find(|flag| crate::args::is(name, &flag.names()[0]))
    }

    /// The flags of a command that runs such a script.
    fn applied_to(self, mut flags: Flags) -> Flags {
        flags.set(Flags::WRITE, !self.contains(Self::NO_WRITES));
        flags.set(Flags::DENYOOM, !self.intersects(Self::NO_WRITES | Self::ALLOW_OOM));
        flags.set(Flags::STALE, self.contains(Self::ALLOW_STALE));
        flags - Flags::MAY_REPLICATE
    }
}

/// A first line that starts with `#!`, in words, and the rest. That keeps its line break, so that lines keep their numbers.
type Shebang<'a> = (Vec<Vec<u8>>, &'a [u8]);

fn split_shebang<'a>(source: &'a [u8], fault: &str) -> Outcome<Option<Shebang<'a>>> {
    let Some(rest) = source.strip_prefix(b"#!") else { return Ok(None) };
    let split = memchr::memchr(b'\n', rest)
        .and_then(|end| Some((russet_resp::split_words(&source[..end + 2]).ok()?, &rest[end..])));
    split.map(Some).ok_or_else(|| error!("ERR {fault}"))
}

/// Splits `numkeys key... arg...`.
fn split_keys<'a, 'b>(args: &'b Args<'a>, count: i64) -> Outcome<(&'b Args<'a>, &'b Args<'a>)> {
    let count = usize::try_from(count).map_err(|_| error!("ERR Number of keys can't be negative"))?;
    args[1..].split_at_checked(count).ok_or_else(|| error!("ERR Number of keys can't be greater than number of args"))
}

fn unexpected(what: &str, word: &[u8]) -> crate::error::Error {
    error!("ERR {what}: {}", excerpt(word))
}

impl Engine {
    /// A command's flags. Those of one that runs a script depend on what the script declares.
    #[inline]
    pub fn flags_of(&self, row: &Row, args: &Args) -> Flags {
        if !row.flags.contains(Flags::SCRIPTING | Flags::NO_MANDATORY_KEYS) {
            return row.flags;
        }
        let declared = match row.name {
            "fcall" | "fcall_ro" => self.scripting.functions.named(args[1]).map(|function| function.declared),
            name => self.scripting.scripts.declared(args[1], name.starts_with("evalsha")),
        };
        declared.map_or(row.flags, |declared| declared.applied_to(row.flags))
    }
}
