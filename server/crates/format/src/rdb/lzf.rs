//! LZF decompression. The input is runs of literal bytes, and references back into the output.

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
