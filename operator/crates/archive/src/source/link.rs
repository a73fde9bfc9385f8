//! The client's side of PSYNC.

use std::{io, time::Duration};

use russet_client::{Address, Connection, Error as ClientError};
use russet_format::rdb::Checksum;
use russet_protocol::replconf;
use tokio::{
    io::{AsyncBufReadExt, AsyncReadExt},
    time::timeout,
};

use crate::{
    Error, Result,
    format::{Position, ReplicationId},
};

/// A server that is preparing a snapshot sends a blank line each second.
pub const SILENCE_LIMIT: Duration = Duration::from_secs(60);
const MAX_LINE: u64 = 1024;
const EOF_MARK_LENGTH: usize = 40;
const CHECKSUM_LENGTH: usize = 8;

pub struct Link(Connection);

pub enum Started {
    /// A snapshot at this position comes first.
    Snapshot(Position),
    /// The log goes on from where it was asked for, on this branch.
    Log(ReplicationId),
}

/// A snapshot on its way.
pub struct Transfer<'a> {
    link: &'a mut Link,
    end: End,
    buffer: Vec<u8>,
    /// How much of `buffer` has been given out.
    given: usize,
    checksum: Checksum,
    finished: bool,
}

enum End {
    After(u64),
    Mark(Vec<u8>),
}

impl Link {
    /// With `deployment`, a server that has another identity refuses.
    pub async fn open(mut connection: Connection, deployment: Option<&str>) -> Result<Self> {
        connection.call(&["REPLCONF", "capa", "eof", "capa", "psync2", "capa", replconf::ARCHIVER]).await?;
        if let Some(deployment) = deployment {
            connection.call(&["REPLCONF", replconf::DEPLOYMENT, deployment]).await?;
        }
        let mut link = Self(connection);
        // Without this, Valkey aborts a snapshot that has expiring hash fields.
        link.offer(&["REPLCONF", "version", "9.0.0"]).await?;
        Ok(link)
    }

    async fn offer(&mut self, option: &[&str]) -> Result<()> {
        match self.0.call(option).await {
            Ok(_) | Err(ClientError::Refused { .. }) => Ok(()),
            Err(error) => Err(error.into()),
        }
    }

    pub fn address(&self) -> &Address {
        self.0.address()
    }

    /// Asks for a snapshot with no log after it.
    pub async fn start_snapshot(&mut self) -> Result<Position> {
        self.offer(&["REPLCONF", "rdb-only", "1"]).await?;
        match self.start(None).await? {
            Started::Snapshot(position) => Ok(position),
            Started::Log(_) => Err(Error::at(self.address(), "sent no snapshot")),
        }
    }

    pub async fn start(&mut self, from: Option<Position>) -> Result<Started> {
        let (id, next) = match from {
            Some(Position { id, offset }) => (id.to_string(), offset.saturating_add(1).to_string()),
            None => ("?".into(), "-1".into()),
        };
        self.0.send(&["PSYNC", &id, &next]).await?;
        let line = self.line().await?;
        let started = match (line.split(' ').collect::<Vec<_>>().as_slice(), from) {
            (["+FULLRESYNC", id, offset], _) => {
                id.parse().ok().zip(offset.parse().ok()).map(|(id, offset)| Started::Snapshot(Position { id, offset }))
            }
            (["+CONTINUE"], Some(from)) => Some(Started::Log(from.id)),
            (["+CONTINUE", id], Some(_)) => id.parse().ok().map(Started::Log),
            _ => None,
        };
        started.ok_or_else(|| Error::at(self.address(), format!("refused PSYNC: {}", line.trim_start_matches('-'))))
    }

    pub async fn transfer(&mut self) -> Result<Transfer<'_>> {
        let line = self.line().await?;
        let end = match line.strip_prefix("$EOF:") {
            Some(mark) => (mark.len() == EOF_MARK_LENGTH).then(|| End::Mark(mark.into())),
            None => line.strip_prefix('$').and_then(|length| length.parse().ok()).map(End::After),
        };
        let end = end.ok_or_else(|| Error::at(self.address(), format!("sent no snapshot: {line}")))?;
        Ok(Transfer { link: self, end, buffer: Vec::new(), given: 0, checksum: Checksum::default(), finished: false })
    }

    pub async fn acknowledge(&mut self, offset: u64) -> Result<()> {
        Ok(self.0.send(&["REPLCONF", "ACK", &offset.to_string()]).await?)
    }

    /// Appends what has arrived, up to `limit` bytes. It can be cancelled with nothing lost.
    pub async fn receive(&mut self, into: &mut Vec<u8>, limit: u64) -> Result<()> {
        let arrived = self.0.stream().fill_buf().await.map(|bytes| {
            let count = limit.min(bytes.len() as u64) as usize;
            into.extend_from_slice(&bytes[..count]);
            count
        });
        let count = self.check(arrived)?;
        self.0.stream().consume(count);
        Ok(())
    }

    async fn line(&mut self) -> Result<String> {
        loop {
            let (mut line, mut limited) = (Vec::new(), self.0.stream().take(MAX_LINE));
            let read = timeout(SILENCE_LIMIT, limited.read_until(b'\n', &mut line)).await;
            self.check(read.map_err(|_| self.silent())?)?;
            if !line.trim_ascii().is_empty() {
                return Ok(String::from_utf8_lossy(line.trim_ascii()).into());
            }
        }
    }

    fn check(&self, read: io::Result<usize>) -> Result<usize> {
        match read {
            Ok(0) => Err(Error::at(self.address(), "closed the connection")),
            Ok(count) => Ok(count),
            Err(cause) => Err(ClientError::Io { address: self.address().clone(), cause }.into()),
        }
    }

    pub fn silent(&self) -> Error {
        ClientError::Timeout { address: self.address().clone(), limit: SILENCE_LIMIT }.into()
    }
}

impl Transfer<'_> {
    /// The next bytes of the RDB file, or `None` once it has ended with a good checksum.
    pub async fn next(&mut self) -> Result<Option<&[u8]>> {
        if self.finished {
            return Ok(None);
        }
        self.buffer.drain(..self.given);
        let limit = if let End::After(left) = self.end { left } else { u64::MAX };
        let before = self.buffer.len();
        timeout(SILENCE_LIMIT, self.link.receive(&mut self.buffer, limit)).await.map_err(|_| self.link.silent())??;
        match &mut self.end {
            End::After(left) => {
                *left -= (self.buffer.len() - before) as u64;
                self.finished = *left == 0;
            }
            End::Mark(mark) if self.buffer.ends_with(mark) => {
                self.buffer.truncate(self.buffer.len() - mark.len());
                self.finished = true;
            }
            End::Mark(_) => {}
        }
        if self.finished {
            self.verify()?;
            return Ok(Some(&self.buffer));
        }
        self.given = self.buffer.len().saturating_sub(CHECKSUM_LENGTH + EOF_MARK_LENGTH);
        self.checksum.update(&self.buffer[..self.given]);
        Ok(Some(&self.buffer[..self.given]))
    }

    fn verify(&mut self) -> Result<()> {
        if let Some((covered @ [.., 0xff], stored)) = self.buffer.split_last_chunk::<CHECKSUM_LENGTH>() {
            self.checksum.update(covered);
            // `rdbchecksum no` stores zero.
            if [0, self.checksum.value()].contains(&u64::from_le_bytes(*stored)) {
                return Ok(());
            }
        }
        Err(Error::at(self.link.address(), "sent a snapshot with a wrong checksum"))
    }
}
