//! The client's side of REPLAY; see docs/managed-nodes.md.

use std::{mem, time::Duration};

use russet_client::{Connection, Error as ClientError};
use russet_resp::{Frame, SlotSet};

use super::{Conflict, Restored, Side};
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

/// Dropping it before [`Self::end`] makes the server drop the data.
pub struct Replay {
    connection: Connection,
    part: Part,
    piece: Vec<u8>,
    unanswered: usize,
}

impl Replay {
    pub async fn begin(mut connection: Connection) -> Result<Self> {
        connection.set_reply_timeout(REPLY_LIMIT);
        connection.call(&["REPLAY", "BEGIN"]).await?;
        Ok(Self { connection, part: Part::Snapshot, piece: Vec::new(), unanswered: 0 })
    }

    /// With `are_held`, the log must not say that the shard has given any of `slots` away by its end.
    pub async fn source(&mut self, slots: Option<&SlotSet>, are_held: bool) -> Result<()> {
        self.settle().await?;
        let slots = slots.map(SlotSet::to_string);
        let mut command: Vec<&str> = ["REPLAY", "SOURCE"].into_iter().chain(slots.as_deref()).collect();
        if are_held && slots.is_some() {
            command.push("HELD");
        }
        Ok(self.connection.call(&command).await.map(drop)?)
    }

    pub async fn write(&mut self, part: Part, bytes: &[u8]) -> Result<()> {
        if part != self.part || self.piece.len() >= PIECE_SIZE {
            self.send_piece().await?;
            self.part = part;
        }
        self.piece.extend_from_slice(bytes);
        Ok(())
    }

    /// Waits until the server has applied all that was written.
    pub async fn settle(&mut self) -> Result<()> {
        self.send_piece().await?;
        self.await_replies(0).await
    }

    /// Leaves out the write that comes next.
    pub async fn skip(&mut self, side: Option<Side>, may_evict: bool) -> Result<()> {
        self.settle().await?;
        let mut command = vec!["REPLAY", "SKIP", if side == Some(Side::Later) { "LATER" } else { "EARLIER" }];
        if may_evict {
            command.push("EVICTIONS");
        }
        Ok(self.connection.call(&command).await.map(drop)?)
    }

    pub async fn end(&mut self, options: Vec<String>) -> Result<Restored> {
        self.settle().await?;
        let reply = self.connection.call(&[vec!["REPLAY".into(), "END".into()], options].concat()).await?;
        read_result(&reply).ok_or_else(|| Error::at(self.connection.address(), "did not say what it restored"))
    }

    /// Ends a replay that another will go on from. Returns the database that the log has selected.
    pub async fn end_midway(&mut self) -> Result<u32> {
        self.settle().await?;
        let reply = self.connection.call(&["REPLAY", "END", "WITHDB"]).await?;
        let db = reply.field("db").and_then(|db| db.as_integer()?.try_into().ok());
        db.ok_or_else(|| Error::at(self.connection.address(), "did not say which database its log was in"))
    }

    /// Makes the server drop what [`Self::end`] left it.
    pub async fn take_back(mut self) -> Result<()> {
        Ok(self.connection.call(&["REPLAY", "BEGIN"]).await.map(drop)?)
    }

    async fn send_piece(&mut self) -> Result<()> {
        if self.piece.is_empty() {
            return Ok(());
        }
        self.await_replies(IN_FLIGHT - 1).await?;
        let name: &[u8] = if self.part == Part::Log { b"LOG" } else { b"RDB" };
        let mut piece = mem::take(&mut self.piece);
        self.connection.send(&[b"REPLAY", name, &piece]).await?;
        piece.clear();
        (self.piece, self.unanswered) = (piece, self.unanswered + 1);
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

fn read_result(reply: &Frame) -> Option<Restored> {
    let count = |name| u64::try_from(reply.field(name)?.as_integer()?).ok();
    let conflict = |listed: &Frame| {
        let [command, db, key, reason] = listed.as_items()? else { return None };
        let (command, reason) = (command.as_str()?.to_uppercase(), String::from_utf8_lossy(reason.as_bytes()?).into());
        Some(Conflict { key: printable(key.as_bytes()?), db: db.as_integer()?.try_into().ok()?, command, reason })
    };
    Some(Restored {
        keys: count("keys")?,
        expired: count("expired")?,
        bloom_filters: count("filters")?,
        conflict_count: count("conflicts")?,
        conflicts: reply.field("listed")?.as_items()?.iter().map(conflict).collect::<Option<_>>()?,
        ..Restored::default()
    })
}
