//! The log's state: where it ends, what time it is there, and the request that is being added.

use super::{backlog::Backlog, position::Position, unit::OpenUnit, writer_notes::WriterNotes};
use russet_protocol::{Holdings, LogNote, StandbyProgress};

/// The log's time waits for a clock that is up to this many milliseconds behind it, and goes back to one that is more.
const LONGEST_WAIT: u64 = 1000;

pub struct WriteLog {
    /// Writes are not logged until something could read them.
    is_active: bool,
    tail: Tail,
    unit: OpenUnit,
    commits: u64,
    /// The time of the last mark, in Unix milliseconds.
    time: u64,
    /// A snapshot has claimed every time before this.
    floor: u64,
    /// The second of the log's time in which it last said that reads are noted.
    noted_second: Option<u64>,
    writers: WriterNotes,
    /// What the last note of the shard's slots said.
    holdings: Option<Holdings>,
    /// What a standby's feeder last said.
    standby: Option<StandbyProgress>,
    /// The database that was last selected by a log that came from elsewhere: a primary's, or a file's.
    applied_db: usize,
}

/// The end of the log, and its bytes.
struct Tail {
    position: Position,
    /// Where the last write ends. Notes and signals may follow it.
    writes_end: u64,
    backlog: Backlog,
    /// The latest writes again, without notes, while a client of plain SYNC wants them.
    copy: Option<Vec<u8>>,
}

impl Tail {
    fn append_note(&mut self, note: &LogNote) {
        let mut bytes = Vec::with_capacity(64);
        note.encode(&mut bytes);
        self.append(&bytes);
    }

    #[inline]
    fn append(&mut self, bytes: &[u8]) {
        self.position.offset += bytes.len() as u64;
        self.backlog.append(bytes);
    }

    #[inline]
    fn append_writes(&mut self, bytes: &[u8]) {
        self.append(bytes);
        self.writes_end = self.position.offset;
        if let Some(copy) = &mut self.copy {
            copy.extend_from_slice(bytes);
        }
    }
}

impl WriteLog {
    pub fn new() -> Self {
        Self {
            is_active: false,
            tail: Tail { position: Position::fresh(0), writes_end: 0, backlog: Backlog::starting_at(0), copy: None },
            unit: OpenUnit::default(),
            commits: 0,
            time: 0,
            floor: 0,
            noted_second: None,
            writers: WriterNotes::default(),
            holdings: None,
            standby: None,
            applied_db: 0,
        }
    }

    #[inline]
    pub fn is_active(&self) -> bool {
        self.is_active
    }

    pub fn position(&self) -> &Position {
        &self.tail.position
    }

    pub fn start(&self) -> u64 {
        self.tail.backlog.start()
    }

    #[inline]
    pub fn end(&self) -> u64 {
        self.tail.position.offset
    }

    #[inline]
    pub fn writes_end(&self) -> u64 {
        self.tail.writes_end
    }

    pub fn memory(&self) -> usize {
        self.tail.backlog.memory()
    }

    /// Some of the bytes from `offset` on. There are none at the end, or before the start.
    #[inline]
    pub fn read(&self, offset: u64) -> &[u8] {
        self.tail.backlog.read(offset)
    }

    pub fn can_continue(&self, id: &str, offset: u64) -> bool {
        self.is_active && offset >= self.start() && self.position().descends_from(id, offset)
    }

    #[inline]
    pub fn forget_before(&mut self, offset: u64) {
        self.tail.backlog.forget_before(offset.min(self.end()));
    }

    /// Starts or stops the copy of the writes, and returns what it has gathered.
    pub fn take_copy(&mut self, goes_on: bool) -> Vec<u8> {
        std::mem::replace(&mut self.tail.copy, goes_on.then(Vec::new)).unwrap_or_default()
    }
}

/// Its history.
impl WriteLog {
    pub fn activate(&mut self) {
        self.is_active = true;
    }

    /// The data has come by writes that have no place in this history.
    pub fn deactivate(&mut self) {
        self.is_active = false;
    }

    /// Forgets every byte, and goes on from `position`.
    pub fn restart_at(&mut self, position: Position) {
        self.tail.backlog = Backlog::starting_at(position.offset);
        self.tail.writes_end = position.offset;
        self.tail.position = position;
    }

    /// Goes on from `position`, and keeps the bytes so far if they lead there.
    pub fn resume_at(&mut self, position: Position) {
        let leads_there = position.offset == self.end() && position.descends_from(&self.position().id, self.end());
        if self.is_active && leads_there {
            self.tail.position = position;
        } else {
            self.restart_at(position);
        }
        self.activate();
    }

