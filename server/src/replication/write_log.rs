//! The write log's recent bytes, in blocks that the AOF and every follower read in place.

use super::Position;
use russet_quorum::cluster::Holdings;
use russet_resp::encode_command;
use std::collections::VecDeque;

const BLOCK: usize = 64 * 1024;
/// The log's time waits for a clock that is up to this many milliseconds behind it, and goes back to one that is more.
const LONGEST_WAIT: u64 = 1000;

pub struct WriteLog {
    /// Whether writes are logged. They are not until something could read them.
    pub active: bool,
    /// The end of the log.
    pub position: Position,
    /// All but the last are full.
    blocks: VecDeque<Vec<u8>>,
    start: u64,
    /// The time of the last mark, in Unix milliseconds.
    pub time: u64,
    /// A snapshot has claimed every time before this.
    floor: u64,
    /// What the last note of the shard's slots said.
    pub holdings: Option<Holdings>,
}

impl WriteLog {
    pub fn new() -> Self {
        Self {
            active: false,
            position: Position::fresh(0),
            blocks: VecDeque::new(),
            start: 0,
            time: 0,
            floor: 0,
            holdings: None,
        }
    }

    /// Forgets every byte, and goes on from `position`.
    pub fn restart_at(&mut self, position: Position) {
        (self.start, self.position, self.blocks) = (position.offset, position, VecDeque::new());
    }

    pub fn start(&self) -> u64 {
        self.start
    }

    #[inline]
    pub fn end(&self) -> u64 {
        self.position.offset
    }

    pub fn memory(&self) -> usize {
        self.blocks.len() * BLOCK
    }

    #[inline]
    pub fn append(&mut self, mut bytes: &[u8]) {
        self.position.offset += bytes.len() as u64;
        while !bytes.is_empty() {
            match self.blocks.back_mut().filter(|last| last.len() < BLOCK) {
                Some(last) => {
                    last.extend_from_slice(bytes.split_off(..bytes.len().min(BLOCK - last.len())).unwrap_or_default())
                }
                None => self.blocks.push_back(Vec::with_capacity(BLOCK)),
            }
        }
    }

    /// Moves the end past bytes that nobody will read, and forgets those before them.
    #[inline]
    pub fn pass_over(&mut self, length: usize) {
        self.blocks.clear();
        self.position.offset += length as u64;
        self.start = self.position.offset;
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
        let mut mark = Vec::with_capacity(40);
        encode_command(&mut mark, &["PING", itoa::Buffer::new().format(self.time)]);
        self.append(&mark);
    }

    /// A time for a snapshot of this position: no earlier write has a later one, and every later write will.
    pub fn claim_time(&mut self, now: u64) -> u64 {
        self.follow_clock_back(now);
        let time = now.max(self.time).max(self.floor.saturating_sub(1));
        self.floor = time.saturating_add(1);
        time
    }

    /// Some of the bytes from `offset` on. There are none at the end, or before the start.
    #[inline]
    pub fn read(&self, offset: u64) -> &[u8] {
        let Some(distance) = offset.checked_sub(self.start).map(|distance| distance as usize) else { return &[] };
        self.blocks.get(distance / BLOCK).and_then(|block| block.get(distance % BLOCK..)).unwrap_or_default()
    }

    pub fn can_continue(&self, id: &str, offset: u64) -> bool {
        self.active && offset >= self.start && self.position.descends_from(id, offset)
    }

    #[inline]
    pub fn forget_before(&mut self, offset: u64) {
        while self.start + BLOCK as u64 <= offset.min(self.end()) {
            self.blocks.pop_front();
            self.start += BLOCK as u64;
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
        bytes.chunks(999).for_each(|piece| log.append(piece));
        log.forget_before(70_000);
        let mut read = Vec::new();
        while let piece @ [_, ..] = log.read(70_000 + read.len() as u64) {
            read.extend_from_slice(piece);
        }
        assert_eq!(read, bytes[70_000 - 7..]);
        assert!(log.read(7).is_empty());
        log.pass_over(3);
        log.append(b"next");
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
        assert_eq!((log.time, log.claim_time(70)), (70, 70));
        log.mark(9_000_000);
        assert_eq!(log.claim_time(80), 80);
    }
}
