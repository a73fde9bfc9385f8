//! Turns the writes of one of the source's shards into those of a standby's shard.

use russet_resp::{SlotSet, encode_command, key_slot};

use crate::{Error, Knowledge, Result, rewriter::Rewriter, units::Logged};

/// The part of the standby's shard that one of the source's stands for.
pub struct Share<'a> {
    pub slots: &'a SlotSet,
    pub whole: &'a Shape,
}

/// What the standby's shard has.
#[derive(Clone)]
pub struct Shape {
    pub slots: SlotSet,
    pub databases: u32,
}

impl Share<'_> {
    /// Every shard has the function libraries, so one alone must pass their changes on.
    fn leads(&self) -> bool {
        self.whole.slots.iter().next().is_some_and(|first| self.slots.contains(first))
    }

    /// The command that the standby is to run in place of this one, if any.
    fn translate(&self, knowledge: &Knowledge, write: &Logged<'_>) -> Option<Vec<Vec<u8>>> {
        let words: Vec<&[u8]> = write.words().collect();
        let owned = |words: &[&[u8]]| Some(words.iter().map(|word| word.to_vec()).collect());
        match (&words[..], (knowledge.keys_of)(&words).first()) {
            (_, Some(key)) if self.slots.contains(key_slot(key)) => owned(&words),
            (_, Some(_)) => None,
            // It clears up after a move, and the standby has those keys from their new shard.
            _ if write.is("trimslots") => None,
            _ if (write.is("flushall") || write.is("flushdb")) && *self.slots != self.whole.slots => {
                Some(trim(self.slots))
            }
            _ if !self.leads() => None,
            // The lead may have passed from a shard that had the library to one that gets it later.
            ([name, load, code], _) if write.is("function") && load.eq_ignore_ascii_case(b"load") => {
                owned(&[name, load, b"REPLACE", code])
            }
            _ => owned(&words),
        }
    }

    /// Returns whether the unit has anything for the standby.
    pub fn forward<'a>(
        &self,
        knowledge: &Knowledge,
        writes: impl Iterator<Item = Logged<'a>>,
        log: &mut Rewriter,
    ) -> Result<bool> {
        let mut commands = Vec::new();
        for write in writes {
            // No command empties some slots of one database among several.
            if write.is("flushdb") && *self.slots != self.whole.slots && self.whole.databases > 1 {
                return Err(Error::Diverged("one shard of the source has emptied a database".into()));
            }
            commands.extend(self.translate(knowledge, &write).map(|words| (write.db.unwrap_or(0), words)));
        }
        let is_transaction = commands.len() > 1;
        if is_transaction {
            encode_command(&mut log.bytes, &["MULTI"]);
        }
        commands.iter().for_each(|(db, words)| log.write(*db, words));
        if is_transaction {
            encode_command(&mut log.bytes, &["EXEC"]);
        }
        Ok(!commands.is_empty())
    }
}

fn trim(slots: &SlotSet) -> Vec<Vec<u8>> {
    let ranges = slots.ranges();
    let bounds = ranges.iter().flat_map(|range| [range.start().to_string(), range.end().to_string()]);
    let start = ["TRIMSLOTS".into(), "RANGES".into(), ranges.len().to_string()];
    start.into_iter().chain(bounds).map(String::into_bytes).collect()
}