    /// Goes on from the end under another id.
    pub fn fork(&mut self, id: String) {
        self.tail.position.fork(id);
        self.select_again();
    }

    pub fn forget_ancestors(&mut self) {
        self.tail.position.ancestors.clear();
    }

    /// A reader may start here, so the next write says which database it is in, and whose it is.
    pub fn select_again(&mut self) {
        self.unit.replace_selection(None);
        self.writers.forget();
    }

    pub fn applied_db(&self) -> usize {
        self.applied_db
    }

    pub fn set_applied_db(&mut self, db: usize) {
        self.applied_db = db;
    }

    /// Another node goes on with this log, in the database that it has reached.
    pub fn stop_writing(&mut self) {
        self.applied_db = self.unit.selected().unwrap_or(self.applied_db);
    }
}

/// Adding to it.
impl WriteLog {
    #[inline]
    pub fn unit(&mut self) -> &mut OpenUnit {
        &mut self.unit
    }

    /// Says whose command has added to the open unit.
    #[inline]
    pub fn name_writer(&mut self, user: &str, client: &str) {
        self.writers.name(user.as_bytes(), client.as_bytes());
    }

    pub fn uncommitted_length(&self) -> usize {
        self.unit.length()
    }

    /// The count of units so far.
    #[inline]
    pub fn commits(&self) -> u64 {
        self.commits
    }

    /// Ends the open unit. `now` is in Unix milliseconds.
    #[inline]
    pub fn commit(&mut self, now: u64) {
        if !self.unit.is_empty() {
            self.append_unit(now, false);
        }
    }

    /// [`Self::commit`], with a note by which an undo can tell the removal from a client's DEL.
    pub fn commit_eviction(&mut self, now: u64) {
        if !self.unit.is_empty() {
            self.append_unit(now, true);
        }
    }

    fn append_unit(&mut self, now: u64, is_eviction: bool) {
        self.mark(now);
        let unit = self.unit.whole();
        let second = Some(self.time / 1000);
        if unit.is_entry_point || self.noted_second != second {
            self.noted_second = second;
            self.tail.append_note(&LogNote::NotingReads);
        }
        if let Some(note) = self.writers.end_unit(self.time / 1000) {
            self.tail.append_note(&note);
        }
        // Nothing comes between a note and its write.
        if !unit.is_transaction {
            self.tail.append_writes(unit.select);
        }
        if is_eviction {
            self.tail.append_note(&LogNote::Evicted);
        } else if let Some(reads) = &unit.reads {
            self.tail.append_note(reads);
        }
        if unit.is_transaction {
            for part in [b"*1\r\n$5\r\nMULTI\r\n", unit.select, unit.commands, b"*1\r\n$4\r\nEXEC\r\n"] {
                self.tail.append_writes(part);
            }
        } else {
            self.tail.append_writes(unit.commands);
        }
        self.unit.clear();
        self.commits += 1;
    }

    /// Logs writes that no client's command made.
    pub fn append_own_writes(&mut self, now: u64, db: usize, commands: &[u8]) {
        if !self.is_active {
            return;
        }
        self.mark(now);
        if let Some(note) = self.writers.before_own_writes(self.time / 1000) {
            self.tail.append_note(&note);
        }
        if self.unit.replace_selection(Some(db)) != Some(db) {
            let mut select = Vec::new();
            russet_resp::encode_command(&mut select, &["SELECT", &db.to_string()]);
            self.append_writes(&select);
        }
        self.append_writes(commands);
    }

    #[inline]
    pub fn append_writes(&mut self, bytes: &[u8]) {
        self.tail.append_writes(bytes);
    }

    /// Adds commands that change no data, and so stay out of the copy.
    #[inline]
    pub fn append_signals(&mut self, bytes: &[u8]) {
        self.tail.append(bytes);
    }

    /// Moves the end past bytes that nobody will read, and forgets those before them.
    #[inline]
    pub fn pass_over(&mut self, length: usize) {
        self.tail.position.offset += length as u64;
        self.tail.writes_end = self.end();
        self.tail.backlog = Backlog::starting_at(self.end());
    }
}

/// Its notes of the time and of the shard's slots.
impl WriteLog {
    pub fn time(&self) -> u64 {
        self.time
    }

    /// For data that is replaced: its log's notes say nothing of the new.
    pub fn forget_time(&mut self) {
        self.time = 0;
        self.standby = None;
    }

