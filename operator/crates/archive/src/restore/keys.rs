//! A restore into any running server or cluster, key by key, with ordinary commands.

use std::mem;

use russet_client::{Address, Connection, Endpoint, Timeouts};
use russet_format::{
    Value, dump,
    rdb::{Decoder, Item},
};
use russet_resp::{Frame, SlotSet, encode_command, key_slot, quote};

use super::{Conflict, MAX_LISTED, Restored, Restorer, child::Replayed, replay::REPLY_LIMIT};
use crate::{Archive, Error, Origin, Result, Time, backup, printable, source::Server};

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
    replaces: bool,
    /// The keys that it already had, and kept.
    kept: Restored,
}

enum Subject {
    Database(u32),
    Key(Vec<u8>),
    Function,
    Flush,
}

impl Restorer {
    /// `endpoint` is a server, or any node of a cluster. With `safety`, what it holds is backed up there and then
    /// overwritten. Without, it must be empty; or, where only some keys are restored, it keeps those that it has.
    pub async fn into_server(&self, endpoint: &Endpoint, safety: Option<&Archive>) -> Result<Restored> {
        let (is_whole, mut total) = (self.patterns.is_empty(), Restored::default());
        let (must_be_empty, replaces) = (is_whole && safety.is_none(), is_whole || safety.is_some());
        primaries(endpoint, must_be_empty, replaces).await?;
        let Some((first, others)) = self.plan.sources.split_first() else { return Ok(total) };
        // Nothing is overwritten until every shard is known to replay.
        for source in others.iter().filter(|_| safety.is_some()) {
            self.replay_in_child(source, true).await?;
        }
        let replayed = self.replay_in_child(first, true).await?;
        if let Some(archive) = safety {
            let (history, manifest) = backup(archive, &Origin::new(endpoint.clone(), None, None), None).await?;
            let undo = format!("{} --deployment-id {history} --backup {}", archive.location(), manifest.id);
            tracing::info!("what {} held is in a safety backup: russet restore {undo}", endpoint.address);
            total.safety_backup = Some(undo);
        }
        let mut primaries = primaries(endpoint, must_be_empty, replaces).await?;
        let copying = async {
            for primary in primaries.iter_mut().filter(|_| is_whole && safety.is_some()) {
                primary.queue(&[b"FLUSHALL"], Subject::Flush).await?;
                primary.queue(&[b"FUNCTION", b"FLUSH"], Subject::Flush).await?;
                primary.flush().await?;
            }
            total.add(self.copy(replayed, &mut primaries).await?);
            for source in others {
                total.add(self.copy(self.replay_in_child(source, true).await?, &mut primaries).await?);
            }
            Ok::<(), Error>(())
        };
        if let Err(error) = copying.await {
            let undo =
                total.safety_backup.map(|undo| format!(". What it held before is in {undo}")).unwrap_or_default();
            let help = format!("{} may hold part of the data; run this again with --overwrite{undo}", endpoint.address);
            return Err(Error::Restore(format!("{error}\nhelp: {help}")));
        }
        for primary in primaries {
            total.keys -= primary.kept.conflict_count;
            total.add(primary.kept);
        }
        Ok(total)
    }

    async fn copy(&self, mut replayed: Replayed, primaries: &mut [Primary]) -> Result<Restored> {
        let (mut link, mut decoder) = (replayed.snapshot().await?, Decoder::new());
        let mut transfer = link.transfer().await?;
        while let Some(bytes) = transfer.next().await? {
            decoder.feed(bytes);
            let now = Time::now().0;
            while let Some(item) = decoder.next_item().map_err(|error| Error::Restore(error.to_string()))? {
                // RESTORE of an expired key would remove a live one of its name.
                let is_wanted =
                    |item: &Item| matches!(item, Item::Key { expires_at, .. } if expires_at.is_none_or(|it| it > now));
                if self.patterns.is_empty() || is_wanted(&item) {
                    send_item(item, primaries).await?;
                }
            }
        }
        for primary in primaries {
            primary.flush().await?;
        }
        Ok(replayed.counts)
    }
}

async fn primaries(endpoint: &Endpoint, must_be_empty: bool, replaces: bool) -> Result<Vec<Primary>> {
    let (seed, _) = Server::connect(endpoint).await?;
    seed.require_data()?;
    let (mut primaries, mut unowned) = (Vec::new(), SlotSet::all());
    for address in seed.shard_addresses() {
        let mut connection = Connection::open(&endpoint.at(address), Timeouts::default()).await?;
        let server = Server::ask(&mut connection).await?;
        if !server.is_primary {
            return Err(Error::at(&server.address, "is a replica\nhelp: restore into its primary"));
        } else if server.keys > 0 && must_be_empty {
            let help = "restore into an empty server, or give --overwrite to back this one up and replace its data";
            let problem = format!("holds {} keys\nhelp: {help}", server.keys);
            return Err(Error::at(&server.address, problem));
        }
        let slots = server.cluster.map_or_else(SlotSet::all, |cluster| cluster.slots);
        unowned = unowned.difference(&slots);
        connection.set_reply_timeout(REPLY_LIMIT);
        let (batch, subjects, kept) = Default::default();
        primaries.push(Primary { connection, slots, db: 0, batch, subjects, replaces, kept });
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
        Item::Aux { .. } | Item::Size { .. } | Item::End => {}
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
        let kept_before = if self.replaces || expiring.is_empty() { None } else { Some(self.flush().await?) };
        self.queue(&command[..5 + usize::from(self.replaces)], Subject::Key(key.into())).await?;
        // A hash that the server keeps must keep its own times.
        if let Some(before) = kept_before
            && self.flush().await? > before
        {
            return Ok(());
        }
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
            self.flush().await.map(drop)
        } else {
            Ok(())
        }
    }

    /// Returns how many keys the server has kept so far.
    async fn flush(&mut self) -> Result<u64> {
        self.connection.send_encoded(&mem::take(&mut self.batch)).await?;
        for subject in mem::take(&mut self.subjects) {
            match (self.connection.receive().await?, subject) {
                (Frame::Error(message), Subject::Key(key)) if message.starts_with("BUSYKEY") => self.keep(&key),
                (Frame::Error(message), subject) => return Err(refusal(self.connection.address(), &subject, &message)),
                _ => {}
            }
        }
        Ok(self.kept.conflict_count)
    }

    fn keep(&mut self, key: &[u8]) {
        self.kept.conflict_count += 1;
        if self.kept.conflicts.len() < MAX_LISTED {
            let (command, reason) = ("RESTORE".into(), "it exists, and only --overwrite replaces it".into());
            self.kept.conflicts.push(Conflict { key: printable(key), db: self.db, command, reason });
        }
    }
}

fn refusal(address: &Address, subject: &Subject, message: &str) -> Error {
    let subject = match subject {
        Subject::Database(db) => format!("database {db}"),
        Subject::Key(key) => format!("the key {}", quote(key)),
        Subject::Flush => "to drop its data".into(),
        Subject::Function => "a function library".into(),
    };
    Error::at(address, format!("refused {subject}: {message}"))
}
