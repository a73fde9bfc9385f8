//! A Bloom filter, as Valkey's `bloomfltr` module type stores it in RDB and gives it to BF.LOAD.

use super::{Problem, Reader, Stop, bloom::DAMAGED, encode, module};
use crate::{Bloom, BloomFamily, BloomShape, Bytes, ValkeyBloom};
use std::f64::consts::LN_2;

/// The nine characters of `bloomfltr`, six bits each, then the encoding's version, 1.
pub const MODULE_ID: u64 = 0x6e5a_2899_f96d_ac01;

/// A layer's bits follow `<version: u8> <their length: u64> <hashes: u32> <seed: 32 bytes>`.
const LAYER_HEAD: usize = 45;
const LAYER_VERSION: u8 = 1;
const LOAD_VERSION: u8 = 1;

/// A layer's capacity, its count of items, and its head with its bits.
type StoredLayer<'a> = (u64, u64, Bytes<'a>);

impl ValkeyBloom {
    /// The one that Valkey uses when it is told not to draw one.
    pub const FIXED_SEED: [u8; 32] = [
        89, 15, 245, 34, 234, 120, 17, 218, 167, 20, 216, 9, 59, 62, 123, 217, 29, 137, 138, 115, 62, 152, 136, 135,
        48, 127, 151, 205, 40, 7, 51, 131,
    ];

    fn error_of(&self, layer: usize) -> f64 {
        self.error * self.tightening.powi(layer.try_into().unwrap_or(i32::MAX))
    }

    /// The shape of the layer that has this many before it.
    pub fn shape(&self, layer: usize, capacity: u64) -> Option<BloomShape> {
        let error = Some(self.error_of(layer)).filter(|error| *error > f64::MIN_POSITIVE)?;
        let bytes = (capacity as f64 * error.ln() / (-8.0 * (LN_2 * LN_2))).ceil() as u64;
        let bits_per_item = bytes as f64 * 8.0 / capacity as f64;
        let hashes = ((bits_per_item * LN_2).round() as u32).max(1);
        Some(BloomShape { capacity, items: 0, error, bits_per_item, hashes, bytes, power: 0 })
            .filter(BloomShape::is_sound)
    }

    /// What comes before each layer's bits in RDB, and lastly what follows the last layer's.
    pub(super) fn framing(&self, bloom: &Bloom<'_>) -> Vec<Vec<u8>> {
        let mut pieces = Vec::new();
        let mut out = Vec::new();
        encode::length(&mut out, MODULE_ID);
        module::number(&mut out, bloom.layers.len() as u64);
        module::number(&mut out, if bloom.scales { bloom.expansion.into() } else { 0 });
        module::double(&mut out, self.error);
        module::double(&mut out, self.tightening);
        module::number(&mut out, (self.seed != Self::FIXED_SEED).into());
        for (index, (shape, _)) in bloom.layers.iter().enumerate() {
            module::number(&mut out, shape.capacity);
            if index + 1 == bloom.layers.len() {
                module::number(&mut out, shape.items);
            }
            module::before_string(&mut out);
            encode::length(&mut out, LAYER_HEAD as u64 + shape.bytes);
            out.push(LAYER_VERSION);
            out.extend([&shape.bytes.to_le_bytes()[..], &shape.hashes.to_le_bytes(), &self.seed].concat());
            pieces.push(std::mem::take(&mut out));
        }
        module::end(&mut out);
        pieces.push(out);
        pieces
    }
}

impl<'a> Bloom<'a> {
    /// Reads what follows the module's id.
    pub(super) fn read_valkey(input: &mut Reader<'a>) -> Result<Self, Stop> {
        let count = input.module_number()?;
        let expansion = input.module_number()?.try_into().map_err(|_| DAMAGED)?;
        let rates = [input.module_double()?, input.module_double()?];
        let _is_seed_random = input.module_number()?;
        let mut layers = Vec::new();
        for later in (0..count).rev() {
            let capacity = input.module_number()?;
            let items = if later == 0 { input.module_number()? } else { capacity };
            layers.push((capacity, items, input.module_string()?));
        }
        input.module_end()?;
        Ok(Self::of_valkey(expansion, rates, layers)?)
    }

    /// The argument of BF.LOAD, with which Valkey rewrites an AOF.
    pub fn from_valkey_load(blob: &'a [u8]) -> Option<Self> {
        let input = &mut Reader { rest: blob.strip_prefix(&[LOAD_VERSION])? };
        let long = |input: &mut Reader<'_>| input.array().ok().map(u64::from_le_bytes);
        let expansion = u32::from_le_bytes(input.array().ok()?);
        let rates = [long(input)?, long(input)?].map(f64::from_bits);
        let _is_seed_random = input.byte().ok()?;
        let mut layers = Vec::new();
        for _ in 0..long(input)? {
            let length = long(input)?;
            let stored = input.take(length).ok()?;
            let items = long(input)?;
            layers.push((long(input)?, items, stored.into()));
        }
        Self::of_valkey(expansion, rates, layers).ok().filter(|_| input.rest.is_empty())
    }

    fn of_valkey(expansion: u32, [error, tightening]: [f64; 2], stored: Vec<StoredLayer<'a>>) -> Result<Self, Problem> {
        let (_, seed) = stored.first().and_then(|(.., first)| read_head(first)).ok_or(DAMAGED)?;
        let traits = ValkeyBloom { error, tightening, seed };
        let mut layers = Vec::new();
        for (capacity, items, layer) in stored {
            let (hashes, _) = read_head(&layer).filter(|(_, own)| *own == seed).ok_or(DAMAGED)?;
            let bits = match layer {
                Bytes::Borrowed(layer) => Bytes::Borrowed(&layer[LAYER_HEAD..]),
                Bytes::Owned(mut layer) => layer.split_off(LAYER_HEAD).into(),
            };
            let bytes = bits.len() as u64;
            let bits_per_item = bytes as f64 * 8.0 / capacity as f64;
            let error = traits.error_of(layers.len());
            layers.push((BloomShape { capacity, items, error, bits_per_item, hashes, bytes, power: 0 }, bits));
        }
        if !(tightening > 0.0 && tightening < 1.0 && layers.iter().all(|(shape, _)| shape.is_sound())) {
            return Err(DAMAGED);
        }
        Ok(Self { family: BloomFamily::Valkey(traits.into()), expansion, scales: expansion > 0, layers })
    }
}

/// The count of hashes, and the seed.
fn read_head(layer: &[u8]) -> Option<(u32, [u8; 32])> {
    let mut input = Reader { rest: layer.strip_prefix(&[LAYER_VERSION])? };
    let length = u64::from_le_bytes(input.array().ok()?);
    let head = (u32::from_le_bytes(input.array().ok()?), input.array().ok()?);
    (input.rest.len() as u64 == length).then_some(head)
}
