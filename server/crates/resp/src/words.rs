//! The quoting of inline commands and of redis.conf.

use std::fmt::Write;

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
#[error("unbalanced quotes")]
pub struct UnbalancedQuotes;

/// Splits a line at white space. Double quotes allow C escapes; single quotes allow only `\'`.
pub fn split_words(line: &[u8]) -> Result<Vec<Vec<u8>>, UnbalancedQuotes> {
    let mut words = Vec::new();
    let mut rest = line.trim_ascii_start();
    while !rest.is_empty() {
        let plain = rest.iter().take_while(|byte| !byte.is_ascii_whitespace() && !b"\"'".contains(byte)).count();
        let mut word = rest[..plain].to_vec();
        rest = &rest[plain..];
        if let [quote @ (b'"' | b'\''), quoted @ ..] = rest {
            rest = read_quoted(*quote, quoted, &mut word)?;
        }
        words.push(word);
        rest = rest.trim_ascii_start();
    }
    Ok(words)
}

fn read_quoted<'a>(quote: u8, mut rest: &'a [u8], word: &mut Vec<u8>) -> Result<&'a [u8], UnbalancedQuotes> {
    let hex = |digit: &u8| (*digit as char).to_digit(16).unwrap_or(0) as u8;
    loop {
        let (byte, length) = match (quote, rest) {
            (_, []) => return Err(UnbalancedQuotes),
            (b'"', [b'\\', b'x', high, low, ..]) if high.is_ascii_hexdigit() && low.is_ascii_hexdigit() => {
                (hex(high) << 4 | hex(low), 4)
            }
            (b'"', [b'\\', escaped, ..]) => {
                (ESCAPES.iter().find(|(_, letter)| letter == escaped).map_or(*escaped, |(byte, _)| *byte), 2)
            }
            (b'\'', [b'\\', b'\'', ..]) => (b'\'', 2),
            (_, [byte, after @ ..]) if *byte == quote => {
                let ends_word = after.first().is_none_or(u8::is_ascii_whitespace);
                return if ends_word { Ok(after) } else { Err(UnbalancedQuotes) };
            }
            (_, [byte, ..]) => (*byte, 1),
        };
        word.push(byte);
        rest = &rest[length..];
    }
}

const ESCAPES: [(u8, u8); 7] =
    [(b'\n', b'n'), (b'\r', b'r'), (b'\t', b't'), (8, b'b'), (7, b'a'), (b'"', b'"'), (b'\\', b'\\')];

/// Any bytes as one double-quoted ASCII word, which [`split_words`] reads back.
pub fn quote(bytes: &[u8]) -> String {
    let mut text = String::from('"');
    for &byte in bytes {
        match ESCAPES.iter().find(|(escaped, _)| *escaped == byte) {
            Some((_, letter)) => text.extend(['\\', *letter as char]),
            None if (b' '..=b'~').contains(&byte) => text.push(byte as char),
            None => _ = write!(text, "\\x{byte:02x}"),
        }
    }
    text + "\""
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::prelude::*;

    #[test]
    fn quotes_group_words() {
        let words = split_words(br#" set "a b\x41\n" 'it\'s' "" "#).unwrap();
        assert_eq!(words, [&b"set"[..], b"a bA\n", b"it's", b""]);
        assert_eq!(split_words(b"\"open"), Err(UnbalancedQuotes));
        assert_eq!(split_words(b"\"a\"b"), Err(UnbalancedQuotes));
    }

    proptest! {
        #[test]
        fn any_bytes_stay_one_word(bytes: Vec<u8>) {
            prop_assert_eq!(split_words(quote(&bytes).as_bytes()), Ok(vec![bytes]));
        }
    }
}
