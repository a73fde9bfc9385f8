//! The primaries of a live server or cluster, and what can be learnt of them without changing anything.

use std::pin::pin;

use russet_client::{Endpoint, Error as ClientError, Info};
use russet_protocol::HoldWrites;
use russet_resp::{Frame, SlotSet, key_slot};
use tokio::time::sleep;

use super::{
    hold::{RENEWAL_INTERVAL, STOCK_COMMANDS, Writer},
    needs::{Limits, Needs, mebibytes},
};
use crate::{Error, Result, count, printable, source::Server};

/// What servers take by default, for one that does not allow CONFIG.
const USUAL_LARGEST_ARGUMENT: u64 = 512 << 20;
const LENT_MEMORY: u64 = 16 << 20;

pub struct Primary {
    pub endpoint: Endpoint,
    pub server: Server,
    pub slots: SlotSet,
    pub writer: Writer,
}

pub struct Target {
    pub primaries: Vec<Primary>,
}

/// What a restore does to the data that its target has.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Mode {
    /// There must be none.
    Fill,
    ReplaceAll,
    /// It stays, and so does a key that the restore also has.
    AddKeys,
    ReplaceKeys,
}

impl Mode {
    pub fn overwrites(self) -> bool {
        matches!(self, Self::ReplaceAll | Self::ReplaceKeys)
    }
}

impl Target {
    /// `endpoint` is a server, or any node of a cluster.
    pub async fn survey(endpoint: &Endpoint) -> Result<Self> {
        let (seed, _) = Server::connect(endpoint).await?;
        if seed.cluster.is_none() && !seed.is_primary {
            return Err(Error::at(&seed.address, "is a replica\nhelp: restore into its primary"));
        }
        seed.require_data()?;
        let mut primaries = Vec::new();
        let mut unowned = SlotSet::all();
        for address in seed.shard_addresses() {
            let endpoint = endpoint.at(address);
            let mut writer = Writer::open(&endpoint).await?;
            let server = Server::ask(&mut writer.connection).await?;
            let slots = slots_of(&server)?;
            unowned = unowned.difference(&slots);
            primaries.push(Primary { endpoint, server, slots, writer });
        }
        if !unowned.is_empty() {
            return Err(Error::at(&endpoint.address, format!("is in a cluster where slots {unowned} have no owner")));
        }
        Ok(Self { primaries })
    }

    pub fn has_keys(&self) -> bool {
        self.primaries.iter().any(|primary| primary.server.keys > 0)
    }

    pub fn require_empty(&self) -> Result<()> {
        let Some(Primary { server, .. }) = self.primaries.iter().find(|it| it.server.keys > 0) else { return Ok(()) };
        let help = "restore into an empty server, or give --overwrite to back this one up and replace its data";
        Err(Error::Usage(format!("{} holds {}\nhelp: {help}", server.address, count(server.keys, "key"))))
    }

    pub async fn check(&mut self, needs: &Needs, mode: Mode) -> Result<()> {
        self.check_limits(needs, mode).await?;
        for primary in &mut self.primaries {
            if let Some(obstacle) = primary.obstacle(needs, mode).await? {
                return Err(Error::Usage(format!("{} {obstacle}", primary.server.address)));
            }
        }
        Ok(())
    }

    /// The part of [`Self::check`] that sends no write, which a hold would stop.
    pub async fn check_limits(&mut self, needs: &Needs, mode: Mode) -> Result<()> {
        for primary in &mut self.primaries {
            if let Some(obstacle) = needs.obstacle(&primary.limits(mode).await?, &primary.slots) {
                return Err(Error::Usage(format!("{} {obstacle}", primary.server.address)));
            }
        }
        Ok(())
    }

    /// Why the writers of some primary could not be held.
    pub async fn hold_obstacle(&mut self, token: &str) -> Result<Option<String>> {
        for primary in &mut self.primaries {
            let mut refusal = None;
            if primary.server.is_russet {
                refusal = primary.refusal_of(&HoldWrites::release(token.as_bytes()).words()).await?;
            } else {
                for command in STOCK_COMMANDS {
                    refusal = refusal.or(primary.refusal_to_queue(command).await?);
                }
            }
            if refusal.as_ref().is_some_and(|refusal| refusal.contains("another token")) {
                return Err(Error::at(&primary.server.address, "has its writers held by another restore"));
            } else if let Some(refusal) = refusal {
                return Ok(Some(format!("{} cannot hold its writers, as it {refusal}", primary.server.address)));
            }
        }
        Ok(None)
    }

