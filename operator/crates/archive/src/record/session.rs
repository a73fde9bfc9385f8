//! One replication connection, from the start of its log until it ends.

use std::{io, time::Duration};

use russet_client::Connection;
use tokio::time::{Instant, sleep_until};
use tokio_util::sync::CancellationToken;

use super::{
    cutter::{Cutter, Note},
    spool::{Object, Spool},
    stamps::Probe,
};
use crate::{
    Error, Result, Time,
    catalog::Resumption,
    format::{Basis, Claim, Ownership, Position, layout},
    source::{Link, SILENCE_LIMIT, Server},
};

pub const TICK: Duration = Duration::from_millis(250);
/// Bounds the writes that are lost with the machine.
const TICKS_PER_SEGMENT: u32 = 4;
/// Stores charge by the request.
const TICKS_PER_IDLE_SEGMENT: u32 = 20;
const TICKS_PER_CHECK: u32 = 4;
const CATCH_UP_LIMIT: Duration = Duration::from_secs(5);

/// Where a shard's archive ends once the spool has drained.
pub struct Tip {
    pub history: String,
    pub shard: String,
    pub end: Resumption,
    /// The last one written.
    pub claim: Option<Claim>,
}

pub struct Session<'a> {
    pub server: Server,
    pub admin: Connection,
    pub link: Link,
    pub cutter: Cutter,
    pub tip: &'a mut Tip,
    pub spool: &'a Spool,
    pub only_while_primary: bool,
}

/// Asks how far the server's log goes.
pub async fn probe(admin: &mut Connection) -> Result<Probe> {
    let asked = Time::now();
    let offset = admin.info(&["replication"]).await?.get("master_repl_offset");
    let offset = offset.ok_or_else(|| Error::at(admin.address(), "has no write log to archive"))?;
    Ok(Probe { asked, answered: Time::now(), offset })
}

impl Session<'_> {
    /// Returns `Ok` when stopped, or when the server is no longer the one to follow. However it ends, every whole
    /// unit that has arrived is in the spool.
    pub async fn run(mut self, stop: &CancellationToken) -> Result<()> {
        let outcome = self.follow(stop).await;
        let sealed = self.seal();
        outcome.and(sealed)
    }

    async fn follow(&mut self, stop: &CancellationToken) -> Result<()> {
        let (mut next_tick, mut heard) = (Instant::now(), Instant::now());
        let (mut ticks, mut sealed_at) = (0u32, 0);
        loop {
            if Instant::now() >= next_tick {
                (next_tick, ticks) = (Instant::now() + TICK, ticks.wrapping_add(1));
                // Offset 0 satisfies no WAIT.
                self.link.acknowledge(0).await?;
                if !self.server.has_marks {
                    self.cutter.add_probe(probe(&mut self.admin).await?);
                }
                if ticks % TICKS_PER_CHECK == 0 && !self.check().await? {
                    return Ok(());
                }
            }
            self.cut()?;
            let wait = if self.cutter.is_idle() { TICKS_PER_IDLE_SEGMENT } else { TICKS_PER_SEGMENT };
            // While uploads are behind, segments grow instead of multiplying.
            if ticks.wrapping_sub(sealed_at) >= wait && self.cutter.is_between_units() && self.spool.is_empty() {
                self.seal()?;
                sealed_at = ticks;
            }
            if self.spool.is_full(self.cutter.open_length()) {
                return Err(Error::at(&self.server.address, "is not followed until uploads resume: the spool is full"));
            }
            tokio::select! {
                biased;
                () = stop.cancelled() => return self.catch_up().await,
                received = self.link.receive(&mut self.cutter.held, u64::MAX) => {
                    received?;
                    heard = Instant::now();
                }
                () = sleep_until(next_tick) => if heard.elapsed() > SILENCE_LIMIT {
                    return Err(self.link.silent());
                }
            }
        }
    }

    /// Whether to go on. A change of slots is noted for the next segment's claim.
    async fn check(&mut self) -> Result<bool> {
        let now = Server::ask(&mut self.admin).await?;
        let same_branch = now.position.id == self.cutter.position().id && now.has_marks == self.server.has_marks;
        let go_on = same_branch && now.has_data && (now.is_primary || !self.only_while_primary);
        if go_on {
            self.server = now;
        }
        Ok(go_on)
    }

    /// Reads every write that the server had made when the stop came.
    async fn catch_up(&mut self) -> Result<()> {
        let work = async {
            // So that the probe proves the millisecond of the stop complete.
            tokio::time::sleep(Duration::from_millis(2)).await;
            let last = probe(&mut self.admin).await?;
            self.cutter.add_probe(last);
            self.cut()?;
            while self.cutter.position().offset < last.offset {
                self.link.acknowledge(0).await?;
                if let Ok(received) =
                    tokio::time::timeout(TICK, self.link.receive(&mut self.cutter.held, u64::MAX)).await
                {
                    received?;
                    self.cut()?;
                }
            }
            Ok(())
        };
        let outcome = tokio::time::timeout(CATCH_UP_LIMIT, work).await;
        outcome
            .unwrap_or_else(|_| Err(Error::at(&self.server.address, "has writes that were not read before the stop")))
    }

    fn cut(&mut self) -> Result<()> {
        let outcome = self.cutter.cut(Time::now());
        self.hand_over(outcome)
    }

    fn seal(&mut self) -> Result<()> {
        let outcome = self.cutter.seal();
        self.hand_over(outcome)
    }

    fn hand_over(&mut self, outcome: io::Result<()>) -> Result<()> {
        let Tip { history, shard, end, claim: claimed } = self.tip;
        for mut sealed in self.cutter.sealed.drain(..) {
            let (id, cluster, folder) =
                (sealed.segment.id, self.server.cluster.clone(), layout::claims(history, shard));
            let seen = if self.server.has_marks { self.server.time } else { Time::now() };
            // What the server says is of the present, and the log may be far behind that.
            let basis = if self.server.has_marks { Basis::Branch } else { Basis::Observation };
            let claim = Claim { id, since: sealed.segment.first, seen, cluster, basis, offset: None };
            if claimed.as_ref().is_none_or(|last| last.id != id || last.cluster != claim.cluster) {
                self.spool.push(Object::Claim { folder: folder.clone(), claim: claim.clone() });
                *claimed = Some(claim.clone());
            }
            for Note { time, offset, holdings } in sealed.notes.drain(..) {
                let noted = |asked| Ownership { slots: holdings.slots(), holdings: Some(holdings), ..asked };
                let cluster = claim.cluster.clone().map(noted);
                let claim = Claim { since: time, cluster, basis: Basis::Note, offset: Some(offset), ..claim };
                self.spool.push(Object::Claim { folder: folder.clone(), claim });
            }
            *end = Resumption { position: Position { id, offset: sealed.segment.end }, time: sealed.segment.last };
            self.spool.push(Object::Segment { folder: layout::log(history, shard), sealed });
        }
        outcome.map_err(|cause| {
            // The open segment may lack bytes that its offsets count.
            self.cutter.discard();
            let spool = std::env::temp_dir();
            Error::at(&self.server.address, format!("has a log that cannot be spooled in {}: {cause}", spool.display()))
        })
    }
}
