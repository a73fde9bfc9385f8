//! Notes in the write log. Each is a `PING` with one argument, which a stock replica ignores.

use crate::holdings::Holdings;
use russet_resp::{encode_command, parse_integer};

/// What comes before the length of a note's text.
const START: &[u8] = b"*2\r\n$4\r\nPING\r\n$";
const SLOTS: &str = "slots ";
const NOTING_READS: &[u8] = b"noting reads";
const EVICTED: &[u8] = b"evicted";
const READS_ANYTHING: &[u8] = b"reads *";
pub(crate) const READS: &[u8] = b"reads";

#[derive(Clone, Debug, PartialEq)]
pub enum LogNote<'a> {
    /// The time of the writes that follow, in Unix milliseconds.
    Time(u64),
    /// The slots that the shard holds from here on.
    Holdings(Holdings),
    /// From here to the end of this second of the log's time, a write with no note came straight from a client.
    NotingReads,
    /// The next write is a removal with which the server made room.
    Evicted,
    /// The next write was computed from these keys.
    Reads(NotedKeys<'a>),
    /// The next write was computed from keys that are not listed.
    ReadsAnything,
}

/// Keys as a note lists them: a space, the database, a colon and the name in hexadecimal, for each.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct NotedKeys<'a>(pub(crate) &'a [u8]);

impl NotedKeys<'_> {
    /// Each key with its database.
    pub fn iter(&self) -> impl Iterator<Item = (usize, Vec<u8>)> {
        self.0.split(|byte| *byte == b' ').filter_map(|word| {
            let (db, key) = str::from_utf8(word).ok()?.split_once(':')?;
            Some((db.parse().ok()?, hex::decode(key).ok()?))
        })
    }
}

impl<'a> LogNote<'a> {
    /// Appends the whole command.
    #[inline]
    pub fn encode(&self, log: &mut Vec<u8>) {
        let mut ping = |text: &[u8]| encode_command(log, &[b"PING", text]);
        match self {
            Self::Time(millis) => ping(itoa::Buffer::new().format(*millis).as_bytes()),
            Self::Holdings(holdings) => ping(format!("{SLOTS}{holdings}").as_bytes()),
            Self::NotingReads => ping(NOTING_READS),
            Self::Evicted => ping(EVICTED),
            Self::Reads(keys) => ping(&[READS, keys.0].concat()),
            Self::ReadsAnything => ping(READS_ANYTHING),
        }
    }

    /// Reads the argument of a `PING`. One that this version does not know is `None`, and changes no data either.
    #[inline]
    pub fn parse(text: &'a [u8]) -> Option<Self> {
        if let Some(millis) = parse_integer(text) {
            return u64::try_from(millis).ok().map(Self::Time);
        }
        if let Some(holdings) = text.strip_prefix(SLOTS.as_bytes()) {
            return str::from_utf8(holdings).ok()?.parse().ok().map(Self::Holdings);
        }
        match text {
            NOTING_READS => Some(Self::NotingReads),
            EVICTED => Some(Self::Evicted),
            READS_ANYTHING => Some(Self::ReadsAnything),
            _ => text.strip_prefix(READS).map(|keys| Self::Reads(NotedKeys(keys))),
        }
    }

    /// What to give [`Self::parse`], if this whole command of the log is a `PING` with one argument.
    #[inline]
    pub fn text_of(command: &[u8]) -> Option<&[u8]> {
        let rest = command.strip_prefix(START)?;
        let length_end = rest.iter().position(|byte| *byte == b'\n')?;
        rest[length_end + 1..].strip_suffix(b"\r\n")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn notes_read_back() {
        let cases = [
            (LogNote::Time(1_798_320_054_914), "1798320054914"),
            (LogNote::Holdings("0-99@3,200@7".parse().unwrap()), "slots 0-99@3,200@7"),
            (LogNote::Holdings(Holdings::default()), "slots "),
            (LogNote::NotingReads, "noting reads"),
            (LogNote::Evicted, "evicted"),
            (LogNote::Reads(NotedKeys(b" 0:6b6579 3:6162")), "reads 0:6b6579 3:6162"),
            (LogNote::Reads(NotedKeys(b"")), "reads"),
            (LogNote::ReadsAnything, "reads *"),
        ];
        for (note, text) in cases {
            let wire = format!("*2\r\n$4\r\nPING\r\n${}\r\n{text}\r\n", text.len());
            let mut log = Vec::new();
            note.encode(&mut log);
            assert_eq!(String::from_utf8(log).unwrap(), wire);
            assert_eq!(LogNote::text_of(wire.as_bytes()).and_then(LogNote::parse), Some(note));
        }
    }

    #[test]
    fn other_commands_and_unknown_notes_are_told_apart() {
        assert_eq!(LogNote::text_of(b"*1\r\n$4\r\nPING\r\n"), None);
        assert_eq!(LogNote::text_of(b"*2\r\n$3\r\nDEL\r\n$1\r\nk\r\n"), None);
        for text in ["hello", "-5", "slots 9-1@1", ""] {
            assert_eq!(LogNote::parse(text.as_bytes()), None, "{text}");
        }
    }

    #[test]
    fn noted_keys_have_their_databases() {
        let keys: Vec<_> = NotedKeys(b" 0:6b6579 3:6162 4:").iter().collect();
        assert_eq!(keys, [(0, b"key".to_vec()), (3, b"ab".to_vec()), (4, Vec::new())]);
    }
}