    /// Holds every primary's writers, and then asks each again what it has.
    pub async fn hold(&mut self, token: &str) -> Result<()> {
        for primary in &mut self.primaries {
            primary.writer.hold(&primary.endpoint, primary.server.is_russet, token).await?;
        }
        for primary in &mut self.primaries {
            primary.server = Server::ask(&mut primary.writer.connection).await?;
            if slots_of(&primary.server)? != primary.slots {
                return Err(Error::at(&primary.server.address, "is moving slots\nhelp: try again when that has ended"));
            }
        }
        Ok(())
    }

    pub fn is_held(&self) -> bool {
        self.primaries.iter().all(|primary| primary.writer.is_holding())
    }

    pub async fn renew(&mut self) -> Result<()> {
        for primary in &mut self.primaries {
            primary.writer.renew_if_due().await?;
        }
        Ok(())
    }

    /// Keeps the hold in force until other work is done.
    pub async fn while_held<T>(&mut self, work: impl Future<Output = Result<T>>) -> Result<T> {
        let mut work = pin!(work);
        loop {
            tokio::select! {
                outcome = &mut work => return outcome,
                () = sleep(RENEWAL_INTERVAL) => self.renew().await?,
            }
        }
    }

    /// Raises each maxmemory a little, where CONFIG is allowed: data that filled a server goes back in only if there
    /// is room for the commands too. Returns the limits to set again.
    pub async fn lend_memory(&mut self) -> Result<Vec<Option<u64>>> {
        let mut limits = Vec::new();
        for primary in &mut self.primaries {
            let info = primary.writer.connection.info(&[]).await?;
            let limit: u64 = info.get("maxmemory").unwrap_or(0);
            let raised = limit.saturating_add(LENT_MEMORY).saturating_add(info.get("repl_backlog_size").unwrap_or(0));
            let is_raised =
                limit > 0 && primary.refusal_of(&["CONFIG", "SET", "maxmemory", &raised.to_string()]).await?.is_none();
            limits.push(is_raised.then_some(limit));
        }
        Ok(limits)
    }

    /// It takes connections of its own, as a failure may have broken the others.
    pub async fn set_memory_limits(&self, limits: &[Option<u64>]) -> Result<()> {
        for (primary, limit) in self.primaries.iter().zip(limits) {
            if let Some(limit) = limit {
                let mut writer = Writer::open(&primary.endpoint).await?;
                writer.connection.call(&["CONFIG", "SET", "maxmemory", &limit.to_string()]).await?;
            }
        }
        Ok(())
    }

    pub async fn release(self) {
        for primary in self.primaries {
            primary.writer.release(&primary.endpoint).await;
        }
    }
}

fn slots_of(server: &Server) -> Result<SlotSet> {
    server.require_data()?;
    match &server.cluster {
        _ if !server.is_primary => Err(Error::at(&server.address, "is no longer a primary")),
        Some(cluster) if cluster.moving => {
            Err(Error::at(&server.address, "is moving slots\nhelp: try again when that has ended"))
        }
        Some(cluster) => Ok(cluster.slots.clone()),
        None => Ok(SlotSet::all()),
    }
}

/// What counts toward maxmemory.
fn memory_in_use(info: &Info) -> u64 {
    let figure = |name| info.get::<u64>(name).unwrap_or(0);
    figure("used_memory").saturating_sub(figure("mem_not_counted_for_evict"))
}

impl Primary {
    pub async fn limits(&mut self, mode: Mode) -> Result<Limits> {
        let info = self.writer.connection.info(&[]).await?;
        let mut largest_argument = None;
        for name in ["proto-max-bulk-len", "client-query-buffer-limit"] {
            let replies = self.writer.connection.pipeline([["CONFIG", "GET", name]]).await?;
            let limit = replies.first().and_then(|reply| reply.field(name)?.as_str()?.parse::<u64>().ok());
            largest_argument = largest_argument.into_iter().chain(limit).min();
        }
        Ok(Limits {
            is_russet: self.server.is_russet,
            largest_argument: largest_argument.unwrap_or(USUAL_LARGEST_ARGUMENT),
            max_memory: info.get("maxmemory").unwrap_or(0),
            memory_in_use: match mode {
                Mode::ReplaceAll => info.get("used_memory_startup").unwrap_or(0),
                _ => memory_in_use(&info),
            },
        })
    }

