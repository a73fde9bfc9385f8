//! The arithmetic of INCRBYFLOAT and AROP, for which Redis uses x87 extended precision.

use num_bigint::BigUint;
use rustc_apfloat::{
    Float, FloatConvert, Round, Status,
    ieee::{Double, X87DoubleExtended},
};

const MAX_TEXT: usize = 5 * 1024;
const PLACES: usize = 17;

#[derive(Clone, Copy, PartialEq, PartialOrd)]
pub struct LongDouble(X87DoubleExtended);

impl LongDouble {
    pub fn parse(text: &[u8]) -> Option<Self> {
        let text = str::from_utf8(text).ok().filter(|text| text.len() < MAX_TEXT)?;
        // Rust's own parser vets the spelling, which is the same for any precision.
        let rough = text
            .parse::<f64>()
            .ok()
            .or_else(|| russet_resp::parse_double(text.as_bytes()))
            .filter(|value| !value.is_nan())?;
        // C's hexadecimal form needs no exponent, and this parser's does.
        let text = if text.contains(['x', 'X']) && !text.contains(['p', 'P']) { &format!("{text}p0") } else { text };
        if !text.contains(|character: char| character.is_ascii_digit()) {
            return Some(Self(if rough < 0.0 { -X87DoubleExtended::INFINITY } else { X87DoubleExtended::INFINITY }));
        }
        let parsed = X87DoubleExtended::from_str_r(text, Round::NearestTiesToEven).ok()?;
        let vanished = parsed.status.contains(Status::UNDERFLOW) && parsed.value.is_zero();
        (parsed.value.is_finite() && !vanished).then_some(Self(parsed.value))
    }

    pub fn from_integer(number: i64) -> Self {
        Self(X87DoubleExtended::from_i128(number.into()).value)
    }

    pub fn from_double(number: f64) -> Self {
        Self(Double::from_bits(number.to_bits().into()).convert(&mut false).value)
    }

    /// Without its fraction, if it is in range.
    pub fn truncated(self) -> Option<i64> {
        let is_in_range = Self::from_integer(i64::MIN) <= self && self <= Self::from_integer(i64::MAX);
        is_in_range.then(|| self.0.to_i128(64).value as i64)
    }

    pub fn plus(self, other: Self) -> Self {
        Self((self.0 + other.0).value)
    }

    pub fn is_finite(self) -> bool {
        self.0.is_finite()
    }

    pub fn zero() -> Self {
        Self(X87DoubleExtended::ZERO)
    }

    pub fn largest() -> Self {
        Self(X87DoubleExtended::largest())
    }

    pub fn negated(self) -> Self {
        Self(-self.0)
    }

    pub fn finite_sum(self, other: Self) -> Option<Self> {
        Some(self.plus(other)).filter(|sum| sum.is_finite())
    }

    /// The sum as text, unless it is not finite.
    pub fn sum_text(self, other: Self) -> Option<String> {
        self.finite_sum(other).map(Self::to_text)
    }

    /// A finite number's magnitude is the first times two to the power of the second.
    fn parts(self) -> (BigUint, i32) {
        let bits = self.0.to_bits();
        (BigUint::from(bits as u64), ((bits >> 64) as i32 & 0x7fff).max(1) - 16383 - 63)
    }

    /// C's `%.17Lg`.
    pub fn to_general_text(self) -> String {
        let sign = if self.0.is_negative() { "-" } else { "" };
        match self.0 {
            number if number.is_nan() => return "nan".into(),
            number if number.is_infinite() => return format!("{sign}inf"),
            number if number.is_zero() => return format!("{sign}0"),
            _ => {}
        }
        let (digits, power) = self.significant_digits();
        let trimmed = |whole: &str, fraction: &str| {
            format!("{sign}{whole}.{}", fraction.trim_end_matches('0')).trim_end_matches('.').to_owned()
        };
        match power {
            -4..0 => trimmed("0", &("0".repeat(power.unsigned_abs() as usize - 1) + &digits)),
            0..17 => trimmed(&digits[..=power as usize], &digits[power as usize + 1..]),
            _ => format!("{}e{power:+03}", trimmed(&digits[..1], &digits[1..])),
        }
    }

    /// At least 17 of them, and the power of ten of the first.
    fn significant_digits(self) -> (String, i32) {
        let (mantissa, exponent) = self.parts();
        let places = exponent.min(0).unsigned_abs();
        let exact = (mantissa << exponent.max(0)) * BigUint::from(5u8).pow(places);
        let dropped = exact.to_string().len().saturating_sub(PLACES) as u32;
        let unit = BigUint::from(10u8).pow(dropped);
        let (kept, twice_rest) = (&exact / &unit, (&exact % &unit) << 1);
        let rounds_up = twice_rest > unit || (twice_rest == unit && kept.bit(0));
        let digits = (kept + u8::from(rounds_up)).to_string();
        let power = digits.len() as i32 - 1 + dropped as i32 - places as i32;
        (format!("{digits:0<PLACES$}"), power)
    }

    /// A finite number with 17 decimal places, less the zeros at their end.
    pub fn to_text(self) -> String {
        let (mantissa, exponent) = self.parts();
        let scaled = (mantissa * 10u64.pow(PLACES as u32)) << exponent.max(0);
        let rounded = shift_to_nearest_even(scaled, u64::from(exponent.min(0).unsigned_abs()));
        let sign = if self.0.is_negative() && rounded != BigUint::ZERO { "-" } else { "" };
        let digits = format!("{rounded:0>width$}", width = PLACES + 1);
        let (whole, fraction) = digits.split_at(digits.len() - PLACES);
        format!("{sign}{whole}.{}", fraction.trim_end_matches('0')).trim_end_matches('.').to_owned()
    }
}

fn shift_to_nearest_even(number: BigUint, bits: u64) -> BigUint {
    let Some(half) = bits.checked_sub(1) else { return number };
    let up = number.bit(half) && (number.bit(bits) || number.trailing_zeros() < Some(half));
    (number >> bits) + u8::from(up)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn sums_print_as_in_redis() {
        let cases = [
            ("0.1", "0.2", "0.3"),
            ("5.0e3", "2.0e2", "5200"),
            ("-1", "1", "0"),
            ("0x6c1F", "-0X1.8p1", "27676"),
            ("128.1", "0", "128.10000000000000001"),
        ];
        for (left, right, sum) in cases {
            let [left, right] = [left, right].map(|text| LongDouble::parse(text.as_bytes()).unwrap());
            assert_eq!(left.sum_text(right).as_deref(), Some(sum));
        }
        assert!(["nan", " 1", "1e99999", ""].iter().all(|text| LongDouble::parse(text.as_bytes()).is_none()));
    }
}
