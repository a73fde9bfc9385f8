//! Keeps one server's log flowing into the archive, through every disconnection.

use std::{
    path::PathBuf,
    sync::atomic::{AtomicBool, Ordering},
    time::Duration,
};

use russet_client::Connection;
use tokio::{
    sync::watch,
    task::JoinSet,
    time::{sleep, timeout},
};
use tokio_util::sync::CancellationToken;

use super::{
    Origin, Policy, Progress,
    cutter::Cutter,
    session::{Session, TICK, Tip, probe},
    snapshot::{default_id, store_snapshot},
    spool::{Object, Spool},
    stamps::Probe,
    upkeep::{Duty, Upkeep},
};
use crate::{
    Archive, Error, Manifest, ManifestKind, Result, ServerCommand, Time,
    catalog::{Depth, Resumption},
    format::{Position, layout},
    source::{Link, Server, Started},
};

/// A stop waits this long for a start that is under way, so that the writes made since its snapshot are read too.
const START_GRACE: Duration = Duration::from_secs(3);
/// Short, because the server's backlog is running out meanwhile.
const RETRY_DELAY: Duration = Duration::from_millis(500);
/// Each attempt costs the server a snapshot.
const MAX_SNAPSHOT_DELAY: Duration = Duration::from_secs(60);
const SPEC_INTERVAL: Duration = Duration::from_secs(2);
const DRAIN_LIMIT: Duration = Duration::from_secs(20);

#[derive(Clone)]
pub struct Archiving {
    /// The bytes of compressed log that each shard may keep in the temporary directory while uploads fail.
    pub spool_limit: u64,
    /// JSON to keep in the archive, and to keep up to date.
    pub spec_file: Option<PathBuf>,
    pub progress: watch::Sender<Progress>,
    /// It may change while archiving goes on.
    pub policy: watch::Receiver<Policy>,
    /// With none, `verify_schedule` is left to a process that has the memory for it.
    pub server_command: Option<ServerCommand>,
}

pub(super) struct Follower {
    archive: Archive,
    origin: Origin,
    options: Archiving,
    only_while_primary: bool,
    spool: Spool,
    tip: Option<Tip>,
    failed_snapshots: u32,
    problem: Option<String>,
    duty: watch::Sender<Option<Duty>>,
}

/// Archives one node whenever it is its shard's primary, until `stop` ends. Only a stop that leaves writes out of
/// the archive is an error.
pub async fn archive_node(
    archive: &Archive,
    origin: &Origin,
    options: &Archiving,
    stop: impl Future<Output = ()>,
) -> Result<()> {
    let token = CancellationToken::new();
    let relay = async {
        stop.await;
        token.cancel();
    };
    tokio::join!(Follower::new(archive, origin.clone(), options, true).run(token.clone()), relay).0
}

impl Follower {
    pub fn new(archive: &Archive, origin: Origin, options: &Archiving, only_while_primary: bool) -> Self {
        Self {
            archive: archive.clone(),
            origin,
            options: options.clone(),
            only_while_primary,
            spool: Spool::start(archive.clone(), options.spool_limit, options.progress.clone()),
            tip: None,
            failed_snapshots: 0,
            problem: None,
            duty: watch::Sender::default(),
        }
    }

    pub async fn run(mut self, stop: CancellationToken) -> Result<()> {
        let (archive, origin, options) = (self.archive.clone(), self.origin.clone(), self.options.clone());
        let mut upkeep = JoinSet::new();
        upkeep.spawn(Upkeep { archive, origin, options, duty: self.duty.subscribe() }.run());
        while !stop.is_cancelled() {
            if let Err(error) = self.attempt(&stop).await {
                self.report(Some(error.to_string()));
            }
            self.duty.send_replace(None);
            let delay = RETRY_DELAY.saturating_mul(2u32.saturating_pow(self.failed_snapshots));
            stop.run_until_cancelled(sleep(delay.min(MAX_SNAPSHOT_DELAY))).await;
        }
        upkeep.shutdown().await;
        timeout(DRAIN_LIMIT, self.spool.drained()).await.map_err(|_| Error::Store {
            action: "write the end of the log to",
            object: self.archive.location(),
            cause: format!("it was not taken within {DRAIN_LIMIT:?} of the stop"),
        })
    }

    /// A lasting problem is logged once.
    fn report(&mut self, problem: Option<String>) {
        if let Some(problem) = problem.as_ref().filter(|_| problem != self.problem) {
            tracing::warn!("{problem}");
        }
        self.options.progress.send_modify(|progress| progress.source_problem.clone_from(&problem));
        self.problem = problem;
    }

    async fn attempt(&mut self, stop: &CancellationToken) -> Result<()> {
        let progress = self.options.progress.subscribe();
        let given_up = async {
            stop.cancelled().await;
            let is_active = progress.borrow().active;
            sleep(if is_active { START_GRACE } else { Duration::ZERO }).await;
        };
        let started = tokio::select! {
            started = self.start() => started,
            () = given_up => return Ok(()),
        };
        let (server, admin, link, cutter, tip) = started?;
        self.report(None);
        let Position { id, offset } = cutter.position();
        tracing::info!("archiving shard {} of '{}' from {} at {id}:{offset}", tip.shard, tip.history, server.address);
        if server.needs_replicas && !server.is_russet {
            tracing::warn!("{} counts the archiver toward min-replicas-to-write", server.address);
        }
        self.duty.send_replace(Some(Duty { history: tip.history.clone(), shard: tip.shard.clone() }));
        let specs = keep_spec(self.options.spec_file.clone(), tip.history.clone(), &self.spool);
        let (tip, spool, only_while_primary) = (self.tip.insert(tip), &self.spool, self.only_while_primary);
        tokio::select! {
            outcome = Session { server, admin, link, cutter, tip, spool, only_while_primary }.run(stop) => outcome,
            () = specs => Ok(()),
        }
    }

