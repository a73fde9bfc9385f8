//! Writes staged data into a target key by key, with ordinary commands.

use std::{mem, time::Duration};

use russet_format::{
    Value, dump,
    rdb::{Decoder, Item},
};
use russet_resp::{Frame, encode_command, key_slot, quote};
use tokio_util::sync::CancellationToken;

use super::{Conflict, MAX_LISTED, Restored, needs::take_field_expiry, stage::Part, target::Target};
use crate::{Error, Result, Time, printable};

const BATCH_COMMANDS: usize = 4000;
/// Half of the least that a server's query buffer can be limited to.
const BATCH_BYTES: usize = 512 << 10;
const FREEING_POLL: Duration = Duration::from_millis(10);

/// What is done with each key.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Action {
    Replace,
    /// A key that the target has is kept, and listed.
    Add,
    Remove,
}

enum Subject {
    Database(u32),
    Key(Vec<u8>),
    Function,
    Flush,
}

#[derive(Default)]
struct Batch {
    db: Option<u32>,
    commands: Vec<u8>,
    /// What each command is for.
    subjects: Vec<Subject>,
}

pub struct Loader<'a> {
    target: &'a mut Target,
    /// One for each primary.
    batches: Vec<Batch>,
    /// It is heeded between batches.
    stop: CancellationToken,
    /// The keys that the target already had, and kept.
    pub kept: Restored,
    /// Whether a command that changes data has been sent.
    pub has_written: bool,
}

impl<'a> Loader<'a> {
    pub fn new(target: &'a mut Target, stop: CancellationToken) -> Self {
        let batches = target.primaries.iter().map(|_| Batch::default()).collect();
        Self { target, batches, stop, kept: Restored::default(), has_written: false }
    }

    pub async fn flush_all(&mut self) -> Result<()> {
        for index in 0..self.batches.len() {
            // A plain FLUSHALL would let other clients in while it waits for the memory.
            self.queue(index, &[b"FLUSHALL", b"ASYNC"], Subject::Flush).await?;
            if self.target.primaries[index].server.has_functions() {
                self.queue(index, &[b"FUNCTION", b"FLUSH"], Subject::Flush).await?;
            }
            self.send(index).await?;
        }
        for index in 0..self.batches.len() {
            while self.is_freeing(index).await? {
                self.target.renew().await?;
                tokio::time::sleep(FREEING_POLL).await;
            }
        }
        Ok(())
    }

    async fn is_freeing(&mut self, index: usize) -> Result<bool> {
        let info = self.target.primaries[index].writer.connection.info(&["memory"]).await?;
        Ok(info.get::<u64>("lazyfree_pending_objects") > Some(0))
    }

    /// Succeeds only if the target then holds it all.
    pub async fn load(&mut self, parts: &[Part], action: Action) -> Result<()> {
        let mut evictions = Vec::new();
        for primary in &mut self.target.primaries {
            evictions.push(primary.evictions().await?);
        }
        let mut parts: Vec<&Part> = parts.iter().collect();
        if action == Action::Add {
            parts.reverse();
        }
        for part in parts {
            self.load_part(part, action).await?;
        }
        for (index, evictions) in evictions.into_iter().enumerate() {
            self.send(index).await?;
            if action != Action::Remove {
                self.target.primaries[index].check_it_holds_all(evictions).await?;
            }
        }
        self.target.renew().await
    }

    async fn load_part(&mut self, part: &Part, action: Action) -> Result<()> {
        let mut reader = part.rdb.reader().await?;
        let mut decoder = Decoder::new();
        while reader.fill().await? {
            self.target.renew().await?;
            decoder.feed(reader.next(u64::MAX));
            let now = Time::now();
            while let Some(item) = decoder.next_item().map_err(|error| Error::Restore(error.to_string()))? {
                if part.selection.admits(&item, now) {
                    self.load_item(item, action).await?;
                }
            }
        }
        Ok(())
    }

    async fn load_item(&mut self, item: Item<'_>, action: Action) -> Result<()> {
        match item {
            Item::Key { db, key, expires_at, value, .. } => {
                let slot = key_slot(&key);
                let Some(index) = self.target.primaries.iter().position(|it| it.slots.contains(slot)) else {
                    return Err(Error::Restore(format!("slot {slot} has no owner")));
                };
                self.select(index, db).await?;
                match action {
                    Action::Remove => self.queue(index, &[b"DEL", &key], Subject::Key(key.to_vec())).await?,
                    _ => self.restore(index, &key, expires_at, value, action).await?,
                }
            }
            Item::Function(code) if action != Action::Remove => {
                for index in 0..self.batches.len() {
                    self.queue(index, &[b"FUNCTION", b"LOAD", b"REPLACE", &code], Subject::Function).await?;
                }
            }
            _ => {}
        }
        Ok(())
    }

