//! One reader of the write log, from its snapshot to its stream.

use super::{holds::PRESENT, output::Output};
use crate::{
    base::{Piece, Spool},
    core::Core,
    log::WriteLog,
    net::Socket,
};
use russet_protocol::replconf;
use std::{io, sync::Arc};

/// A member that has not asked is told of the commit this often, so that it can serve reads if its link breaks.
const NEWS_MILLIS: u64 = 100;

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
    /// From a replica that may join the in-sync set: its node's id and run.
    pub member: Option<(String, u64)>,
}

#[derive(Default)]
pub enum Stage {
    /// For a snapshot to begin.
    #[default]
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

#[derive(Default)]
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
    /// The offset that its own clients wait to see committed.
    pub awaits: u64,
    /// The committed offset that it was last told, and when.
    told: (u64, u64),
    /// Where the log ended when the present run of bytes began. A line for it fits only there, between two units.
    batch_end: u64,
}

impl Follower {
    pub fn for_slots(spool: Arc<Spool>, now: u64) -> Self {
        let handshake = Handshake { takes_slots: true, ..Handshake::default() };
        let stage = Stage::Transfer { spool, announced: true, mark: None };
        Self::new(handshake, stage, 0, Some(Vec::new()), now)
    }

    pub fn new(handshake: Handshake, stage: Stage, offset: u64, copy: Option<Vec<u8>>, now: u64) -> Self {
        Self { handshake, stage, offset, copy, last_ack: now, ..Self::default() }
    }

    /// Whether it should hear now how far the log is committed.
    pub fn is_owed_news(&self, core: &Core) -> bool {
        let (told, told_at) = self.told;
        let is_wanted = self.awaits > told || core.clock.millis() >= told_at + NEWS_MILLIS;
        let has_news = core.committed.holds_replies() && core.committed.offset() > told;
        self.handshake.member.is_some() && self.is_streaming() && has_news && is_wanted
    }

    /// How far it may read. A member holds its own clients' replies, and a move's target hides the keys.
    fn limit(&self, core: &Core) -> u64 {
        if self.handshake.member.is_some() || self.handshake.takes_slots { u64::MAX } else { core.committed.offset() }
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
    pub fn send(&mut self, socket: &mut Socket, output: &mut Output, core: &Core, written: &mut u64) -> io::Result<()> {
        let log = &core.log;
        let limit = self.limit(core);
        loop {
            output.send(socket, written)?;
            // A snapshot shows every write up to its offset.
            if output.is_held() || self.offset > limit {
                return Ok(());
            }
            if self.offset >= self.batch_end {
                if self.is_owed_news(core) {
                    self.told = (core.committed.offset(), core.clock.millis());
                    output.tail = replconf::committed_line(self.told.0);
                    continue;
                }
                self.batch_end = if self.is_streaming() { log.end().min(limit) } else { self.offset };
            }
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
                (Stage::Streaming, Some(copy)) if !copy.is_empty() => {
                    output.tail = std::mem::take(copy);
                    output.holds.await_offset(PRESENT);
                    output.update_holds(log.writes_end(), limit);
                }
                (Stage::Streaming, None) if self.offset < self.batch_end => {
                    let bytes = log.read(self.offset);
                    let length = (self.batch_end - self.offset).min(bytes.len() as u64) as usize;
                    let count = socket.write(&bytes[..length])? as u64;
                    self.offset += count;
                    *written += count;
                }
                _ => return Ok(()),
            }
        }
    }
}
