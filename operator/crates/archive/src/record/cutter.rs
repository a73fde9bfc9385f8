//! Turns the log's bytes into timed records, and those into segments.

use std::{io, mem};

use tempfile::SpooledTempFile;

use super::stamps::{Probe, Stamps};
use crate::{
    Time,
    catalog::Resumption,
    format::{Holdings, Position, RecordHeader, ReplicationId, Segment, cipher::Keys, envelope},
    source::{Scanner, Unit},
};

/// An unfinished unit of this length is no time mark, so its time is known and it need not be held.
const LONG_UNIT: usize = 64 << 10;
/// Compressed.
const SEGMENT_SIZE: u64 = 4 << 20;
/// A larger segment waits on disk.
const KEPT_IN_MEMORY: usize = 64 << 10;

pub struct Sealed {
    pub segment: Segment,
    pub file: SpooledTempFile,
    pub length: u64,
    pub notes: Vec<Note>,
}

/// A change of slots, as the log has it.
pub struct Note {
    pub time: Time,
    pub offset: u64,
    pub holdings: Holdings,
}

pub struct Cutter {
    /// What has arrived and is in no record yet. Append to it, then call [`Self::cut`].
    pub held: Vec<u8>,
    /// Segments that are ready to upload, oldest first.
    pub sealed: Vec<Sealed>,
    folder: String,
    keys: Keys,
    notes: Vec<Note>,
    scanner: Scanner,
    scanned: usize,
    /// After the last whole unit.
    position: Position,
    /// The bytes of an unfinished unit that are already in records.
    begun: u64,
    parent: Option<ReplicationId>,
    time: Time,
    stamps: Option<Stamps>,
    open: Option<(Segment, envelope::Writer<SpooledTempFile>)>,
    segment_start: u64,
    last_write: Time,
    /// The `last` of the previous segment.
    sealed_until: Time,
}

impl Cutter {
    /// Goes on from `from` on the branch `id`. `folder` is where the segments will be stored.
    pub fn new(folder: String, keys: Keys, id: ReplicationId, from: Resumption, stamped: bool) -> Self {
        Self {
            held: Vec::new(),
            sealed: Vec::new(),
            folder,
            keys,
            notes: Vec::new(),
            scanner: Scanner::default(),
            scanned: 0,
            position: Position { id, offset: from.position.offset },
            begun: 0,
            parent: (id != from.position.id).then_some(from.position.id),
            time: from.time,
            stamps: stamped.then(|| Stamps::new(from.time)),
            open: None,
            segment_start: from.position.offset,
            last_write: from.time,
            sealed_until: from.time,
        }
    }

    pub fn position(&self) -> Position {
        self.position
    }

    pub fn add_probe(&mut self, probe: Probe) {
        if let Some(stamps) = &mut self.stamps {
            stamps.add(probe);
        }
    }

    /// The compressed bytes of the segment being filled.
    pub fn open_length(&self) -> u64 {
        self.open.as_ref().map_or(0, |(_, writer)| writer.length())
    }

    /// Whether the sealed segments reach a time after the last write, which makes that write's time restorable.
    pub fn is_idle(&self) -> bool {
        self.last_write < self.sealed_until
    }

    pub fn is_between_units(&self) -> bool {
        self.begun == 0
    }

    pub fn cut(&mut self, now: Time) -> io::Result<()> {
        let mut held = mem::take(&mut self.held);
        let mut input = &held[self.scanned..];
        // The whole units in `held[recorded..end]` share one time, and are in no record yet.
        let (mut recorded, mut end) = (0, 0);
        while let Some(unit) = self.scanner.scan(&mut input).map_err(io::Error::other)? {
            if self.begun == 0 {
                recorded += self.begin(unit, now, &held[recorded..end])?;
            }
            if unit == Unit::Slots && self.stamps.is_none() {
                let holdings = mem::take(&mut self.scanner.holdings);
                self.notes.push(Note { time: self.time, offset: self.position.offset, holdings });
            }
            let start = mem::replace(&mut end, held.len() - input.len());
            self.position.offset += mem::take(&mut self.begun) + (end - start) as u64;
        }
        let scanned = held.len() - input.len();
        self.record(&held[recorded..end])?;
        if self.begun == 0 && self.open_length() >= SEGMENT_SIZE {
            self.seal()?;
        }
        if self.begun > 0 || scanned - end >= LONG_UNIT {
            if self.begun == 0 {
                self.begin(Unit::Write, now, &[])?;
            }
            self.record(&held[end..scanned])?;
            self.begun += (scanned - mem::replace(&mut end, scanned)) as u64;
        }
        held.drain(..end);
        (self.held, self.scanned) = (held, scanned - end);
        self.advance_while_idle()
    }

