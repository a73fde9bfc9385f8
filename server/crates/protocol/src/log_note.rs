//! Notes in the write log. Each is a `PING` with one argument, which a stock replica ignores.

use crate::holdings::Holdings;
use russet_resp::{encode_command, parse_integer};

/// What comes before the length of a note's text.
const START: &[u8] = b"*2\r\n$4\r\nPING\r\n$";
const SLOTS: &str = "slots ";
const NOTING_READS: &[u8] = b"noting reads";
const EVICTED: &[u8] = b"evicted";
const BY: &[u8] = b"by";
const READ_ONLY: &[u8] = b"read-only";
const STANDBY: &[u8] = b"standby ";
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
    /// Who makes the writes from here to the next such note, within this second of the log's time. `None` is the
    /// server itself.
    Writer(Option<Writer<'a>>),
    /// Clients' writes are refused at this moment.
    ReadOnly,
    /// How far a standby's data has got, as the text of a [`crate::StandbyProgress`].
    Standby(&'a [u8]),
}

/// Neither part can hold a space.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Writer<'a> {
    pub user: &'a [u8],
    /// What `CLIENT SETNAME` gave it, or nothing.
    pub client: &'a [u8],
}

impl<'a> Writer<'a> {
    /// Of each part, as a client chooses its own name.
    pub const MOST_BYTES: usize = 256;

    /// As the log would have it.
    pub fn shortened(name: &[u8]) -> &[u8] {
        &name[..name.len().min(Self::MOST_BYTES)]
    }

    fn parse(text: &'a [u8]) -> Option<Self> {
        let mut words = text.strip_prefix(b" ")?.splitn(2, |byte| *byte == b' ');
        Some(Self { user: words.next()?, client: words.next().unwrap_or_default() })
    }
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
            Self::Writer(None) => ping(BY),
            Self::Writer(Some(Writer { user, client: [] })) => ping(&[BY, user].join(&b' ')),
            Self::Writer(Some(Writer { user, client })) => ping(&[BY, user, client].join(&b' ')),
            Self::ReadOnly => ping(READ_ONLY),
            Self::Standby(progress) => ping(&[STANDBY, progress].concat()),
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
        if let Some(writer) = text.strip_prefix(BY).and_then(Writer::parse) {
            return Some(Self::Writer(Some(writer)));
        }
        if let Some(progress) = text.strip_prefix(STANDBY) {
            return Some(Self::Standby(progress));
        }
        match text {
            BY => Some(Self::Writer(None)),
            READ_ONLY => Some(Self::ReadOnly),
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
            (LogNote::Writer(None), "by"),
            (LogNote::Writer(Some(Writer { user: b"app", client: b"" })), "by app"),
            (LogNote::Writer(Some(Writer { user: b"app", client: b"worker-1" })), "by app worker-1"),
            (LogNote::ReadOnly, "read-only"),
            (LogNote::Standby(b"17 following"), "standby 17 following"),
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
        for text in ["hello", "bye", "-5", "slots 9-1@1", ""] {
            assert_eq!(LogNote::parse(text.as_bytes()), None, "{text}");
        }
    }

    #[test]
    fn noted_keys_have_their_databases() {
        let keys: Vec<_> = NotedKeys(b" 0:6b6579 3:6162 4:").iter().collect();
        assert_eq!(keys, [(0, b"key".to_vec()), (3, b"ab".to_vec()), (4, Vec::new())]);
    }
}
