//! A shard's data from just before a mistake. An undo in place replays twice, the second time while writers wait,
//! so both start from here and not from a snapshot that may be weeks old.

use std::{ops::Range, sync::Arc, time::Duration};

use russet_resp::SlotSet;

use super::Restorer;
use crate::{
    Result, Source, Time,
    format::{Position, Segment},
    scratch::{Scratch, ScratchWriter},
};

/// The log says once a second that it notes what writes read, and the undo must see that.
const LEAD: Duration = Duration::from_secs(2);

pub struct Checkpoint {
    pub rdb: Scratch,
    /// The database that the log had selected.
    pub db: u32,
    slots: Option<SlotSet>,
    time: Time,
    /// Of the first byte that it lacks.
    next: Position,
}

impl Checkpoint {
    /// The part of a source's log that follows this. `None` if the source does not lead through it.
    pub fn rest_of(&self, source: &Source) -> Option<Vec<(Segment, Range<u64>)>> {
        let has_next =
            |(segment, range): &(Segment, Range<u64>)| segment.id == self.next.id && range.contains(&self.next.offset);
        if source.slots != self.slots || source.skips.first().is_some_and(|skip| *skip < self.next.offset) {
            return None;
        }
        let mut rest = source.log[source.log.iter().position(has_next)?..].to_vec();
        let (stretch, range) = rest.first_mut()?;
        range.start = self.next.offset;
        // A stretch is listed from its first time on.
        if stretch.pieces > 1 {
            stretch.first = stretch.first.max(self.time);
        }
        Some(rest)
    }
}

impl Restorer {
    /// The same restore, with the log up to shortly before `mistake` replayed once and for all.
    pub(super) async fn with_checkpoints(&self, mistake: Time) -> Result<Self> {
        let time = mistake.minus(LEAD);
        let mut restorer = self.clone();
        for source in &self.plan.sources {
            if source.snapshot.time < time
                && let Some(checkpoint) = self.checkpoint(source, time).await?
            {
                restorer.checkpoints.insert(source.snapshot.shard.clone(), Arc::new(checkpoint));
            }
        }
        Ok(restorer)
    }

    async fn checkpoint(&self, source: &Source, time: Time) -> Result<Option<Checkpoint>> {
        let earlier = Source { time, skips: Vec::new(), ..source.clone() };
        let (mut server, mut replay) = self.start_child().await?;
        replay.source(source.slots.as_ref(), false).await?;
        let Some(next) = self.send_archived(&earlier, &mut replay).await? else { return Ok(None) };
        let db = replay.end_midway().await?;
        let mut rdb = ScratchWriter::new(&self.archive.keys)?;
        let mut link = server.snapshot().await?;
        let mut transfer = link.transfer().await?;
        while let Some(bytes) = transfer.next().await? {
            rdb.write(bytes)?;
        }
        Ok(Some(Checkpoint { rdb: rdb.finish()?, db, slots: source.slots.clone(), time, next }))
    }
}
