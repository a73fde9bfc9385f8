//! What a log's one-argument PINGs say of the writes after them.

use russet_protocol::{LogNote, ReadSet};

/// What a write was computed from, beyond what its logged form shows.
#[derive(Default)]
pub enum Basis {
    #[default]
    Nothing,
    /// A script's keys, or those of a command that is logged as its result.
    Keys(ReadSet),
    Anything,
    /// The server made room for itself.
    Eviction,
}

#[derive(Default)]
pub struct Notes {
    /// The last time mark, in Unix milliseconds.
    pub time: u64,
    noted_second: Option<u64>,
    basis: Basis,
}

impl Notes {
    /// Returns false for a unit that is no note.
    #[inline]
    pub fn read(&mut self, unit: &[u8]) -> bool {
        let Some(text) = LogNote::text_of(unit) else { return false };
        match LogNote::parse(text) {
            Some(LogNote::Time(time)) => self.time = time,
            Some(LogNote::NotingReads) => self.noted_second = Some(self.time / 1000),
            Some(LogNote::Evicted) => self.basis = Basis::Eviction,
            Some(LogNote::ReadsAnything) => self.basis = Basis::Anything,
            Some(LogNote::Reads(keys)) => self.basis = Basis::Keys(ReadSet::from(keys)),
            Some(LogNote::Holdings(_) | LogNote::Writer(_) | LogNote::ReadOnly | LogNote::Standby(_)) | None => {}
        }
        true
    }

    /// Whether the log says what each write here was computed from. Only Russet's does.
    pub fn are_complete(&self) -> bool {
        self.noted_second == Some(self.time / 1000)
    }

    /// For the next unit of writes.
    pub fn basis(&self) -> &Basis {
        &self.basis
    }

    #[inline]
    pub fn end_write(&mut self) {
        self.basis = Basis::Nothing;
    }
}
