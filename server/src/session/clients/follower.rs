//! One reader of the write log, from its snapshot to its stream.

use super::output::Output;
use crate::{
    base::{Piece, Spool},
    log::WriteLog,
    net::Socket,
};
use std::{io, sync::Arc};

/// What a client said with REPLCONF before it asked for the log.
#[derive(Default)]
pub struct Handshake {
    pub host: Option<String>,
    pub port: u16,
    /// It takes a snapshot of unknown length, which ends in a mark.
    pub takes_eof_mark: bool,
    pub takes_new_id: bool,
    pub is_archiver: bool,
    pub wants_no_log: bool,
    /// From a replica that has followed this address before: where its last write ends.
    pub last_write: Option<u64>,
    /// It is the target of a move, which fills its `copy`.
    pub takes_slots: bool,
}

pub enum Stage {
    /// For a snapshot to begin.
    Waiting,
    Transfer {
        spool: Arc<Spool>,
        announced: bool,
        mark: Option<String>,
    },
    /// The log must not follow the mark until the follower has found it.
    AwaitingAck,
    Streaming,
    Done,
}

pub struct Follower {
    pub handshake: Handshake,
    pub stage: Stage,
    /// The next byte of the log to send.
    pub offset: u64,
    /// How far it has applied the log, and how far its own AOF is synced.
    pub acknowledged: u64,
    pub fsynced: Option<u64>,
    pub last_ack: u64,
    /// A client of plain SYNC keeps no offset, so it gets its own copy of the writes, without time marks.
    pub copy: Option<Vec<u8>>,
}

impl Follower {
    pub fn for_slots(spool: Arc<Spool>, now: u64) -> Self {
        let handshake = Handshake { takes_slots: true, ..Handshake::default() };
        let stage = Stage::Transfer { spool, announced: true, mark: None };
        Self { handshake, stage, offset: 0, acknowledged: 0, fsynced: None, last_ack: now, copy: Some(Vec::new()) }
    }

    /// Whether it sent plain SYNC, and its snapshot has begun.
    pub fn takes_copy_of_writes(&self) -> bool {
        self.copy.is_some() && !self.handshake.takes_slots && !matches!(self.stage, Stage::Waiting)
    }

    pub fn is_replica(&self) -> bool {
        !self.handshake.is_archiver && !self.handshake.wants_no_log && !self.handshake.takes_slots
    }

    pub fn is_streaming(&self) -> bool {
        matches!(self.stage, Stage::Streaming)
    }

    pub fn is_syncing(&self) -> bool {
        matches!(self.stage, Stage::Waiting | Stage::Transfer { .. })
    }

    /// The offset from which the log must be kept for it.
    pub fn needs_from(&self) -> Option<u64> {
        let reads_log = self.copy.is_none() && !self.handshake.wants_no_log && !matches!(self.stage, Stage::Waiting);
        reads_log.then_some(self.offset)
    }

    pub fn unsent(&self, log: &WriteLog) -> usize {
        self.needs_from()
            .map_or(self.copy.as_ref().map_or(0, Vec::len), |offset| log.end().saturating_sub(offset) as usize)
    }

    /// Sends all that there is for now, or fails with `WouldBlock`.
    pub fn send(
        &mut self,
        socket: &mut Socket,
        output: &mut Output,
        log: &WriteLog,
        written: &mut u64,
    ) -> io::Result<()> {
        loop {
            output.send(socket, written)?;
            match (&mut self.stage, &mut self.copy) {
                (Stage::Transfer { spool, announced: announced @ false, mark }, _) => {
                    output.tail = match (mark, spool.total()?) {
                        (Some(mark), _) => format!("$EOF:{mark}\r\n").into(),
                        (None, Some(length)) => format!("${length}\r\n").into(),
                        (None, None) => return Ok(()),
                    };
                    *announced = true;
                }
                (Stage::Transfer { spool, mark, .. }, _) => match spool.take()? {
                    Piece::Bytes(bytes) => output.tail = bytes,
                    Piece::Later => return Ok(()),
                    Piece::End => {
                        output.tail = mark.take().unwrap_or_default().into();
                        let next = if output.is_empty() { Stage::Streaming } else { Stage::AwaitingAck };
                        self.stage = if self.handshake.wants_no_log { Stage::Done } else { next };
                    }
                },
                (Stage::Streaming, Some(copy)) if !copy.is_empty() => output.tail = std::mem::take(copy),
                (Stage::Streaming, None) if self.offset < log.end() => {
                    let count = socket.write(log.read(self.offset))? as u64;
                    self.offset += count;
                    *written += count;
                }
                _ => return Ok(()),
            }
        }
    }
}
