//! Turns the log's bytes into timed records, and those into segments.

use std::{io, mem, time::Duration};

use tempfile::SpooledTempFile;

use super::{
    recorder::Unsupported,
    stamps::{Probe, Stamps},
};
use crate::{
    Time,
    backup::timeline::Now,
    catalog::Resumption,
    format::{Holdings, Position, RecordHeader, ReplicationId, Segment, cipher::Keys, envelope},
    source::{CheckCommand, Scanner, Unit},
};

/// An unfinished unit of this length is no time mark, so its time is known and it need not be held.
const LONG_UNIT: usize = 64 << 10;
/// Compressed.
const SEGMENT_SIZE: u64 = 4 << 20;
/// A larger segment waits on disk.
const KEPT_IN_MEMORY: usize = 64 << 10;
/// A time that is further than this ahead of the timeline, or behind the log, is from a wrong clock.
const CLOCK_TOLERANCE: Duration = Duration::from_secs(1);

pub struct Sealed {
    pub segment: Segment,
    pub file: SpooledTempFile,
    pub length: u64,
    pub notes: Vec<Note>,
    /// It ends while the clock is wrong.
    pub is_undated: bool,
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
    /// The last write that could not be replayed, until it is taken.
    pub unsupported: Option<Unsupported>,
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
    /// The clock is wrong, so `time` stands still, and the times from it to the next sound one will be a hole.
    is_undated: bool,
    stamps: Option<Stamps>,
    open: Option<(Segment, envelope::Writer<SpooledTempFile>)>,
    segment_start: u64,
    last_write: Time,
    /// The `last` of the previous segment.
    sealed_until: Time,
}

impl Cutter {
    /// Goes on from `from` on the branch `id`. `folder` is where the segments will be stored. A log with no
    /// time marks is another program's, and so comes with a check of its commands.
    pub fn new(folder: String, keys: Keys, id: ReplicationId, from: Resumption, check: Option<CheckCommand>) -> Self {
        Self {
            held: Vec::new(),
            sealed: Vec::new(),
            folder,
            keys,
            notes: Vec::new(),
            unsupported: None,
            scanner: Scanner::new(check),
            scanned: 0,
            position: Position { id, offset: from.position.offset },
            begun: 0,
            parent: (id != from.position.id).then_some(from.position.id),
            time: from.time,
            is_undated: from.is_undated,
            stamps: check.map(|_| Stamps::new(from.time)),
            open: None,
            segment_start: from.position.offset,
            last_write: from.time,
            sealed_until: from.time,
        }
    }

    pub fn position(&self) -> Position {
        self.position
    }

    /// How far the log that has arrived reaches.
    pub fn time(&self) -> Time {
        self.time
    }

