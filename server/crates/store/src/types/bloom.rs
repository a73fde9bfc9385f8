//! A Bloom filter that grows by adding layers. It sizes layers and picks bits as Redis does, or as Valkey does, so that
//! each reads the other's.

use super::Shape;
use crate::murmur;
use russet_format::{self as format, BloomFamily, BloomShape, ValkeyBloom};
use siphasher::sip::SipHasher13;
use std::{hash::Hasher, sync::Arc};

/// What a write copies while a snapshot shares the filter.
const CHUNK: usize = 64 << 10;
/// Each layer has this part of the error of the one before, so that the errors' sum stays below the first's double.
pub const TIGHTENING: f64 = 0.5;
/// Valkey reduces all but its first two hashes by this prime.
const VALKEY_MODULUS: u64 = u64::MAX - 58;

#[derive(Clone, Default)]
pub struct Bloom {
    pub family: BloomFamily,
    /// How many times larger each layer is than the last.
    pub expansion: u32,
    pub scales: bool,
    layers: Vec<Layer>,
}

#[derive(Clone)]
pub struct Layer {
    pub shape: BloomShape,
    chunks: Vec<Arc<[u8]>>,
}

#[derive(Debug, PartialEq, Eq)]
pub enum BloomError {
    /// It has its capacity, and does not scale.
    Full,
    TooLarge,
}

impl Layer {
    fn new(shape: BloomShape) -> Self {
        let size = shape.bytes as usize;
        let chunks = (0..size).step_by(CHUNK).map(|start| std::iter::repeat_n(0, CHUNK.min(size - start)).collect());
        Self { shape, chunks: chunks.collect() }
    }

    fn sized(shape: Option<BloomShape>, max_bytes: u64) -> Result<Self, BloomError> {
        shape.filter(|shape| shape.bytes <= max_bytes).map(Self::new).ok_or(BloomError::TooLarge)
    }

    pub fn chunks(&self) -> impl Iterator<Item = &[u8]> {
        self.chunks.iter().map(|chunk| &**chunk)
    }

    /// The chunk, byte and mask of each of an item's bits.
    fn places(&self, hashes: Hashes) -> impl Iterator<Item = (usize, usize, u8)> + use<> {
        let bits = self.shape.used_bits();
        (0..u64::from(self.shape.hashes)).map(move |index| {
            let bit = (hashes.nth(index) % bits) as usize;
            (bit / 8 / CHUNK, bit / 8 % CHUNK, 1 << (bit % 8))
        })
    }

    fn contains(&self, hashes: Hashes) -> bool {
        self.places(hashes).all(|(chunk, byte, mask)| self.chunks[chunk][byte] & mask != 0)
    }

    /// Replaces bytes from `offset` on. Returns false, and changes nothing, if they pass the end.
    pub fn overwrite(&mut self, mut offset: usize, mut bytes: &[u8]) -> bool {
        let fits = (offset + bytes.len()) as u64 <= self.shape.bytes;
        while fits && !bytes.is_empty() {
            let room = &mut Arc::make_mut(&mut self.chunks[offset / CHUNK])[offset % CHUNK..];
            let (now, later) = bytes.split_at(room.len().min(bytes.len()));
            room[..now.len()].copy_from_slice(now);
            (offset, bytes) = (offset + now.len(), later);
        }
        fits
    }
}

/// An item's first two hashes, from which the rest follow.
#[derive(Clone, Copy)]
enum Hashes {
    Redis([u64; 2]),
    Valkey([u64; 2]),
}

impl Hashes {
    fn of(item: &[u8], family: &BloomFamily) -> Self {
        let BloomFamily::Valkey(traits) = family else {
            let first = murmur::hash(item, murmur::MULTIPLIER);
            return Self::Redis([first, murmur::hash(item, first)]);
        };
        Self::Valkey(std::array::from_fn(|half| {
            let mut hasher = SipHasher13::new_with_key(&traits.seed.as_chunks().0[half]);
            hasher.write(&(item.len() as u64).to_le_bytes());
            hasher.write(item);
            hasher.finish()
        }))
    }

    fn nth(self, index: u64) -> u64 {
        let combined = |[first, step]: [u64; 2]| first.wrapping_add(index.wrapping_mul(step));
        match self {
            Self::Redis(pair) => combined(pair),
            Self::Valkey(pair) if index < 2 => pair[index as usize],
            Self::Valkey(pair) => combined(pair) % VALKEY_MODULUS,
        }
    }
}

impl Bloom {
    pub fn new(capacity: u64, error: f64, expansion: u32, scales: bool, max_bytes: u64) -> Result<Self, BloomError> {
        let error = if scales { error * TIGHTENING } else { error };
        let layers = vec![Layer::sized(BloomShape::new(capacity, error), max_bytes)?];
        Ok(Self { family: BloomFamily::Redis, expansion, scales, layers })
    }

    /// With an `expansion` of 0 it does not scale.
    pub fn of_valkey(traits: ValkeyBloom, capacity: u64, expansion: u32, max_bytes: u64) -> Result<Self, BloomError> {
        let layers = vec![Layer::sized(traits.shape(0, capacity), max_bytes)?];
        Ok(Self { family: BloomFamily::Valkey(traits.into()), expansion, scales: expansion > 0, layers })
    }

