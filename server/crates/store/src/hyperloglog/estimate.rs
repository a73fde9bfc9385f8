//! Otmar Ertl's estimator for HyperLogLog sketches, which is the one that Redis uses.

use super::{INDEX_BITS, REGISTERS};
use std::f64::consts::LN_2;

/// The hash bits that a register's value comes from.
const RANK_BITS: usize = 64 - INDEX_BITS as usize;

/// `histogram` counts the registers that have each value.
pub fn cardinality(histogram: &[u32; 64]) -> u64 {
    let (size, count) = (REGISTERS as f64, |value: usize| f64::from(histogram[value]));
    let saturated = size * tau((size - count(RANK_BITS + 1)) / size);
    let sum = (1..=RANK_BITS).rev().fold(saturated, |sum, value| (sum + count(value)) / 2.0);
    let estimate = 0.5 / LN_2 * size * size / (sum + size * sigma(count(0) / size));
    (estimate.round() as i64) as u64
}

/// x + Σ x^(2^k) 2^(k-1), which corrects for empty registers.
fn sigma(x: f64) -> f64 {
    if x == 1.0 {
        return f64::INFINITY;
    }
    let terms = (0..).scan(x, |power, k| {
        *power *= *power;
        Some(*power * 2f64.powi(k))
    });
    converge(x, terms)
}

/// (1 - x - Σ (1 - x^(2^-k))² 2^-k) / 3, which corrects for full ones.
fn tau(x: f64) -> f64 {
    if x == 0.0 || x == 1.0 {
        return 0.0;
    }
    let terms = (1..).scan(x, |root, k| {
        *root = root.sqrt();
        Some(-(1.0 - *root).powi(2) * 0.5f64.powi(k))
    });
    converge(1.0 - x, terms) / 3.0
}

/// Adds terms until one changes nothing.
fn converge(first: f64, mut terms: impl Iterator<Item = f64>) -> f64 {
    let sum = terms.try_fold(first, |sum, term| if sum + term == sum { Err(sum) } else { Ok(sum + term) });
    sum.unwrap_or_else(|sum| sum)
}