    /// Before its first write, the time at which it began.
    pub fn last_write(&self) -> Time {
        self.last_write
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

    pub fn is_undated(&self) -> bool {
        self.is_undated
    }

    pub fn cut(&mut self, now: Now) -> io::Result<()> {
        let mut held = mem::take(&mut self.held);
        let mut input = &held[self.scanned..];
        // The whole units in `held[recorded..end]` share one time, and are in no record yet.
        let (mut recorded, mut end) = (0, 0);
        while let Some(unit) = self.scanner.scan(&mut input).map_err(io::Error::other)? {
            if self.begun == 0 {
                recorded += self.begin(unit, now, &held[recorded..end])?;
            }
            if let Some(reason) = self.scanner.unsupported.take() {
                self.record(&held[recorded..end])?;
                recorded = end;
                self.flag_unsupported(reason)?;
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
        self.advance_while_idle(now)
    }

    /// Takes the time of the next unit. Returns how much of `earlier` it had to record first.
    fn begin(&mut self, unit: Unit, now: Now, earlier: &[u8]) -> io::Result<usize> {
        let dating = match (unit, &mut self.stamps) {
            (Unit::Mark(time), None) => Some((time, false, time <= now.time.plus(CLOCK_TOLERANCE))),
            (Unit::Write, Some(stamps)) => {
                let (time, late) = stamps.stamp(self.position.offset, now.time);
                Some((time, late, now.is_sure))
            }
            _ => None,
        };
        let mut recorded = 0;
        if let Some((time, late, is_plausible)) = dating {
            recorded = self.move_to(time, late, is_plausible, earlier)?;
        }
        if matches!(unit, Unit::Write | Unit::Slots) {
            self.last_write = self.time;
        }
        Ok(recorded)
    }

    /// Returns how much of `earlier`, which has the time until now, it had to record first.
    fn move_to(&mut self, time: Time, late: bool, is_plausible: bool, earlier: &[u8]) -> io::Result<usize> {
        let is_behind = if self.is_undated { time <= self.time } else { time.plus(CLOCK_TOLERANCE) < self.time };
        let is_undated = !is_plausible || is_behind;
        let time = if is_undated { self.time } else { time.max(self.time) };
        let is_open_at = self.open.as_ref().is_some_and(|(open, _)| open.late && open.first == time);
        let needs_segment = is_undated != self.is_undated || (late && !is_undated && !is_open_at);
        if time == self.time && !needs_segment {
            return Ok(0);
        }
        self.record(earlier)?;
        if needs_segment {
            self.seal()?;
        }
        self.time = time;
        self.is_undated = is_undated;
        if needs_segment {
            self.open_segment()?.0.late = true;
        }
        Ok(earlier.len())
    }

    /// The unit that has just been scanned begins a segment of its own, so that the times before it stay restorable.
    fn flag_unsupported(&mut self, reason: String) -> io::Result<()> {
        let has_sound_bytes = |(open, _): &(Segment, _)| !open.unsupported && open.start < self.position.offset;
        if self.begun == 0 && self.open.as_ref().is_some_and(has_sound_bytes) {
            self.seal()?;
        }
        self.open_segment()?.0.unsupported = true;
        self.unsupported = Some(Unsupported { time: self.time, reason });
        Ok(())
    }

    /// An empty record does for a stock server what an idle time mark does for Russet.
    fn advance_while_idle(&mut self, now: Now) -> io::Result<()> {
        let Some(known) = self.stamps.as_mut().map(|stamps| stamps.reach(self.position.offset)) else { return Ok(()) };
        if known <= self.time || self.begun > 0 || !now.is_sure {
            return Ok(());
        }
        self.move_to(known, false, true, &[])?;
        self.write_record(&[])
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
                let empty = Segment::starting(self.position.id, self.segment_start, self.time);
                let segment = Segment { parent: self.parent.take(), late: self.is_undated, ..empty };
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
        self.sealed.push(Sealed {
            segment,
            file,
            length,
            notes: mem::take(&mut self.notes),
            is_undated: self.is_undated,
        });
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
            Resumption { position: Position { id, offset: 0 }, time: Time(10), is_undated: false },
            stamped.then_some(|command| if command[0] == b"NEW" { Err("it is new".into()) } else { Ok(()) }),
        )
    }

    fn log(commands: &str) -> Vec<u8> {
        let mut bytes = Vec::new();
        commands.split(',').for_each(|command| encode_command(&mut bytes, &command.split(' ').collect::<Vec<_>>()));
        bytes
    }

    fn feed(cutter: &mut Cutter, bytes: &[u8], now: u64) {
        cutter.held.extend(bytes);
        cutter.cut(Now { time: Time(now), is_sure: true }).unwrap();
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
    fn writes_under_a_wrong_clock_are_kept_and_their_times_are_a_hole() {
        for wrong in ["PING 99999999", "PING 5"] {
            let mut cutter = cutter(false);
            feed(&mut cutter, &log(&format!("PING 5000,SET a 1,{wrong},SET a 2,PING 7000,SET a 3,PING 7001")), 7001);
            let found: Vec<_> = finish(cutter).iter().map(|(one, _)| (one.first.0, one.last.0, one.late)).collect();
            assert_eq!(found, [(5000, 5000, false), (5000, 5000, true), (7000, 7001, true)], "{wrong}");
        }
    }

    #[test]
    fn a_write_that_cannot_be_replayed_begins_a_flagged_segment() {
        let mut cutter = cutter(true);
        feed(&mut cutter, &log("SET a 1,MULTI,NEW a,EXEC,SET a 2"), 50);
        assert_eq!(cutter.unsupported.as_ref().unwrap().reason, "it is new");
        let found: Vec<_> = finish(cutter).iter().map(|(one, _)| (one.start as usize, one.unsupported)).collect();
        assert_eq!(found, [(0, false), (log("SET a 1").len(), true)]);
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
