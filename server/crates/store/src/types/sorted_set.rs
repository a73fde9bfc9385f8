//! Sorted sets, ordered by score and then by member. No score is NaN.

use super::{EncodingLimits, Shape, sampled_memory};
use crate::{
    Compactor,
    pack::Pack,
    rank_tree::RankTree,
    table::{Keyed, Table, prefetch_item},
    thin::SharedBytes,
};
use either::Either;
use std::ops::Range;

const LONGEST_PAGE: usize = 64;

#[derive(Clone)]
pub struct SortedSet(Form);

#[derive(Clone)]
enum Form {
    /// In order; each item is as in [`Scored`].
    Packed(Pack),
    Tree(Box<Large>),
}

#[derive(Clone, Default)]
struct Large {
    members: Table<Scored>,
    order: RankTree<Ranked>,
}

/// The score is repeated here, so that a search follows a pointer only on a tie. As bytes, it needs no padding.
#[derive(Clone)]
struct Ranked([u8; 8], Scored);

impl Ranked {
    #[inline]
    fn score(&self) -> f64 {
        f64::from_ne_bytes(self.0)
    }

    #[inline]
    fn member(&self) -> &[u8] {
        self.1.key()
    }
}

/// `[width][score: width][member]`. The score is big-endian without its last zero bytes, which round numbers have.
#[derive(Clone)]
struct Scored(SharedBytes);

impl Keyed for Scored {
    fn key(&self) -> &[u8] {
        split(&self.0).0
    }

    fn address(&self) -> *const u8 {
        self.0.address()
    }
}

#[inline]
fn split(item: &[u8]) -> (&[u8], f64) {
    let Some((&width, rest)) = item.split_first() else { return (item, 0.0) };
    let (score, member) = rest.split_at(usize::from(width));
    let bits = score.iter().zip((0..8).rev()).fold(0, |bits, (byte, place)| bits | u64::from(*byte) << (8 * place));
    (member, f64::from_bits(bits))
}

#[inline]
fn joined<R>(member: &[u8], score: f64, join: impl FnOnce(&[&[u8]]) -> R) -> R {
    let width = 8 - score.to_bits().trailing_zeros() as usize / 8;
    join(&[&[width as u8], &score.to_be_bytes()[..width], member])
}

impl Large {
    fn rank(&self, member: &[u8], score: f64) -> usize {
        self.order.partition_point(|other| other.score() < score || (other.score() == score && other.member() < member))
    }

    fn insert(&mut self, member: &[u8], score: f64) -> bool {
        let scored = Scored(joined(member, score, SharedBytes::concat));
        let old = self.members.insert(scored.clone());
        if let Some(old) = &old {
            self.order.remove(self.rank(member, split(&old.0).1));
        }
        self.order.insert(self.rank(member, score), Ranked(score.to_ne_bytes(), scored));
        old.is_none()
    }
}

impl Default for SortedSet {
    fn default() -> Self {
        Self(Form::Packed(Pack::default()))
    }
}

impl SortedSet {
    pub fn len(&self) -> usize {
        match &self.0 {
            Form::Packed(pack) => pack.len(),
            Form::Tree(large) => large.order.len(),
        }
    }

    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    pub fn score(&self, member: &[u8]) -> Option<f64> {
        match &self.0 {
            Form::Packed(pack) => pack.iter().map(split).find(|(other, _)| *other == member).map(|(_, score)| score),
            Form::Tree(large) => large.members.get(member).map(|scored| split(&scored.0).1),
        }
    }

    pub fn rank(&self, member: &[u8]) -> Option<usize> {
        match &self.0 {
            Form::Packed(pack) => pack.iter().position(|item| split(item).0 == member),
            Form::Tree(large) => Some(large.rank(member, self.score(member)?)),
        }
    }

    /// The count of leading members that `before` accepts. It must accept a prefix and nothing else.
    pub fn partition_point(&self, mut before: impl FnMut(&[u8], f64) -> bool) -> usize {
        match &self.0 {
            Form::Packed(pack) => pack.iter().map(split).take_while(|(member, score)| before(member, *score)).count(),
            Form::Tree(large) => large.order.partition_point(|item| before(item.member(), item.score())),
        }
    }

    /// [`Self::partition_point`] by score alone, which reads no member of a large set.
    pub fn partition_by_score(&self, mut before: impl FnMut(f64) -> bool) -> usize {
        match &self.0 {
            Form::Packed(_) => self.partition_point(|_, score| before(score)),
            Form::Tree(large) => large.order.partition_point(|item| before(item.score())),
        }
    }

