//! Reading the commands of an AOF file, and telling the end that a crash leaves from damage.

use crate::{
    args::text,
    replication::{LogReader, Unit},
};
use russet_resp::ProtocolError;
use std::{
    fs::File,
    io::{self, BufRead, BufReader, Read, Seek, SeekFrom},
    path::{Path, PathBuf},
};

/// Followed by the log's position at this place in the file.
pub const POSITION_NOTE: &str = "#russet-position ";
/// Followed by a length of this file that an fsync had covered when the note was written.
pub const SYNCED_NOTE: &str = "#russet-synced ";
/// A disk loses whole sectors, and they read as zeros.
const SECTOR: u64 = 512;

#[derive(Debug, PartialEq, Eq)]
pub enum Ending {
    Whole,
    /// What follows the last whole write is what a crash or a power cut leaves. With `has_hole`, later bytes reached
    /// the disk and earlier ones did not.
    Torn {
        has_hole: bool,
    },
    Damaged {
        at: u64,
        fault: ProtocolError,
    },
}

pub struct LogFile<'a> {
    file: &'a mut BufReader<File>,
    reader: LogReader,
    /// The end of the last whole write.
    pub offset: u64,
    /// Whether Russet wrote the file, and so notes what it has synced.
    notes_syncs: bool,
}

impl<'a> LogFile<'a> {
    pub fn new(file: &'a mut BufReader<File>) -> io::Result<Self> {
        Ok(Self { offset: file.stream_position()?, file, reader: LogReader::default(), notes_syncs: false })
    }

    /// Reads one buffer and gives its units to `take`. Returns the buffer's size and, after the last, the ending.
    pub fn read_piece(
        &mut self,
        mut take: impl FnMut(Unit) -> anyhow::Result<()>,
    ) -> anyhow::Result<(usize, Option<Ending>)> {
        let bytes = self.file.fill_buf()?;
        let count = bytes.len();
        self.reader.feed(bytes);
        self.file.consume(count);
        loop {
            let before = self.reader.pending().len();
            match self.reader.next_unit() {
                Ok(Some(unit)) => {
                    self.notes_syncs |= matches!(unit, Unit::Note(note) if note.starts_with(SYNCED_NOTE.as_bytes()));
                    take(unit)?
                }
                Ok(None) if count > 0 => return Ok((count, None)),
                Ok(None) if before == 0 => return Ok((count, Some(Ending::Whole))),
                Ok(None) => return Ok((count, Some(self.judge(None)?))),
                Err(fault) => return Ok((count, Some(self.judge(Some(fault))?))),
            }
            self.offset += (before - self.reader.pending().len()) as u64;
        }
    }

    /// Looks at what follows the last whole command. With no fault, the file simply ends inside the next one.
    fn judge(&mut self, fault: Option<ProtocolError>) -> io::Result<Ending> {
        let at = self.offset + self.reader.sound_length() as u64;
        self.reader = LogReader::default();
        let rest = Rest::survey(self.file, at)?;
        // A damaged length can swallow the rest of the file, and only the notes in there show that this was synced.
        let was_synced = self.notes_syncs && rest.synced > at;
        let Some(fault) = fault.or(was_synced.then_some(ProtocolError::BadLength)) else {
            return Ok(Ending::Torn { has_hole: false });
        };
        Ok(match rest.first_hole {
            _ if was_synced => Ending::Damaged { at, fault },
            _ if self.parses(at, rest.last_data)? => Ending::Torn { has_hole: false },
            Some(hole) if self.notes_syncs && self.parses(at, hole)? => Ending::Torn { has_hole: true },
            _ => Ending::Damaged { at, fault },
        })
    }

    /// Whether these bytes are the start of one command.
    fn parses(&mut self, start: u64, end: u64) -> io::Result<bool> {
        self.file.seek(SeekFrom::Start(start))?;
        let (mut reader, mut bytes) = (LogReader::default(), self.file.by_ref().take(end - start));
        while let piece @ [_, ..] = bytes.fill_buf()? {
            let count = piece.len();
            reader.feed(piece);
            bytes.consume(count);
            if reader.next_unit() != Ok(None) {
                return Ok(false);
            }
        }
        Ok(true)
    }
}

/// What a file holds from some offset on.
struct Rest {
    /// The end of the last byte that is not zero.
    last_data: u64,
    /// The start of the first run of zeros that reaches the end of a sector.
    first_hole: Option<u64>,
    /// The most that a note in it says was synced.
    synced: u64,
}

impl Rest {
    fn survey(file: &mut BufReader<File>, start: u64) -> io::Result<Self> {
        let mut rest = Self { last_data: start, first_hole: None, synced: 0 };
        let (mut position, mut line, mut line_start) = (file.seek(SeekFrom::Start(start))?, Vec::new(), start);
        for byte in file.bytes() {
            let byte = byte?;
            position += 1;
            if byte != 0 {
                rest.last_data = position;
            } else if position % SECTOR == 0 {
                rest.first_hole.get_or_insert(rest.last_data);
            }
            if byte == b'\n' {
                let synced = line.strip_prefix(SYNCED_NOTE.as_bytes()).and_then(|it| text(it).trim().parse().ok());
                rest.synced = rest.synced.max(synced.filter(|synced| *synced <= line_start).unwrap_or(0));
                line.clear();
                line_start = position;
            } else if line.len() < 64 {
                line.push(byte);
            }
        }
        Ok(rest)
    }
}

/// Whether an AOF file begins with a snapshot.
pub fn starts_with_snapshot(file: &mut BufReader<File>) -> io::Result<bool> {
    file.fill_buf().map(|start| start.starts_with(b"REDIS") || start.starts_with(b"VALKEY"))
}

/// Whether nothing was written after these files began. A file before them may then have a torn end.
pub fn are_empty(paths: &[PathBuf]) -> bool {
    paths.iter().all(|path| path.metadata().is_ok_and(|file| file.len() == 0))
}

pub fn cut(path: &Path, length: u64) -> io::Result<()> {
    let file = File::options().write(true).open(path)?;
    file.set_len(length)?;
    file.sync_all()
}

/// Copies the file from `start` on to a new one beside it, and returns that one's path.
pub fn keep_copy(path: &Path, start: u64, suffix: &str) -> io::Result<PathBuf> {
    let names = (1..).map(|number| PathBuf::from(format!("{}.{suffix}-{number}", path.display())));
    let name = names.into_iter().find(|name| !name.exists()).unwrap_or_default();
    let (mut original, mut copy) = (File::open(path)?, File::create_new(&name)?);
    original.seek(SeekFrom::Start(start))?;
    let copied = io::copy(&mut original, &mut copy).and_then(|_| copy.sync_all());
    copied.inspect_err(|_| _ = std::fs::remove_file(&name))?;
    super::files::sync_name(&name).map(|()| name)
}
