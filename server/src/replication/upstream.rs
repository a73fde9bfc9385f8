//! Being a replica.

use super::{
    LogReader, Position, Unit,
    sync::{self, Request, Start, Synced},
};
use crate::{
    acl::SYSTEM_USER,
    args::owned,
    clients::{ClientKey, State},
    cluster::Phase,
    engine::{Engine, random_id},
    error::{Error, error},
    net::Socket,
};
use russet_resp::encode_command;
use std::{
    io::Write,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::Relaxed},
        mpsc::{self, TryRecvError},
    },
    time::Duration,
};

const RETRY_MILLIS: u64 = 500;
const ACK_MILLIS: u64 = 1000;

#[derive(Clone, PartialEq, Eq)]
pub struct Target {
    pub host: String,
    pub port: u16,
    /// Its node id. A name can lead to another node for a while after pods restart.
    pub node: Option<String>,
}

enum Link {
    Down { retry_at: u64 },
    Connecting { outcome: mpsc::Receiver<anyhow::Result<Synced>>, downloading: Arc<AtomicBool> },
    Up(ClientKey),
}

pub struct Upstream {
    pub target: Target,
    link: Link,
    reader: LogReader,
    pub down_since: Option<u64>,
    pub owes_ack: bool,
    last_ack: (u64, Option<u64>),
    last_fault: String,
}

impl Upstream {
    pub fn client(&self) -> Option<ClientKey> {
        if let Link::Up(key) = self.link { Some(key) } else { None }
    }

    pub fn is_up(&self) -> bool {
        self.client().is_some()
    }

    /// As ROLE names it.
    pub fn state(&self) -> &'static str {
        match &self.link {
            Link::Down { .. } => "connect",
            Link::Connecting { downloading, .. } if downloading.load(Relaxed) => "sync",
            Link::Connecting { .. } => "connecting",
            Link::Up(_) => "connected",
        }
    }
}

impl Engine {
    /// Follows `target`, or with `None` becomes a primary.
    pub fn follow(&mut self, target: Option<Target>) {
        if self.replication.upstream.as_ref().map(|upstream| &upstream.target) == target.as_ref() {
            return;
        }
        // What the running transaction wrote belongs to the old role's log.
        self.commit_effects();
        match self.replication.upstream.take() {
            Some(old) => old.client().into_iter().for_each(|key| self.clients.close(key)),
            None => {
                self.replication.stream_db = self.effects.selected.unwrap_or(self.replication.stream_db);
                self.end_all_waits(&Error::fixed(
                    "UNBLOCKED force unblock from blocking operation, instance state changed (master -> replica?)",
                ));
            }
        }
        if let Some(target) = target {
            log::info!("Following {}:{}", target.host, target.port);
            let (link, (reader, last_ack, last_fault)) = (Link::Down { retry_at: 0 }, Default::default());
            self.replication.upstream =
                Some(Upstream { target, link, reader, down_since: None, owes_ack: false, last_ack, last_fault });
        } else {
            log::info!("Now a primary");
            self.fork_log(random_id());
        }
        self.activate_log();
    }

    /// Starts a sync that is due, takes over one that has finished, and acknowledges.
    pub fn poll_upstream(&mut self) {
        let (now, paused) = (self.clock.millis(), self.pause.holds_writes());
        let Some(upstream) = &mut self.replication.upstream else { return };
        let outcome = match &upstream.link {
            Link::Down { retry_at } if *retry_at <= now => self.start_sync(),
            Link::Connecting { outcome, .. } if !paused => match outcome.try_recv() {
                Ok(synced) => synced.and_then(|synced| self.finish_sync(synced)),
                Err(TryRecvError::Empty) => Ok(()),
                Err(error) => Err(error.into()),
            },
            _ => Ok(()),
        };
        if let (Err(error), Some(upstream)) = (outcome, &mut self.replication.upstream) {
            let fault = format!("Cannot sync with {}:{}: {error:#}", upstream.target.host, upstream.target.port);
            if fault != upstream.last_fault {
                log::warn!("{fault}");
            }
            (upstream.link, upstream.last_fault) = (Link::Down { retry_at: now + RETRY_MILLIS }, fault);
        }
        self.acknowledge();
    }

    fn start_sync(&mut self) -> anyhow::Result<()> {
        let Some(Target { host, port, node }) = self.replication.upstream.as_ref().map(|it| it.target.clone()) else {
            return Ok(());
        };
        let has_history =
            self.phase == Phase::Serving && (self.log.end() > 0 || !self.log.position.ancestors.is_empty());
        let (downloading, (sender, outcome), wake) =
            (Arc::new(AtomicBool::new(false)), mpsc::channel(), self.background.wake.clone());
        let request = Request {
            host,
            port,
            handshake: self.handshake_commands(node),
            from: has_history.then(|| self.log.position.clone()),
            timeout: Duration::from_secs(self.settings.replication_timeout),
            downloading: downloading.clone(),
        };
        std::thread::Builder::new().name("sync".into()).spawn(move || {
            _ = sender.send(sync::synchronize(&request));
            wake.wake();
        })?;
        self.set_link(Link::Connecting { outcome, downloading });
        Ok(())
    }

