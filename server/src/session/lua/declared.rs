//! What a script says of itself in its first line.

use russet_commands::{
    Error, Outcome,
    args::{excerpt, is},
    error,
    table::Flags,
};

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
    pub fn names(self) -> Vec<String> {
        self.iter_names().map(|(name, _)| name.to_lowercase().replace('_', "-")).collect()
    }

    pub fn named(name: &[u8]) -> Option<Self> {
        Self::all().iter().find(|flag| is(name, &flag.names()[0]))
    }

    /// The flags of a command that runs such a script.
    pub fn applied_to(self, mut flags: Flags) -> Flags {
        flags.set(Flags::WRITE, !self.contains(Self::NO_WRITES));
        flags.set(Flags::DENYOOM, !self.intersects(Self::NO_WRITES | Self::ALLOW_OOM));
        flags.set(Flags::STALE, self.contains(Self::ALLOW_STALE));
        flags - Flags::MAY_REPLICATE
    }
}

/// A first line that starts with `#!`, in words, and the rest. That keeps its line break, so that lines keep their numbers.
pub type Shebang<'a> = (Vec<Vec<u8>>, &'a [u8]);

pub fn split_shebang<'a>(source: &'a [u8], fault: &str) -> Outcome<Option<Shebang<'a>>> {
    let Some(rest) = source.strip_prefix(b"#!") else { return Ok(None) };
    let split = memchr::memchr(b'\n', rest)
        .and_then(|end| Some((russet_resp::split_words(&source[..end + 2]).ok()?, &rest[end..])));
    split.map(Some).ok_or_else(|| error!("ERR {fault}"))
}

pub fn unexpected(what: &str, word: &[u8]) -> Error {
    error!("ERR {what}: {}", excerpt(word))
}
