//! Gathers the keys that one write or transaction was computed from, for its note in the log.

use crate::log_note::{LogNote, NotedKeys, READS};

/// A longer note says only that any key may have been read.
const MAX_NOTE: usize = 4096;

#[derive(Clone, Debug, Default)]
pub struct ReadSet {
    /// In the form of [`NotedKeys`].
    keys: Vec<u8>,
    is_anything: bool,
}

/// A state of a [`ReadSet`] to which it can go back.
#[derive(Clone, Copy, Debug)]
pub struct ReadSetCheckpoint {
    length: usize,
    is_anything: bool,
}

impl ReadSet {
    pub fn add(&mut self, db: usize, key: &[u8]) {
        if self.is_anything || key.len() > MAX_NOTE / 2 {
            return self.add_anything();
        }
        let start = self.keys.len();
        self.keys.push(b' ');
        self.keys.extend_from_slice(itoa::Buffer::new().format(db).as_bytes());
        self.keys.push(b':');
        let digits = self.keys.len();
        self.keys.resize(digits + 2 * key.len(), 0);
        // It fails only for room of another length.
        _ = hex::encode_to_slice(key, &mut self.keys[digits..]);

        let (earlier, added) = self.keys.split_at(start);
        if earlier.split(|byte| *byte == b' ').any(|known| known == &added[1..]) {
            self.keys.truncate(start);
        }
        self.is_anything = READS.len() + self.keys.len() > MAX_NOTE;
    }

    /// For a command that reads keys which it does not name.
    pub fn add_anything(&mut self) {
        self.is_anything = true;
    }

    pub fn checkpoint(&self) -> ReadSetCheckpoint {
        ReadSetCheckpoint { length: self.keys.len(), is_anything: self.is_anything }
    }

    pub fn go_back_to(&mut self, checkpoint: ReadSetCheckpoint) {
        self.keys.truncate(checkpoint.length);
        self.is_anything = checkpoint.is_anything;
    }

    pub fn clear(&mut self) {
        self.keys.clear();
        self.is_anything = false;
    }

    pub fn note(&self) -> LogNote<'_> {
        if self.is_anything { LogNote::ReadsAnything } else { LogNote::Reads(NotedKeys(&self.keys)) }
    }
}

/// Keeps the keys of a note that was read, until the write that it is about.
impl From<NotedKeys<'_>> for ReadSet {
    fn from(keys: NotedKeys<'_>) -> Self {
        Self { keys: keys.0.to_vec(), is_anything: false }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_key_is_listed_once() {
        let mut reads = ReadSet::default();
        for (db, key) in [(0, "key"), (3, "ab"), (0, "key"), (0, "ab")] {
            reads.add(db, key.as_bytes());
        }
        assert_eq!(Some(reads.note()), LogNote::parse(b"reads 0:6b6579 3:6162 0:6162"));
    }

    #[test]
    fn a_list_that_grows_too_long_stands_for_anything_until_it_is_taken_back() {
        let mut reads = ReadSet::default();
        reads.add(0, b"a");
        let checkpoint = reads.checkpoint();
        for db in 0..3 {
            reads.add(db, &[7; 1000]);
        }
        reads.add(0, b"a");
        assert_eq!(reads.note(), LogNote::ReadsAnything);
        reads.go_back_to(checkpoint);
        assert_eq!(Some(reads.note()), LogNote::parse(b"reads 0:61"));
    }
}
