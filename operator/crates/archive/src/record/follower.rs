//! Keeps one server's log flowing into the archive, through every disconnection.

use std::{
    path::PathBuf,
    sync::atomic::{AtomicBool, Ordering},
    time::Duration,
};

use tokio::{
    sync::watch,
    task::JoinSet,
    time::{sleep, timeout},
};
use tokio_util::sync::CancellationToken;

use super::{
    Origin, Policy, Progress,
    capture::{Capture, Capturing},
    cutter::Cutter,
    place::{Place, find_place},
    recorder::{Recorder, Tip, Unsupported},
    session::{Session, TICK},
    snapshot::{Announced, check_time, default_id},
    spool::{Object, Spool},
    stamps::Probe,
    timeline::Timeline,
    upkeep::{Duty, Upkeep},
    watch::Watcher,
};
use crate::{
    Archive, Error, Manifest, ManifestKind, Result, ServerCommand, Time,
    catalog::Resumption,
    format::{ReplicationId, layout},
    source::{CheckCommand, Link, Server, Started},
};

/// How long the store may take to say where the archive ends, before the log is kept here meanwhile.
const STORE_HEAD_START: Duration = Duration::from_millis(250);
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
    /// For a log that Russet did not make.
    pub check_command: CheckCommand,
}

pub(super) struct Follower {
    archive: Archive,
    origin: Origin,
    options: Archiving,
    only_while_primary: bool,
    spool: Spool,
    tip: Option<Tip>,
    failed_snapshots: u32,
    duty: watch::Sender<Option<Duty>>,
    timeline: Timeline,
    unsupported: watch::Sender<Option<Unsupported>>,
    /// The nodes of the stock cluster that was last followed.
    members: Vec<String>,
    /// A stop came while the store did not say where the log that was kept here goes.
    has_dropped_log: bool,
}

/// A log that is ready to be recorded.
struct Start {
    server: Server,
    seen: Time,
    history: String,
    branch: ReplicationId,
    from: Resumption,
    feed: Feed,
}

