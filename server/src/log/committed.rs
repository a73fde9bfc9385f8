//! How far the log is committed, and which keys have writes beyond that.

use ahash::RandomState;

/// Keys that share a place only wait for each other's writes.
const PLACES: usize = 1 << 14;

pub struct Committed {
    /// Where replies are not held, everything counts as committed.
    offset: u64,
    needs_fsync: bool,
    /// By the hash of a key, where its last write ends. It is empty until replies are first held.
    by_key: Vec<u64>,
    hasher: RandomState,
    /// Where the last write ends that may have changed any key.
    any_key: u64,
    /// Every write up to here is in one of those two.
    noted: u64,
}

impl Default for Committed {
    fn default() -> Self {
        Self {
            offset: u64::MAX,
            needs_fsync: false,
            by_key: Vec::new(),
            hasher: RandomState::new(),
            any_key: 0,
            noted: 0,
        }
    }
}

impl Committed {
    #[inline]
    pub fn offset(&self) -> u64 {
        self.offset
    }

    #[inline]
    pub fn holds_replies(&self) -> bool {
        self.offset != u64::MAX
    }

    pub fn set_holding(&mut self, holds_replies: bool) {
        if holds_replies && !self.holds_replies() {
            *self = Self { offset: 0, by_key: vec![0; PLACES], ..Self::default() };
        } else if !holds_replies {
            self.offset = u64::MAX;
        }
    }

    pub fn raise_to(&mut self, offset: u64) {
        self.offset = self.offset.max(offset);
    }

    /// Another history goes on from `end`.
    pub fn cut_at(&mut self, end: u64) {
        if self.holds_replies() {
            self.offset = self.offset.min(end);
            self.by_key.iter_mut().for_each(|place| *place = end.min(*place));
            self.any_key = end;
            self.noted = end;
        }
    }

    /// Whether the commit waits for this node's own disk, whatever `appendfsync` says.
    pub fn needs_fsync(&self) -> bool {
        self.needs_fsync
    }

    pub fn set_needs_fsync(&mut self, needs_fsync: bool) {
        self.needs_fsync = needs_fsync;
    }

    /// Takes any write that ends by `end`, and was not noted with its keys, for one of every key.
    #[inline]
    pub fn note_other_writes(&mut self, end: u64) {
        if end != self.noted {
            self.any_key = end;
            self.noted = end;
        }
    }

    /// For the one write since [`Self::note_other_writes`], which has changed no other keys.
    #[inline]
    pub fn note_write<'a>(&mut self, keys: impl Iterator<Item = &'a [u8]>, end: u64) {
        for key in keys {
            let place = self.place_of(key);
            self.by_key[place] = end;
        }
        self.noted = end;
    }

    /// The offset that must be committed before a client may see these keys.
    #[inline]
    pub fn last_write_of<'a>(&self, keys: impl Iterator<Item = &'a [u8]>) -> u64 {
        keys.map(|key| self.by_key[self.place_of(key)]).fold(self.any_key, u64::max)
    }

    #[inline]
    fn place_of(&self, key: &[u8]) -> usize {
        self.hasher.hash_one(key) as usize % PLACES
    }
}
