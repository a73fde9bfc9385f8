//! What to replay for one shard.

use std::{fmt, ops::Range};

use russet_resp::SlotSet;

use crate::{
    Snapshot, Time,
    format::{Position, Segment},
};

/// A user's file does not say how many its server had.
const MANY_DATABASES: u32 = 1024;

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
    /// A user's own files, in place of the snapshot and the log.
    pub(crate) files: Vec<String>,
}

impl Source {
    /// At most this many bytes are replayed. It is 0 for a user's own files.
    pub fn bytes(&self) -> u64 {
        self.snapshot.rdb_bytes + self.log.iter().map(|(_, range)| range.end - range.start).sum::<u64>()
    }

    pub(crate) fn has_log(&self) -> bool {
        !self.log.is_empty() || self.files.iter().any(|file| !file.ends_with(".rdb"))
    }

    pub(crate) fn of_snapshot(snapshot: &Snapshot) -> Self {
        Self { snapshot: snapshot.clone(), time: snapshot.time, tip: snapshot.position, ..Self::default() }
    }

    pub(crate) fn of_files(name: &str, files: Vec<String>) -> Self {
        let shard = name.trim_start_matches("shard-").trim_end_matches(".rdb").into();
        let snapshot = Snapshot { shard, databases: Some(MANY_DATABASES), ..Snapshot::default() };
        Self { snapshot, time: Time::now(), files, ..Self::default() }
    }
}

impl fmt::Display for Source {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if !self.files.is_empty() {
            return f.write_str(&self.files.join(", "));
        }
        let (Snapshot { shard, time, .. }, segments) = (&self.snapshot, self.log.len());
        write!(f, "shard {shard}: the snapshot of {time}, then {segments} log segments up to {}", self.time)?;
        if self.skips.is_empty() { Ok(()) } else { write!(f, ", less {} writes", self.skips.len()) }
    }
}
