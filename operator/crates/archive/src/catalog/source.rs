//! What to replay for one shard.

use std::{fmt, ops::Range};

use russet_resp::SlotSet;

use crate::{
    Snapshot, Time, count,
    format::{Position, Segment},
    plain_file::plain_name,
};

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Source {
    pub snapshot: Snapshot,
    /// The state that it gives is that of this time.
    pub time: Time,
    /// The slots to keep. `None` keeps every key.
    pub slots: Option<SlotSet>,
    pub(crate) log: Vec<(Segment, Range<u64>)>,
    /// The log leads here, though the cut may come earlier.
    pub(crate) tip: Position,
    /// The offsets of the writes to leave out, in order.
    pub(crate) skips: Vec<u64>,
    /// Its shard's slots changed, or were moving key by key, within a few seconds of `time`.
    pub(crate) saw_migration: bool,
    /// Its server has evicted keys.
    pub(crate) may_evict: bool,
    /// A user's own files, in place of the snapshot and the log.
    pub(crate) files: Vec<String>,
}

impl Source {
    /// At most this many bytes are replayed. It is 0 for a user's own files.
    pub fn bytes(&self) -> u64 {
        self.snapshot.rdb_bytes + self.log.iter().map(|(_, range)| range.end - range.start).sum::<u64>()
    }

    /// Why its replay would fail, as far as the archiver knew.
    pub fn obstacle(&self) -> Option<String> {
        let (segment, _) = self.log.iter().find(|(segment, _)| segment.unsupported)?;
        let (shard, time) = (&self.snapshot.shard, segment.first);
        Some(format!("at {time}, the log of shard {shard} has a command or an option that Russet cannot replay"))
    }

    pub(crate) fn has_log(&self) -> bool {
        !self.log.is_empty() || self.files.iter().any(|file| !plain_name(file).ends_with(".rdb"))
    }

    pub(crate) fn of_snapshot(snapshot: &Snapshot) -> Self {
        Self { snapshot: snapshot.clone(), time: snapshot.time, tip: snapshot.position, ..Self::default() }
    }

    pub(crate) fn of_files(name: &str, files: Vec<String>) -> Self {
        let shard = plain_name(name).trim_start_matches("shard-").trim_end_matches(".rdb").into();
        let snapshot = Snapshot { shard, ..Snapshot::default() };
        Self { snapshot, time: Time::now(), files, ..Self::default() }
    }
}

impl fmt::Display for Source {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if !self.files.is_empty() {
            return f.write_str(&self.files.join(", "));
        }
        let Snapshot { shard, time, .. } = &self.snapshot;
        let segments = count(self.log.iter().map(|(segment, _)| segment.pieces).sum::<u64>(), "log segment");
        write!(f, "shard {shard}: the snapshot of {time}, then {segments} up to {}", self.time)?;
        if self.skips.is_empty() { Ok(()) } else { write!(f, ", less {}", count(self.skips.len(), "write")) }
    }
}
