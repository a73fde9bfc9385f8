//! Items laid end to end: the form of every small collection.
//!
//! All their bodies come first, and then all their tags. So one byte for each item lets it be read from either end.

use crate::{
    Compactor,
    item::{Item, first_integer, first_width, last_width},
    thin::{make_room, size_class},
};
use std::ops::Range;

/// The most bytes that a collection keeps in its key's allocation. Changing it there means copying it.
pub const MAX_INLINE: usize = 500;

#[derive(Clone, Debug, Default)]
pub struct Pack {
    bytes: Vec<u8>,
    len: usize,
}

/// Where an item is, until the pack next changes.
#[derive(Clone, Copy)]
pub struct Spot {
    pub index: usize,
    offset: usize,
}

#[derive(Clone)]
pub struct Iter<'a> {
    bodies: &'a [u8],
    tags: &'a [u8],
}

impl Pack {
    pub const EMPTY: Self = Self { bytes: Vec::new(), len: 0 };

    /// The bytes that an item takes in a pack.
    pub fn cost(item: Item) -> usize {
        item.width() + 1
    }

    pub fn len(&self) -> usize {
        self.len
    }

    pub fn size(&self) -> usize {
        self.bytes.len()
    }

    /// The bytes and trailer to store in an entry, if they are few enough. `variant` is the owner's to choose.
    pub fn inline(&self, variant: u8) -> Option<(&[u8], [u8; 2])> {
        let len = u8::try_from(self.len).ok().filter(|_| self.size() <= MAX_INLINE)?;
        Some((&self.bytes, [len, variant]))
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
        let (bodies, tags) = self.bytes.split_at(self.size() - self.len);
        Iter { bodies, tags }
    }

    /// The items from `spot` on.
    #[inline]
    pub fn at(&self, spot: Spot) -> Iter<'_> {
        let all = self.iter();
        Iter { bodies: &all.bodies[spot.offset..], tags: &all.tags[spot.index..] }
    }

    /// Found from the nearer end.
    #[inline]
    pub fn spot(&self, index: usize) -> Spot {
        let mut items = self.iter();
        if index <= self.len / 2 {
            return Spot { index, offset: items.span(index) };
        }
        items.drop_last(self.len.saturating_sub(index));
        Spot { index: items.tags.len(), offset: items.bodies.len() }
    }

    #[inline]
    pub fn slice(&self, indices: Range<usize>) -> Iter<'_> {
        let mut items = self.at(self.spot(indices.start));
        match items.tags.len() - indices.len() {
            after if after < indices.len() => items.drop_last(after),
            _ => {
                items = Iter { bodies: &items.bodies[..items.span(indices.len())], tags: &items.tags[..indices.len()] }
            }
        }
        items
    }

    /// The first row of `width` items that starts with `wanted`.
    #[inline]
    pub fn find(&self, width: usize, wanted: Item) -> Option<Spot> {
        self.iter().find_row(width, wanted)
    }

    /// Replaces `removed` items from `spot` on.
    pub fn splice(&mut self, spot: Spot, removed: usize, items: &[Item]) {
        let old_width = self.at(spot).span(removed);
        let new_width: usize = items.iter().map(|item| item.width()).sum();
        let old_size = self.size();
        let new_size = old_size + new_width + items.len() - old_width - removed;
        make_room(&mut self.bytes, new_size);
        self.bytes.resize(old_size.max(new_size), 0);
        // The bodies that follow and the tags that precede lie together, and move together.
        let old_tag = old_size - self.len + spot.index;
        let new_tag = old_tag + new_width - old_width;
        let middle = (spot.offset + old_width..old_tag, spot.offset + new_width);
        let last = (old_tag + removed..old_size, new_tag + items.len());
        for (from, to) in if new_width > old_width { [last, middle] } else { [middle, last] } {
            if from.start != to {
                self.bytes.copy_within(from, to);
            }
        }
        self.bytes.truncate(new_size);
        let mut offset = spot.offset;
        for (place, item) in (new_tag..).zip(items) {
            self.bytes[place] = item.tag();
            item.write(&mut self.bytes[offset..][..item.width()]);
            offset += item.width();
        }
        self.len = self.len - removed + items.len();
        if self.bytes.capacity() > 2 * new_size + 1024 {
            self.bytes.shrink_to(size_class(new_size));
        }
    }

    /// Replaces the items at `indices`.
    pub fn replace(&mut self, indices: Range<usize>, items: &[Item]) {
        self.splice(self.spot(indices.start), indices.len(), items);
    }

    pub fn push(&mut self, items: &[Item]) {
        self.splice(Spot { index: self.len, offset: self.size() - self.len }, 0, items);
    }

    pub fn append(&mut self, other: &Self) {
        let (end, more) = (self.size() - self.len, other.iter());
        let size = self.size() + other.size();
        make_room(&mut self.bytes, size);
        self.bytes.extend_from_slice(more.bodies);
        self.bytes[end..].rotate_left(self.len);
        self.bytes.extend_from_slice(more.tags);
        self.len += other.len;
    }

    pub fn compact(&mut self, compactor: &mut Compactor) {
        compactor.bytes(&mut self.bytes);
    }

    pub fn split_off(&mut self, index: usize) -> Self {
        let spot = self.spot(index);
        let Iter { bodies, tags } = self.at(spot);
        let tail = Self { bytes: [bodies, tags].concat(), len: tags.len() };
        self.splice(spot, tail.len, &[]);
        tail
    }
}