    /// Takes the time of the next unit. Returns how much of `earlier` it had to record first.
    fn begin(&mut self, unit: Unit, now: Time, earlier: &[u8]) -> io::Result<usize> {
        let (time, late) = match (unit, &mut self.stamps) {
            (Unit::Mark(time), None) => (time, false),
            (Unit::Write, Some(stamps)) => stamps.stamp(self.position.offset, now),
            _ => (self.time, false),
        };
        let time = time.max(self.time);
        if matches!(unit, Unit::Write | Unit::Slots) {
            self.last_write = time;
        }
        let needs_segment = late && !self.open.as_ref().is_some_and(|(open, _)| open.late && open.first == time);
        if time == self.time && !needs_segment {
            return Ok(0);
        }
        self.record(earlier)?;
        self.time = time;
        if needs_segment {
            self.seal()?;
            self.open_segment()?.0.late = true;
        }
        Ok(earlier.len())
    }

    /// An empty record does for a stock server what an idle time mark does for Russet.
    fn advance_while_idle(&mut self) -> io::Result<()> {
        let known = self.stamps.as_mut().map(|stamps| stamps.reach(self.position.offset));
        match known.filter(|known| *known > self.time && self.begun == 0) {
            Some(known) => {
                self.time = known;
                self.write_record(&[])
            }
            None => Ok(()),
        }
    }

    fn record(&mut self, bytes: &[u8]) -> io::Result<()> {
        if bytes.is_empty() { Ok(()) } else { self.write_record(bytes) }
    }

    fn write_record(&mut self, bytes: &[u8]) -> io::Result<()> {
        let time = self.time;
        let (segment, writer) = self.open_segment()?;
        segment.last = time;
        writer.write(&RecordHeader { time, length: bytes.len() as u64 }.to_bytes())?;
        writer.write(bytes)
    }

    fn open_segment(&mut self) -> io::Result<&mut (Segment, envelope::Writer<SpooledTempFile>)> {
        let open = match self.open.take() {
            Some(open) => open,
            None => {
                let (id, start, time, parent) = (self.position.id, self.segment_start, self.time, self.parent.take());
                let segment = Segment { id, start, end: start, first: time, last: time, parent, late: false };
                (segment, envelope::Writer::new(tempfile::spooled_tempfile(KEPT_IN_MEMORY), &self.keys)?)
            }
        };
        Ok(self.open.insert(open))
    }

    pub fn discard(&mut self) {
        (self.open, self.notes) = (None, Vec::new());
    }