    async fn obstacle(&mut self, needs: &Needs, mode: Mode) -> Result<Option<String>> {
        if self.slots.is_empty() {
            return Ok(None);
        }
        if needs.highest_db > 0 {
            let db = needs.highest_db.to_string();
            if let Err(ClientError::Refused { message, .. }) = self.writer.connection.call(&["SELECT", &db]).await {
                return Ok(Some(format!("refused database {db}: {message}\nhelp: restore into a server that has it")));
            }
            self.writer.connection.call(&["SELECT", "0"]).await?;
        }
        let key =
            (0u32..).map(|number| format!("russet-{number}")).find(|key| self.slots.contains(key_slot(key.as_bytes())));
        let key = key.unwrap_or_default();
        let has_functions = self.server.has_functions();
        let for_restore = [
            (vec!["RESTORE", &key, "0", ""], true),
            (vec!["FUNCTION", "LOAD", ""], !needs.libraries.is_empty()),
            (vec!["FLUSHALL", "ASYNC"], mode == Mode::ReplaceAll),
            (vec!["FUNCTION", "FLUSH"], mode == Mode::ReplaceAll && has_functions),
            (vec!["DEL", &key], mode == Mode::ReplaceKeys),
        ];
        let for_restore =
            for_restore.into_iter().filter(|it| it.1).map(|(command, _)| (command, "this restore".into()));
        let for_keys = needs.features.iter().map(|(feature, name)| (feature.probe(&key), format!("the key {name}")));
        for (command, needy) in for_restore.chain(for_keys).collect::<Vec<_>>() {
            if let Some(refusal) = self.refusal_to_queue(&command).await? {
                return Ok(Some(format!("{refusal}, which {needy} needs")));
            }
        }
        if mode == Mode::Fill && !needs.libraries.is_empty() {
            return self.library_obstacle(&needs.libraries).await;
        }
        Ok(None)
    }

    /// A server with no keys may still have a function library that the restore would replace.
    async fn library_obstacle(&mut self, libraries: &[Vec<u8>]) -> Result<Option<String>> {
        let listed = self.writer.connection.call(&["FUNCTION", "LIST", "WITHCODE"]).await?;
        for library in listed.as_items().unwrap_or_default() {
            let field = |name| library.field(name).and_then(Frame::as_bytes).unwrap_or_default();
            let name_word = [b"name=", field("library_name")].concat();
            let has_name = |code: &[u8]| {
                let first_line = code.split(|byte| *byte == b'\n').next().unwrap_or_default();
                first_line.split(u8::is_ascii_whitespace).any(|word| word == name_word)
            };
            if libraries.iter().any(|code| has_name(code) && code != field("library_code")) {
                let name = printable(field("library_name"));
                return Ok(Some(format!(
                    "has another function library named {name}\nhelp: give --overwrite to replace it"
                )));
            }
        }
        Ok(None)
    }

    async fn refusal_of(&mut self, command: &[impl AsRef<[u8]>]) -> Result<Option<String>> {
        match self.writer.connection.call(command).await {
            // A server says that it is full only of a command that it would otherwise run.
            Err(ClientError::Refused { message, .. }) if message.starts_with("OOM") => Ok(None),
            Err(ClientError::Refused { command, message, .. }) => Ok(Some(format!("refused {command} ({message})"))),
            other => Ok(other.map(|_: Frame| None)?),
        }
    }

    /// Asks whether a command would be run, in a transaction that is then dropped.
    async fn refusal_to_queue(&mut self, command: &[&str]) -> Result<Option<String>> {
        if let Some(refusal) = self.refusal_of(&["MULTI"]).await? {
            return Ok(Some(refusal));
        }
        let refusal = self.refusal_of(command).await?;
        self.writer.connection.call(&["DISCARD"]).await?;
        Ok(refusal)
    }

    /// The count of keys that it has ever evicted.
    pub async fn evictions(&mut self) -> Result<u64> {
        Ok(self.writer.connection.info(&["stats"]).await?.get("evicted_keys").unwrap_or(0))
    }

    /// Fails if it has evicted more than `evictions` keys, or would once its writers go on.
    pub async fn check_it_holds_all(&mut self, evictions: u64) -> Result<()> {
        let info = self.writer.connection.info(&[]).await?;
        let limit: u64 = info.get("maxmemory").unwrap_or(0);
        let evicted = info.get::<u64>("evicted_keys").unwrap_or(0).saturating_sub(evictions);
        if evicted == 0 && (limit == 0 || memory_in_use(&info) <= limit) {
            return Ok(());
        }
        let (used, limit, evicted) = (mebibytes(memory_in_use(&info)), mebibytes(limit), count(evicted, "key"));
        let address = &self.server.address;
        Err(Error::Usage(format!(
            "{address} cannot hold the data: it uses {used} of {limit}, and has evicted {evicted}"
        )))
    }
}
