//! Reading the commands of an AOF file, and telling the end that a crash leaves from damage.

use crate::{
    base::files::sync_name,
    log::{LogReader, Unit},
};
use russet_commands::args::text;
use russet_format::rdb::Checksum;
use std::{
    fs::File,
    io::{self, BufRead, BufReader, Read, Seek, SeekFrom},
    ops::Range,
    os::unix::fs::FileExt,
    path::{Path, PathBuf},
};

/// Followed by the log's position at this place in the file.
pub const POSITION_NOTE: &str = "#russet-position ";
/// Followed by a length of this file that an fsync had covered when the note was written.
pub const SYNCED_NOTE: &str = "#russet-synced ";
/// Followed by the count and the CRC-64 of the bytes that come next. They tell a value's own zeros from a lost sector.
pub const SUM_NOTE: &str = "#russet-sum ";
/// A disk loses whole sectors, and they read as zeros.
pub const SECTOR: u64 = 512;
/// A file's first notes are synced before any write follows them, and are shorter than this.
const FIRST_NOTES: u64 = 4096;
const LOST_SECTOR: &str = "a sector of it reads as zeros";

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
        fault: String,
    },
}

pub struct LogFile<'a> {
    file: &'a mut BufReader<File>,
    reader: LogReader,
    /// The end of the last whole write.
    pub offset: u64,
    /// Whether Russet wrote the file, and so notes what it has synced.
    notes_syncs: bool,
    /// The place and the checksum that the last note gave, until they are found to match.
    sum: Option<(Range<u64>, u64)>,
}

/// What a file's units go to.
pub trait Consumer {
    fn take(&mut self, unit: Unit) -> anyhow::Result<()>;

    /// Comes before each unit.
    fn look_ahead(&mut self, _: &mut LogReader) {}
}

impl<'a> LogFile<'a> {
    pub fn new(file: &'a mut BufReader<File>) -> io::Result<Self> {
        Ok(Self { offset: file.stream_position()?, file, reader: LogReader::default(), notes_syncs: false, sum: None })
    }

    /// Reads one buffer and passes its units on. Returns the buffer's size and, after the last, the ending.
    pub fn read_piece(&mut self, consumer: &mut impl Consumer) -> anyhow::Result<(usize, Option<Ending>)> {
        let bytes = self.file.fill_buf()?;
        let count = bytes.len();
        self.reader.feed(bytes);
        self.file.consume(count);
        loop {
            consumer.look_ahead(&mut self.reader);
            let before = self.reader.pending().len();
            match self.reader.next_unit() {
                Ok(Some(unit)) => {
                    let is_holed = match unit {
                        Unit::Note(note) => {
                            self.notes_syncs |= note.starts_with(SYNCED_NOTE.as_bytes());
                            self.sum = read_sum(note, self.offset);
                            note.contains(&0)
                        }
                        Unit::Commands(bytes) => {
                            has_blank_sector(bytes, self.offset)
                                && !matches_sum(self.file.get_ref(), &mut self.sum, self.offset)?
                        }
                    };
                    if is_holed {
                        return Ok((count, Some(self.judge(Some(LOST_SECTOR.into()))?)));
                    }
                    consumer.take(unit)?
                }
                Ok(None) if count > 0 => return Ok((count, None)),
                Ok(None) if before == 0 => return Ok((count, Some(Ending::Whole))),
                Ok(None) => return Ok((count, Some(self.judge(None)?))),
                Err(fault) => return Ok((count, Some(self.judge(Some(fault.to_string()))?))),
            }
            self.offset += (before - self.reader.pending().len()) as u64;
        }
    }

    /// Looks at what follows the last whole command. With no fault, the file simply ends inside the next one.
    fn judge(&mut self, fault: Option<String>) -> io::Result<Ending> {
        let at = self.offset + self.reader.sound_length() as u64;
        self.reader = LogReader::default();
        let rest = Rest::survey(self.file, at)?;
        // A damaged length can swallow the rest of the file, and only the notes in there show that this was synced.
        let was_synced = self.notes_syncs && rest.synced > at;
        let Some(fault) = fault.or(was_synced.then(|| "a length runs past the end of the file".into())) else {
            return Ok(Ending::Torn { has_hole: false });
        };
        let may_be_unsynced = self.notes_syncs || rest.last_data - at <= FIRST_NOTES;
        Ok(match rest.first_hole {
            _ if was_synced => Ending::Damaged { at, fault },
            _ if self.parses(at, rest.last_data)? => Ending::Torn { has_hole: false },
            Some(hole) if may_be_unsynced && self.parses(at, hole)? => Ending::Torn { has_hole: true },
            _ => Ending::Damaged { at, fault },
        })
    }

    /// Whether these bytes are the start of one command.
    fn parses(&mut self, start: u64, end: u64) -> io::Result<bool> {
        self.file.seek(SeekFrom::Start(start))?;
        let mut reader = LogReader::default();
        let mut bytes = self.file.by_ref().take(end - start);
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

fn read_sum(note: &[u8], offset: u64) -> Option<(Range<u64>, u64)> {
    let (length, sum) = str::from_utf8(note.strip_prefix(SUM_NOTE.as_bytes())?).ok()?.split_once(' ')?;
    let start = offset + note.len() as u64 + 2;
    Some((start..start.checked_add(length.parse().ok()?)?, u64::from_str_radix(sum, 16).ok()?))
}

#[inline]
fn has_blank_sector(bytes: &[u8], offset: u64) -> bool {
    let aligned = bytes.get((offset.next_multiple_of(SECTOR) - offset) as usize..).unwrap_or_default();
    aligned.chunks_exact(SECTOR as usize).any(|sector| sector.iter().all(|byte| *byte == 0))
}

/// It holds where no note covers `offset`. Only zeros call for this check, so a file that was edited by hand loads.
fn matches_sum(file: &File, sum: &mut Option<(Range<u64>, u64)>, offset: u64) -> io::Result<bool> {
    let Some((mut range, wanted)) = sum.take().filter(|(range, _)| range.contains(&offset)) else { return Ok(true) };
    let mut checksum = Checksum::default();
    let mut piece = [0; 1 << 14];
    loop {
        let room = (range.end - range.start).min(piece.len() as u64) as usize;
        match file.read_at(&mut piece[..room], range.start)? {
            0 => return Ok(checksum.value() == wanted),
            count => {
                checksum.update(&piece[..count]);
                range.start += count as u64;
            }
        }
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
        let mut position = file.seek(SeekFrom::Start(start))?;
        let mut line = Vec::new();
        let mut line_start = start;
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
    let mut original = File::open(path)?;
    let mut copy = File::create_new(&name)?;
    original.seek(SeekFrom::Start(start))?;
    let copied = io::copy(&mut original, &mut copy).and_then(|_| copy.sync_all());
    copied.inspect_err(|_| _ = std::fs::remove_file(&name))?;
    sync_name(&name).map(|()| name)
}
