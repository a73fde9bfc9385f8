//! A node's write log, which is also its data.

use russet_resp::SlotSet;
use std::collections::BTreeSet;

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Write {
    pub slot: u16,
    /// No two writes have the same.
    pub number: u64,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Change {
    /// From a client.
    Own(Write),
    /// From a move's source.
    Imported(Write),
    /// Removes the keys of a slot.
    Trim(u16),
}

#[derive(Clone, Default)]
pub struct Log {
    /// Its replication id.
    id: u64,
    /// Earlier ids, each with the length up to which that log is this one.
    ancestors: Vec<(u64, usize)>,
    changes: Vec<Change>,
    /// How much of it outlives a power cut.
    synced: usize,
}

impl Log {
    pub fn fresh(id: u64) -> Self {
        Self { id, ..Self::default() }
    }

    pub fn id(&self) -> u64 {
        self.id
    }

    pub fn end(&self) -> usize {
        self.changes.len()
    }

    pub fn synced(&self) -> usize {
        self.synced
    }

    pub fn since(&self, offset: usize) -> &[Change] {
        self.changes.get(offset..).unwrap_or_default()
    }

    pub fn append(&mut self, change: Change) {
        self.changes.push(change);
    }

    pub fn fsync(&mut self) {
        self.synced = self.end();
    }

    pub fn fork(&mut self, id: u64) {
        self.ancestors.push((self.id, self.end()));
        self.id = id;
    }

    pub fn lose_unsynced(&mut self) {
        self.changes.truncate(self.synced);
        for (_, end) in &mut self.ancestors {
            *end = self.synced.min(*end);
        }
    }

    /// What PSYNC decides, from ids and offsets alone.
    pub fn can_continue(&self, replica: &Self) -> bool {
        let mut branches = self.ancestors.iter().copied().chain([(self.id, self.end())]);
        branches.any(|(id, end)| id == replica.id && replica.end() <= end)
    }

    pub fn starts_with(&self, other: &Self) -> bool {
        self.changes.starts_with(&other.changes)
    }

    /// The numbers of the writes that these slots hold, when the log is applied up to `end`.
    pub fn contents(&self, slots: &SlotSet, end: usize) -> BTreeSet<u64> {
        self.writes(slots, end).iter().map(|write| write.number).collect()
    }

    pub fn writes(&self, slots: &SlotSet, end: usize) -> Vec<Write> {
        let mut writes = Vec::new();
        for change in self.changes.iter().take(end) {
            match *change {
                Change::Own(write) | Change::Imported(write) if slots.contains(write.slot) => writes.push(write),
                Change::Trim(slot) => writes.retain(|write| write.slot != slot),
                _ => {}
            }
        }
        writes
    }

    pub fn own_writes(&self) -> Vec<Change> {
        self.changes.iter().copied().filter(|change| matches!(change, Change::Own(_))).collect()
    }
}
