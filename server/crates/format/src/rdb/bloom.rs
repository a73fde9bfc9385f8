//! A Bloom filter, as Redis's `MBbloom--` module type stores it in RDB and gives it to BF.SCANDUMP.

use super::{Problem, Reader, Stop, encode};
use crate::value::{Bloom, BloomShape, Bytes};

/// The nine characters of `MBbloom--`, six bits each, then the encoding's version, 4.
pub(crate) const MODULE_ID: u64 = 0x3016_e5a2_89be_f804;

const EXACT_SIZE: u64 = 1;
const WIDE_HASHES: u64 = 4;
const NO_SCALING: u64 = 8;

const END: u64 = 0;
const UNSIGNED: u64 = 2;
const DOUBLE: u64 = 4;
const STRING: u64 = 5;

/// With the digits that Redis has, which decide the size of a layer.
#[expect(clippy::approx_constant)]
const LN_2: f64 = 0.693_147_180_559_945;
const LN_2_SQUARED: f64 = 0.480_453_013_918_201;
/// The smallest error that a double holds needs 1,075.
const MAX_HASHES: u32 = 1100;
const DAMAGED: Problem = Problem::Damaged("Bloom filter");

impl BloomShape {
    pub fn new(capacity: u64, error: f64) -> Option<Self> {
        let bits_per_item = -error.ln() / LN_2_SQUARED;
        let bytes = ((capacity as f64 * bits_per_item) as u64).max(1).div_ceil(64) * 8;
        let hashes = (LN_2 * bits_per_item).ceil() as u32;
        Some(Self { capacity, items: 0, error, bits_per_item, hashes, bytes, power: 0 }).filter(Self::is_sound)
    }

    pub fn used_bits(&self) -> u64 {
        if self.power == 0 { self.bytes * 8 } else { 1 << self.power }
    }

    fn is_sound(&self) -> bool {
        (self.error > 0.0 && self.error < 1.0 && self.capacity > 0)
            && (1..=MAX_HASHES).contains(&self.hashes)
            && ((1..1 << 56).contains(&self.bytes) && self.power < 64 && self.used_bits() <= self.bytes * 8)
    }
}

impl<'a> Bloom<'a> {
    fn options(&self) -> u64 {
        EXACT_SIZE | WIDE_HASHES | if self.scales { 0 } else { NO_SCALING }
    }

    fn items(&self) -> u64 {
        self.layers.iter().map(|(shape, _)| shape.items).fold(0, u64::wrapping_add)
    }

    fn checked(options: u64, expansion: u64, layers: Vec<(BloomShape, Bytes<'a>)>) -> Result<Self, Problem> {
        if options & WIDE_HASHES == 0 {
            return Err(Problem::Unsupported("a Bloom filter with 32-bit hashes"));
        } else if layers.is_empty() || !layers.iter().all(|(shape, _)| shape.is_sound()) {
            return Err(DAMAGED);
        }
        Ok(Self { expansion: expansion.try_into().map_err(|_| DAMAGED)?, scales: options & NO_SCALING == 0, layers })
    }

    /// Reads what follows the module's id.
    pub(crate) fn read(input: &mut Reader<'a>) -> Result<Self, Stop> {
        let tag = |input: &mut Reader<'_>, tag| if input.length()? == tag { Ok(()) } else { Err(Stop::from(DAMAGED)) };
        let number = |input: &mut Reader<'_>| tag(input, UNSIGNED).and_then(|()| input.length());
        let double = |input: &mut Reader<'_>| tag(input, DOUBLE).and_then(|()| input.array()).map(f64::from_le_bytes);
        let _items = number(input)?;
        let count = number(input)?;
        let options = number(input)?;
        let expansion = number(input)?;
        let mut layers = Vec::new();
        for _ in 0..count {
            let capacity = number(input)?;
            let error = double(input)?;
            let hashes = number(input)?;
            let bits_per_item = double(input)?;
            let bit_count = number(input)?;
            let power = number(input)?;
            let bits = tag(input, STRING).and_then(|()| input.string())?;
            let items = number(input)?;
            let bytes = bits.len() as u64;
            let hashes = hashes.try_into().map_err(|_| DAMAGED)?;
            let power = power.try_into().map_err(|_| DAMAGED)?;
            if bit_count != bytes * 8 {
                return Err(DAMAGED.into());
            }
            layers.push((BloomShape { capacity, items, error, bits_per_item, hashes, bytes, power }, bits));
        }
        tag(input, END)?;
        Ok(Self::checked(options, expansion, layers)?)
    }

    /// What comes before each layer's bits in RDB, and lastly what follows the last layer's.
    pub fn framing(&self) -> Vec<Vec<u8>> {
        let number = |out: &mut Vec<u8>, number| [UNSIGNED, number].into_iter().for_each(|n| encode::length(out, n));
        let double = |out: &mut Vec<u8>, double: f64| {
            encode::length(out, DOUBLE);
            encode::double(out, double);
        };
        let mut pieces = Vec::new();
        let mut out = Vec::new();
        encode::length(&mut out, MODULE_ID);
        for each in [self.items(), self.layers.len() as u64, self.options(), self.expansion.into()] {
            number(&mut out, each);
        }
        for (shape, _) in &self.layers {
            number(&mut out, shape.capacity);
            double(&mut out, shape.error);
            number(&mut out, shape.hashes.into());
            double(&mut out, shape.bits_per_item);
            number(&mut out, shape.bytes * 8);
            number(&mut out, shape.power.into());
            [STRING, shape.bytes].into_iter().for_each(|n| encode::length(&mut out, n));
            pieces.push(std::mem::take(&mut out));
            number(&mut out, shape.items);
        }
        encode::length(&mut out, END);
        pieces.push(out);
        pieces
    }

    /// The first chunk of BF.SCANDUMP: all but the bits.
    pub fn header(&self) -> Vec<u8> {
        let mut out = self.items().to_le_bytes().to_vec();
        out.extend([self.layers.len() as u32, self.options() as u32, self.expansion].map(u32::to_le_bytes).concat());
        for (shape, _) in &self.layers {
            let words =
                [shape.bytes, shape.bytes * 8, shape.items, shape.error.to_bits(), shape.bits_per_item.to_bits()];
            out.extend(words.map(u64::to_le_bytes).concat());
            out.extend([&shape.hashes.to_le_bytes()[..], &shape.capacity.to_le_bytes(), &[shape.power]].concat());
        }
        out
    }

    /// The layers come without their bits.
    pub fn from_header(header: &[u8]) -> Option<Self> {
        let input = &mut Reader { rest: header };
        let long = |input: &mut Reader<'_>| input.array().ok().map(u64::from_le_bytes);
        let short = |input: &mut Reader<'_>| input.array().ok().map(u32::from_le_bytes);
        let _items = long(input)?;
        let count = short(input)?;
        let options = short(input)?;
        let expansion = short(input)?;
        let mut layers = Vec::new();
        for _ in 0..count {
            let bytes = long(input)?;
            let _bits = long(input)?;
            let items = long(input)?;
            let error = f64::from_bits(long(input)?);
            let bits_per_item = f64::from_bits(long(input)?);
            let hashes = short(input)?;
            let capacity = long(input)?;
            let power = input.byte().ok()?;
            layers.push((BloomShape { capacity, items, error, bits_per_item, hashes, bytes, power }, Bytes::default()));
        }
        Self::checked(options.into(), expansion.into(), layers).ok().filter(|_| input.rest.is_empty())
    }
}
