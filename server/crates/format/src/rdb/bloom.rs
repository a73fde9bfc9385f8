//! A Bloom filter, as Redis's `MBbloom--` module type stores it in RDB and gives it to BF.SCANDUMP.

use super::{Problem, Reader, Stop, encode, module};
use crate::value::{Bloom, BloomFamily, BloomShape, Bytes};

/// The nine characters of `MBbloom--`, six bits each, then the encoding's version, 4.
pub(crate) const MODULE_ID: u64 = 0x3016_e5a2_89be_f804;

const EXACT_SIZE: u64 = 1;
const WIDE_HASHES: u64 = 4;
const NO_SCALING: u64 = 8;

/// With the digits that Redis has, which decide the size of a layer.
#[expect(clippy::approx_constant)]
const LN_2: f64 = 0.693_147_180_559_945;
const LN_2_SQUARED: f64 = 0.480_453_013_918_201;
/// The smallest error that a double holds needs 1,075.
const MAX_HASHES: u32 = 1100;
pub(super) const DAMAGED: Problem = Problem::Damaged("Bloom filter");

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

    pub(super) fn is_sound(&self) -> bool {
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
        let expansion = expansion.try_into().map_err(|_| DAMAGED)?;
        Ok(Self { family: BloomFamily::Redis, expansion, scales: options & NO_SCALING == 0, layers })
    }

    /// Reads what follows the module's id.
    pub(crate) fn read(input: &mut Reader<'a>) -> Result<Self, Stop> {
        let _items = input.module_number()?;
        let count = input.module_number()?;
        let options = input.module_number()?;
        let expansion = input.module_number()?;
        let mut layers = Vec::new();
        for _ in 0..count {
            let capacity = input.module_number()?;
            let error = input.module_double()?;
            let hashes = input.module_number()?;
            let bits_per_item = input.module_double()?;
            let bit_count = input.module_number()?;
            let power = input.module_number()?;
            let bits = input.module_string()?;
            let items = input.module_number()?;
            let bytes = bits.len() as u64;
            let hashes = hashes.try_into().map_err(|_| DAMAGED)?;
            let power = power.try_into().map_err(|_| DAMAGED)?;
            if bit_count != bytes * 8 {
                return Err(DAMAGED.into());
            }
            layers.push((BloomShape { capacity, items, error, bits_per_item, hashes, bytes, power }, bits));
        }
        input.module_end()?;
        Ok(Self::checked(options, expansion, layers)?)
    }

    /// What comes before each layer's bits in RDB, and lastly what follows the last layer's.
    pub fn framing(&self) -> Vec<Vec<u8>> {
        if let BloomFamily::Valkey(traits) = &self.family {
            return traits.framing(self);
        }
        let mut pieces = Vec::new();
        let mut out = Vec::new();
        encode::length(&mut out, MODULE_ID);
        for each in [self.items(), self.layers.len() as u64, self.options(), self.expansion.into()] {
            module::number(&mut out, each);
        }
        for (shape, _) in &self.layers {
            module::number(&mut out, shape.capacity);
            module::double(&mut out, shape.error);
            module::number(&mut out, shape.hashes.into());
            module::double(&mut out, shape.bits_per_item);
            module::number(&mut out, shape.bytes * 8);
            module::number(&mut out, shape.power.into());
            module::before_string(&mut out);
            encode::length(&mut out, shape.bytes);
            pieces.push(std::mem::take(&mut out));
            module::number(&mut out, shape.items);
        }
        module::end(&mut out);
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
