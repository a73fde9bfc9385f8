//! Numbers as Redis spells them.

/// Parses a decimal integer in its one canonical spelling: no `+`, spaces, leading zeros or `-0`.
#[inline]
pub fn parse_integer(text: &[u8]) -> Option<i64> {
    let (negative, digits) = match text {
        [b'0'] => return Some(0),
        [b'-', digits @ ..] => (true, digits),
        digits => (false, digits),
    };
    if !matches!(digits.first(), Some(b'1'..=b'9')) || digits.len() > 19 {
        return None;
    }
    let mut magnitude: u64 = 0;
    for &digit in digits {
        if !digit.is_ascii_digit() {
            return None;
        }
        magnitude = magnitude * 10 + u64::from(digit - b'0');
    }
    if negative { 0i64.checked_sub_unsigned(magnitude) } else { i64::try_from(magnitude).ok() }
}

/// Parses a double. NaN is refused, and so is a finite spelling that overflows or underflows.
pub fn parse_double(text: &[u8]) -> Option<f64> {
    let text = std::str::from_utf8(text).ok()?;
    let Ok(value) = text.parse::<f64>() else { return parse_hexadecimal(text) };
    let mantissa = || text.bytes().take_while(|byte| !matches!(byte, b'e' | b'E'));
    let lost = (value.is_infinite() || value == 0.0) && mantissa().any(|byte| matches!(byte, b'1'..=b'9'));
    (!value.is_nan() && !lost).then_some(value)
}

/// C's `0x1.8p3`.
#[cold]
fn parse_hexadecimal(text: &str) -> Option<f64> {
    let (sign, text) =
        text.strip_prefix('-').map_or((1.0, text.strip_prefix('+').unwrap_or(text)), |rest| (-1.0, rest));
    let text = text.strip_prefix("0x").or(text.strip_prefix("0X"))?;
    let (digits, power) = text.split_once(['p', 'P']).unwrap_or((text, "0"));
    let (whole, fraction) = digits.split_once('.').unwrap_or((digits, ""));
    let mantissa = whole
        .chars()
        .chain(fraction.chars())
        .try_fold(0.0, |sum, digit| Some(sum * 16.0 + f64::from(digit.to_digit(16)?)))?;
    let value = mantissa * (f64::from(power.parse::<i32>().ok()?) - 4.0 * fraction.len() as f64).exp2();
    (whole.len() + fraction.len() > 0 && value.is_finite()).then_some(sign * value)
}

/// The shortest spelling that parses back to `value`, switching to an exponent where Redis does.
pub fn format_double(value: f64) -> String {
    with_double(value, str::to_owned)
}

/// Lends [`format_double`]'s spelling. The usual ones need no allocation.
#[inline]
pub fn with_double<R>(value: f64, borrow: impl FnOnce(&str) -> R) -> R {
    if value as i64 as f64 == value && (1.0..=(i64::MAX / 2) as f64).contains(&value.abs()) {
        return borrow(itoa::Buffer::new().format(value as i64));
    }
    if (1e-3..1e15).contains(&value.abs()) {
        let mut buffer = ryu::Buffer::new();
        let text = buffer.format_finite(value);
        if value.abs() < 1e4 || text.bytes().rev().take(7).any(|byte| byte == b'.') {
            return borrow(text);
        }
    }
    borrow(&format_any_double(value))
}

fn format_any_double(value: f64) -> String {
    if value.is_nan() {
        return "nan".into();
    }
    if value.is_infinite() || value == 0.0 {
        return value.to_string();
    }
    let scientific = format!("{value:e}");
    let Some((mantissa, exponent)) = scientific.split_once('e') else { return scientific };
    let exponent: i32 = exponent.parse().unwrap_or(0);
    let digits = mantissa.bytes().filter(u8::is_ascii_digit).count() as i32;
    let last_digit_power = exponent - (digits - 1);
    let plain = match last_digit_power {
        0.. => exponent < digits + 7,
        _ => last_digit_power > -7 || exponent.abs() < 4,
    };
    if plain { value.to_string() } else { format!("{mantissa}e{exponent:+}") }
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::prelude::*;

    #[test]
    fn integers_have_one_spelling() {
        for text in ["", "-", "-0", "+1", "01", " 1", "1 ", "1.0", "9223372036854775808", "-9223372036854775809"] {
            assert_eq!(parse_integer(text.as_bytes()), None, "{text}");
        }
        assert_eq!(parse_integer(b"-9223372036854775808"), Some(i64::MIN));
    }

    #[test]
    fn doubles_out_of_range_are_refused() {
        for text in ["", "nan", "1e999", "1e-999", " 1", "1x"] {
            assert_eq!(parse_double(text.as_bytes()), None, "{text}");
        }
        assert_eq!(parse_double(b"-inf"), Some(f64::NEG_INFINITY));
        assert_eq!(parse_double(b"0e5"), Some(0.0));
    }

    #[test]
    fn doubles_are_spelt_as_redis_spells_them() {
        let cases = [(3.0, "3"), (0.1, "0.1"), (1e18, "1000000000000000000"), (1e30, "1e+30"), (1e-7, "1e-7")];
        for (value, text) in cases {
            assert_eq!(format_double(value), text);
        }
    }

    proptest! {
        #[test]
        fn the_short_ways_spell_what_the_general_one_does(digits in -999_999_999_999i64..999_999_999_999, places in 1..16) {
            let value = digits as f64 / 10f64.powi(places);
            prop_assume!(value.fract() != 0.0);
            prop_assert_eq!(format_double(value), format_any_double(value));
        }

        #[test]
        fn numbers_round_trip(integer: i64, double: f64) {
            prop_assert_eq!(parse_integer(integer.to_string().as_bytes()), Some(integer));
            prop_assert_eq!(parse_double(format_double(double).as_bytes()), Some(double));
        }
    }
}
