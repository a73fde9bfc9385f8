//! A restore into any running server or cluster, key by key, with ordinary commands.

use std::mem;

use russet_client::{Address, Connection, Endpoint, Timeouts};
use russet_format::{
    Value, dump,
    rdb::{Decoder, Item},
};
use russet_resp::{Frame, SlotSet, encode_command, key_slot, quote};

use super::{Restored, Restorer};
use crate::{Error, Result, Source, source::Server};

/// Their replies fit in a socket's buffer, so writing a batch never waits on reading.
const BATCH_COMMANDS: usize = 1000;
const BATCH_BYTES: usize = 1 << 20;

struct Primary {
    connection: Connection,
    slots: SlotSet,
    db: u32,
    batch: Vec<u8>,
    /// What each command in the batch is for.
    subjects: Vec<Subject>,
}

enum Subject {
    Database(u32),
    Key(Vec<u8>),
    Function,
}

impl Restorer {
    /// `endpoint` is an empty server, or any node of an empty cluster.
    pub async fn into_server(&self, endpoint: &Endpoint) -> Result<Restored> {
        let (mut primaries, mut total) = (empty_primaries(endpoint).await?, Restored::default());
        for source in &self.plan.sources {
            match self.copy(source, &mut primaries).await {
                Ok(counts) => total.add(counts),
                Err(error) => {
                    let help = format!("{} may hold part of the data; empty it before trying again", endpoint.address);
                    return Err(Error::Restore(format!("{error}\nhelp: {help}")));
                }
            }
        }
        Ok(total)
    }

    async fn copy(&self, source: &Source, primaries: &mut [Primary]) -> Result<Restored> {
        let (mut replayed, mut decoder) = (self.replay_in_child(source).await?, Decoder::new());
        let mut transfer = replayed.link.transfer().await?;
        while let Some(bytes) = transfer.next().await? {
            decoder.feed(bytes);
            while let Some(item) = decoder.next_item().map_err(|error| Error::Restore(error.to_string()))? {
                send_item(item, primaries).await?;
            }
        }
        for primary in primaries {
            primary.flush().await?;
        }
        Ok(replayed.counts)
    }
}

async fn empty_primaries(endpoint: &Endpoint) -> Result<Vec<Primary>> {
    let (seed, _) = Server::connect(endpoint).await?;
    seed.require_data()?;
    let (mut primaries, mut unowned) = (Vec::new(), SlotSet::all());
    for address in seed.shard_addresses() {
        let mut connection = Connection::open(&endpoint.at(address), Timeouts::default()).await?;
        let server = Server::ask(&mut connection).await?;
        if !server.is_primary {
            return Err(Error::at(&server.address, "is a replica\nhelp: restore into its primary"));
        } else if server.keys > 0 {
            let problem = format!("holds {} keys\nhelp: restore into an empty server", server.keys);
            return Err(Error::at(&server.address, problem));
        }
        let slots = server.cluster.map_or_else(SlotSet::all, |cluster| cluster.slots);
        unowned = unowned.difference(&slots);
        primaries.push(Primary { connection, slots, db: 0, batch: Vec::new(), subjects: Vec::new() });
    }
    if !unowned.is_empty() {
        return Err(Error::at(&endpoint.address, format!("is in a cluster where slots {unowned} have no owner")));
    }
    Ok(primaries)
}

async fn send_item(item: Item<'_>, primaries: &mut [Primary]) -> Result<()> {
    match item {
        Item::Key { db, key, expires_at, value, .. } => {
            let slot = key_slot(&key);
            if let Some(primary) = primaries.iter_mut().find(|primary| primary.slots.contains(slot)) {
                primary.select(db).await?;
                primary.restore(&key, expires_at, value).await?;
            }
        }
        Item::Function(code) => {
            for primary in primaries {
                primary.queue(&[b"FUNCTION", b"LOAD", b"REPLACE", &code], Subject::Function).await?;
            }
        }
        Item::Aux { .. } | Item::End => {}
    }
    Ok(())
}

impl Primary {
    /// Waits for the answer, or keys would land in the wrong database.
    async fn select(&mut self, db: u32) -> Result<()> {
        if mem::replace(&mut self.db, db) != db {
            self.queue(&[b"SELECT", db.to_string().as_bytes()], Subject::Database(db)).await?;
            self.flush().await?;
        }
        Ok(())
    }

    async fn restore(&mut self, key: &[u8], expires_at: Option<u64>, mut value: Value<'_>) -> Result<()> {
        // Redis and Valkey store the expiry of hash fields in different ways, but have the same command for it.
        let mut expiring = Vec::new();
        if let Value::Hash(fields) = &mut value {
            expiring.extend(fields.iter_mut().filter_map(|one| Some((one.expires_at.take()?, one.field.clone()))));
        }
        // To RESTORE, 0 means never.
        let expiry = expires_at.map_or(0, |time| time.max(1)).to_string();
        let command = [b"RESTORE", key, expiry.as_bytes(), &dump::encode(&value), b"ABSTTL", b"REPLACE"];
        self.queue(&command, Subject::Key(key.into())).await?;
        for (time, field) in expiring {
            let time = time.to_string();
            self.queue(&[b"HPEXPIREAT", key, time.as_bytes(), b"FIELDS", b"1", &field], Subject::Key(key.into()))
                .await?;
        }
        Ok(())
    }

    async fn queue(&mut self, command: &[&[u8]], subject: Subject) -> Result<()> {
        encode_command(&mut self.batch, command);
        self.subjects.push(subject);
        if self.subjects.len() >= BATCH_COMMANDS || self.batch.len() >= BATCH_BYTES {
            self.flush().await
        } else {
            Ok(())
        }
    }

    async fn flush(&mut self) -> Result<()> {
        self.connection.send_encoded(&mem::take(&mut self.batch)).await?;
        for subject in mem::take(&mut self.subjects) {
            if let Frame::Error(message) = self.connection.receive().await? {
                return Err(refusal(self.connection.address(), &subject, &message));
            }
        }
        Ok(())
    }
}

fn refusal(address: &Address, subject: &Subject, message: &str) -> Error {
    let subject = match subject {
        Subject::Database(db) => format!("database {db}"),
        Subject::Key(key) => format!("the key {}", quote(key)),
        Subject::Function => "a function library".into(),
    };
    Error::at(address, format!("refused {subject}: {message}"))
}
