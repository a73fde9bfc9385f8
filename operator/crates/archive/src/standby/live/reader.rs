//! Reads one shard of a live cluster, through its failovers, for the slots that it shares with the follower's shard.

use std::time::Duration;

use russet_client::Connection;
use russet_resp::SlotSet;
use tokio::{
    sync::{mpsc, watch},
    time::{Instant, interval, sleep},
};

use super::topology::{Cluster, check_owns};
use crate::{
    Error, Knowledge, Result, Time,
    format::Position,
    restore::{Part, Replay},
    rewriter::Rewriter,
    source::{Link, SILENCE_LIMIT, Server, Started},
    standby::translate::{Shape, Share},
    units::{Fed, Logged, Step, Units},
};

const POLL: Duration = Duration::from_millis(250);
/// Writes wait here while the copy is loaded. Past this they wait in the source, up to its own limit.
const MOST_WAITING: usize = 256 << 20;
/// What Redis and Valkey log for a move of slots in one step.
const OF_MOVES: [&str; 3] = ["cluster", "sflush", "trimslots"];
/// What a server logs as keys and fields expire, though no client writes.
const OF_EXPIRY: [&str; 3] = ["del", "unlink", "hdel"];

#[derive(Clone, Default)]
pub struct Standing {
    /// Every write that the shard had at this time has been sent.
    pub as_of: Time,
    /// When the last write came.
    pub last_write: Time,
    /// Why the shard cannot be read.
    pub fault: Option<String>,
}

/// Two connections to one primary.
pub struct Links {
    log: Link,
    questions: Connection,
}

pub struct Reader {
    cluster: Cluster,
    slots: SlotSet,
    standing: watch::Sender<Standing>,
    pump: Pump,
}

/// Carries the log to the follower.
struct Pump {
    shape: Shape,
    knowledge: Knowledge,
    units: Units<Fed>,
    /// Of the next byte to come.
    position: Position,
    /// Writes that have not been sent.
    waiting: Rewriter,
    output: mpsc::Sender<Vec<u8>>,
    /// The offset up to which nothing waits.
    sent: watch::Sender<u64>,
}

impl Reader {
    pub fn new(
        cluster: Cluster,
        slots: SlotSet,
        shape: Shape,
        knowledge: Knowledge,
        output: mpsc::Sender<Vec<u8>>,
    ) -> Self {
        // A primary selects a database after every snapshot.
        let units = Units::new(&format!("with slots {slots}"), Fed, None, None);
        let (position, waiting, sent) = Default::default();
        let pump = Pump { shape, knowledge, units, position, waiting, output, sent };
        Self { cluster, slots, standing: watch::Sender::default(), pump }
    }

    pub fn standing(&self) -> watch::Receiver<Standing> {
        self.standing.subscribe()
    }

    async fn connect(&mut self) -> Result<Links> {
        let questions = self.cluster.owner_of(&self.slots).await?;
        let log = Link::open(self.cluster.connect(questions.address()).await?, None).await?;
        Ok(Links { log, questions })
    }

    pub async fn copy_into(&mut self, replay: &mut Replay) -> Result<Links> {
        let mut links = self.connect().await?;
        let Started::Snapshot(position) = links.log.start(None).await? else {
            return Err(Error::at(links.log.address(), "sent no snapshot"));
        };
        self.pump.position = position;
        replay.source(Some(&self.slots), false).await?;
        let mut transfer = links.log.transfer().await?;
        while let Some(bytes) = transfer.next().await? {
            replay.write(Part::Snapshot, bytes).await?;
        }
        Ok(links)
    }

    /// Ends when the follower needs a new copy.
    pub async fn follow(mut self, links: Links) -> Error {
        let mut linked = Ok(links);
        loop {
            let outcome = match linked {
                Ok(Links { mut log, mut questions }) => tokio::select! {
                    outcome = watch_over(&mut questions, &self.slots, self.pump.sent.subscribe(), &self.standing) => outcome,
                    outcome = self.pump.run(&mut log, &self.slots, &self.standing) => outcome,
                },
                Err(fault) => Err(fault),
            };
            match outcome {
                Err(fault @ (Error::Diverged(_) | Error::Interrupted | Error::Restore(_))) => return fault,
                Err(fault) => self.standing.send_modify(|standing| standing.fault = Some(fault.to_string())),
                Ok(()) => {}
            }
            sleep(POLL).await;
            linked = self.resume().await;
        }
    }

    async fn resume(&mut self) -> Result<Links> {
        let mut links = self.connect().await?;
        let Started::Log(branch) = links.log.start(Some(self.pump.position)).await? else {
            return Err(Error::Diverged(format!(
                "the log of {} does not go on from where it was",
                links.log.address()
            )));
        };
        self.pump.position.id = branch;
        Ok(links)
    }
}

/// Time after time, learns where the log ends and that the slots have stayed, and waits until that much is sent.
async fn watch_over(
    questions: &mut Connection,
    slots: &SlotSet,
    mut sent: watch::Receiver<u64>,
    standing: &watch::Sender<Standing>,
) -> Result<()> {
    loop {
        let asked_at = Time::now();
        let server = Server::ask(questions).await?;
        check_owns(&server, slots)?;
        sent.wait_for(|sent| *sent >= server.position.offset).await.map_err(|_| Error::Interrupted)?;
        standing.send_modify(|standing| {
            standing.as_of = asked_at;
            standing.fault = None;
        });
        sleep(POLL).await;
    }
}

impl Pump {
    async fn run(&mut self, link: &mut Link, slots: &SlotSet, standing: &watch::Sender<Standing>) -> Result<()> {
        let mut heartbeat = interval(POLL);
        let mut bytes = Vec::new();
        let mut heard_at = Instant::now();
        let output = self.output.clone();
        loop {
            if self.waiting.bytes.is_empty() {
                self.sent.send_replace(self.position.offset);
            }
            let has_room = self.waiting.bytes.len() < MOST_WAITING;
            if !has_room {
                heard_at = Instant::now();
            } else if heard_at.elapsed() > SILENCE_LIMIT {
                return Err(link.silent());
            }
            tokio::select! {
                received = link.receive(&mut bytes, u64::MAX), if has_room => {
                    received?;
                    heard_at = Instant::now();
                    if self.take_in(&bytes, slots)? {
                        standing.send_modify(|standing| standing.last_write = Time::now());
                    }
                    bytes.clear();
                }
                permit = output.reserve(), if !self.waiting.bytes.is_empty() => {
                    // Other readers' writes may come between, so each chunk selects its own database.
                    permit.map_err(|_| Error::Interrupted)?.send(std::mem::take(&mut self.waiting).bytes);
                }
                // Offset 0 satisfies no WAIT.
                _ = heartbeat.tick() => link.acknowledge(0).await?,
            }
        }
    }

    /// Returns whether a client has written.
    fn take_in(&mut self, bytes: &[u8], slots: &SlotSet) -> Result<bool> {
        self.position.offset += bytes.len() as u64;
        self.units.feed(bytes);
        let is_among = |write: &Logged<'_>, names: [&str; 3]| names.iter().any(|name| write.is(name));
        let mut has_write = false;
        while let Some(step) = self.units.next_fed()? {
            if step != Step::Writes {
                continue;
            }
            if self.units.writes().any(|write| is_among(&write, OF_MOVES)) {
                return Err(Error::Diverged("the source has moved slots".into()));
            }
            has_write |= self.units.writes().any(|write| !is_among(&write, OF_EXPIRY));
            Share { slots, whole: &self.shape }.forward(&self.knowledge, self.units.writes(), &mut self.waiting)?;
        }
        Ok(has_write)
    }
}
