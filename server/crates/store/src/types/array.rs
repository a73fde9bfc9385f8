//! A sparse array: strings at any indexes below `u64::MAX`, in blocks that clones share.

use super::Shape;
use crate::{
    Compactor,
    compactor::STEP,
    item::{Item, Member},
    pack::{self, Pack},
};
use std::{
    collections::BTreeMap,
    num::NonZero,
    ops::{Range, RangeInclusive},
};
use triomphe::Arc;

const BLOCK: u64 = u64::BITS as u64;
/// A longer item has an allocation of its own, so that a write beside it does not move it.
const MAX_PACKED: usize = 256;
/// A block, with its counts, its pack's spare room and its place in the map.
const BLOCK_OVERHEAD: usize = size_of::<Block>() + 80;

#[derive(Clone, Default)]
pub struct Array {
    /// Kept here, so that a short array needs no tree.
    first: Block,
    /// The others, by index over [`BLOCK`]. None is empty.
    blocks: BTreeMap<u64, Arc<Block>>,
    count: usize,
    bytes: usize,
    /// Where ARINSERT or ARRING last wrote.
    pub cursor: Option<u64>,
}

/// A mask has a bit for each place whose item is in that list.
#[derive(Clone, Default)]
struct Block {
    short_mask: u64,
    short: Pack,
    long_mask: u64,
    long: Vec<std::sync::Arc<[u8]>>,
}

fn split(index: u64) -> (u64, u64) {
    (index / BLOCK, 1 << (index % BLOCK))
}

fn rank(mask: u64, bit: u64) -> usize {
    (mask & (bit - 1)).count_ones() as usize
}

/// Where a list has the items of a run of places.
fn ranks(mask: u64, places: u64) -> Range<usize> {
    let start = rank(mask, 1 << places.trailing_zeros().min(63));
    start..start + (mask & places).count_ones() as usize
}

impl Block {
    fn mask(&self) -> u64 {
        self.short_mask | self.long_mask
    }

    fn get(&self, bit: u64) -> Option<Member<'_>> {
        if self.short_mask & bit != 0 {
            return self.short.at(self.short.spot(rank(self.short_mask, bit))).next().map(Item::spelt);
        }
        self.long.get(rank(self.long_mask, bit)).filter(|_| self.long_mask & bit != 0).map(|item| Member::Bytes(item))
    }

    /// The place must be empty.
    fn insert(&mut self, bit: u64, item: &[u8]) {
        if item.len() <= MAX_PACKED {
            let at = rank(self.short_mask, bit);
            self.short.replace(at..at, &[Item::of(item)]);
            self.short_mask |= bit;
        } else {
            self.long.insert(rank(self.long_mask, bit), item.into());
            self.long_mask |= bit;
        }
    }

    /// The bytes of its short items, and of a long one at this place.
    fn size_with(&self, bit: u64) -> usize {
        self.short.size() + if self.long_mask & bit != 0 { self.long[rank(self.long_mask, bit)].len() } else { 0 }
    }

    /// Empties a run of places, and returns the bytes that their items took.
    fn remove(&mut self, places: u64) -> usize {
        let old_size = self.short.size();
        if self.short_mask & places != 0 {
            self.short.replace(ranks(self.short_mask, places), &[]);
        }
        let long_size: usize = self.long.drain(ranks(self.long_mask, places)).map(|item| item.len()).sum();
        self.short_mask &= !places;
        self.long_mask &= !places;
        old_size - self.short.size() + long_size
    }

    /// Those whose places are in `wanted`.
    fn items(&self, number: u64, wanted: u64) -> Items<'_> {
        let short = self.short.slice(ranks(self.short_mask, wanted));
        let long = self.long[ranks(self.long_mask, wanted)].iter();
        Items { first_index: number * BLOCK, left: self.mask() & wanted, short_mask: self.short_mask, short, long }
    }
}

struct Items<'a> {
    first_index: u64,
    left: u64,
    short_mask: u64,
    short: pack::Iter<'a>,
    long: std::slice::Iter<'a, std::sync::Arc<[u8]>>,
}