enum Feed {
    /// The probes date the writes that were made during the first snapshot.
    Live(Box<(Link, Watcher)>, Vec<Probe>),
    Captured(Box<Capture>),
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
            duty: watch::Sender::default(),
            timeline: Timeline::new(),
            unsupported: watch::Sender::default(),
            members: Vec::new(),
            has_dropped_log: false,
        }
    }

    pub async fn run(mut self, stop: CancellationToken) -> Result<()> {
        let mut upkeep = JoinSet::new();
        let chores = Upkeep {
            archive: self.archive.clone(),
            origin: self.origin.clone(),
            options: self.options.clone(),
            duty: self.duty.subscribe(),
            timeline: self.timeline.clone(),
            unsupported: self.unsupported.subscribe(),
        };
        upkeep.spawn(chores.run());
        while !stop.is_cancelled() {
            if let Err(error) = self.attempt(&stop).await {
                self.report(Some(error.to_string()));
            }
            self.duty.send_replace(None);
            let delay = RETRY_DELAY.saturating_mul(2u32.saturating_pow(self.failed_snapshots));
            stop.run_until_cancelled(sleep(delay.min(MAX_SNAPSHOT_DELAY))).await;
        }
        upkeep.shutdown().await;
        match timeout(DRAIN_LIMIT, self.spool.drained()).await {
            Ok(()) if !self.has_dropped_log => Ok(()),
            _ => Err(Error::Store {
                action: "write the end of the log to",
                object: self.archive.location(),
                cause: format!("it was not taken within {DRAIN_LIMIT:?} of the stop"),
            }),
        }
    }

    /// A lasting problem is logged once.
    fn report(&self, problem: Option<String>) {
        self.options.progress.send_modify(|progress| {
            if let Some(problem) = problem.as_ref().filter(|_| problem != progress.source_problem) {
                tracing::warn!("{problem}");
            }
            progress.source_problem = problem;
        });
    }

    async fn attempt(&mut self, stop: &CancellationToken) -> Result<()> {
        let Some(Start { server, seen, history, branch, from, feed }) = self.start(stop).await? else { return Ok(()) };
        self.report(None);
        let (shard, offset) = (server.shard.clone(), from.position.offset);
        tracing::info!("archiving shard {shard} of '{history}' from {} at {branch}:{offset}", server.address);
        if server.needs_replicas && !server.is_russet {
            tracing::warn!("{} counts the archiver toward min-replicas-to-write", server.address);
        }
        self.duty.send_replace(Some(Duty { history: history.clone(), shard: shard.clone() }));
        let check = (!server.has_marks).then_some(self.options.check_command);
        let cutter = Cutter::new(layout::log(&history, &shard), self.archive.keys.clone(), branch, from, check);
        let specs = keep_spec(self.options.spec_file.clone(), history.clone(), &self.spool);
        let claim =
            self.tip.take().filter(|tip| tip.history == history && tip.shard == shard).and_then(|tip| tip.claim);
        let tip = self.tip.insert(Tip { history, shard, end: from, claim });
        let (spool, timeline, unsupported) = (&self.spool, &self.timeline, &self.unsupported);
        let mut recorder = Recorder { server, seen, cutter, tip, spool, timeline, unsupported };
        let (link, watcher) = match feed {
            Feed::Live(connections, probes) => {
                probes.into_iter().for_each(|probe| recorder.cutter.add_probe(probe));
                *connections
            }
            Feed::Captured(capture) => match capture.pour_into(&mut recorder).await {
                Ok(Some(connections)) => connections,
                ended => return ended.and(recorder.seal()),
            },
        };
        let (progress, only_while_primary) = (&self.options.progress, self.only_while_primary);
        tokio::select! {
            outcome = Session { recorder, watcher, link, progress, only_while_primary }.run(stop) => outcome,
            () = specs => Ok(()),
        }
    }

    /// `None` when stopped.
    async fn start(&mut self, stop: &CancellationToken) -> Result<Option<Start>> {
        let Some(server) = stop.run_until_cancelled(self.await_duty()).await.transpose()? else { return Ok(None) };
        let seen = self.timeline.now().time;
        let given_up = |grace| async move {
            stop.cancelled().await;
            sleep(grace).await;
        };
        let tip = self.tip.as_ref().filter(|tip| tip.shard == server.shard && server.descends_from(tip.end.position));
        let place = match tip {
            Some(tip) => Place { end: Some((tip.history.clone(), tip.end)), history: tip.history.clone() },
            None => {
                let (place, capture) = self.find_place_and_capture(&server, given_up(DRAIN_LIMIT)).await;
                self.has_dropped_log = place.is_none();
                let Some(place) = place else { return Ok(None) };
                if let Some(start) = capture.and_then(|capture| self.start_from_capture(capture, &place, seen)) {
                    return Ok(Some(start));
                }
                place
            }
        };
        tokio::select! {
            start = self.start_live(&server, place) => start.map(Some),
            () = given_up(START_GRACE) => Ok(None),
        }
    }

    /// Waits until the server is the one to archive.
    async fn await_duty(&mut self) -> Result<Server> {
        if self.spool.is_full(0) {
            self.spool.drained().await;
        }
        let (mut server, mut connection) = self.origin.connect().await?;
        while !server.has_data || (self.only_while_primary && !server.is_primary) {
            // Another node's archiver may go on from here.
            self.tip = None;
            self.report(None);
            self.options.progress.send_modify(|progress| {
                progress.active = false;
                progress.archived_as_of = None;
            });
            sleep(RETRY_DELAY).await;
            server = Server::ask(&mut connection).await?;
        }
        self.options.progress.send_modify(|progress| progress.active = true);
        server.require_data()?;
        self.check_cluster(&server)?;
        self.watcher(connection, &server).look().await?;
        Ok(server)
    }

    /// The epochs of two clusters cannot be compared, so they must not share a history.
    fn check_cluster(&mut self, server: &Server) -> Result<()> {
        let is_known = self.members.is_empty() || server.nodes.iter().any(|node| self.members.contains(&node.id));
        if server.deployment.is_none() && !is_known {
            let help = "start the archiver again, with a new --deployment-id";
            return Err(Error::at(
                &server.address,
                format!("is no longer in the cluster that was archived\nhelp: {help}"),
            ));
        }
        self.members = server.nodes.iter().map(|node| node.id.clone()).collect();
        Ok(())
    }

    fn watcher(&self, connection: russet_client::Connection, server: &Server) -> Watcher {
        Watcher {
            connection,
            archive: self.archive.clone(),
            timeline: self.timeline.clone(),
            has_marks: server.has_marks,
        }
    }

    /// Asks the store until it answers or `given_up` ends, and keeps the server's log meanwhile.
    async fn find_place_and_capture(
        &self,
        server: &Server,
        given_up: impl Future<Output = ()>,
    ) -> (Option<Place>, Option<Capture>) {
        let done = CancellationToken::new();
        let ask = async {
            self.spool.drained().await;
            loop {
                match find_place(&self.archive, &self.origin, server).await {
                    Ok(place) => return place,
                    Err(error) => self.report(Some(error.to_string())),
                }
                sleep(RETRY_DELAY).await;
            }
        };
        let asking = async {
            let _done = done.drop_guard_ref();
            tokio::select! {
                place = ask => Some(place),
                () = given_up => None,
            }
        };
        let capturing = async {
            done.run_until_cancelled(sleep(STORE_HEAD_START)).await?;
            let (archive, origin, timeline) = (&self.archive, &self.origin, &self.timeline);
            let (progress, limit) = (&self.options.progress, self.options.spool_limit);
            Capturing { archive, origin, timeline, progress, limit }.run(server, &done).await
        };
        tokio::join!(asking, capturing)
    }

    fn start_from_capture(&self, mut capture: Capture, place: &Place, seen: Time) -> Option<Start> {
        let resumed = place.end.as_ref().and_then(|(history, end)| Some((history.clone(), capture.start_after(*end)?)));
        let (history, from) = match resumed {
            Some(resumed) => resumed,
            None if place.end.is_some() => return None,
            None => {
                let base = capture.base.take()?;
                let position = base.manifest.snapshots.first().map(|snapshot| snapshot.position);
                let position = position.filter(|position| capture.holds(*position))?;
                let from = Resumption { position, time: base.manifest.time(), is_undated: false };
                let history = base.history.clone();
                self.spool.push(Object::Snapshot(base));
                (history, from)
            }
        };
        let server = capture.server().clone();
        Some(Start { branch: server.position.id, server, seen, history, from, feed: Feed::Captured(Box::new(capture)) })
    }

    async fn start_live(&mut self, known: &Server, place: Place) -> Result<Start> {
        // Reading the archive may have taken a while, and a deposed primary must not be seen as the latest.
        let (server, connection) = self.origin.connect().await?;
        if server.position.id != known.position.id || server.is_primary != known.is_primary {
            return Err(Error::at(&server.address, "changed its role"));
        }
        let seen = self.timeline.now().time;
        let mut watcher = self.watcher(connection, &server);
        let mut link = self.origin.link(&server).await?;
        let started = link.start(place.end.as_ref().map(|(_, end)| end.position)).await?;
        let (history, branch, from, probes) = match (started, place.end) {
            (Started::Log(branch), Some((history, end))) => (history, branch, end, Vec::new()),
            (Started::Log(_), None) => return Err(Error::at(&server.address, "sent no snapshot")),
            (Started::Snapshot(position), end) => {
                if let Some((_, Resumption { time, .. })) = end {
                    tracing::warn!("{} no longer has its log since {time}, so the archive has a hole", server.address);
                }
                self.failed_snapshots += 1;
                let (archive, history) = (&self.archive, &place.history);
                let announced = Announced { archive, history, server: &server, link: &mut link, position };
                let (time, probes) = self.store_base(announced, &mut watcher).await?;
                self.failed_snapshots = 0;
                (place.history, position.id, Resumption { position, time, is_undated: false }, probes)
            }
        };
        Ok(Start { server, seen, history, branch, from, feed: Feed::Live(Box::new((link, watcher)), probes) })
    }

    /// Returns the snapshot's time, and the probes that date the writes made during it.
    async fn store_base(&self, announced: Announced<'_>, watcher: &mut Watcher) -> Result<(Time, Vec<Probe>)> {
        let (server, history) = (announced.server, announced.history);
        tracing::info!("taking a snapshot of shard {} from {}", server.shard, server.address);
        let done = AtomicBool::new(server.has_marks);
        let store = async {
            let began = self.timeline.now().time;
            let snapshot = announced.store().await?;
            check_time(&snapshot, began, self.timeline.now().time)?;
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
                probes.extend(watcher.look().await?.probe);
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