    /// A layer whose bits are left out starts clear.
    pub fn from_stored(stored: &format::Bloom<'_>) -> Self {
        let layers = stored.layers.iter().map(|(shape, bits)| {
            let mut layer = Layer::new(*shape);
            layer.overwrite(0, bits);
            layer
        });
        Self {
            family: stored.family.clone(),
            expansion: stored.expansion,
            scales: stored.scales,
            layers: layers.collect(),
        }
    }

    /// Its stored form, without the layers' bits.
    pub fn outline(&self) -> format::Bloom<'static> {
        let layers = self.layers.iter().map(|layer| (layer.shape, Default::default())).collect();
        format::Bloom { family: self.family.clone(), expansion: self.expansion, scales: self.scales, layers }
    }

    pub fn layers(&self) -> &[Layer] {
        &self.layers
    }

    pub fn layers_mut(&mut self) -> &mut [Layer] {
        &mut self.layers
    }

    pub fn total(&self, measure: impl Fn(&BloomShape) -> u64) -> u64 {
        self.layers.iter().map(|layer| measure(&layer.shape)).fold(0, u64::saturating_add)
    }

    pub fn contains(&self, item: &[u8]) -> bool {
        let hashes = Hashes::of(item, &self.family);
        self.layers.iter().rev().any(|layer| layer.contains(hashes))
    }

    /// Returns whether the item is surely new. A new layer may take up to `max_bytes`.
    pub fn add(&mut self, item: &[u8], max_bytes: u64) -> Result<bool, BloomError> {
        let hashes = Hashes::of(item, &self.family);
        if self.layers.iter().rev().any(|layer| layer.contains(hashes)) {
            return Ok(false);
        }
        if let Some(full) = self.layers.last().map(|layer| layer.shape).filter(|shape| shape.items >= shape.capacity) {
            if !self.scales {
                return Err(BloomError::Full);
            }
            let capacity = full.capacity.saturating_mul(self.expansion.into());
            let shape = match &self.family {
                BloomFamily::Redis => BloomShape::new(capacity, full.error * TIGHTENING),
                BloomFamily::Valkey(traits) => traits.shape(self.layers.len(), capacity),
            };
            self.layers.push(Layer::sized(shape, max_bytes)?);
        }
        let layer = self.layers.last_mut().ok_or(BloomError::Full)?;
        layer.places(hashes).for_each(|(chunk, byte, mask)| Arc::make_mut(&mut layer.chunks[chunk])[byte] |= mask);
        layer.shape.items += 1;
        Ok(true)
    }
}

impl Shape for Bloom {
    fn is_void(&self) -> bool {
        self.layers.is_empty()
    }

    fn encoding(&self) -> &'static str {
        "raw"
    }

    fn memory(&self) -> usize {
        self.total(|shape| shape.bytes) as usize + self.layers.len() * size_of::<Layer>()
    }

    fn allocations(&self) -> usize {
        self.layers.iter().map(|layer| layer.chunks.len()).sum()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_filter_forgets_nothing_and_keeps_its_error_rate_as_it_grows() {
        let mut bloom = Bloom::new(20_000, 0.01, 3, true, u64::MAX).unwrap();
        let empty = bloom.clone();
        (0..100_000u32).for_each(|item| _ = bloom.add(&item.to_le_bytes(), u64::MAX).unwrap());
        let found =
            |bloom: &Bloom, items: std::ops::Range<u32>| items.filter(|n| bloom.contains(&n.to_le_bytes())).count();
        assert_eq!((bloom.layers().len(), found(&bloom, 0..100_000), found(&empty, 0..1000)), (3, 100_000, 0));
        assert!((100..1000).contains(&found(&bloom, 100_000..200_000)));
    }

    #[test]
    fn a_valkey_filter_has_the_bytes_that_valkey_s_library_gives() {
        for (capacity, error) in [(1, 0.5), (100, 0.01), (2000, 0.5), (70_000, 1e-7)] {
            let seed = std::array::from_fn(|index| (index * capacity) as u8);
            let traits = ValkeyBloom { error, tightening: 0.5, seed };
            let mut ours = Bloom::of_valkey(traits, capacity as u64, 0, u64::MAX).unwrap();
            let mut theirs = bloomfilter::Bloom::<[u8]>::new_for_fp_rate_with_seed(capacity, error, &seed).unwrap();
            for item in (0..capacity.min(500)).map(|number| number.to_string().into_bytes()) {
                assert_eq!(ours.add(&item, u64::MAX), Ok(!theirs.check_and_set(&item)));
            }
            let mut stored = ours.outline().framing().swap_remove(0);
            stored.extend(ours.layers()[0].chunks().flatten());
            assert!(stored.ends_with(theirs.as_slice()), "{capacity}");
        }
    }

    #[test]
    fn growth_stops_at_the_limits() {
        assert_eq!(Bloom::new(1 << 30, 1e-300, 2, true, 1 << 30).err(), Some(BloomError::TooLarge));
        for (scales, error) in [(false, BloomError::Full), (true, BloomError::TooLarge)] {
            let mut bloom = Bloom::new(1, 0.001, 1000, scales, 100).unwrap();
            assert_eq!([b"a", b"a", b"b"].map(|item| bloom.add(item, 100)), [Ok(true), Ok(false), Err(error)]);
        }
    }
}
