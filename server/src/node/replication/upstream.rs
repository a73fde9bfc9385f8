//! A replica's link to its primary.

use super::{
    approach::{Approach, Command},
    backoff::{Backoff, Failure},
    protection::REFUSAL,
    sync::{self, Request, Synced},
};
use crate::{
    core::Core,
    log::LogReader,
    node::target::Target,
    persistence::{Aof, Intake},
    session::{
        acl::Acl,
        clients::{ClientKey, Clients, State},
    },
};
use russet_commands::args::owned;
use russet_protocol::replconf;
use russet_resp::encode_command;
use std::sync::{
    Arc,
    atomic::{AtomicBool, Ordering::Relaxed},
    mpsc::{self, TryRecvError},
};

const ACK_MILLIS: u64 = 1000;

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
    target: Target,
    link: Link,
    reader: LogReader,
    down_since: Option<u64>,
    owes_ack: bool,
    /// When it last acknowledged, and how far the AOF was then synced.
    last_ack: (u64, Option<u64>),
    /// The last offsets that it has acknowledged, and has asked to hear of as committed.
    acknowledged: u64,
    awaited: u64,
    last_fault: String,
    failures: u64,
    backoff: Backoff,
    /// Where the last write from this primary ends, once it has been linked.
    last_write: Option<u64>,
    starts_over: bool,
}

/// What the link needs next.
pub enum Progress {
    Nothing,
    /// Call [`Upstream::start_sync`].
    SyncIsDue,
    SyncEnded {
        outcome: anyhow::Result<Synced>,
        has_cost_a_snapshot: bool,
    },
}

/// What a sync depends on of the rest of the node.
pub struct SyncTerms {
    pub is_failover: bool,
    pub is_serving: bool,
    pub has_bus: bool,
    /// A managed node's id and run.
    pub member: Option<String>,
    /// Its shard's, in cluster mode.
    pub slots: Option<String>,
}

impl Upstream {
    pub fn new(target: Target) -> Self {
        Self { target, ..Self::default() }
    }

    pub fn target(&self) -> &Target {
        &self.target
    }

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

    pub fn down_since(&self) -> Option<u64> {
        self.down_since
    }

    /// Why the last try failed.
    pub fn last_fault(&self) -> &str {
        &self.last_fault
    }

    /// How many tries have failed in a row.
    pub fn failures(&self) -> u64 {
        self.failures
    }

    /// A sync that has ended waits while the data `is_paused`.
    pub fn poll(&self, now: u64, is_paused: bool) -> Progress {
        match &self.link {
            Link::New => Progress::SyncIsDue,
            Link::Down { retry_at } if *retry_at <= now => Progress::SyncIsDue,
            Link::Connecting { outcome, downloading } if !is_paused => match outcome.try_recv() {
                Ok(outcome) => Progress::SyncEnded { outcome, has_cost_a_snapshot: downloading.load(Relaxed) },
                Err(TryRecvError::Empty) => Progress::Nothing,
                Err(error) => Progress::SyncEnded { outcome: Err(error.into()), has_cost_a_snapshot: false },
            },
            _ => Progress::Nothing,
        }
    }

    pub fn start_sync(&mut self, core: &Core, acl: &Acl, terms: SyncTerms) -> anyhow::Result<()> {
        let position = core.log.position();
        let has_history = position.offset > 0 || !position.ancestors.is_empty() || terms.has_bus;
        let resumes = terms.is_failover || (terms.is_serving && has_history && !self.starts_over);
        let downloading = Arc::new(AtomicBool::new(false));
        let request = Request {
            approach: Approach::new(&core.settings, acl, &self.target)?,
            optional: self.introduction(core, &terms),
            from: resumes.then(|| position.clone()),
            is_failover: terms.is_failover,
            new_owner: self.target.is_outside.then(|| core.settings.deployment_id.clone()),
            intake: Intake::new(&core.settings, self.target.is_outside),
            downloading: downloading.clone(),
        };
        let outcome = core.background.in_thread("sync", move || sync::synchronize(&request))?;
        self.set_link(Link::Connecting { outcome, downloading });
        Ok(())
    }

    fn introduction(&self, core: &Core, terms: &SyncTerms) -> Vec<Command> {
        let settings = &core.settings;
        let port = if settings.replica_announce_port != 0 {
            settings.replica_announce_port
        } else {
            settings.port_for_replication()
        };
        let host = if settings.replica_announce_host.is_empty() {
            &settings.peer_host
        } else {
            &settings.replica_announce_host
        };
        let mut commands = Vec::new();
        let mut say = |name: &str, value: &str| commands.push(owned(&["REPLCONF", name, value].map(str::as_bytes)));
        say("listening-port", &port.to_string());
        if !host.is_empty() {
            say("ip-address", host);
        }
        say("capa", "eof");
        say("capa", "psync2");
        if let Some(member) = terms.member.as_ref().filter(|_| self.target.node.is_some()) {
            say(replconf::MEMBER, member);
        }
        if self.target.node.is_none() {
            // Without it, Valkey sends no data that has field expiry.
            say("version", "9.0.0");
        }
        if self.is_fed(core) {
            terms.slots.iter().for_each(|slots| say(replconf::STANDBY_SLOTS, slots));
            say(replconf::STANDBY_ORDER, &settings.standby_order);
            say(replconf::STANDBY_DATABASES, &settings.database_count().to_string());
        }
        if let Some(offset) = self.last_write
            && !terms.has_bus
            && core.db.key_count() > 0
        {
            say(replconf::LAST_WRITE, &offset.to_string());
        }
        if let Some(source) = settings.live_source().filter(|_| self.is_fed(core)) {
            let words = ["REPLCONF".into(), replconf::STANDBY_SOURCE.into()].into_iter().chain(source.words());
            commands.push(words.map(String::into_bytes).collect());
        }
        commands
    }