impl<'a> FromIterator<Item<'a>> for Pack {
    fn from_iter<T: IntoIterator<Item = Item<'a>>>(items: T) -> Self {
        let mut pack = Self::EMPTY;
        pack.push(&Vec::from_iter(items));
        pack
    }
}

impl<'a> Iter<'a> {
    /// The width of the first `count` bodies.
    #[inline]
    fn span(&self, count: usize) -> usize {
        self.tags[..count].iter().fold(0, |offset, tag| offset + first_width(*tag, &self.bodies[offset..]))
    }

    #[inline]
    fn drop_last(&mut self, count: usize) {
        for tag in self.tags.split_off(self.tags.len() - count..).unwrap_or_default().iter().rev() {
            self.bodies = &self.bodies[..self.bodies.len() - last_width(*tag, self.bodies)];
        }
    }

    #[inline(always)]
    fn find_row(&self, width: usize, wanted: Item) -> Option<Spot> {
        let (Iter { bodies, tags }, tag, mut offset) = (self, wanted.tag(), 0);
        // Names often differ only at their ends, and one byte is compared far more quickly than many.
        let last = wanted.bytes().last();
        for (row, tags) in tags.chunks_exact(width).enumerate() {
            if tags[0] == tag {
                let item = Item::read(tag, &bodies[offset..][..first_width(tag, &bodies[offset..])]);
                if item.bytes().last() == last && item == wanted {
                    return Some(Spot { index: row * width, offset });
                }
            }
            tags.iter().for_each(|tag| offset += first_width(*tag, &bodies[offset..]));
        }
        None
    }

    /// Goes on to just after the next item that is `wanted`, and returns how many came before that.
    pub fn seek(&mut self, wanted: Item) -> Option<usize> {
        let spot = self.find_row(1, wanted)?;
        *self = Self { bodies: &self.bodies[spot.offset + wanted.width()..], tags: &self.tags[spot.index + 1..] };
        Some(spot.index)
    }

    /// The next item, if it is an integer. Otherwise it is left.
    #[inline]
    pub fn next_integer(&mut self) -> Option<i64> {
        let (tag, tags) = self.tags.split_first()?;
        let (number, width) = first_integer(*tag, self.bodies)?;
        *self = Self { bodies: &self.bodies[width..], tags };
        Some(number)
    }

    /// Groups of `N` items.
    #[inline]
    pub fn rows<const N: usize>(self) -> Rows<'a, N> {
        Rows(self)
    }
}

impl<'a> Iterator for Iter<'a> {
    type Item = Item<'a>;

