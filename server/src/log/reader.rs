//! Cuts a write log, as its bytes arrive, into the pieces that must be applied whole.

use crate::base::prefetch_keys;
use russet_commands::args::is;
use russet_resp::{Limits, ProtocolError, RequestParser};
use russet_store::Keyspace;

const MAX_NOTE: usize = 64 * 1024;

#[derive(Debug, PartialEq, Eq)]
pub enum Unit<'a> {
    /// One command, or all from MULTI to EXEC.
    Commands(&'a [u8]),
    /// An AOF's line that starts with `#`. It is no part of the log.
    Note(&'a [u8]),
}

#[derive(Default)]
pub struct LogReader {
    buffer: Vec<u8>,
    /// Where the next unit starts in `buffer`, and how much of it is whole commands.
    start: usize,
    scanned: usize,
    in_transaction: bool,
    /// The keys of the commands before this place in `buffer` have been prefetched.
    warmed: usize,
    parser: RequestParser,
}

impl LogReader {
    pub fn feed(&mut self, bytes: &[u8]) {
        if self.start > 0 {
            self.warmed = 0;
            self.buffer.drain(..std::mem::take(&mut self.start));
            self.buffer.shrink_to(2 * (self.buffer.len() + bytes.len()).max(1 << 16));
        }
        self.buffer.extend_from_slice(bytes);
    }

    /// The bytes that are not yet part of a unit.
    pub fn pending(&self) -> &[u8] {
        &self.buffer[self.start..]
    }

    /// How much of [`Self::pending`] is whole commands, in a transaction that has not ended.
    pub fn sound_length(&self) -> usize {
        self.scanned
    }

    /// Warms the keys of the next few commands, for one who is about to apply them.
    #[inline]
    pub fn look_ahead(&mut self, keyspace: &Keyspace) -> &mut Self {
        if self.start >= self.warmed {
            self.warmed = self.start + prefetch_keys(keyspace, keyspace.selected(), self.pending());
        }
        self
    }

    pub fn next_unit(&mut self) -> Result<Option<Unit<'_>>, ProtocolError> {
        loop {
            let rest = &self.buffer[self.start + self.scanned..];
            let is_note = rest.first() == Some(&b'#') && !self.in_transaction;
            let length = if is_note {
                let end = memchr::memchr(b'\n', rest).map(|end| end + 1);
                if end.is_none() && rest.len() > MAX_NOTE { Err(ProtocolError::InlineTooBig) } else { Ok(end) }
            } else {
                self.parser.parse(rest, &Limits::LOG)
            };
            let Some(length) = length? else { return Ok(None) };
            if !is_note && let Some(name) = self.parser.arguments(rest).next() {
                self.in_transaction = is(name, "multi") || (self.in_transaction && !is(name, "exec"));
            }
            self.scanned += length;
            if !self.in_transaction {
                let unit = &self.buffer[self.start..][..self.scanned];
                self.start += std::mem::take(&mut self.scanned);
                return Ok(Some(if is_note { Unit::Note(unit.trim_ascii_end()) } else { Unit::Commands(unit) }));
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_transaction_comes_whole_however_its_bytes_arrive() {
        let units = [
            "#TS:1\r\n",
            "*1\r\n$5\r\nMULTI\r\n*2\r\n$3\r\nDEL\r\n$4\r\nexec\r\n*1\r\n$4\r\nexec\r\n",
            "*1\r\n$4\r\nPING\r\n",
        ];
        for size in 1..40 {
            let mut reader = LogReader::default();
            let mut found = Vec::new();
            for piece in (units.concat() + "*1\r\n$5\r\nmulti\r\n").as_bytes().chunks(size) {
                reader.feed(piece);
                while let Some(Unit::Commands(bytes) | Unit::Note(bytes)) = reader.next_unit().unwrap() {
                    found.push(String::from_utf8(bytes.to_vec()).unwrap());
                }
            }
            assert_eq!(found, [units[0].trim_end(), units[1], units[2]]);
            assert_eq!(reader.pending(), b"*1\r\n$5\r\nmulti\r\n");
        }
    }
}