    /// Whether it leads to a standby's feeder.
    pub fn is_fed(&self, core: &Core) -> bool {
        self.target.is_outside && core.settings.is_standby()
    }

    fn set_link(&mut self, link: Link) {
        self.link = link;
        self.reader = LogReader::default();
        self.owes_ack = true;
        self.awaited = 0;
    }

    pub fn note_failed_sync(&mut self, error: &anyhow::Error, has_cost_a_snapshot: bool, now: u64) {
        let fault = format!("Cannot sync with {}:{}: {error:#}", self.target.host, self.target.port);
        if fault != self.last_fault {
            tracing::warn!("{fault}");
        }
        let failure = match error.downcast_ref::<std::io::Error>() {
            _ if has_cost_a_snapshot => Failure::AfterSnapshot,
            Some(_) => Failure::Unreachable,
            None => Failure::Refused,
        };
        self.link = Link::Down { retry_at: now + self.backoff.after_failure(failure) };
        self.last_fault = fault;
        self.failures += 1;
    }

    pub fn note_link(&mut self, core: &Core, key: ClientKey, by_snapshot: bool) {
        self.set_link(Link::Up(key));
        self.last_fault.clear();
        self.failures = 0;
        self.starts_over = false;
        self.last_write = Some(core.log.end());
        self.backoff.note_link(core.clock.millis(), by_snapshot);
    }

    pub fn note_lost_link(&mut self, now: u64) {
        tracing::warn!("Lost the link to the primary");
        self.down_since = Some(now);
        let retry_at = now + self.backoff.after_lost_link(now);
        self.set_link(Link::Down { retry_at });
    }

    /// For a command that cannot be applied. Passing over it would lose a write, and meeting it again would not help.
    pub fn stop(&mut self, cause: &str, now: u64) {
        self.last_fault = format!("Replication has stopped: {cause}");
        tracing::warn!("{}", self.last_fault);
        self.set_link(Link::Stopped);
        self.down_since = Some(now);
        self.failures += 1;
    }

    /// Drops this replica's history, if that keeps it from its primary. Returns whether it did.
    pub fn start_over_if_stuck(&mut self) -> bool {
        let is_stuck = matches!(self.link, Link::Stopped) || self.last_fault.contains(REFUSAL);
        if is_stuck {
            self.starts_over = true;
            self.link = Link::New;
        }
        is_stuck
    }

    /// Lends the bytes that have come, until [`Self::return_reader`].
    pub fn lend_reader(&mut self) -> LogReader {
        std::mem::take(&mut self.reader)
    }

    /// `last_write` is where the last write among them ends in the log.
    pub fn return_reader(&mut self, reader: LogReader, last_write: Option<u64>, is_ack_asked: bool) {
        self.reader = reader;
        self.last_write = last_write.or(self.last_write);
        self.owes_ack |= is_ack_asked;
    }

    pub fn acknowledge_if_due(&mut self, clients: &mut Clients, core: &mut Core, aof: Option<&Aof>) {
        let Some(key) = self.client() else { return };
        let now = core.clock.millis();
        let offset = aof.map_or(core.log.end(), Aof::written);
        let fsynced = aof.and_then(Aof::fsynced);
        let (acknowledged_at, last_fsynced) = self.last_ack;
        // The primary's clients wait for this.
        self.owes_ack |= core.committed.holds_replies() && offset != self.acknowledged;
        if !self.owes_ack && now < acknowledged_at + ACK_MILLIS && fsynced == last_fsynced {
            return;
        }
        self.owes_ack = false;
        self.last_ack = (now, fsynced);
        self.acknowledged = offset;
        let mut command = vec!["REPLCONF".into(), "ACK".into(), offset.to_string()];
        if let Some(offset) = fsynced {
            command.extend(["FACK".into(), offset.to_string()]);
        }
        clients.push_to(core, key, |reply| encode_command(&mut reply.bytes, &command));
        if self.is_fed(core) {
            let order = ["REPLCONF", replconf::STANDBY_ORDER, &core.settings.standby_order].map(String::from);
            clients.push_to(core, key, |reply| encode_command(&mut reply.bytes, &order));
        }
    }

    /// Has the primary say as soon as the writes that this replica has are committed.
    pub fn ask_for_commit(&mut self, clients: &mut Clients, core: &mut Core) {
        let Some(key) = self.client().filter(|_| self.awaited < core.log.writes_end()) else { return };
        self.awaited = core.log.writes_end();
        let command = ["REPLCONF", replconf::AWAITS, &self.awaited.to_string()];
        clients.push_to(core, key, |reply| encode_command(&mut reply.bytes, &command));
    }

    pub fn close_if_silent(&self, clients: &mut Clients, core: &Core) {
        let Some(key) = self.client() else { return };
        let silence = core.clock.seconds_since(clients[key].last_active);
        if silence > core.settings.replication_timeout && !clients[key].is(State::READABLE) {
            tracing::warn!("The primary has been silent for repl-timeout");
            clients.close(key);
        }
    }
}
