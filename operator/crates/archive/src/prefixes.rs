//! Summing keys up by the starts of their names.

use std::collections::BTreeMap;

use crate::printable;

/// Keys with further prefixes are counted together.
const MAX_PREFIXES: usize = 100_000;
const MAX_PREFIX_LENGTH: usize = 100;

/// A key's prefix is its first `depth` parts, each ending in `separator`.
#[derive(Clone, Copy)]
pub struct PrefixRule {
    pub separator: u8,
    pub depth: usize,
}

pub(crate) struct ByPrefix<T> {
    rule: PrefixRule,
    tallies: BTreeMap<Vec<u8>, T>,
}

impl<T: Default> ByPrefix<T> {
    pub fn new(rule: PrefixRule) -> Self {
        Self { rule, tallies: BTreeMap::new() }
    }

    pub fn of(&mut self, key: &[u8]) -> &mut T {
        let ends = key.iter().take(MAX_PREFIX_LENGTH).enumerate().filter(|(_, byte)| **byte == self.rule.separator);
        let prefix = &key[..ends.take(self.rule.depth).last().map_or(0, |(index, _)| index + 1)];
        let has_room = self.tallies.len() < MAX_PREFIXES || self.tallies.contains_key(prefix);
        self.tallies.entry(if has_room { prefix.into() } else { Vec::new() }).or_default()
    }

    /// The name is empty for the keys that have no prefix, or one too many.
    pub fn named(self) -> impl Iterator<Item = (String, T)> {
        self.tallies.into_iter().map(|(prefix, tally)| (printable(&prefix), tally))
    }
}