    /// Ends the segment after the last whole unit. If that is not [`Self::is_between_units`], nothing may follow.
    pub fn seal(&mut self) -> io::Result<()> {
        let Some((segment, writer)) = self.open.take() else { return Ok(()) };
        let segment = Segment { end: self.position.offset, ..segment };
        let (file, length) = writer.finish(&(self.folder.clone() + &segment.file_name()))?;
        (self.segment_start, self.sealed_until) = (segment.end, segment.last);
        self.sealed.push(Sealed { segment, file, length, notes: mem::take(&mut self.notes) });
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use std::io::Seek;

    use russet_resp::encode_command;

    use super::*;

    fn cutter(stamped: bool) -> Cutter {
        let id = "a".repeat(40).parse().unwrap();
        Cutter::new(
            String::new(),
            Keys::default(),
            id,
            Resumption { position: Position { id, offset: 0 }, time: Time(10) },
            stamped,
        )
    }

    fn log(commands: &str) -> Vec<u8> {
        let mut bytes = Vec::new();
        commands.split(',').for_each(|command| encode_command(&mut bytes, &command.split(' ').collect::<Vec<_>>()));
        bytes
    }

    fn feed(cutter: &mut Cutter, bytes: &[u8], now: u64) {
        cutter.held.extend(bytes);
        cutter.cut(Time(now)).unwrap();
    }

    fn probe(cutter: &mut Cutter, time: u64, offset: usize) {
        cutter.add_probe(Probe { asked: Time(time), answered: Time(time), offset: offset as u64 });
    }

    type BytesByTime = Vec<(u64, Vec<u8>)>;

    fn finish(mut cutter: Cutter) -> Vec<(Segment, BytesByTime)> {
        cutter.seal().unwrap();
        let read = |Sealed { segment, mut file, .. }| {
            file.rewind().unwrap();
            let content = zstd::decode_all(file).unwrap();
            let (mut rest, mut times) = (&content[..], BytesByTime::new());
            while let Some((header, after)) = rest.split_first_chunk() {
                let RecordHeader { time, length } = RecordHeader::from_bytes(*header);
                if times.last().is_none_or(|(last, _)| *last != time.0) {
                    times.push((time.0, Vec::new()));
                }
                times.last_mut().unwrap().1.extend(&after[..length as usize]);
                rest = &after[length as usize..];
            }
            (segment, times)
        };
        cutter.sealed.into_iter().map(read).collect()
    }

    #[test]
    fn each_write_has_the_time_of_its_mark_however_the_log_arrives() {
        let long = format!("PING 30,SET big {},DEL a", "x".repeat(3 * LONG_UNIT));
        let parts = [(10, "SET a 0"), (20, "PING 20,MULTI,SET a 1,EXEC"), (30, &long), (40, "PING 40")];
        let expected: Vec<_> = parts.iter().map(|(time, commands)| (*time, log(commands))).collect();
        let whole: Vec<u8> = expected.iter().flat_map(|(_, bytes)| bytes.clone()).collect();
        for step in [1, 7, 1000, LONG_UNIT, whole.len()] {
            let mut cutter = cutter(false);
            for piece in whole.chunks(step) {
                feed(&mut cutter, piece, 999);
                assert!(cutter.held.len() <= LONG_UNIT + step);
            }
            let [(segment, times)] = &finish(cutter)[..] else { panic!("not one segment") };
            assert_eq!((segment.start, segment.end as usize), (0, whole.len()));
            assert_eq!((segment.first.0, segment.last.0), (10, 40));
            assert!(*times == expected, "{step}");
        }
    }

    #[test]
    fn a_note_of_slots_has_its_time_and_offset_however_long_it_is() {
        let scattered: Vec<_> = (0..16384).map(|slot| format!("{slot}@{}", slot % 2)).collect();
        for text in [String::new(), "0-99@3".into(), scattered.join(",")] {
            let (mut cutter, mut bytes) = (cutter(false), log("PING 20,SET a 1"));
            let offset = bytes.len() as u64;
            encode_command(&mut bytes, &["PING", &format!("slots {text}")]);
            bytes.chunks(1000).for_each(|piece| feed(&mut cutter, piece, 0));
            cutter.seal().unwrap();
            let [note] = &cutter.sealed[0].notes[..] else { panic!("not one note") };
            assert!((note.time, note.offset, note.holdings.to_string()) == (Time(20), offset, text));
        }
    }

    #[test]
    fn a_segment_ends_before_a_transaction_that_never_finished() {
        for size in [1, 2 * LONG_UNIT] {
            let (mut cutter, whole) = (cutter(false), log("PING 20,SET a 1"));
            feed(&mut cutter, &[whole.clone(), log(&format!("MULTI,SET b {}", "x".repeat(size)))].concat(), 0);
            assert_eq!(finish(cutter)[0].0.end as usize, whole.len());
        }
    }

    #[test]
    fn a_stock_write_is_dated_by_its_arrival_or_by_an_earlier_probe() {
        let (mut cutter, write) = (cutter(true), log("SET a 1"));
        feed(&mut cutter, &write, 50);
        probe(&mut cutter, 300, 2 * write.len());
        probe(&mut cutter, 600, 3 * write.len());
        probe(&mut cutter, 900, 3 * write.len());
        feed(&mut cutter, &write.repeat(2), 5000);
        let [(segment, times)] = &finish(cutter)[..] else { panic!("not one segment") };
        assert!(!segment.late);
        assert_eq!(*times, [(50, write.clone()), (300, write.clone()), (600, write), (900, vec![])]);
    }

    #[test]
    fn stock_writes_made_while_nobody_watched_are_late_but_heartbeats_are_not() {
        for (commands, expected) in [
            ("PING,PING", vec![(10, 5000, false)]),
            ("PING,SET a 1,SET a 2", vec![(10, 10, false), (5000, 5000, true)]),
        ] {
            let mut cutter = cutter(true);
            probe(&mut cutter, 5000, log(commands).len());
            feed(&mut cutter, &log(commands), 5001);
            let found: Vec<_> = finish(cutter).iter().map(|(one, _)| (one.first.0, one.last.0, one.late)).collect();
            assert_eq!(found, expected);
        }
    }
}
