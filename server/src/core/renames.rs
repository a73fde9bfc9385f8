//! `rename-command`: the names by which clients and scripts call commands. The log always has the true ones.

use anyhow::{Context, ensure};
use russet_commands::{
    Outcome,
    args::{ArgList, Args, excerpt},
    table::{Table, unknown_command},
};
use std::collections::BTreeMap;

/// For each name that has changed its meaning, in lower case: the command that it now calls, if any.
#[derive(Default)]
pub struct Renames(BTreeMap<Vec<u8>, Option<&'static str>>);

impl Renames {
    /// Each pair is a present name and the new one, which is empty for none.
    pub fn new(table: &Table, pairs: &[[Vec<u8>; 2]]) -> anyhow::Result<Self> {
        let mut renames = Self::default();
        for [old, new] in pairs {
            let shown = excerpt(old);
            let command = renames.command_named(table, old);
            let command = command.with_context(|| format!("rename-command: there is no command '{shown}'"))?;
            renames.0.insert(old.to_ascii_lowercase(), None);
            if !new.is_empty() {
                // The new name may be a secret.
                ensure!(
                    renames.command_named(table, new).is_none(),
                    "rename-command: the new name of '{shown}' is taken"
                );
                renames.0.insert(new.to_ascii_lowercase(), Some(command));
            }
        }
        Ok(renames)
    }

    fn command_named(&self, table: &Table, name: &[u8]) -> Option<&'static str> {
        let changed = self.0.get(&name.to_ascii_lowercase()).copied();
        changed.unwrap_or_else(|| table.command(name).map(|row| row.name))
    }

    #[inline]
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// The request under its command's true name.
    pub fn translate<'a>(&self, args: &Args<'a>) -> Outcome<ArgList<'a>> {
        let mut translated = ArgList::from_slice(args);
        if let Some(name) = translated.first_mut()
            && let Some(command) = self.0.get(&name.to_ascii_lowercase())
        {
            *name = command.ok_or_else(|| unknown_command(args))?.as_bytes();
        }
        Ok(translated)
    }
}
