//! Finds where replies end, without building them.

use russet_resp::parse_integer;

#[derive(Debug, PartialEq, Eq)]
pub struct NotResp;

/// It remembers how far it has got, so a reply that comes in pieces is read once.
#[derive(Default)]
pub struct Scanner {
    position: usize,
    /// The elements still to come of the reply that has begun.
    missing: usize,
}

impl Scanner {
    /// The length of the reply at the start of `input`, once it is whole. Until then, give the same bytes and more.
    #[inline]
    pub fn scan(&mut self, input: &[u8]) -> Result<Option<usize>, NotResp> {
        self.missing = self.missing.max(1);
        while self.missing > 0 {
            let Some((length, inner)) = element(&input[self.position..])? else { return Ok(None) };
            self.position += length;
            self.missing = (self.missing - 1).checked_add(inner).ok_or(NotResp)?;
        }
        Ok(Some(std::mem::take(&mut self.position)))
    }
}

/// The length of an element without those inside it, and how many of those follow.
#[inline]
fn element(input: &[u8]) -> Result<Option<(usize, usize)>, NotResp> {
    // Most lines are too short to gain from a search.
    let short = input.iter().take(8).position(|byte| *byte == b'\n');
    let Some(end) = short.or_else(|| memchr::memchr(b'\n', input)) else { return Ok(None) };
    let line = end + 1;
    let count = || {
        let number = input.get(1..end.saturating_sub(1)).and_then(parse_integer).ok_or(NotResp)?;
        Ok(usize::try_from(number).ok())
    };
    Ok(match input[0] {
        b'+' | b'-' | b':' | b',' | b'#' | b'(' | b'_' => Some((line, 0)),
        b'$' | b'=' | b'!' => {
            let length = count()?.map_or(line, |length| length.saturating_add(line + 2));
            (length <= input.len()).then_some((length, 0))
        }
        b'*' | b'~' | b'>' => Some((line, count()?.unwrap_or(0))),
        b'%' => Some((line, count()?.unwrap_or(0).saturating_mul(2))),
        b'|' => Some((line, count()?.unwrap_or(0).saturating_mul(2).saturating_add(1))),
        _ => return Err(NotResp),
    })
}

/// The elements of an array, a set or a push, or the names and values of a map, each as it was sent.
pub fn items(reply: &[u8]) -> Vec<&[u8]> {
    let Ok(Some((header, count))) = element(reply) else { return Vec::new() };
    let mut rest = &reply[header..];
    (0..count).map_while(|_| rest.split_off(..Scanner::default().scan(rest).ok()??)).collect()
}

/// The line that begins an array or the like, as it was sent.
pub fn header(reply: &[u8]) -> &[u8] {
    &reply[..memchr::memchr(b'\n', reply).map_or(0, |end| end + 1)]
}

/// What a string that is not null holds.
pub fn bulk(reply: &[u8]) -> Option<&[u8]> {
    let content = reply.get(header(reply).len()..)?.strip_suffix(b"\r\n")?;
    match reply.first()? {
        b'$' => Some(content),
        b'=' => content.get(4..),
        _ => None,
    }
}

pub fn integer(reply: &[u8]) -> Option<i64> {
    parse_integer(reply.strip_prefix(b":")?.strip_suffix(b"\r\n")?)
}

#[inline]
pub fn is_error(reply: &[u8]) -> bool {
    matches!(reply.first(), Some(b'-' | b'!'))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_reply_ends_in_the_same_place_however_it_arrives() {
        let replies: [&[u8]; 6] = [
            b"+OK\r\n",
            b"$-1\r\n",
            b"$4\r\n\r\n\r\n\r\n",
            b"*3\r\n:1\r\n*-1\r\n%1\r\n_\r\n~0\r\n",
            b"|1\r\n+a\r\n+b\r\n,1.5\r\n",
            b"-ERR a line that is long\r\n",
        ];
        let mut scanner = Scanner::default();
        for reply in replies {
            assert!((0..reply.len()).all(|length| scanner.scan(&reply[..length]) == Ok(None)));
            assert_eq!(scanner.scan(&[reply, b"+next"].concat()), Ok(Some(reply.len())));
        }
        assert_eq!(items(replies[3]).len(), 3);
        assert_eq!((bulk(replies[1]), bulk(replies[2])), (None, Some(&b"\r\n\r\n"[..])));
        assert_eq!(scanner.scan(b"HTTP/1.1\r\n"), Err(NotResp));
    }
}
