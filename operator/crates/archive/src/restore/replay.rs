//! The client's side of REPLAY; see docs/managed-nodes.md.

use std::{mem, time::Duration};

use russet_client::{Connection, Error as ClientError};
use russet_resp::{Frame, SlotSet};

use super::Restored;
use crate::{Error, Result};

const PIECE_SIZE: usize = 512 << 10;
/// Lets the server work on one piece while the next is fetched.
const IN_FLIGHT: usize = 4;
/// One piece may complete a huge value, or flush a full shard.
const REPLY_LIMIT: Duration = Duration::from_secs(600);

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

    pub async fn source(&mut self, slots: Option<&SlotSet>) -> Result<()> {
        self.settle().await?;
        let slots = slots.map(SlotSet::to_string);
        let command: Vec<&str> = ["REPLAY", "SOURCE"].into_iter().chain(slots.as_deref()).collect();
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

    pub async fn end(mut self) -> Result<Restored> {
        self.settle().await?;
        let reply = self.connection.call(&["REPLAY", "END"]).await?;
        let count = |name| u64::try_from(reply.field(name)?.as_integer()?).ok();
        match (count("keys"), count("expired")) {
            (Some(keys), Some(expired)) => Ok(Restored { keys, expired, files: Vec::new() }),
            _ => Err(Error::at(self.connection.address(), "gave no count of the keys that it restored")),
        }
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