    /// Adds a member or changes its score. Returns whether it is new.
    pub fn insert(&mut self, member: &[u8], score: f64, limits: &EncodingLimits) -> bool {
        // Adding zero turns -0 into 0.
        let score = score + 0.0;
        if let Form::Tree(large) = &mut self.0 {
            return large.insert(member, score);
        }
        let existed = self.remove(member);
        let rank = self.partition_point(|other, other_score| (other_score, other) < (score, member));
        match &mut self.0 {
            Form::Packed(pack)
                if existed || (pack.len() < limits.sorted_set_entries && member.len() <= limits.sorted_set_value) =>
            {
                pack.replace(rank..rank, &[&joined(member, score, |parts| parts.concat())]);
            }
            _ => {
                let mut large = Large::default();
                self.iter().chain([(member, score)]).for_each(|(member, score)| _ = large.insert(member, score));
                self.0 = Form::Tree(Box::new(large));
            }
        }
        !existed
    }

    pub fn remove(&mut self, member: &[u8]) -> bool {
        self.rank(member).map(|rank| self.remove_ranks(rank..rank + 1)).is_some()
    }

    fn clamp(&self, ranks: Range<usize>) -> Range<usize> {
        let end = ranks.end.min(self.len());
        ranks.start.min(end)..end
    }

    pub fn remove_ranks(&mut self, ranks: Range<usize>) {
        let ranks = self.clamp(ranks);
        match &mut self.0 {
            Form::Packed(pack) => pack.replace(ranks, &[]),
            Form::Tree(large) => {
                for item in ranks.rev().filter_map(|rank| large.order.remove(rank)) {
                    large.members.remove(item.member());
                }
            }
        }
    }

    /// The members at `ranks`, cut to the set's length, with their scores.
    pub fn range(&self, ranks: Range<usize>) -> impl DoubleEndedIterator<Item = (&[u8], f64)> + ExactSizeIterator {
        let ranks = self.clamp(ranks);
        // Each member is an allocation of its own, and a page's cache misses would otherwise come one by one.
        if let Form::Tree(large) = &self.0
            && (2..=LONGEST_PAGE).contains(&ranks.len())
        {
            large.order.range(ranks.clone()).for_each(|item| prefetch_item(&item.1));
        }
        match &self.0 {
            Form::Packed(pack) => Either::Left(pack.slice(ranks).map(split)),
            Form::Tree(large) => Either::Right(large.order.range(ranks).map(|item| (item.member(), item.score()))),
        }
    }

    pub fn iter(&self) -> impl DoubleEndedIterator<Item = (&[u8], f64)> + ExactSizeIterator {
        self.range(0..self.len())
    }

    pub fn random(&self) -> Option<(&[u8], f64)> {
        let rank = fastrand::choice(0..self.len())?;
        self.range(rank..rank + 1).next()
    }

    /// Visits some members and returns the next cursor, or 0 at the end.
    pub fn scan<'a>(&'a self, cursor: u64, mut visit: impl FnMut((&'a [u8], f64))) -> u64 {
        if let Form::Tree(large) = &self.0 {
            return large.members.scan(cursor, |scored| visit(split(&scored.0)));
        }
        self.iter().for_each(visit);
        0
    }
}

impl Shape for SortedSet {
    fn is_void(&self) -> bool {
        self.is_empty()
    }

    /// The large form has Redis's name, which is what tools look for.
    fn encoding(&self) -> &'static str {
        if matches!(self.0, Form::Packed(_)) { "listpack" } else { "skiplist" }
    }

    fn memory(&self) -> usize {
        match &self.0 {
            Form::Packed(pack) => pack.size(),
            Form::Tree(large) => {
                let stored = sampled_memory(self.len(), large.members.iter().map(|scored| scored.0.len()));
                stored + large.members.overhead() + self.len() * size_of::<Ranked>()
            }
        }
    }

    fn compact(&mut self, compactor: &mut Compactor, cursor: u64) -> u64 {
        match &mut self.0 {
            Form::Packed(pack) => pack.compact(compactor),
            Form::Tree(large) => {
                compactor.boxed(large);
                let (sparse, next) = compactor.sparse_items(&large.members, cursor, |scored| &scored.0);
                sparse.into_iter().for_each(|scored| _ = large.insert(scored.key(), split(&scored.0).1));
                return next;
            }
        }
        0
    }

    fn allocations(&self) -> usize {
        if let Form::Tree(large) = &self.0 { large.order.len() } else { 1 }
    }

    fn inline(&self) -> Option<(&[u8], [u8; 2])> {
        if let Form::Packed(pack) = &self.0 { pack.inline(0) } else { None }
    }

    fn length(&self) -> usize {
        self.len()
    }

    fn inline_length(stored: &[u8]) -> usize {
        Pack::inline_len(stored)
    }

    fn from_inline(stored: &[u8]) -> Self {
        Self(Form::Packed(Pack::from_inline(stored)))
    }
}
