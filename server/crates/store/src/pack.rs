//! Byte strings laid end to end: the form of every small collection.
//!
//! ```text
//! item: [length][bytes][length, reversed]      length: 7 bits a byte, the top bit saying that more follow
//! ```

use crate::Compactor;
use std::ops::Range;

/// The most bytes that a collection keeps in its key's allocation. Changing it there means copying it.
pub const MAX_INLINE: usize = 500;

#[derive(Clone, Debug, Default)]
pub struct Pack {
    bytes: Vec<u8>,
    len: usize,
}

#[derive(Clone)]
pub struct Iter<'a> {
    rest: &'a [u8],
    len: usize,
    /// The offset of the next item from the front.
    pub offset: usize,
}

/// Reads a length from either direction; returns it and the bytes that it took.
#[inline]
fn read_length<'a>(bytes: impl Iterator<Item = &'a u8>) -> (usize, usize) {
    let (mut length, mut width) = (0, 0);
    for byte in bytes {
        length |= usize::from(byte & 0x7f) << (7 * width);
        width += 1;
        if byte & 0x80 == 0 {
            break;
        }
    }
    (length, width)
}

#[inline]
fn length_width(length: usize) -> usize {
    (length | 1).ilog2() as usize / 7 + 1
}

impl Pack {
    pub const EMPTY: Self = Self { bytes: Vec::new(), len: 0 };

    /// The bytes that an item takes in a pack.
    pub fn cost(item: &[u8]) -> usize {
        item.len() + 2 * length_width(item.len())
    }

    pub fn len(&self) -> usize {
        self.len
    }

    pub fn size(&self) -> usize {
        self.bytes.len()
    }

    /// The bytes and trailer to store in an entry, if they are few enough. `variant` is the owner's to choose.
    pub fn inline(&self, variant: u8) -> Option<(&[u8], [u8; 2])> {
        (self.size() <= MAX_INLINE).then_some((&self.bytes, [self.len as u8, variant]))
    }

    pub fn inline_len(stored: &[u8]) -> usize {
        if let [.., len, _] = stored { usize::from(*len) } else { 0 }
    }

    pub fn from_inline(stored: &[u8]) -> Self {
        let [items @ .., len, _] = stored else { return Self::default() };
        // Room for the change that usually follows.
        let mut bytes = Vec::with_capacity(items.len() + 64);
        bytes.extend_from_slice(items);
        Self { bytes, len: usize::from(*len) }
    }

    #[inline]
    pub fn iter(&self) -> Iter<'_> {
        Iter { rest: &self.bytes, len: self.len, offset: 0 }
    }

    /// Groups of `N` items, each with its byte range.
    #[inline]
    pub fn rows<const N: usize>(&self) -> impl Iterator<Item = (Range<usize>, [&[u8]; N])> {
        let mut items = self.iter();
        (0..self.len / N).map(move |_| {
            let start = items.offset;
            let row = std::array::from_fn(|_| items.next().unwrap_or_default());
            (start..items.offset, row)
        })
    }

    /// The byte offset of the item at `index`, found from the nearer end.
    pub fn offset(&self, index: usize) -> usize {
        let mut items = self.iter();
        if index <= self.len / 2 {
            items.by_ref().take(index).for_each(drop);
            items.offset
        } else {
            items.by_ref().rev().take(self.len.saturating_sub(index)).for_each(drop);
            items.rest.len()
        }
    }

    pub fn slice(&self, indices: Range<usize>) -> Iter<'_> {
        let (offset, end) = (self.offset(indices.start), self.offset(indices.end));
        Iter { rest: &self.bytes[offset..end], len: indices.len(), offset }
    }

    /// Replaces the `removed` items that fill the byte range `place`.
    pub fn splice(&mut self, place: Range<usize>, removed: usize, items: &[&[u8]]) {
        let added: usize = items.iter().map(|item| Self::cost(item)).sum();
        let (old_size, new_size) = (self.size(), self.size() - place.len() + added);
        if new_size > self.bytes.capacity() {
            self.bytes.reserve_exact(new_size - old_size + (new_size / 4).clamp(48, 512));
        }
        self.bytes.resize(old_size.max(new_size), 0);
        self.bytes.copy_within(place.end..old_size, place.start + added);
        self.bytes.truncate(new_size);
        let mut at = place.start;
        for item in items {
            let (width, end) = (length_width(item.len()), at + Self::cost(item));
            for index in 0..width {
                let byte = (item.len() >> (7 * index)) as u8 & 0x7f | if index + 1 < width { 0x80 } else { 0 };
                (self.bytes[at + index], self.bytes[end - 1 - index]) = (byte, byte);
            }
            self.bytes[at + width..end - width].copy_from_slice(item);
            at = end;
        }
        self.len = self.len - removed + items.len();
        if self.bytes.capacity() > 2 * new_size + 1024 {
            self.bytes.shrink_to(new_size + 256);
        }
    }

    /// Replaces the items at `indices`.
    pub fn replace(&mut self, indices: Range<usize>, items: &[&[u8]]) {
        self.splice(self.offset(indices.start)..self.offset(indices.end), indices.len(), items);
    }

    pub fn push(&mut self, items: &[&[u8]]) {
        self.splice(self.size()..self.size(), 0, items);
    }

    pub fn append(&mut self, other: &Self) {
        self.bytes.extend_from_slice(&other.bytes);
        self.len += other.len;
    }

    pub fn compact(&mut self, compactor: &mut Compactor) {
        compactor.bytes(&mut self.bytes);
    }

    pub fn split_off(&mut self, index: usize) -> Self {
        let tail = Self { bytes: self.bytes.split_off(self.offset(index)), len: self.len - index };
        self.len = index;
        tail
    }
}

impl<'a> Iterator for Iter<'a> {
    type Item = &'a [u8];

    #[inline]
    fn next(&mut self) -> Option<&'a [u8]> {
        self.len = self.len.checked_sub(1)?;
        let (length, width) = read_length(self.rest.iter());
        let (item, rest) = self.rest.split_at(length + 2 * width);
        (self.rest, self.offset) = (rest, self.offset + item.len());
        Some(&item[width..width + length])
    }

    fn size_hint(&self) -> (usize, Option<usize>) {
        (self.len, Some(self.len))
    }
}

impl DoubleEndedIterator for Iter<'_> {
    #[inline]
    fn next_back(&mut self) -> Option<Self::Item> {
        self.len = self.len.checked_sub(1)?;
        let (length, width) = read_length(self.rest.iter().rev());
        let (rest, item) = self.rest.split_at(self.rest.len() - length - 2 * width);
        self.rest = rest;
        Some(&item[width..width + length])
    }
}

impl ExactSizeIterator for Iter<'_> {}