    #[inline]
    fn next(&mut self) -> Option<Item<'a>> {
        let tag = *self.tags.split_off_first()?;
        Some(Item::read(tag, self.bodies.split_off(..first_width(tag, self.bodies))?))
    }

    #[inline]
    fn nth(&mut self, skipped: usize) -> Option<Item<'a>> {
        let skipped = skipped.min(self.tags.len());
        *self = Self { bodies: &self.bodies[self.span(skipped)..], tags: &self.tags[skipped..] };
        self.next()
    }

    fn size_hint(&self) -> (usize, Option<usize>) {
        (self.tags.len(), Some(self.tags.len()))
    }
}

impl DoubleEndedIterator for Iter<'_> {
    #[inline]
    fn next_back(&mut self) -> Option<Self::Item> {
        let tag = *self.tags.split_off_last()?;
        Some(Item::read(tag, self.bodies.split_off(self.bodies.len() - last_width(tag, self.bodies)..)?))
    }
}

impl ExactSizeIterator for Iter<'_> {}

pub struct Rows<'a, const N: usize>(Iter<'a>);

impl<'a, const N: usize> Iterator for Rows<'a, N> {
    type Item = [Item<'a>; N];

    #[inline]
    fn next(&mut self) -> Option<Self::Item> {
        let mut row = [Item::Integer(0); N];
        for item in &mut row {
            *item = self.0.next()?;
        }
        Some(row)
    }

    fn size_hint(&self) -> (usize, Option<usize>) {
        (self.0.len() / N, Some(self.0.len() / N))
    }
}

impl<const N: usize> DoubleEndedIterator for Rows<'_, N> {
    #[inline]
    fn next_back(&mut self) -> Option<Self::Item> {
        let mut row = [Item::Integer(0); N];
        for item in row.iter_mut().rev() {
            *item = self.0.next_back()?;
        }
        Some(row)
    }
}

impl<const N: usize> ExactSizeIterator for Rows<'_, N> {}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_pack_agrees_with_a_vector_at_every_edge_of_its_encoding() {
        let powers = (0..64).flat_map(|power| [1i64 << power, (1i64 << power).wrapping_neg()]);
        let numbers = powers.flat_map(|edge| [edge.wrapping_sub(1), edge]).chain([111, 112]);
        let mut words: Vec<Vec<u8>> = numbers.map(|number| number.to_string().into()).collect();
        words.extend(["-0", "007", "+1", "1.0", "9223372036854775808"].map(Vec::from));
        words.extend([0, 1, 127, 128, 255, 256, 65_535, 65_536].repeat(8).into_iter().map(|length| vec![0x88; length]));
        let (mut random, mut pack, mut model) = (fastrand::Rng::with_seed(1), Pack::EMPTY, Vec::<&[u8]>::new());
        for _ in 0..3000 {
            let start = random.usize(..=model.len());
            let span = start..(start + random.usize(..4 + model.len() / 20)).min(model.len());
            let new: Vec<&[u8]> = (0..random.usize(..4)).map(|_| &random.choice(&words).unwrap()[..]).collect();
            assert!(pack.slice(span.clone()).rev().map(Item::spelt).eq(model[span.clone()].iter().rev()));
            pack.replace(span.clone(), &new.iter().map(|word| Item::of(word)).collect::<Vec<_>>());
            model.splice(span, new);
            let tail = pack.split_off(random.usize(..=model.len()));
            pack.append(&tail);
            assert!(pack.iter().map(Item::spelt).eq(&model));
            let wanted = random.choice(&words).unwrap();
            let found = pack.find(1, Item::of(wanted)).map(|spot| spot.index);
            assert_eq!(found, model.iter().position(|word| word == wanted));
        }
    }

    #[test]
    fn integers_take_only_the_bytes_that_they_need() {
        let costs =
            ["7", "-1", "1000", "1234567", "1800000000000", "text"].map(|it| Pack::cost(Item::of(it.as_bytes())));
        assert_eq!(costs, [1, 2, 3, 4, 7, 5]);
    }
}
