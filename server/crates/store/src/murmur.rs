//! MurmurHash64A, which the stored forms of HyperLogLogs and Bloom filters depend on.

pub const MULTIPLIER: u64 = 0xc6a4_a793_5bd1_e995;

pub fn hash(bytes: &[u8], seed: u64) -> u64 {
    let fold = |word: u64| word ^ (word >> 47);
    let (words, tail) = bytes.as_chunks();
    let mut state = seed ^ (bytes.len() as u64).wrapping_mul(MULTIPLIER);
    for word in words {
        let mixed = fold(u64::from_le_bytes(*word).wrapping_mul(MULTIPLIER)).wrapping_mul(MULTIPLIER);
        state = (state ^ mixed).wrapping_mul(MULTIPLIER);
    }
    if !tail.is_empty() {
        let word = tail.iter().rev().fold(0, |word, byte| word << 8 | u64::from(*byte));
        state = (state ^ word).wrapping_mul(MULTIPLIER);
    }
    fold(fold(state).wrapping_mul(MULTIPLIER))
}
