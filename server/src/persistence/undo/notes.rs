//! What a log's one-argument PINGs say of the writes after them.

use russet_resp::parse_integer;

const PING: &[u8] = b"*2\r\n$4\r\nPING\r\n$";

/// What a write was computed from, beyond what its logged form shows.
#[derive(Default)]
pub enum Basis {
    #[default]
    Nothing,
    /// A script's keys, or those of a command that is logged as its result. Each is `db:hex`.
    Keys(Vec<u8>),
    Anything,
    /// The server made room for itself.
    Eviction,
}

#[derive(Default)]
pub struct Notes {
    /// The last time mark, in Unix milliseconds.
    pub time: u64,
    noted_second: Option<u64>,
    basis: Basis,
}

impl Notes {
    /// Returns false for a unit that is no note.
    #[inline]
    pub fn read(&mut self, unit: &[u8]) -> bool {
        let Some(rest) = unit.strip_prefix(PING) else { return false };
        let note = rest.split(|byte| *byte == b'\n').nth(1).unwrap_or_default().trim_ascii_end();
        match note {
            b"noting reads" => self.noted_second = Some(self.time / 1000),
            b"evicted" => self.basis = Basis::Eviction,
            b"reads *" => self.basis = Basis::Anything,
            _ => match (note.strip_prefix(b"reads"), parse_integer(note)) {
                (Some(keys), _) => self.basis = Basis::Keys(keys.to_vec()),
                (None, Some(time)) => self.time = time.unsigned_abs(),
                (None, None) => {}
            },
        }
        true
    }

    /// Whether the log says what each write here was computed from. Only Russet's does.
    pub fn are_complete(&self) -> bool {
        self.noted_second == Some(self.time / 1000)
    }

    /// For the next unit of writes.
    pub fn basis(&self) -> &Basis {
        &self.basis
    }

    #[inline]
    pub fn end_write(&mut self) {
        self.basis = Basis::Nothing;
    }
}

/// The databases and keys of [`Basis::Keys`].
pub fn noted_keys(keys: &[u8]) -> impl Iterator<Item = (usize, Vec<u8>)> {
    keys.split(|byte| *byte == b' ').filter_map(|word| {
        let (db, key) = str::from_utf8(word).ok()?.split_once(':')?;
        Some((db.parse().ok()?, hex::decode(key).ok()?))
    })
}
