//! Being a replica.

use super::{
    LogReader, Position, Unit,
    approach::Command,
    backoff::{Backoff, Failure},
    protection::REFUSAL,
    sync::{self, Request, Start, Synced},
};
use crate::{
    args::owned,
    clients::{ClientKey, State},
    cluster::{Cluster, Phase},
    engine::{Engine, random_id},
    error::{Error, error},
    persistence::Intake,
};
use russet_resp::encode_command;
use std::{
    io::Write,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::Relaxed},
        mpsc::{self, TryRecvError},
    },
};

const ACK_MILLIS: u64 = 1000;

#[derive(Clone, Default, PartialEq, Eq)]
pub struct Target {
    pub host: String,
    pub port: u16,
    /// Its node id. A name can lead to another node for a while after pods restart.
    pub node: Option<String>,
    /// It is `outside-primary`, which has credentials of its own.
    pub is_outside: bool,
}

impl Target {
    pub fn at((host, port): (String, u16)) -> Self {
        Self { host, port, ..Self::default() }
    }
}

#[derive(Default)]
enum Link {
    #[default]
    New,
    /// By a command that this server cannot apply.
    Stopped,
    Down {
        retry_at: u64,
    },
    Connecting {
        outcome: mpsc::Receiver<anyhow::Result<Synced>>,
        downloading: Arc<AtomicBool>,
    },
    Up(ClientKey),
}

