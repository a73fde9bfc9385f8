//! A replay that is given its log piece by piece, and is asked for keys on the way.

use russet_client::{Connection, Error as ClientError};
use russet_protocol::{KeyPage, ReplayCommand, StoredValue};
use russet_resp::{Frame, SlotSet, encode_command};

use super::{ChildServer, Restorer};
use crate::{Error, Result, Source};

const BATCH_BYTES: usize = 512 << 10;
const BATCH_COMMANDS: usize = 2000;

/// Its commands wait until [`Self::flush`].
pub struct Probe {
    connection: Connection,
    commands: Vec<u8>,
    count: usize,
    _server: ChildServer,
}

impl Restorer {
    /// Loads a source's snapshot: all of it, some slots of it, or one key.
    pub(crate) async fn probe(&self, source: &Source, slots: Option<&SlotSet>, key: Option<&[u8]>) -> Result<Probe> {
        let (server, mut replay) = self.start_child().await?;
        replay.source(slots, false).await?;
        if let Some(key) = key {
            replay.only(key).await?;
        }
        self.send_base(source, &mut replay).await?;
        Ok(Probe { connection: replay.into_connection().await?, commands: Vec::new(), count: 0, _server: server })
    }
}

impl Probe {
    pub fn write(&mut self, log: &[u8]) {
        log.chunks(BATCH_BYTES).for_each(|piece| self.queue(&ReplayCommand::Log(piece)));
    }

    /// From one database, or from each that has the key.
    pub fn peek(&mut self, key: &[u8], db: Option<u32>) {
        self.queue(&ReplayCommand::Peek { key, db });
    }

    fn queue(&mut self, command: &ReplayCommand<'_>) {
        encode_command(&mut self.commands, &command.words());
        self.count += 1;
    }

    /// Whether it is time to flush, with this many bytes still to be written.
    pub fn is_full(&self, unwritten: usize) -> bool {
        self.commands.len() + unwritten >= BATCH_BYTES || self.count >= BATCH_COMMANDS
    }

    /// Returns what each peek since the last flush has found.
    pub async fn flush(&mut self) -> Result<Vec<Vec<StoredValue>>> {
        self.connection.send_encoded(&std::mem::take(&mut self.commands)).await?;
        let mut found = Vec::new();
        for _ in 0..std::mem::take(&mut self.count) {
            match self.connection.receive().await? {
                Frame::Error(message) => {
                    let address = self.connection.address().clone();
                    return Err(ClientError::Refused { address, command: "REPLAY".into(), message }.into());
                }
                Frame::Array(items) => {
                    found.push(items.iter().map(StoredValue::read).collect::<Option<_>>().ok_or_else(|| self.odd())?)
                }
                _ => {}
            }
        }
        Ok(found)
    }

    /// Every key with its database. It must follow a flush.
    pub async fn keys(&mut self) -> Result<Vec<(u32, Vec<u8>)>> {
        let mut keys = Vec::new();
        let mut next = ReplayCommand::Scan { db: 0, cursor: 0 };
        loop {
            let reply = self.connection.call(&next.words()).await?;
            if reply == Frame::Null {
                return Ok(keys);
            }
            let page = KeyPage::read(&reply).ok_or_else(|| self.odd())?;
            next = ReplayCommand::Scan { db: page.db + u32::from(page.cursor == 0), cursor: page.cursor };
            keys.extend(page.keys.into_iter().map(|key| (page.db, key)));
        }
    }

    fn odd(&self) -> Error {
        Error::at(self.connection.address(), "did not show its data")
    }
}