    fn handshake_commands(&self, node: Option<String>) -> Vec<Vec<Vec<u8>>> {
        let (settings, mut commands) = (&self.settings, Vec::new());
        match (&settings.primary_user[..], &settings.primary_password[..], &self.acl.system_password[..]) {
            (_, [], []) => {}
            (_, [], password) => commands.push(owned(&[b"AUTH", SYSTEM_USER.as_bytes(), password])),
            ([], password, _) => commands.push(owned(&[b"AUTH", password])),
            (user, password, _) => commands.push(owned(&[b"AUTH", user, password])),
        }
        let port = if settings.replica_announce_port == 0 { settings.port } else { settings.replica_announce_port }
            .to_string();
        let host = if settings.replica_announce_host.is_empty() {
            &settings.peer_host
        } else {
            &settings.replica_announce_host
        };
        let node = node.unwrap_or_default();
        let options = [
            ("deployment", &*settings.deployment_id),
            ("node", &node),
            ("listening-port", &port),
            ("ip-address", host),
            ("capa", "eof"),
            ("capa", "psync2"),
        ];
        let options = options.into_iter().filter(|(_, value)| !value.is_empty());
        commands.extend(options.map(|(name, value)| owned(&[b"REPLCONF", name.as_bytes(), value.as_bytes()])));
        commands
    }

    fn set_link(&mut self, link: Link) {
        if let Some(upstream) = &mut self.replication.upstream {
            (upstream.link, upstream.reader, upstream.owes_ack) = (link, LogReader::default(), true);
        }
    }

    fn finish_sync(&mut self, Synced { mut stream, unread, start }: Synced) -> anyhow::Result<()> {
        match start {
            Start::Log(id) => {
                log::info!("Partial sync: the log goes on from offset {}", self.log.end());
                if let Some(id) = id.filter(|id| *id != self.log.position.id) {
                    self.fork_log(id);
                }
            }
            Start::Snapshot(position, file) => {
                log::info!("Full sync: loading a snapshot at offset {}", position.offset);
                // A primary takes blank lines as signs of life.
                self.adopt_snapshot(file, position, &mut || _ = stream.write(b"\n"))?;
            }
        }
        stream.set_nonblocking(true)?;
        let key = self.add_client(Socket::Tcp(mio::net::TcpStream::from_std(stream)))?;
        self.clients[key].state.insert(State::PRIMARY | State::AUTHENTICATED | State::READABLE);
        self.clients.queue(key);
        self.set_link(Link::Up(key));
        self.replication.upstream.iter_mut().for_each(|upstream| upstream.last_fault.clear());
        self.receive_from_primary(key, &unread);
        Ok(())
    }

    pub fn receive_from_primary(&mut self, key: ClientKey, bytes: &[u8]) {
        let Some(upstream) = self.replication.upstream.as_mut().filter(|it| it.client() == Some(key)) else { return };
        let (mut reader, mut db) = (std::mem::take(&mut upstream.reader), self.replication.stream_db);
        reader.feed(bytes);
        self.db.now = self.clock.unix_millis();
        let applied = self.as_client(key, |cx| {
            cx.applying_log(&mut db, |cx| {
                while let Some(unit) = reader.next_unit().map_err(|fault| error!("{fault}"))? {
                    let Unit::Commands(commands) = unit else { return Err(error!("a comment is no part of a log")) };
                    cx.apply_unit(commands, Self::apply_leniently)?;
                    if commands.get(4..14).is_some_and(|name| name.eq_ignore_ascii_case(b"$4\r\nPING\r\n")) {
                        cx.log.append(commands);
                    } else {
                        cx.append_to_log(commands);
                    }
                }
                Ok(())
            })
        });
        self.replication.stream_db = db;
        self.replication.upstream.iter_mut().for_each(|upstream| upstream.reader = std::mem::take(&mut reader));
        if let Err(fault) = applied {
            // Passing over it would lose a write, and meeting it again would not help; a new snapshot may.
            log::warn!("Cannot apply the primary's log, so a full sync follows: {fault}");
            self.log.restart_at(Position::fresh(self.log.end()));
            self.restart_aof();
            self.drop_followers();
            self.clients.close(key);
        }
    }

    fn acknowledge(&mut self) {
        let (now, fsynced) = (self.clock.millis(), self.persistence.aof.as_ref().and_then(|aof| aof.fsynced()));
        let Some(upstream) = &mut self.replication.upstream else { return };
        let is_due = upstream.owes_ack || now >= upstream.last_ack.0 + ACK_MILLIS || fsynced != upstream.last_ack.1;
        let Some(key) = upstream.client().filter(|_| is_due) else { return };
        (upstream.owes_ack, upstream.last_ack) = (false, (now, fsynced));
        let mut command = vec!["REPLCONF".into(), "ACK".into(), self.log.end().to_string()];
        command.extend(fsynced.into_iter().flat_map(|offset| ["FACK".into(), offset.to_string()]));
        self.push_to(key, |reply| encode_command(&mut reply.bytes, &command));
    }

    pub fn tend_upstream(&mut self) {
        let Some(key) = self.replication.upstream.as_ref().and_then(Upstream::client) else { return };
        let client = &self.clients[key];
        if self.clock.seconds_since(client.last_active) > self.settings.replication_timeout
            && !client.is(State::READABLE)
        {
            log::warn!("The primary has been silent for repl-timeout");
            self.clients.close(key);
        }
    }

    pub(super) fn lose_link(&mut self, key: ClientKey) {
        if let Some(upstream) = self.replication.upstream.as_mut().filter(|upstream| upstream.client() == Some(key)) {
            log::warn!("Lost the link to the primary");
            upstream.down_since = Some(self.clock.millis());
            self.set_link(Link::Down { retry_at: self.clock.millis() + RETRY_MILLIS / 5 });
        }
    }
}
