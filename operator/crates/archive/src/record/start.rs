//! Finds where a server's log goes on in the archive, and connects there or takes a first snapshot.

use std::{
    sync::atomic::{AtomicBool, Ordering},
    time::Duration,
};

use russet_client::Connection;
use tokio::{sync::watch, time::sleep};
use tokio_util::sync::CancellationToken;

use super::{
    Archiving, Progress,
    capture::{Capture, Capturing},
    recorder::Tip,
    session::TICK,
    spool::{Object, Spool},
    stamps::Probe,
    watch::Watcher,
};
use crate::{
    Archive, Error, Manifest, ManifestKind, Result, Time,
    backup::{
        Origin,
        place::{Place, find_place},
        snapshot::{Announced, check_time, default_id},
        timeline::Timeline,
    },
    catalog::Resumption,
    format::{ReplicationId, layout},
    source::{Link, Server, Started},
};

/// How long the store may take to say where the archive ends, before the log is kept here meanwhile.
const STORE_HEAD_START: Duration = Duration::from_millis(250);
/// A stop waits this long for a start that is under way, so that the writes made since its snapshot are read too.
const START_GRACE: Duration = Duration::from_secs(3);
/// Short, because the server's backlog is running out meanwhile.
pub const RETRY_DELAY: Duration = Duration::from_millis(500);
/// How long a stop waits for the store.
pub const DRAIN_LIMIT: Duration = Duration::from_secs(20);

/// A log that is ready to be recorded.
pub struct Start {
    pub server: Server,
    pub seen: Time,
    pub history: String,
    pub branch: ReplicationId,
    pub from: Resumption,
    pub feed: Feed,
}

pub enum Feed {
    /// The probes date the writes that were made during the first snapshot.
    Live(Box<(Link, Watcher)>, Vec<Probe>),
    Captured(Box<Capture>),
}

pub struct Starter {
    archive: Archive,
    origin: Origin,
    progress: watch::Sender<Progress>,
    spool_limit: u64,
    only_while_primary: bool,
    timeline: Timeline,
    failed_snapshots: u32,
    /// The nodes of the stock cluster that was last followed.
    members: Vec<String>,
    has_dropped_log: bool,
}

impl Starter {
    pub fn new(
        archive: &Archive,
        origin: Origin,
        options: &Archiving,
        only_while_primary: bool,
        timeline: Timeline,
    ) -> Self {
        Self {
            archive: archive.clone(),
            origin,
            progress: options.progress.clone(),
            spool_limit: options.spool_limit,
            only_while_primary,
            timeline,
            failed_snapshots: 0,
            members: Vec::new(),
            has_dropped_log: false,
        }
    }

    /// In a row.
    pub fn failed_snapshots(&self) -> u32 {
        self.failed_snapshots
    }

    /// Whether a stop came before the store had said where the log goes.
    pub fn has_dropped_log(&self) -> bool {
        self.has_dropped_log
    }

    /// A lasting problem is logged once.
    pub fn report(&self, problem: Option<String>) {
        self.progress.send_modify(|progress| {
            if let Some(problem) = problem.as_ref().filter(|_| problem != progress.source_problem) {
                tracing::warn!("{problem}");
            }
            progress.source_problem = problem;
        });
    }

    /// `None` when stopped. `tip` is where this archiver left the shard's log, if it has followed it before.
    pub async fn start(
        &mut self,
        spool: &Spool,
        tip: &mut Option<Tip>,
        stop: &CancellationToken,
    ) -> Result<Option<Start>> {
        let Some(server) = stop.run_until_cancelled(self.await_duty(spool, tip)).await.transpose()? else {
            return Ok(None);
        };
        let seen = self.timeline.now().time;
        let given_up = |grace| async move {
            stop.cancelled().await;
            sleep(grace).await;
        };
        let tip = tip.as_ref().filter(|tip| tip.shard == server.shard && server.descends_from(tip.end.position));
        let place = match tip {
            Some(tip) => Place { end: Some((tip.history.clone(), tip.end)), history: tip.history.clone() },
            None => {
                let (place, capture) = self.find_place_and_capture(spool, &server, given_up(DRAIN_LIMIT)).await;
                self.has_dropped_log = place.is_none();
                let Some(place) = place else { return Ok(None) };
                if let Some(start) = capture.and_then(|capture| self.start_from_capture(spool, capture, &place, seen)) {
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
    async fn await_duty(&mut self, spool: &Spool, tip: &mut Option<Tip>) -> Result<Server> {
        if spool.is_full(0) {
            spool.drained().await;
        }
        let (mut server, mut connection) = self.origin.connect().await?;
        while !server.has_data || (self.only_while_primary && !server.is_primary) {
            // Another node's archiver may go on from here.
            *tip = None;
            self.report(None);
            self.progress.send_modify(|progress| {
                progress.active = false;
                progress.archived_as_of = None;
            });
            sleep(RETRY_DELAY).await;
            server = Server::ask(&mut connection).await?;
        }
        self.progress.send_modify(|progress| progress.active = true);
        server.require_data()?;
        if server.lacks_replicas {
            let problem = "has fewer replicas than min-replicas-to-write, and is not followed until it has enough, as it \
                           would count the archiver as one";
            return Err(Error::at(&server.address, problem));
        }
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

    fn watcher(&self, connection: Connection, server: &Server) -> Watcher {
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
        spool: &Spool,
        server: &Server,
        given_up: impl Future<Output = ()>,
    ) -> (Option<Place>, Option<Capture>) {
        let done = CancellationToken::new();
        let ask = async {
            spool.drained().await;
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
            let (progress, limit) = (&self.progress, self.spool_limit);
            Capturing { archive, origin, timeline, progress, limit }.run(server, &done).await
        };
        tokio::join!(asking, capturing)
    }

    fn start_from_capture(&self, spool: &Spool, mut capture: Capture, place: &Place, seen: Time) -> Option<Start> {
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
                spool.push(Object::Snapshot(base));
                (history, from)
            }
        };
        let server = capture.server().clone();
        // The store's clock may have set the timeline back since.
        let seen = seen.min(self.timeline.now().time);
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
            self.progress.send_modify(|progress| progress.last_snapshot = Some(time));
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
