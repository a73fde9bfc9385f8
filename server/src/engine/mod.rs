//! The engine: all the server's state, owned by one thread. Other modules add their methods to [`Engine`].

mod admission;
mod background;
mod budget;
mod clock;
mod compaction;
mod cron;
mod dispatch;
mod effects;
mod event_loop;
mod memory;
mod read_notes;
mod shutdown;
mod start;

pub use background::{Background, Wake};
pub use clock::Clock;
pub use effects::Effects;
pub use shutdown::Shutdown;
pub use start::run;

use crate::{
    acl::Acl,
    clients::{Blocking, Client, ClientKey, Clients, Pause, Watches},
    cluster::{Cluster, Lifecycle, Phase},
    messaging::{Channels, Tracking},
    net::Network,
    observe::{Latency, SlowLog, Stats},
    persistence::{Persistence, Replay},
    replication::{Replication, WriteLog},
    scripting::Scripting,
    sentinel::Watch,
    settings::{Settings, file::ConfigFile},
};
use russet_resp::Reply;
use russet_store::{ExpiryMode, Keyspace};

pub struct Engine {
    pub db: Keyspace,
    /// The output of the client whose command is running.
    pub reply: Reply,
    pub effects: Effects,
    pub settings: Settings,
    pub config_file: Option<ConfigFile>,
    pub run_id: String,
    pub clock: Clock,
    pub net: Network,
    pub background: Background,
    pub io_threads: Option<rayon::ThreadPool>,
    pub clients: Clients,
    /// The client whose command is running.
    pub current: ClientKey,
    /// How many commands are running inside each other, as under EXEC or a script.
    pub nesting: usize,
    /// Whether the event loop was entered again from a load or a slow script.
    pub reentered: bool,
    /// Whether the running command comes from a write log.
    pub applying: bool,
    /// Whether the running request is a write under CLIENT HOLD-WRITES.
    holder_is_writing: bool,
    container_limit: Option<usize>,
    /// The count of used memory that the running request must not pass.
    memory_ceiling: usize,
    pub acl: Acl,
    pub blocking: Blocking,
    pub watches: Watches,
    pub pause: Pause,
    pub channels: Channels,
    pub tracking: Tracking,
    pub log: WriteLog,
    pub replication: Replication,
    pub persistence: Persistence,
    pub replay: Option<Replay>,
    pub lifecycle: Lifecycle,
    /// Present in cluster mode, and on every managed node.
    pub cluster: Option<Cluster>,
    /// Present in Sentinel mode.
    pub sentinel: Option<Box<Watch>>,
    pub scripting: Scripting,
    pub stats: Stats,
    pub slow_log: SlowLog,
    pub latency: Latency,
    pub monitors: Vec<ClientKey>,
    pub chores: cron::Chores,
}

impl Engine {
    #[inline]
    pub fn client(&self) -> &Client {
        &self.clients[self.current]
    }

    #[inline]
    pub fn client_mut(&mut self) -> &mut Client {
        &mut self.clients[self.current]
    }

    /// Whether an expiry time that a command gives has passed, so that the key goes at once.
    pub fn is_past(&self, time: i64) -> bool {
        time <= self.db.now as i64 && self.db.expiry == ExpiryMode::Remove
    }

    /// Sets what follows from the node's role and state. Call it when one of them changes.
    pub fn refresh_modes(&mut self) {
        let is_primary = self.replication.upstream.is_none() && self.lifecycle.phase() == Phase::Serving;
        let frozen = self.applying || self.settings.replay_only || self.persistence.loading.is_some();
        let may_remove = !self.pause.holds_writes() || (self.holder_is_writing && !self.pause.stops_log());
        self.db.expiry = match (frozen, is_primary && may_remove) {
            (true, _) => ExpiryMode::Ignore,
            (false, true) => ExpiryMode::Remove,
            (false, false) => ExpiryMode::Hide,
        };
        self.effects.enabled = self.log.active && is_primary && !self.applying;
    }
}

/// 40 random hexadecimal digits, as run, replication and node ids are.
pub fn random_id() -> String {
    let mut bytes = [0; 20];
    if getrandom::fill(&mut bytes).is_err() {
        fastrand::fill(&mut bytes);
    }
    hex::encode(bytes)
}