    async fn start(&mut self) -> Result<(Server, Connection, Link, Cutter, Tip)> {
        if self.spool.is_full(0) {
            self.spool.drained().await;
        }
        let (mut server, mut admin) = self.origin.connect().await?;
        while !server.has_data || (self.only_while_primary && !server.is_primary) {
            // Another node's archiver may go on from here.
            self.tip = None;
            self.report(None);
            self.options.progress.send_modify(|progress| progress.active = false);
            sleep(RETRY_DELAY).await;
            server = Server::ask(&mut admin).await?;
        }
        self.options.progress.send_modify(|progress| progress.active = true);
        let history = self.origin.history(&server);
        let from = self.resumption(&history, &server).await?;
        // Reading the archive may have taken a while, and a deposed primary must not be seen as the latest.
        let (server, mut admin) = match self.origin.connect().await? {
            (now, admin) if now.position.id == server.position.id && now.is_primary == server.is_primary => {
                (now, admin)
            }
            _ => return Err(Error::at(&server.address, "changed its role")),
        };
        let mut link = self.origin.link(&server).await?;
        let (id, end, probes) = match (link.start(from.map(|from| from.position)).await?, from) {
            (Started::Log(id), Some(from)) => (id, from, Vec::new()),
            (Started::Log(_), None) => return Err(Error::at(&server.address, "sent no snapshot")),
            (Started::Snapshot(position), _) => {
                if let Some(Resumption { time, .. }) = from {
                    tracing::warn!("{} no longer has its log since {time}, so the archive has a hole", server.address);
                }
                self.failed_snapshots += 1;
                let (time, probes) = self.store_base(&history, &server, &mut admin, &mut link, position).await?;
                self.failed_snapshots = 0;
                (position.id, Resumption { position, time }, probes)
            }
        };
        let mut cutter =
            Cutter::new(layout::log(&history, &server.shard), self.archive.keys.clone(), id, end, !server.has_marks);
        probes.into_iter().for_each(|probe| cutter.add_probe(probe));
        let claim = self.tip.take().filter(|tip| tip.history == history && tip.shard == server.shard);
        let tip = Tip { history, shard: server.shard.clone(), end, claim: claim.and_then(|tip| tip.claim) };
        Ok((server, admin, link, cutter, tip))
    }

    /// Needs no store while the server is still on the branch that was being followed.
    async fn resumption(&self, history: &str, server: &Server) -> Result<Option<Resumption>> {
        let tip = self.tip.as_ref().filter(|tip| tip.history == history && tip.shard == server.shard);
        let shared = |end: Position| {
            end.id == server.position.id
                || server.fork.is_some_and(|fork| fork.id == end.id && fork.offset >= end.offset)
        };
        if let Some(tip) = tip.filter(|tip| shared(tip.end.position)) {
            return Ok(Some(tip.end));
        }
        self.spool.drained().await;
        let mut manifests = self.archive.manifests(history).await?;
        for from in [Some(Time::MAX), None] {
            let depth = Depth { from, landmark: server.fork.map(|fork| fork.offset), ..Depth::OUTLINE };
            let shard = self.archive.load_shard(history, &server.shard, &manifests, depth).await?;
            if let Some(found) = shard.resumption(server.position.id, server.fork) {
                return Ok(Some(found));
            }
        }
        // No log was meant to follow a backup, so going on from one would only report a hole.
        manifests.retain(|manifest| manifest.kind == ManifestKind::Base);
        let shard = self.archive.load_shard(history, &server.shard, &manifests, Depth::OUTLINE).await?;
        Ok(shard.resumption_at_snapshot(server.position.id, server.fork))
    }

    /// Returns the snapshot's time, and the probes that date the writes made during it.
    async fn store_base(
        &self,
        history: &str,
        server: &Server,
        admin: &mut Connection,
        link: &mut Link,
        position: Position,
    ) -> Result<(Time, Vec<Probe>)> {
        tracing::info!("taking a snapshot of shard {} from {}", server.shard, server.address);
        let done = AtomicBool::new(server.has_marks);
        let store = async {
            let snapshot = store_snapshot(&self.archive, history, server, link, position).await?;
            let time = snapshot.time;
            let manifest = Manifest::new(default_id(time), ManifestKind::Base, vec![snapshot]);
            self.archive.write_json(&layout::manifests(history), time, &manifest).await?;
            self.options.progress.send_modify(|progress| progress.last_snapshot = Some(time));
            done.store(true, Ordering::Relaxed);
            Ok(time)
        };
        let probing = async {
            let mut probes = Vec::new();
            while !done.load(Ordering::Relaxed) {
                probes.push(probe(admin).await?);
                sleep(TICK).await;
            }
            Ok(probes)
        };
        tokio::try_join!(store, probing)
    }
}

/// Never ends.
async fn keep_spec(file: Option<PathBuf>, history: String, spool: &Spool) {
    let Some(file) = file else { return std::future::pending().await };
    let mut last = None;
    loop {
        let content = tokio::fs::read(&file).await.map_err(|error| error.to_string());
        let spec = content.and_then(|json| serde_json::from_slice(&json).map_err(|error| error.to_string()));
        if last.as_ref() != Some(&spec) {
            match last.insert(spec).clone() {
                Ok(spec) => spool.push(Object::Spec { history: history.clone(), spec }),
                Err(problem) => tracing::warn!("the spec in {} is not kept: {problem}", file.display()),
            }
        }
        sleep(SPEC_INTERVAL).await;
    }
}
