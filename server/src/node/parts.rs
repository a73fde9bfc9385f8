//! The node's parts, and a loan of them together with the layers below.

use super::{
    chores::Chores,
    cluster::Cluster,
    replication::{Failover, Followers, Protection, Upstream},
    role::{Conditions, Role},
    sentinel::{Listing, Watch},
};
use crate::{
    core::{Core, Mode},
    persistence::{self, Persistence, Replay},
    session::{Sessions, clients::Client},
};
use russet_commands::{Outcome, args::Args};
use russet_protocol::NodeReport;

/// A command that may reach any part.
pub type Handler = fn(&mut Parts, &Args) -> Outcome;
/// One that also runs other commands, or lets clients in while it works.
pub type HostHandler = fn(&mut dyn Host, &Args) -> Outcome;

pub trait Host: persistence::Host {
    fn parts(&mut self) -> Parts<'_>;
}

pub struct Parts<'a> {
    pub core: &'a mut Core,
    pub sessions: &'a mut Sessions,
    pub persistence: &'a mut Persistence,
    pub node: &'a mut Node,
}

pub struct Node {
    pub(super) role: Role,
    pub(super) followers: Followers,
    /// The link to the primary that the role names.
    pub(super) upstream: Option<Upstream>,
    pub(super) failover: Option<Failover>,
    pub(super) protection: Protection,
    pub(super) replay: Option<Replay>,
    /// Present in cluster mode, and on every managed node.
    pub(super) cluster: Option<Cluster>,
    /// Present in Sentinel mode.
    pub(super) sentinel: Option<Box<Watch>>,
    pub(super) chores: Chores,
    /// After a signal to stop: the time until which a handover may take.
    pub(super) stop_deadline: Option<u64>,
}

impl Node {
    /// `sentinel_lines` has the words after each `sentinel` of the config file.
    pub fn new(core: &Core, sentinel_lines: &[Vec<Vec<u8>>]) -> anyhow::Result<Self> {
        Ok(Self {
            role: Role::new(core.settings.replay_only),
            followers: Followers::default(),
            upstream: None,
            failover: None,
            protection: Protection::default(),
            replay: None,
            sentinel: Watch::start(core, sentinel_lines)?.map(Box::new),
            cluster: Cluster::open(core)?,
            chores: Chores::default(),
            stop_deadline: None,
        })
    }

    pub fn is_replica(&self) -> bool {
        self.role.is_replica()
    }

    pub fn has_bus(&self) -> bool {
        self.cluster.is_some()
    }

    /// Whether it is on a bus, and not its shard's primary there.
    pub fn is_shard_replica(&self) -> bool {
        self.cluster.as_ref().is_some_and(|cluster| !cluster.members.me.is_primary())
    }

    /// How many commits have been timed, and how many microseconds they took together.
    pub fn commit_timings(&self) -> (u64, u64) {
        self.cluster.as_ref().map_or((0, 0), |cluster| cluster.commits.timings())
    }

    /// How many nodes are in its shard's in-sync set.
    pub fn in_sync_copies(&self) -> usize {
        let count = |cluster: &Cluster| Some(cluster.members.in_sync_with(cluster.primary()?).count());
        self.cluster.as_ref().and_then(count).unwrap_or(0)
    }

    pub fn followers(&self) -> &Followers {
        &self.followers
    }

    pub fn upstream(&self) -> Option<&Upstream> {
        self.upstream.as_ref()
    }

    pub fn failover_state(&self) -> &'static str {
        self.failover.as_ref().map_or("no-failover", Failover::state)
    }

    pub fn protection(&self) -> &Protection {
        &self.protection
    }

    pub fn chores(&self) -> &Chores {
        &self.chores
    }

    pub fn chores_mut(&mut self) -> &mut Chores {
        &mut self.chores
    }

    pub fn is_stopping(&self) -> bool {
        self.stop_deadline.is_some()
    }

    /// Whether a move is running, or an inherited offer is still open.
    pub fn is_moving_slots(&self) -> bool {
        self.cluster.as_ref().is_some_and(|cluster| cluster.moves.is_busy(&cluster.members))
    }

    /// Makes a move that is under way fail, unless its outcome is already up to the other side.
    pub(super) fn abort_move(&mut self, reason: &str) {
        if let Some(cluster) = &mut self.cluster {
            cluster.moves.abort(reason);
        }
    }

    pub fn sentinel_deadline(&self) -> Option<u64> {
        self.sentinel.as_ref().map(|watch| watch.next_tick())
    }
}

impl Parts<'_> {
    /// The client whose command is running.
    #[inline]
    pub fn client(&self) -> &Client {
        self.sessions.clients.current()
    }

    #[inline]
    pub fn client_mut(&mut self) -> &mut Client {
        self.sessions.clients.current_mut()
    }

    pub fn can_wait(&self) -> bool {
        self.sessions.clients.current_can_wait(&self.core.request)
    }

    /// `is_paused` says that expired keys may not be removed now.
    #[inline]
    pub fn mode(&self, is_paused: bool) -> Mode {
        self.node.role.mode(Conditions {
            is_loading: self.persistence.is_loading(),
            is_paused,
            has_log: self.core.log.is_active(),
        })
    }

    /// Whether it is this node that adds to the log.
    pub fn writes_log(&self) -> bool {
        self.node.role.leads() && self.core.log.is_active()
    }

    /// Whether this is a primary that cannot rule out that another has taken its place.
    #[inline]
    pub fn lacks_lease(&self) -> bool {
        let Some(Cluster { routes, .. }) = &self.node.cluster else { return false };
        let now = self.core.clock.millis();
        routes.lease_has_lapsed(now)
            && !self.node.is_replica()
            && (!self.sessions.pause.is_for_handover() || routes.handover_lease_has_lapsed(now))
    }

    pub fn unready_reason(&self) -> Option<&'static str> {
        self.node.role.unready_reason(self.persistence.is_loading())
    }

    pub fn report(&self) -> NodeReport {
        let settings = &self.core.settings;
        let followers = self.node.followers.all(&self.sessions.clients);
        NodeReport {
            deployment_id: settings.deployment_id.clone(),
            shard_name: settings.shard_name.clone(),
            node_name: settings.node_name.clone(),
            phase: self.node.role.phase(),
            unready_reason: self.unready_reason().map(Into::into),
            connected_archivers: followers.filter(|(_, follower)| follower.handshake.is_archiver).count(),
            sync_failures: self.node.upstream().map_or(0, Upstream::failures),
            sync_error: self.node.upstream().map_or("", Upstream::last_fault).into(),
            standby: self.core.log.standby().cloned(),
            view: self.node.cluster.as_ref().map(|cluster| cluster.view(settings)),
        }
    }

    /// What a Sentinel tells the current client. Without Sentinel mode, there are none.
    pub(super) fn sentinel_listings(&self) -> Vec<Listing> {
        let Some(watch) = &self.node.sentinel else { return Vec::new() };
        watch.listings(self.core, self.node.cluster.as_ref(), self.client().uses_tls())
    }

    pub fn sentinel_summaries(&self) -> Vec<String> {
        self.sentinel_listings().iter().map(Listing::summary).collect()
    }

    pub fn poll_sentinel(&mut self) {
        if let Some(watch) = &mut self.node.sentinel {
            watch.poll(self.sessions, self.core, self.node.cluster.as_ref());
        }
    }
}
