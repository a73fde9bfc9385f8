//! The client's side of REPLAY; see docs/managed-nodes.md.

use std::time::Duration;

use russet_client::{Connection, Error as ClientError};
use russet_protocol::{ReplayCommand, ReplayEnd, ReplaySummary, Side, SlotFilter};
use russet_resp::{Frame, SlotSet};

use super::{Conflict, Restored};
use crate::{Error, Result, printable};

const PIECE_SIZE: usize = 512 << 10;
/// Lets the server work on one piece while the next is fetched.
const IN_FLIGHT: usize = 4;
/// One piece may complete a huge value, or flush a full shard.
pub const REPLY_LIMIT: Duration = Duration::from_secs(600);

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Part {
    Snapshot,
    Log,
}

/// Dropping it before [`Self::end`] makes the server drop the data, unless its last step was [`Self::keep`].
pub struct Replay {
    connection: Connection,
    part: Part,
    piece: Vec<u8>,
    unanswered: usize,
}

impl Replay {
    fn new(mut connection: Connection) -> Self {
        connection.set_reply_timeout(REPLY_LIMIT);
        Self { connection, part: Part::Snapshot, piece: Vec::new(), unanswered: 0 }
    }

    pub async fn begin(connection: Connection) -> Result<Self> {
        let mut replay = Self::new(connection);
        replay.call(ReplayCommand::Begin).await?;
        Ok(replay)
    }

    /// Also says whether the server has kept the data of this label, so that only the end is left to do.
    pub async fn resume_or_begin(connection: Connection, label: &str) -> Result<(Self, bool)> {
        let mut replay = Self::new(connection);
        let is_resumed = replay.call(ReplayCommand::Resume(label.as_bytes())).await?.as_integer() == Some(1);
        if !is_resumed {
            replay.call(ReplayCommand::Begin).await?;
        }
        Ok((replay, is_resumed))
    }

    pub async fn keep(&mut self, label: &str) -> Result<()> {
        self.call(ReplayCommand::Keep(label.as_bytes())).await.map(drop)
    }

    /// With `are_held`, the log must not say that the shard has given any of `slots` away by its end.
    pub async fn source(&mut self, slots: Option<&SlotSet>, are_held: bool) -> Result<()> {
        let filter = slots.map(|slots| SlotFilter { slots: slots.clone(), are_held });
        self.call(ReplayCommand::Source(filter)).await.map(drop)
    }

    pub async fn write(&mut self, part: Part, bytes: &[u8]) -> Result<()> {
        if part != self.part || self.piece.len() >= PIECE_SIZE {
            self.send_piece().await?;
            self.part = part;
        }
        self.piece.extend_from_slice(bytes);
        Ok(())
    }

    /// Of the source's snapshot, loads this key alone.
    pub async fn only(&mut self, key: &[u8]) -> Result<()> {
        self.call(ReplayCommand::Only(key)).await.map(drop)
    }

    /// Drops the write that the log has ended inside. Returns its length.
    pub async fn drop_tail(&mut self) -> Result<i64> {
        Ok(self.call(ReplayCommand::DropTail).await?.as_integer().unwrap_or(0))
    }

    /// For one that goes on by itself.
    pub async fn into_connection(mut self) -> Result<Connection> {
        self.settle().await.map(|()| self.connection)
    }

    /// Waits until the server has applied all that was written.
    pub async fn settle(&mut self) -> Result<()> {
        self.send_piece().await?;
        self.await_replies(0).await
    }

    /// Leaves out the write that comes next.
    pub async fn skip(&mut self, side: Option<Side>, may_evict: bool) -> Result<()> {
        self.call(ReplayCommand::Skip { side: Some(side.unwrap_or(Side::Earlier)), may_evict }).await.map(drop)
    }

    pub async fn end(&mut self, end: ReplayEnd<'_>) -> Result<Restored> {
        let reply = self.call(ReplayCommand::End(end)).await?;
        let restored = ReplaySummary::read(&reply).and_then(restored);
        restored.ok_or_else(|| Error::at(self.connection.address(), "did not say what it restored"))
    }

    /// Ends a replay that another will go on from. Returns the database that the log has selected.
    pub async fn end_midway(&mut self) -> Result<u32> {
        let reply = self.call(ReplayCommand::End(ReplayEnd { tells_db: true, ..ReplayEnd::default() })).await?;
        let db = ReplaySummary::read(&reply).and_then(|summary| summary.db?.try_into().ok());
        db.ok_or_else(|| Error::at(self.connection.address(), "did not say which database its log was in"))
    }

    /// Makes the server drop what [`Self::keep`] or [`Self::end`] left it.
    pub async fn take_back(mut self) -> Result<()> {
        self.call(ReplayCommand::Begin).await.map(drop)
    }

    /// Runs a command after all that was written.
    async fn call(&mut self, command: ReplayCommand<'_>) -> Result<Frame> {
        self.settle().await?;
        Ok(self.connection.call(&command.words()).await?)
    }

    async fn send_piece(&mut self) -> Result<()> {
        if self.piece.is_empty() {
            return Ok(());
        }
        self.await_replies(IN_FLIGHT - 1).await?;
        let command = match self.part {
            Part::Snapshot => ReplayCommand::Snapshot(&self.piece),
            Part::Log => ReplayCommand::Log(&self.piece),
        };
        self.connection.send(&command.words()).await?;
        self.piece.clear();
        self.unanswered += 1;
        Ok(())
    }

    async fn await_replies(&mut self, leave: usize) -> Result<()> {
        while self.unanswered > leave {
            self.unanswered -= 1;
            if let Frame::Error(message) = self.connection.receive().await? {
                let address = self.connection.address().clone();
                return Err(ClientError::Refused { address, command: "REPLAY".into(), message }.into());
            }
        }
        Ok(())
    }
}

fn restored(summary: ReplaySummary) -> Option<Restored> {
    let mut conflicts = Vec::new();
    for conflict in summary.conflicts {
        conflicts.push(Conflict {
            key: printable(&conflict.key),
            db: conflict.db.try_into().ok()?,
            command: conflict.command.to_uppercase(),
            reason: conflict.reason,
        });
    }
    Some(Restored {
        keys: summary.keys as u64,
        expired: summary.expired as u64,
        bloom_filters: summary.bloom_filters as u64,
        conflict_count: summary.conflict_count as u64,
        conflicts,
        ..Restored::default()
    })
}
