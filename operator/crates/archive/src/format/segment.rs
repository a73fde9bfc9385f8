//! A piece of the write log. Its name says all that planning needs, so a plan takes a listing and no downloads.

use super::ReplicationId;
use crate::Time;

const SUFFIX: &str = ".log.zst";
/// A merged segment ends less than this many milliseconds after any of its parts.
pub const LONGEST_SPAN: u64 = 24 * 3_600_000;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Segment {
    pub id: ReplicationId,
    /// Offsets. Both lie between commands and outside transactions.
    pub start: u64,
    pub end: u64,
    /// The times of its first and last records.
    pub first: Time,
    pub last: Time,
    /// The branch whose log this one shares up to `start`.
    pub parent: Option<ReplicationId>,
    /// It begins with writes that were made at unknown times before `first`.
    pub late: bool,
    /// It begins with a write that its archiver could not replay, and may hold more.
    pub unsupported: bool,
    /// The count of objects that it stands for. The catalog joins neighbours into a *stretch*, which has no name.
    pub pieces: u64,
}

impl Segment {
    /// One with no bytes yet.
    pub fn starting(id: ReplicationId, start: u64, time: Time) -> Self {
        Self {
            id,
            start,
            end: start,
            first: time,
            last: time,
            parent: None,
            late: false,
            unsupported: false,
            pieces: 1,
        }
    }

    /// Whether it may end in writes that have no time of their own, as a clock was wrong.
    pub fn is_undated(&self) -> bool {
        self.late && self.first == self.last
    }

    pub fn file_name(&self) -> String {
        let Self { id, start, end, first, last, .. } = self;
        let parent = self.parent.map(|parent| format!("-p{parent}")).unwrap_or_default();
        let late = if self.late { "-late" } else { "" };
        let unsupported = if self.unsupported { "-unsupported" } else { "" };
        format!("{:013}-{:013}-{id}-{start}-{end}{parent}{late}{unsupported}{SUFFIX}", last.0, first.0)
    }

    pub fn parse(file_name: &str) -> Option<Self> {
        let mut parts = file_name.strip_suffix(SUFFIX)?.split('-').peekable();
        let (last, first) = (Time(parts.next()?.parse().ok()?), Time(parts.next()?.parse().ok()?));
        let (id, start, end) = (parts.next()?.parse().ok()?, parts.next()?.parse().ok()?, parts.next()?.parse().ok()?);
        let parent = parts.next_if(|part| part.starts_with('p')).map(|part| part[1..].parse()).transpose().ok()?;
        let late = parts.next_if_eq(&"late").is_some();
        let unsupported = parts.next_if_eq(&"unsupported").is_some();
        let sound = parts.next().is_none() && start <= end && first <= last;
        sound.then_some(Self { id, start, end, first, last, parent, late, unsupported, pieces: 1 })
    }
}

/// A segment's content is records: this, then `length` bytes of the log, all written at `time`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct RecordHeader {
    pub time: Time,
    pub length: u64,
}

impl RecordHeader {
    pub fn to_bytes(self) -> [u8; 16] {
        (u128::from(self.length) << 64 | u128::from(self.time.0)).to_le_bytes()
    }

    pub fn from_bytes(bytes: [u8; 16]) -> Self {
        let both = u128::from_le_bytes(bytes);
        Self { time: Time(both as u64), length: (both >> 64) as u64 }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_gives_back_its_segment() {
        let (a, b) = ("a".repeat(40), "b".repeat(40));
        for options in [String::new(), "-late".into(), format!("-p{b}"), format!("-p{b}-late-unsupported")] {
            let name = format!("0000000000009-0000000000007-{a}-10-20{options}.log.zst");
            assert_eq!(Segment::parse(&name).unwrap().file_name(), name);
        }
        for bad in [format!("9-7-{a}-20-10.log.zst"), format!("9-7-{a}-10-20-new.log.zst"), "notes.txt".into()] {
            assert_eq!(Segment::parse(&bad), None, "{bad}");
        }
    }
}
