//! How many keys a database has of each type and length.

use crate::Kind;

const KINDS: usize = Kind::ALL.len();

/// The row `n` is for lengths of `n` binary digits.
#[derive(Clone, Debug, Default)]
pub struct Census(Vec<[usize; KINDS]>);

#[inline]
fn row_of(length: usize) -> usize {
    (usize::BITS - length.leading_zeros()) as usize
}

impl Census {
    #[inline]
    pub(super) fn add(&mut self, kind: Kind, length: usize) {
        let row = row_of(length);
        if row >= self.0.len() {
            self.0.resize(row + 1, [0; KINDS]);
        }
        self.0[row][kind as usize] += 1;
    }

    #[inline]
    pub(super) fn subtract(&mut self, kind: Kind, length: usize) {
        self.0[row_of(length)][kind as usize] -= 1;
    }

    pub fn has(&self, kind: Kind) -> bool {
        self.by_length(kind).next().is_some()
    }

    /// Counts of keys, each after the least length that it is for: 0, or a power of two.
    pub fn by_length(&self, kind: Kind) -> impl Iterator<Item = (usize, usize)> {
        let rows = self.0.iter().enumerate().map(move |(row, counts)| ((1 << row) / 2, counts[kind as usize]));
        rows.filter(|(_, count)| *count > 0)
    }
}
