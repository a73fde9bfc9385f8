//! A cache line of items, and its overflow chain.
//!
//! ```text
//! Last:    [0][7 tags][item][item][item][item][item][item][item]
//! Chained: [1][7 tags][item][item][item][item][item][item][next]
//! ```
//! A tag is seven bits of the item's hash with the top bit set; 0 is an empty place. A chain has no gaps.

use crate::Compactor;

const CHAINED_ITEMS: usize = 6;

#[derive(Clone)]
#[repr(u8, align(64))]
pub enum Bucket<T> {
    Last { tags: [u8; 7], items: [Option<T>; 7] },
    Chained { tags: [u8; 7], items: [Option<T>; CHAINED_ITEMS], next: Box<Bucket<T>> },
}

const _: () = assert!(size_of::<Bucket<Box<u8>>>() == 64);

#[inline]
pub fn tag(hash: u64) -> u8 {
    (hash >> 57) as u8 | 0x80
}

#[inline]
fn as_word(tags: &[u8; 7]) -> u64 {
    let mut bytes = [0; 8];
    bytes[..7].copy_from_slice(tags);
    u64::from_le_bytes(bytes)
}

const ONES: u64 = 0x0001_0101_0101_0101;

#[inline]
fn occupied(tags: &[u8; 7]) -> usize {
    (64 - as_word(tags).leading_zeros() as usize) / 8
}

impl<T> Default for Bucket<T> {
    fn default() -> Self {
        Self::Last { tags: [0; 7], items: [const { None }; 7] }
    }
}

impl<T> Bucket<T> {
    #[inline]
    fn parts(&self) -> (&[u8; 7], &[Option<T>], Option<&Self>) {
        match self {
            Self::Last { tags, items } => (tags, items, None),
            Self::Chained { tags, items, next } => (tags, items, Some(next)),
        }
    }

    #[inline]
    pub fn next(&self) -> Option<&Self> {
        self.parts().2
    }

    /// The items of this cache line that may have this tag, with their indices.
    #[inline]
    pub fn tagged(&self, tag: u8) -> impl Iterator<Item = (usize, &T)> {
        let (tags, items, _) = self.parts();
        let difference = as_word(tags) ^ (ONES * u64::from(tag));
        let mut candidates = difference.wrapping_sub(ONES) & !difference & (ONES << 7);
        std::iter::from_fn(move || {
            let index = candidates.trailing_zeros() as usize / 8;
            candidates &= candidates.wrapping_sub(1);
            Some((index, items.get(index)?.as_ref()?))
        })
    }

    /// The item with this tag that `matches` accepts, and its index in the chain.
    #[inline]
    pub fn find(&self, tag: u8, mut matches: impl FnMut(&T) -> bool) -> Option<(usize, &T)> {
        let (mut bucket, mut base) = (self, 0);
        loop {
            if let Some((index, item)) = bucket.tagged(tag).find(|(_, item)| matches(item)) {
                return Some((base + index, item));
            }
            (bucket, base) = (bucket.next()?, base + CHAINED_ITEMS);
        }
    }

    #[inline]
    pub fn get(&self, index: usize) -> Option<&T> {
        match self.parts() {
            (_, _, Some(next)) if index >= CHAINED_ITEMS => next.get(index - CHAINED_ITEMS),
            (_, items, _) => items.get(index)?.as_ref(),
        }
    }

    #[inline]
    pub fn get_mut(&mut self, index: usize) -> Option<(&mut u8, &mut T)> {
        let (tags, items): (_, &mut [Option<T>]) = match self {
            Self::Chained { next, .. } if index >= CHAINED_ITEMS => return next.get_mut(index - CHAINED_ITEMS),
            Self::Chained { tags, items, .. } => (tags, items),
            Self::Last { tags, items } => (tags, items),
        };
        Some((tags.get_mut(index)?, items.get_mut(index)?.as_mut()?))
    }

    pub fn push(&mut self, tag: u8, item: T) {
        match self {
            Self::Chained { next, .. } => next.push(tag, item),
            Self::Last { tags, items } => match occupied(tags) {
                free @ ..7 => (tags[free], items[free]) = (tag, Some(item)),
                _ => {
                    let [a, b, c, d, e, f, seventh] = std::mem::take(items);
                    let next = Self::Last {
                        tags: [std::mem::take(&mut tags[6]), tag, 0, 0, 0, 0, 0],
                        items: [seventh, Some(item), None, None, None, None, None],
                    };
                    *self = Self::Chained { tags: *tags, items: [a, b, c, d, e, f], next: Box::new(next) };
                }
            },
        }
    }

    pub fn pop(&mut self) -> Option<(u8, T)> {
        match self {
            Self::Last { tags, items } => {
                let last = occupied(tags).checked_sub(1)?;
                Some((std::mem::take(&mut tags[last]), items[last].take()?))
            }
            Self::Chained { tags, items, next } => {
                let popped = next.pop();
                if next.get(1).is_none() {
                    let (tag, seventh) = next.pop().unzip();
                    let [a, b, c, d, e, f] = std::mem::take(items);
                    tags[6] = tag.unwrap_or(0);
                    *self = Self::Last { tags: *tags, items: [a, b, c, d, e, f, seventh] };
                }
                popped
            }
        }
    }

    /// Removes an item, and fills its place with the chain's last.
    pub fn swap_remove(&mut self, index: usize) -> Option<T> {
        let (last_tag, last) = self.pop()?;
        let Some((tag, item)) = self.get_mut(index) else { return Some(last) };
        *tag = last_tag;
        Some(std::mem::replace(item, last))
    }

    pub fn compact(&mut self, compactor: &mut Compactor, mut visit: impl FnMut(&mut T, &mut Compactor)) {
        match self {
            Self::Last { items, .. } => items.iter_mut().flatten().for_each(|item| visit(item, compactor)),
            Self::Chained { items, next, .. } => {
                items.iter_mut().flatten().for_each(|item| visit(item, compactor));
                compactor.boxed(next);
                next.compact(compactor, visit);
            }
        }
    }

    pub fn iter(&self) -> impl Iterator<Item = &T> {
        std::iter::successors(Some(self), |bucket| bucket.next()).flat_map(|bucket| bucket.parts().1.iter().flatten())
    }
}
