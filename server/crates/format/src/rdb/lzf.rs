//! LZF: runs of literal bytes, and references back into the output.

const LONGEST_RUN: usize = 32;
const LONGEST_MATCH: usize = 264;
const FURTHEST: usize = 8192;
const TABLE_BITS: u32 = 13;

/// Where each hash of four bytes was last seen. A place from an earlier input does no harm, as the bytes are compared.
pub struct Compressor(Box<[u32; 1 << TABLE_BITS]>);

impl Default for Compressor {
    fn default() -> Self {
        Self(Box::new([0; 1 << TABLE_BITS]))
    }
}

impl Compressor {
    /// Makes the output depend on the inputs from here on alone.
    pub fn reset(&mut self) {
        self.0.fill(0);
    }

    /// Appends to `out`. The outputs of several inputs, joined, expand to those inputs joined.
    pub fn compress(&mut self, input: &[u8], out: &mut Vec<u8>) {
        let word_at = |place: usize| input.get(place..)?.first_chunk().map(|word| u32::from_le_bytes(*word));
        let mut written = 0;
        let mut place = 0;
        while let Some(word) = word_at(place) {
            let slot = &mut self.0[(word.wrapping_mul(0x9e37_79b1) >> (32 - TABLE_BITS)) as usize];
            let earlier = std::mem::replace(slot, place as u32) as usize;
            if earlier >= place || place - earlier > FURTHEST || word_at(earlier) != Some(word) {
                // Longer strides through data that does not repeat.
                place += 1 + (place - written) / 32;
                continue;
            }
            let pairs = input[earlier..].iter().zip(&input[place..]).take(LONGEST_MATCH);
            let length = pairs.take_while(|(before, now)| before == now).count();
            literals(&input[written..place], out);
            reference(place - earlier, length, out);
            place += length;
            written = place;
        }
        literals(&input[written..], out);
    }
}

fn literals(bytes: &[u8], out: &mut Vec<u8>) {
    for run in bytes.chunks(LONGEST_RUN) {
        out.push(run.len() as u8 - 1);
        out.extend_from_slice(run);
    }
}

fn reference(distance: usize, length: usize, out: &mut Vec<u8>) {
    let [high, low] = (distance as u16 - 1).to_be_bytes();
    match length - 2 {
        count @ ..7 => out.extend([(count as u8) << 5 | high, low]),
        count => out.extend([7 << 5 | high, (count - 7) as u8, low]),
    }
}

/// `None` unless `input` expands to exactly `length` bytes.
pub fn decompress(mut input: &[u8], length: u64) -> Option<Vec<u8>> {
    let length = usize::try_from(length).ok()?;
    let mut output = Vec::with_capacity(length.min(input.len().saturating_mul(4)));
    while let Some(&control) = input.split_off_first() {
        let control = usize::from(control);
        if control < 32 {
            output.extend_from_slice(input.split_off(..control + 1)?);
        } else {
            let mut count = (control >> 5) + 2;
            if count == 9 {
                count += usize::from(*input.split_off_first()?);
            }
            let distance = ((control & 31) << 8 | usize::from(*input.split_off_first()?)) + 1;
            let start = output.len().checked_sub(distance)?;
            // A reference may overlap what it produces, which repeats the pattern.
            while count > 0 {
                let piece = count.min(output.len() - start);
                output.extend_from_within(start..start + piece);
                count -= piece;
            }
        }
        if output.len() > length {
            return None;
        }
    }
    (output.len() == length).then_some(output)
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::prelude::*;

    proptest! {
        #[test]
        fn joined_outputs_expand_to_the_inputs(inputs in prop::collection::vec(prop::collection::vec((0..3u8, 1..300usize), 0..60), 1..4)) {
            let (mut compressor, mut plain, mut stored) = (Compressor::default(), Vec::new(), Vec::new());
            for runs in inputs {
                let input: Vec<u8> = runs.into_iter().flat_map(|(byte, count)| vec![byte; count % 7 * (count / 7)]).collect();
                compressor.compress(&input, &mut stored);
                plain.extend(input);
            }
            prop_assert!(stored.len() <= plain.len() / 2 + 40);
            prop_assert_eq!(decompress(&stored, plain.len() as u64), Some(plain));
        }
    }
}
