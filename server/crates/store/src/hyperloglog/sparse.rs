//! The sparse encoding: runs of equal registers. Lengths and values are stored less one.
//!
//! ```text
//! 00llllll            up to 64 zeros
//! 01llllll llllllll   up to 16,384 zeros
//! 1vvvvvll            up to 4 of a value from 1 to 32
//! ```

use super::{Corrupt, HEADER};
use crate::thin::make_room;
use std::ops::Range;

pub const MAX_VALUE: u8 = 32;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Run {
    pub value: u8,
    pub length: usize,
}

impl Run {
    pub(super) fn write(self, out: &mut Vec<u8>) {
        match (self.value, self.length) {
            (_, 0) => {}
            (0, length @ ..=64) => out.push(length as u8 - 1),
            (0, length) => out.extend((0x4000 | (length - 1) as u16).to_be_bytes()),
            (value, length) => {
                let lengths = (0..length).step_by(4).map(|done| (length - done).min(4) as u8);
                out.extend(lengths.map(|length| 0x80 | (value - 1) << 2 | (length - 1)));
            }
        }
    }
}

/// Each run, with its place in the string.
pub fn runs(bytes: &[u8]) -> impl Iterator<Item = (Range<usize>, Run)> {
    let mut end = HEADER;
    std::iter::from_fn(move || {
        let (start, first) = (end, usize::from(*bytes.get(end)?));
        end += if first >> 6 == 1 { 2 } else { 1 };
        let (value, length) = match first >> 6 {
            0 => (0, first),
            // Half of a run is longer than any string can hold.
            1 => (0, bytes.get(start + 1).map_or(1 << 14, |low| (first & 63) << 8 | usize::from(*low))),
            _ => ((first >> 2 & 31) as u8 + 1, first & 3),
        };
        Some((start..end.min(bytes.len()), Run { value, length: length + 1 }))
    })
}

/// Whether the register changed; `None` when the result has to be dense.
pub fn raise(bytes: &mut Vec<u8>, index: usize, value: u8, limit: usize) -> Result<Option<bool>, Corrupt> {
    let (mut all, mut before, mut previous) = (runs(bytes), index, None);
    let (mut place, run) = loop {
        let (place, run) = all.next().ok_or(Corrupt)?;
        if before < run.length {
            break (place, run);
        }
        before -= run.length;
        previous = Some((place, run));
    };
    if run.value >= value {
        return Ok(Some(false));
    } else if value > MAX_VALUE {
        return Ok(None);
    }
    let (after, mut raised) = (run.length - before - 1, Run { value, length: 1 });
    for (neighbour, adjacent) in [(previous, before == 0), (all.next(), after == 0)] {
        if let Some((other, Run { length, .. })) = neighbour.filter(|(_, other)| adjacent && other.value == value)
            && raised.length + length <= 4
        {
            (place, raised.length) = (place.start.min(other.start)..place.end.max(other.end), raised.length + length);
        }
    }
    drop(all);
    let mut encoded = Vec::new();
    [Run { length: before, ..run }, raised, Run { length: after, ..run }]
        .into_iter()
        .for_each(|run| run.write(&mut encoded));
    if encoded.len() > place.len() && bytes.len() + encoded.len() - place.len() > limit {
        return Ok(None);
    }
    make_room(bytes, bytes.len() + encoded.len() - place.len());
    bytes.splice(place, encoded);
    Ok(Some(true))
}