    /// Waits for the answer, or keys would land in the wrong database.
    async fn select(&mut self, index: usize, db: u32) -> Result<()> {
        if self.batches[index].db == Some(db) {
            return Ok(());
        }
        self.send(index).await?;
        // A cluster may refuse SELECT altogether, and no connection has left its database 0.
        if db != 0 || self.target.primaries[index].server.cluster.is_none() {
            self.queue(index, &[b"SELECT", db.to_string().as_bytes()], Subject::Database(db)).await?;
            self.send(index).await?;
        }
        self.batches[index].db = Some(db);
        Ok(())
    }

    async fn restore(
        &mut self,
        index: usize,
        key: &[u8],
        expires_at: Option<u64>,
        mut value: Value<'_>,
        action: Action,
    ) -> Result<()> {
        let expiring = take_field_expiry(&mut value);
        // To RESTORE, 0 means never.
        let expiry = expires_at.map_or(0, |time| time.max(1)).to_string();
        let payload = dump::encode_for(&value, self.target.primaries[index].server.rdb_version);
        let mut command = vec![b"RESTORE", key, expiry.as_bytes(), &payload, b"ABSTTL"];
        if action == Action::Replace {
            command.push(b"REPLACE");
        }
        // A hash that the server keeps must keep its own times, so its answer is needed first.
        let needs_answer = action == Action::Add && !expiring.is_empty();
        if needs_answer {
            self.send(index).await?;
        }
        let kept_before = self.kept.conflict_count;
        self.queue(index, &command, Subject::Key(key.into())).await?;
        if needs_answer {
            self.send(index).await?;
            if self.kept.conflict_count > kept_before {
                return Ok(());
            }
        }
        for (time, field) in expiring {
            let time = time.to_string();
            let command: [&[u8]; 6] = [b"HPEXPIREAT", key, time.as_bytes(), b"FIELDS", b"1", &field];
            self.queue(index, &command, Subject::Key(key.into())).await?;
        }
        Ok(())
    }

    async fn queue(&mut self, index: usize, command: &[&[u8]], subject: Subject) -> Result<()> {
        let length: usize = command.iter().map(|word| word.len()).sum();
        let batch = &self.batches[index];
        if batch.subjects.len() >= BATCH_COMMANDS || batch.commands.len() + length > BATCH_BYTES {
            self.send(index).await?;
        }
        let batch = &mut self.batches[index];
        encode_command(&mut batch.commands, command);
        batch.subjects.push(subject);
        Ok(())
    }

    async fn send(&mut self, index: usize) -> Result<()> {
        let batch = &mut self.batches[index];
        let (commands, subjects) = (mem::take(&mut batch.commands), mem::take(&mut batch.subjects));
        let db = batch.db.unwrap_or(0);
        if subjects.is_empty() {
            return Ok(());
        } else if self.stop.is_cancelled() {
            return Err(Error::Interrupted);
        }
        self.target.renew().await?;
        self.has_written |= subjects.iter().any(|subject| !matches!(subject, Subject::Database(_)));
        let primary = &mut self.target.primaries[index];
        let replies = primary.writer.run(&commands, subjects.len()).await?;
        for (reply, subject) in replies.into_iter().zip(subjects) {
            match (reply, subject) {
                (Frame::Error(message), Subject::Key(key)) if message.starts_with("BUSYKEY") => {
                    keep(&mut self.kept, db, &key);
                }
                (Frame::Error(message), subject) => {
                    let address = &primary.server.address;
                    return Err(Error::Restore(format!("{address} refused {}: {message}", subject.describe())));
                }
                _ => {}
            }
        }
        Ok(())
    }
}

fn keep(kept: &mut Restored, db: u32, key: &[u8]) {
    kept.conflict_count += 1;
    if kept.conflicts.len() < MAX_LISTED {
        let reason = "it exists, and only --overwrite replaces it".into();
        kept.conflicts.push(Conflict { key: printable(key), db, command: "RESTORE".into(), reason });
    }
}

impl Subject {
    fn describe(&self) -> String {
        match self {
            Self::Database(db) => format!("database {db}"),
            Self::Key(key) => format!("the key {}", quote(key)),
            Self::Flush => "to drop its data".into(),
            Self::Function => "a function library".into(),
        }
    }
}