    /// Adds a time mark, unless the last one already says `now`.
    #[inline]
    pub fn mark(&mut self, now: u64) {
        if now.max(self.floor) > self.time || self.is_far_ahead_of(now) {
            self.beat(now);
        }
    }

    #[inline]
    fn is_far_ahead_of(&self, now: u64) -> bool {
        self.time.max(self.floor) > now.saturating_add(LONGEST_WAIT)
    }

    /// A clock that was wrongly ahead must not date the writes after it is set right.
    fn follow_clock_back(&mut self, now: u64) {
        if self.is_far_ahead_of(now) {
            self.time = now;
            self.floor = 0;
        }
    }

    /// Adds a time mark even if the clock has not moved on.
    pub fn beat(&mut self, now: u64) {
        self.follow_clock_back(now);
        self.time = now.max(self.floor).max(self.time);
        self.tail.append_note(&LogNote::Time(self.time));
    }

    /// A time for a snapshot of this position: no earlier write has a later one, and every later write will.
    pub fn claim_time(&mut self, now: u64) -> u64 {
        self.follow_clock_back(now);
        let time = now.max(self.time).max(self.floor.saturating_sub(1));
        self.floor = time.saturating_add(1);
        time
    }

    pub fn holdings(&self) -> Option<&Holdings> {
        self.holdings.as_ref()
    }

    pub fn forget_holdings(&mut self) {
        self.holdings = None;
    }

    /// Says which slots the shard holds from here on, if that is news.
    pub fn note_holdings(&mut self, now: u64, holdings: &Holdings) {
        if self.holdings() != Some(holdings) {
            self.mark(now);
            self.tail.append_note(&LogNote::Holdings(holdings.clone()));
            self.holdings = Some(holdings.clone());
            // A standby begins to read here.
            self.unit.replace_selection(None);
        }
    }

    /// By this a standby knows that it has the last write.
    pub fn note_read_only(&mut self) {
        self.tail.append_note(&LogNote::ReadOnly);
    }

    pub fn standby(&self) -> Option<&StandbyProgress> {
        self.standby.as_ref()
    }

    /// Takes in a note of a log that is being applied.
    #[inline]
    pub fn read_note(&mut self, note: LogNote) {
        match note {
            LogNote::Time(time) => self.time = time,
            LogNote::Holdings(holdings) => self.holdings = Some(holdings),
            LogNote::Standby(text) => self.standby = StandbyProgress::parse(text),
            _ => {}
        }
    }

    /// Goes on from a snapshot that was loaded. Without a position, it proves no place in any history.
    pub fn start_from_snapshot(&mut self, time: u64, holdings: Option<Holdings>, position: Option<Position>) {
        self.time = time.max(self.time);
        self.claim_time(self.time);
        self.holdings = holdings;
        self.is_active = position.is_some();
        if let Some(position) = position {
            self.restart_at(position);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn bytes_read_back_across_blocks_until_forgotten() {
        let (mut log, bytes): (_, Vec<u8>) =
            (WriteLog::new(), (0..200_000).map(|number| (number % 251) as u8).collect());
        log.restart_at(Position::fresh(7));
        bytes.chunks(999).for_each(|piece| log.append_writes(piece));
        log.forget_before(70_000);
        let mut read = Vec::new();
        while let piece @ [_, ..] = log.read(70_000 + read.len() as u64) {
            read.extend_from_slice(piece);
        }
        assert_eq!(read, bytes[70_000 - 7..]);
        assert!(log.read(7).is_empty());
        log.pass_over(3);
        log.append_writes(b"next");
        assert_eq!((log.start(), log.read(200_009), log.read(200_010)), (200_010, &b""[..], &b"next"[..]));
    }

    #[test]
    fn marks_wait_for_a_clock_that_is_a_little_behind_and_follow_a_snapshot() {
        let mut log = WriteLog::new();
        [50, 50, 40].into_iter().for_each(|now| log.mark(now));
        assert_eq!(log.claim_time(45), 50);
        log.mark(50);
        assert_eq!(log.read(0), b"*2\r\n$4\r\nPING\r\n$2\r\n50\r\n*2\r\n$4\r\nPING\r\n$2\r\n51\r\n");
    }

    #[test]
    fn marks_go_back_with_a_clock_that_was_far_ahead() {
        let mut log = WriteLog::new();
        log.mark(9_000_000);
        log.claim_time(9_000_000);
        log.mark(70);
        assert_eq!((log.time(), log.claim_time(70)), (70, 70));
        log.mark(9_000_000);
        assert_eq!(log.claim_time(80), 80);
    }
}
