//! Asking a server how far its log goes, and what its clock says.

use std::time::Instant;

use russet_client::Connection;

use super::stamps::Probe;
use crate::{
    Archive, Error, Result, Time,
    backup::timeline::{Reading, Timeline, Witnesses},
};

/// A connection for questions, beside the one that carries the log.
pub struct Watcher {
    pub connection: Connection,
    pub archive: Archive,
    pub timeline: Timeline,
    /// The server dates its own writes.
    pub has_marks: bool,
}

pub struct Look {
    /// The end of the server's log.
    pub offset: u64,
    /// `None` while the clock is in doubt.
    pub probe: Option<Probe>,
    /// A stock server that is shutting down waits for everything that follows it.
    pub is_stopping: bool,
    pub has_evicted: bool,
}

impl Watcher {
    pub async fn look(&mut self) -> Result<Look> {
        let asked = Instant::now();
        let info = self.connection.info(&[]).await?;
        let answered = Instant::now();
        let offset = info.get("master_repl_offset");
        let offset = offset.ok_or_else(|| Error::at(self.connection.address(), "has no write log to archive"))?;
        let reading = match info.get::<u64>("server_time_usec") {
            Some(micros) if self.has_marks => Reading { asked, answered, time: Time(micros / 1000), is_own: false },
            _ => Reading::of_own_clock(),
        };
        self.timeline.observe(reading, Witnesses::of(&self.archive));
        let now = self.timeline.now();
        // The timeline is read in whole milliseconds, and `asked` must not be late.
        let probe = Probe { asked: now.time.minus(asked.elapsed()).previous(), answered: now.time, offset };
        Ok(Look {
            offset,
            probe: now.is_sure.then_some(probe),
            is_stopping: !self.has_marks && info.text("shutdown_in_milliseconds").is_some(),
            has_evicted: info.get::<u64>("evicted_keys") > Some(0),
        })
    }
}
