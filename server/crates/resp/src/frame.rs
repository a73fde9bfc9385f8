//! A reply of any type, as a client reads it.

use crate::parse_integer;

const MAX_DEPTH: usize = 128;

#[derive(Clone, Debug, PartialEq)]
pub enum Frame {
    Status(String),
    Error(String),
    Integer(i64),
    Bulk(Vec<u8>),
    Null,
    Array(Vec<Frame>),
    Map(Vec<(Frame, Frame)>),
    Set(Vec<Frame>),
    Push(Vec<Frame>),
    Double(f64),
    Boolean(bool),
    BigNumber(String),
    Verbatim { format: [u8; 3], text: Vec<u8> },
}

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum FrameError {
    #[error("the reply is not RESP: it has the line {0:?}")]
    Malformed(String),
    #[error("the reply nests deeper than {MAX_DEPTH} levels")]
    TooDeep,
}

/// Why reading stopped: `None` when more bytes are needed.
type Stop = Option<FrameError>;

impl Frame {
    /// The frame at the start of `input` and its length in bytes, or `None` while it is incomplete.
    pub fn parse(input: &[u8]) -> Result<Option<(Self, usize)>, FrameError> {
        let mut rest = input;
        match read(&mut rest, 0) {
            Ok(frame) => Ok(Some((frame, input.len() - rest.len()))),
            Err(None) => Ok(None),
            Err(Some(error)) => Err(error),
        }
    }

    /// The bytes of any kind of string.
    pub fn as_bytes(&self) -> Option<&[u8]> {
        match self {
            Self::Status(text) | Self::BigNumber(text) => Some(text.as_bytes()),
            Self::Bulk(text) | Self::Verbatim { text, .. } => Some(text),
            _ => None,
        }
    }

    pub fn as_str(&self) -> Option<&str> {
        std::str::from_utf8(self.as_bytes()?).ok()
    }

    pub fn as_integer(&self) -> Option<i64> {
        match self {
            Self::Integer(value) => Some(*value),
            _ => parse_integer(self.as_bytes()?),
        }
    }

    pub fn as_items(&self) -> Option<&[Self]> {
        match self {
            Self::Array(items) | Self::Set(items) | Self::Push(items) => Some(items),
            _ => None,
        }
    }

    /// The value under `name` in a map, or in RESP2's flat form of one.
    pub fn field(&self, name: &str) -> Option<&Self> {
        match self {
            Self::Map(pairs) => pairs.iter().find(|(key, _)| key.as_str() == Some(name)).map(|(_, value)| value),
            _ => self.as_items()?.chunks_exact(2).find(|pair| pair[0].as_str() == Some(name)).map(|pair| &pair[1]),
        }
    }
}

fn read(rest: &mut &[u8], depth: usize) -> Result<Frame, Stop> {
    if depth > MAX_DEPTH {
        return Err(Some(FrameError::TooDeep));
    }
    let end = memchr::memchr(b'\n', rest).ok_or(None)?;
    let line = &rest[..end];
    *rest = &rest[end + 1..];
    let malformed = || Some(FrameError::Malformed(String::from_utf8_lossy(&line[..end.min(80)]).into()));
    let [kind, body @ .., b'\r'] = line else { return Err(malformed()) };
    let text = || String::from_utf8_lossy(body).into_owned();
    let length = || parse_integer(body).and_then(|length| usize::try_from(length).ok()).ok_or_else(malformed);
    Ok(match (kind, body) {
        (b'+', _) => Frame::Status(text()),
        (b'-', _) => Frame::Error(text()),
        (b'(', _) => Frame::BigNumber(text()),
        (b':', _) => Frame::Integer(parse_integer(body).ok_or_else(malformed)?),
        (b',', _) => Frame::Double(text().parse().map_err(|_| malformed())?),
        (b'#', b"t" | b"f") => Frame::Boolean(body == b"t"),
        (b'_', b"") | (b'$' | b'*', b"-1") => Frame::Null,
        (b'$', _) => Frame::Bulk(blob(rest, length()?)?.to_vec()),
        (b'!', _) => Frame::Error(String::from_utf8_lossy(blob(rest, length()?)?).into()),
        (b'=', _) => match blob(rest, length()?)? {
            [a, b, c, b':', text @ ..] => Frame::Verbatim { format: [*a, *b, *c], text: text.to_vec() },
            _ => return Err(malformed()),
        },
        (b'*', _) => Frame::Array(items(rest, length()?, depth)?),
        (b'~', _) => Frame::Set(items(rest, length()?, depth)?),
        (b'>', _) => Frame::Push(items(rest, length()?, depth)?),
        (b'%', _) => Frame::Map(pairs(rest, length()?, depth)?),
        (b'|', _) => {
            // Attributes only annotate the frame that follows them.
            pairs(rest, length()?, depth)?;
            read(rest, depth + 1)?
        }
        _ => return Err(malformed()),
    })
}

fn blob<'a>(rest: &mut &'a [u8], length: usize) -> Result<&'a [u8], Stop> {
    let (bytes, after) = rest.split_at_checked(length.saturating_add(2)).ok_or(None)?;
    *rest = after;
    Ok(&bytes[..length])
}

fn items(rest: &mut &[u8], count: usize, depth: usize) -> Result<Vec<Frame>, Stop> {
    (0..count).map(|_| read(rest, depth + 1)).collect()
}

fn pairs(rest: &mut &[u8], count: usize, depth: usize) -> Result<Vec<(Frame, Frame)>, Stop> {
    (0..count).map(|_| Ok((read(rest, depth + 1)?, read(rest, depth + 1)?))).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_frame_is_incomplete_until_its_last_byte() {
        let input = b"%2\r\n+a\r\n*2\r\n:1\r\n$-1\r\n$1\r\nb\r\n=6\r\ntxt:hi\r\n";
        for length in 0..input.len() {
            assert_eq!(Frame::parse(&input[..length]), Ok(None));
        }
        let (frame, length) = Frame::parse(input).unwrap().unwrap();
        assert_eq!(length, input.len());
        assert_eq!(frame.field("a"), Some(&Frame::Array(vec![Frame::Integer(1), Frame::Null])));
        assert_eq!(frame.field("b").and_then(Frame::as_str), Some("hi"));
    }

    #[test]
    fn other_protocols_and_deep_nesting_are_refused() {
        assert!(matches!(Frame::parse(b"HTTP/1.1 400\r\n"), Err(FrameError::Malformed(_))));
        assert_eq!(Frame::parse(&b"*1\r\n".repeat(200)), Err(FrameError::TooDeep));
    }
}