impl<'a> Iterator for Items<'a> {
    type Item = (u64, Item<'a>);

    #[inline]
    fn next(&mut self) -> Option<Self::Item> {
        let place = NonZero::new(self.left)?.trailing_zeros();
        self.left ^= 1 << place;
        let is_short = self.short_mask >> place & 1 == 1;
        let item = if is_short { self.short.next()? } else { Item::Bytes(self.long.next()?) };
        Some((self.first_index + u64::from(place), item))
    }
}

impl DoubleEndedIterator for Items<'_> {
    #[inline]
    fn next_back(&mut self) -> Option<Self::Item> {
        let place = self.left.checked_ilog2()?;
        self.left ^= 1 << place;
        let is_short = self.short_mask >> place & 1 == 1;
        let item = if is_short { self.short.next_back()? } else { Item::Bytes(self.long.next_back()?) };
        Some((self.first_index + u64::from(place), item))
    }
}

impl Array {
    pub fn count(&self) -> usize {
        self.count
    }

    /// One more than the highest index.
    pub fn span(&self) -> u64 {
        let (number, block) = self.blocks.last_key_value().map_or((0, &self.first), |(number, it)| (*number, &**it));
        number * BLOCK + u64::from(u64::BITS - block.mask().leading_zeros())
    }

    pub fn block_count(&self) -> usize {
        self.blocks.len() + usize::from(self.first.mask() != 0)
    }

    fn block(&self, number: u64) -> Option<&Block> {
        if number == 0 { Some(&self.first) } else { self.blocks.get(&number).map(Arc::as_ref) }
    }

    /// Those that may have items at these indexes, each with a mask of the places that are meant.
    fn blocks_in(&self, indexes: RangeInclusive<u64>) -> impl DoubleEndedIterator<Item = (u64, &Block, u64)> {
        let (start, end) = indexes.into_inner();
        let others = self.blocks.range(start / BLOCK..=end / BLOCK).map(|(number, block)| (*number, &**block));
        (start < BLOCK).then_some((0, &self.first)).into_iter().chain(others).map(move |(number, block)| {
            let place = |index: u64| index.saturating_sub(number * BLOCK).min(BLOCK - 1);
            (number, block, u64::MAX << place(start) & u64::MAX >> (BLOCK - 1 - place(end)))
        })
    }

    pub const fn block_size() -> u64 {
        BLOCK
    }

    pub fn get(&self, index: u64) -> Option<Member<'_>> {
        let (number, bit) = split(index);
        self.block(number)?.get(bit)
    }

    /// Returns whether the place was empty.
    pub fn set(&mut self, index: u64, item: &[u8]) -> bool {
        let (number, bit) = split(index);
        let block = if number == 0 { &mut self.first } else { Arc::make_mut(self.blocks.entry(number).or_default()) };
        let (is_new, old_size) = (block.mask() & bit == 0, block.size_with(bit));
        if block.short_mask & bit != 0 && item.len() <= MAX_PACKED {
            let at = rank(block.short_mask, bit);
            block.short.replace(at..at + 1, &[Item::of(item)]);
        } else {
            block.remove(bit);
            block.insert(bit, item);
        }
        self.bytes = self.bytes + block.size_with(bit) - old_size;
        self.count += usize::from(is_new);
        is_new
    }

    pub fn remove(&mut self, index: u64) -> bool {
        let (number, bit) = split(index);
        self.remove_places(number, bit) > 0
    }

    /// Returns how many there were. The range must not be empty, here and below.
    pub fn remove_range(&mut self, indexes: RangeInclusive<u64>) -> usize {
        let doomed = self.blocks_in(indexes).filter(|(_, block, places)| block.mask() & places != 0);
        let doomed: Vec<_> = doomed.map(|(number, _, places)| (number, places)).collect();
        doomed.into_iter().map(|(number, places)| self.remove_places(number, places)).sum()
    }

    fn remove_places(&mut self, number: u64, places: u64) -> usize {
        let block = match self.blocks.get_mut(&number) {
            Some(block) if block.mask() & places != 0 => Arc::make_mut(block),
            None if number == 0 => &mut self.first,
            _ => return 0,
        };
        let count = (block.mask() & places).count_ones() as usize;
        self.bytes -= block.remove(places);
        self.count -= count;
        if block.mask() == 0 {
            self.blocks.remove(&number);
        }
        count
    }

    pub fn range(&self, indexes: RangeInclusive<u64>) -> impl DoubleEndedIterator<Item = (u64, Item<'_>)> {
        self.blocks_in(indexes).flat_map(|(number, block, places)| block.items(number, places))
    }

    /// Combines the items in rising order. `None` if there are none, one is no integer, or `combine` gives up.
    #[inline]
    pub fn reduce_integers(
        &self,
        indexes: RangeInclusive<u64>,
        combine: impl Fn(i64, i64) -> Option<i64>,
    ) -> Option<i64> {
        let mut result = None;
        for (_, block, places) in self.blocks_in(indexes) {
            if block.long_mask & places != 0 {
                return None;
            }
            let mut items = block.short.slice(ranks(block.short_mask, places));
            while items.len() > 0 {
                let next = items.next_integer()?;
                result = Some(result.map_or(Some(next), |result| combine(result, next))?);
            }
        }
        result
    }

    pub fn iter(&self) -> impl DoubleEndedIterator<Item = (u64, Item<'_>)> {
        self.range(0..=u64::MAX)
    }
}