#[derive(Default)]
pub struct Upstream {
    pub target: Target,
    link: Link,
    reader: LogReader,
    pub down_since: Option<u64>,
    pub owes_ack: bool,
    last_ack: (u64, Option<u64>),
    /// Why the last try failed, and how many have in a row.
    pub last_fault: String,
    pub failures: u64,
    backoff: Backoff,
    /// Where the last write from this primary ends, once it has been linked.
    last_write: Option<u64>,
    starts_over: bool,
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
            Link::New | Link::Stopped | Link::Down { .. } => "connect",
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
            self.replication.upstream = Some(Upstream { target, ..Upstream::default() });
            self.replication.protection.is_armed = false;
            self.end_hold();
        } else {
            log::info!("Now a primary");
            self.fork_log(random_id());
        }
        self.activate_log();
    }

    /// Starts a sync that is due, takes over one that has finished, and acknowledges.
    pub fn poll_upstream(&mut self) {
        let (now, paused) = (self.clock.millis(), self.pause.holds_writes() && self.replication.failover.is_none());
        let Some(upstream) = &mut self.replication.upstream else { return };
        let mut has_cost_a_snapshot = false;
        let outcome = match &upstream.link {
            Link::New => self.start_sync(),
            Link::Down { retry_at } if *retry_at <= now => self.start_sync(),
            Link::Connecting { outcome, downloading } if !paused => match outcome.try_recv() {
                Ok(synced) => {
                    has_cost_a_snapshot = downloading.load(Relaxed);
                    synced.and_then(|synced| self.finish_sync(synced))
                }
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
            let failure = match error.downcast_ref::<std::io::Error>() {
                _ if has_cost_a_snapshot => Failure::AfterSnapshot,
                Some(_) => Failure::Unreachable,
                None => Failure::Refused,
            };
            let retry_at = self.clock.millis() + upstream.backoff.after_failure(failure);
            (upstream.link, upstream.last_fault) = (Link::Down { retry_at }, fault.clone());
            upstream.failures += 1;
            if self.replication.failover.is_some() {
                self.abort_failover(&fault);
            }
        }
        self.acknowledge();
    }

    fn start_sync(&mut self) -> anyhow::Result<()> {
        let Some(upstream) = &self.replication.upstream else { return Ok(()) };
        let is_failover = self.replication.failover.is_some();
        let has_history = self.log.end() > 0 || !self.log.position.ancestors.is_empty() || self.cluster.is_some();
        let resumes = is_failover || (self.lifecycle.phase() == Phase::Serving && has_history && !upstream.starts_over);
        let downloading = Arc::new(AtomicBool::new(false));
        let request = Request {
            approach: self.approach(&upstream.target)?,
            optional: self.introduction(upstream),
            from: resumes.then(|| self.log.position.clone()),
            is_failover,
            new_owner: upstream.target.is_outside.then(|| self.settings.deployment_id.clone()),
            intake: Intake::new(&self.settings, upstream.target.is_outside),
            downloading: downloading.clone(),
        };
        let outcome = self.background.in_thread("sync", move || sync::synchronize(&request))?;
        self.set_link(Link::Connecting { outcome, downloading });
        Ok(())
    }

    fn introduction(&self, upstream: &Upstream) -> Vec<Command> {
        let settings = &self.settings;
        let own_port =
            if settings.tls_replication && settings.tls_port != 0 { settings.tls_port } else { settings.port };
        let port =
            [settings.replica_announce_port, own_port].into_iter().find(|port| *port != 0).unwrap_or(settings.tls_port);
        let host = Some(&settings.replica_announce_host).filter(|host| !host.is_empty()).unwrap_or(&settings.peer_host);
        let is_plain = self.cluster.is_none() && self.db.key_count() > 0;
        let last_write = upstream.last_write.filter(|_| is_plain).map(|offset| offset.to_string()).unwrap_or_default();
        let options = [
            ("listening-port", &*port.to_string()),
            ("ip-address", host),
            ("capa", "eof"),
            ("capa", "psync2"),
            // Without it, Valkey sends no data that has field expiry.
            ("version", if upstream.target.node.is_none() { "9.0.0" } else { "" }),
            ("last-write", &last_write),
        ];
        let options = options.into_iter().filter(|(_, value)| !value.is_empty());
        options.map(|(name, value)| owned(&[b"REPLCONF", name.as_bytes(), value.as_bytes()])).collect()
    }

    /// Drops this replica's history, if that keeps it from its primary. Returns whether it did.
    pub(super) fn start_over_if_stuck(&mut self) -> bool {
        let is_stuck = |it: &&mut Upstream| matches!(it.link, Link::Stopped) || it.last_fault.contains(REFUSAL);
        let Some(upstream) = self.replication.upstream.as_mut().filter(is_stuck) else { return false };
        (upstream.starts_over, upstream.link) = (true, Link::New);
        true
    }

    fn set_link(&mut self, link: Link) {
        if let Some(upstream) = &mut self.replication.upstream {
            (upstream.link, upstream.reader, upstream.owes_ack) = (link, LogReader::default(), true);
        }
    }

    fn finish_sync(&mut self, Synced { mut stream, unread, start }: Synced) -> anyhow::Result<()> {
        let by_snapshot = matches!(start, Start::Snapshot(..));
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
        let key = self.add_client(stream.into_socket()?)?;
        self.clients[key].state.insert(State::PRIMARY | State::AUTHENTICATED | State::READABLE);
        self.clients.queue(key);
        self.set_link(Link::Up(key));
        if let Some(upstream) = &mut self.replication.upstream {
            (upstream.last_fault, upstream.failures, upstream.starts_over) = (String::new(), 0, false);
            upstream.last_write = Some(self.log.end());
            upstream.backoff.note_link(self.clock.millis(), by_snapshot);
        }
        self.end_failover();
        self.cluster.iter_mut().for_each(Cluster::hurry);
        self.receive_from_primary(key, &unread);
        Ok(())
    }

    pub fn receive_from_primary(&mut self, key: ClientKey, bytes: &[u8]) {
        let Some(upstream) = self.replication.upstream.as_mut().filter(|it| it.client() == Some(key)) else { return };
        let (mut reader, mut db) = (std::mem::take(&mut upstream.reader), self.replication.stream_db);
        let mut last_write = upstream.last_write;
        let mut is_torn = false;
        reader.feed(bytes);
        self.db.now = self.clock.unix_millis();
        let applied = self.as_client(key, |cx| {
            cx.applying_log(&mut db, |cx| {
                while let Some(unit) = reader.look_ahead(cx).next_unit().map_err(|fault| error!("{fault}"))? {
                    let Unit::Commands(commands) = unit else { return Err(error!("a comment is no part of a log")) };
                    if commands.get(4..15).is_some_and(|name| name.eq_ignore_ascii_case(b"$5\r\nMULTI\r\n")) {
                        // None of a transaction is applied unless all of it is known.
                        cx.check_unit(commands)?;
                    }
                    let changes = cx.db.dirty;
                    cx.apply_unit(commands, Self::apply_write).inspect_err(|_| is_torn = cx.db.dirty != changes)?;
                    if commands.get(4..14).is_some_and(|name| name.eq_ignore_ascii_case(b"$4\r\nPING\r\n")) {
                        cx.log.append(commands);
                    } else {
                        cx.append_to_log(commands);
                        last_write = Some(cx.log.end());
                    }
                }
                Ok(())
            })
        });
        self.replication.stream_db = db;
        if let Some(upstream) = &mut self.replication.upstream {
            (upstream.reader, upstream.last_write) = (reader, last_write);
        }
        if let Err(fault) = applied {
            // Passing over it would lose a write, and meeting it again would not help.
            let fault = format!("Replication has stopped: {}", fault.0.trim_start_matches("ERR "));
            log::warn!("{fault}");
            self.set_link(Link::Stopped);
            if let Some(upstream) = &mut self.replication.upstream {
                (upstream.last_fault, upstream.down_since) = (fault, Some(self.clock.millis()));
                upstream.failures += 1;
            }
            self.clients.close(key);
        }
        if is_torn {
            self.leave_history();
        }
    }

    /// After half of a transaction, the data is that of no place in the log, so nothing may go on from there.
    fn leave_history(&mut self) {
        self.cancel_snapshot();
        self.restart_aof();
        self.drop_followers();
        self.log.restart_at(Position::fresh(self.log.end()));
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
            let retry_at = self.clock.millis() + upstream.backoff.after_lost_link(self.clock.millis());
            self.set_link(Link::Down { retry_at });
        }
    }
}
