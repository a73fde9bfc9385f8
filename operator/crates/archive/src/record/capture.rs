//! Keeps a server's log while the store has yet to say where the archive ends, as its backlog would not last.
//!
//! The bytes are kept as they come, from the start of the backlog. That is no command's start, so they are cut into
//! segments only later, from a position that is known to be one.

use std::time::Duration;

use tokio::time::{Instant, sleep, timeout_at};
use tokio_util::sync::CancellationToken;

use super::{Progress, recorder::Recorder, session::TICK, stamps::Probe, watch::Watcher};
use crate::{
    Archive, Error, Result,
    backup::{
        Origin,
        snapshot::{Held, hold_snapshot},
        timeline::Timeline,
    },
    catalog::Resumption,
    format::Position,
    scratch::ScratchWriter,
    source::{Link, Server, Started},
};

/// A new shard with no more keys than this also has its first snapshot kept.
const FEW_KEYS: u64 = 10_000;
/// A full backlog moves on before the request arrives, so this share of it is left out.
const BACKLOG_MARGIN: u64 = 8;
const RETRY_DELAY: Duration = Duration::from_millis(500);

pub struct Capture {
    /// As it was at the start.
    server: Server,
    start: u64,
    end: u64,
    bytes: ScratchWriter,
    probes: Vec<Probe>,
    /// A new shard's first snapshot. Slots may come and go before the store is back.
    pub base: Option<Held>,
    /// `None` once they have broken.
    pub connections: Option<(Link, Watcher)>,
}

pub struct Capturing<'a> {
    pub archive: &'a Archive,
    pub origin: &'a Origin,
    pub timeline: &'a Timeline,
    pub progress: &'a tokio::sync::watch::Sender<Progress>,
    /// In bytes on disk.
    pub limit: u64,
}

impl Capturing<'_> {
    /// Runs until `done`. `None` if the server had no log to give by then.
    pub async fn run(&self, server: &Server, done: &CancellationToken) -> Option<Capture> {
        let mut capture = loop {
            match done.run_until_cancelled(self.begin(server)).await? {
                Ok(Some(capture)) => break capture,
                Ok(None) | Err(_) => done.run_until_cancelled(sleep(RETRY_DELAY)).await?,
            }
        };
        tracing::info!("keeping the log of {} until the store says where the archive ends", server.address);
        let mut counted = 0;
        while !done.is_cancelled() {
            if capture.bytes.length() >= self.limit || capture.read_for_a_tick().await.is_err() {
                capture.connections = None;
                done.run_until_cancelled(sleep(RETRY_DELAY)).await;
            }
            if capture.connections.is_none() && capture.bytes.length() < self.limit {
                let connecting = done.run_until_cancelled(self.connect(server, capture.end)).await;
                capture.connections = connecting.and_then(Result::ok);
            }
            // The compressor holds back its last block, which is kept all the same.
            let length = capture.bytes.length().max((capture.end - capture.start).min(1));
            self.progress.send_modify(|progress| progress.spooled_bytes += length - counted);
            counted = length;
        }
        self.progress.send_modify(|progress| progress.spooled_bytes -= counted);
        Some(capture)
    }

    async fn begin(&self, server: &Server) -> Result<Option<Capture>> {
        let is_new_shard = server.deployment.is_some() && server.cluster.is_some() && server.fork.is_none();
        let mut base = None;
        if is_new_shard && server.keys <= FEW_KEYS {
            base = hold_snapshot(self.archive, self.origin, self.timeline).await.ok();
        }
        let (now, _) = self.origin.connect().await?;
        let Some(backlog) = now.backlog.clone() else { return Ok(None) };
        let margin = if now.is_backlog_full { (backlog.end - backlog.start) / BACKLOG_MARGIN } else { 0 };
        let mut start = backlog.start + margin;
        // The fork is the one place that is known to be a command's start.
        if let Some(fork) = server.fork.filter(|fork| backlog.contains(&fork.offset)) {
            start = start.min(fork.offset);
        }
        let connections = Some(self.connect(server, start).await?);
        let bytes = ScratchWriter::new(&self.archive.keys)?;
        Ok(Some(Capture { server: server.clone(), start, end: start, bytes, probes: Vec::new(), base, connections }))
    }

    async fn connect(&self, server: &Server, offset: u64) -> Result<(Link, Watcher)> {
        let (now, connection) = self.origin.connect().await?;
        let id = server.position.id;
        // Asking for a log that has gone would cost the server a snapshot.
        let has_it = now.position.id == id && now.backlog.as_ref().is_some_and(|backlog| backlog.start <= offset);
        let gone = || Error::at(&server.address, "no longer has that log");
        if !has_it || now.lacks_replicas {
            return Err(gone());
        }
        let mut link = self.origin.link(&now).await?;
        match link.start(Some(Position { id, offset })).await? {
            Started::Log(found) if found == id => {
                let (archive, timeline) = (self.archive.clone(), self.timeline.clone());
                Ok((link, Watcher { connection, archive, timeline, has_marks: server.has_marks }))
            }
            _ => Err(gone()),
        }
    }
}

impl Capture {
    async fn read_for_a_tick(&mut self) -> Result<()> {
        let Some((link, watcher)) = &mut self.connections else {
            return Err(Error::at(&self.server.address, "is away"));
        };
        link.acknowledge(0).await?;
        let look = watcher.look().await?;
        self.server.has_evicted |= look.has_evicted;
        self.probes.extend(look.probe.filter(|_| !self.server.has_marks));
        let deadline = Instant::now() + TICK;
        let mut arrived = Vec::new();
        while Instant::now() < deadline
            && let Ok(received) = timeout_at(deadline, link.receive(&mut arrived, u64::MAX)).await
        {
            received?;
            self.bytes.write(&arrived)?;
            self.end += arrived.len() as u64;
            arrived.clear();
        }
        if look.is_stopping { Err(Error::at(&self.server.address, "is shutting down")) } else { Ok(()) }
    }

    pub fn server(&self) -> &Server {
        &self.server
    }

    pub fn holds(&self, position: Position) -> bool {
        self.server.descends_from(position) && (self.start..=self.end).contains(&position.offset)
    }

    /// Where to cut from, given where the archive ends. If that is before all that is here, the branch's own log is
    /// still worth keeping, as its parent's archiver may yet store the rest.
    pub fn start_after(&self, end: Resumption) -> Option<Resumption> {
        if self.holds(end.position) {
            return Some(end);
        }
        let fork = self.server.fork.filter(|fork| fork.id == end.position.id && self.holds(*fork))?;
        Some(Resumption { position: fork, ..end })
    }

    /// Gives the recorder every byte from its position on. Returns the connections, which carry the log from there.
    pub async fn pour_into(self, recorder: &mut Recorder<'_>) -> Result<Option<(Link, Watcher)>> {
        self.probes.into_iter().for_each(|probe| recorder.cutter.add_probe(probe));
        let scratch = self.bytes.finish()?;
        let mut reader = scratch.reader().await?;
        let mut unwanted = recorder.cutter.position().offset.saturating_sub(self.start);
        while reader.fill().await? {
            if unwanted > 0 {
                unwanted -= reader.next(unwanted).len() as u64;
            } else {
                recorder.cutter.held.extend_from_slice(reader.next(u64::MAX));
                recorder.cut()?;
            }
        }
        Ok(self.connections)
    }
}