impl Shape for Array {
    fn is_void(&self) -> bool {
        self.count == 0
    }

    fn encoding(&self) -> &'static str {
        "sliced-array"
    }

    fn memory(&self) -> usize {
        size_of::<Self>() + self.bytes + self.blocks.len() * BLOCK_OVERHEAD
    }

    fn allocations(&self) -> usize {
        2 * self.block_count()
    }

    fn compact(&mut self, compactor: &mut Compactor, cursor: u64) -> u64 {
        if cursor == 0 {
            self.first.short.compact(compactor);
        }
        let mut blocks = self.blocks.range_mut(cursor..);
        for block in blocks.by_ref().take(STEP).filter_map(|(_, block)| Arc::get_mut(block)) {
            block.short.compact(compactor);
        }
        blocks.next().map_or(0, |(number, _)| *number)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_array_agrees_with_a_map_and_leaves_its_clones_alone() {
        let mut random = fastrand::Rng::with_seed(1);
        let (mut array, mut model) = (Array::default(), BTreeMap::<u64, Vec<u8>>::new());
        for round in 0..3000 {
            let (clone, before) = (array.clone(), model.clone());
            let index = random.choice([0, 1 << 40, u64::MAX - 200]).unwrap() + random.u64(..200);
            let end = index.saturating_add(random.u64(..70));
            match random.u8(..20) {
                0 => assert_eq!(array.remove_range(index..=end), model.extract_if(index..=end, |_, _| true).count()),
                1..5 => assert_eq!(array.remove(index), model.remove(&index).is_some()),
                _ => {
                    let text = vec![round as u8; random.choice([0, 3, MAX_PACKED, MAX_PACKED + 1]).unwrap()];
                    let number = (random.i64(..) >> random.u32(..64)).to_string().into();
                    let item = if random.u8(..10) == 0 { text } else { number };
                    assert_eq!(array.set(index, &item), model.insert(index, item).is_none());
                }
            }
            assert!(
                array.range(index..=end).rev().eq(model.range(index..=end).rev().map(|(at, it)| (*at, Item::of(it))))
            );
            let mut numbers = model.range(index..=end).map(|(_, item)| russet_resp::parse_integer(item));
            let sum =
                numbers.next().flatten().and_then(|first| numbers.try_fold(first, |sum, it| sum.checked_add(it?)));
            assert_eq!(array.reduce_integers(index..=end, i64::checked_add), sum);
            assert!(clone.iter().eq(before.iter().map(|(at, it)| (*at, Item::of(it)))));
            assert_eq!(array.get(end), model.get(&end).map(|item| Member::Bytes(item)));
            assert_eq!(array.span(), model.last_key_value().map_or(0, |(at, _)| at + 1));
            let cost = |item: &Vec<u8>| if item.len() > MAX_PACKED { item.len() } else { Pack::cost(Item::of(item)) };
            assert_eq!((array.count(), array.bytes), (model.len(), model.values().map(cost).sum()));
        }
    }
}
