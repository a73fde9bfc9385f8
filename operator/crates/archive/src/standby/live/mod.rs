//! Keeps one shard up with a live cluster, as a replica of each primary that has some of its slots.

mod reader;
mod topology;

use std::time::Duration;

use russet_protocol::{LiveSource, ReplayEnd, StandbyOrder, StandbyProgress, StandbyState};
use tokio::{
    sync::{mpsc, watch},
    task::JoinSet,
};

use self::{
    reader::{Reader, Standing},
    topology::Cluster,
};
use super::{Feeder, feed::Goal, translate::Shape};
use crate::{
    Error, Result, Time,
    restore::{ChildServer, ChildSettings, Replay},
};

/// A cut-over waits until the source has taken no write for this long.
const QUIET: Duration = Duration::from_secs(1);
/// A source that was last caught up with longer ago is not in step.
const MOST_LAG: Duration = Duration::from_secs(5);

pub struct LiveFeed {
    standings: Vec<watch::Receiver<Standing>>,
    /// Each ends only when a new copy is needed.
    readers: JoinSet<Error>,
}

impl LiveFeed {
    /// Returns a server that holds the copy. The writes that follow it go to `output`.
    pub async fn start(
        feeder: &Feeder,
        source: LiveSource,
        shape: Shape,
        output: &mpsc::Sender<Vec<u8>>,
    ) -> Result<(ChildServer, Self)> {
        let drops_module_data = source.drops_module_data;
        let settings = ChildSettings { databases: shape.databases, drops_module_data, ..ChildSettings::default() };
        let mut cluster = Cluster::new(source);
        let shares = cluster.share_out(&shape.slots).await?;
        let mut server = ChildServer::spawn(feeder.server_command, &settings)?;
        let mut replay = Replay::begin(server.connect().await?).await?;
        let mut feed = Self { standings: Vec::new(), readers: JoinSet::new() };
        for slots in shares {
            let mut reader = Reader::new(cluster.clone(), slots, shape.clone(), feeder.knowledge, output.clone());
            let links = reader.copy_into(&mut replay).await?;
            feed.standings.push(reader.standing());
            feed.readers.spawn(reader.follow(links));
        }
        replay.end(ReplayEnd::default()).await?;
        Ok((server, feed))
    }

    /// The time up to which the shard has been sent every write.
    pub fn reached(&self) -> Time {
        self.standings.iter().map(|standing| standing.borrow().as_of).min().unwrap_or_default()
    }

    pub fn progress(&mut self, goal: Goal) -> Result<StandbyProgress> {
        if let Some(ended) = self.readers.try_join_next() {
            return Err(ended.unwrap_or(Error::Interrupted));
        }
        let standings: Vec<_> = self.standings.iter().map(|standing| standing.borrow().clone()).collect();
        Ok(StandbyProgress { time: self.reached().0, state: judge(&standings, goal, Time::now()) })
    }
}

fn judge(standings: &[Standing], goal: Goal, now: Time) -> StandbyState {
    let is_late = |standing: &&Standing| standing.as_of.plus(MOST_LAG) < now;
    if let Some(late) = standings.iter().find(is_late) {
        return late.fault.clone().map_or(StandbyState::Behind, StandbyState::Stalled);
    }
    let has_last_write = |standing: &Standing| {
        standing.fault.is_none() && standing.as_of >= goal.given_at.max(standing.last_write.plus(QUIET))
    };
    match goal.order {
        order @ StandbyOrder::Stop { .. } if standings.iter().all(has_last_write) => StandbyState::Reached(order),
        _ => StandbyState::Following,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_cut_over_needs_every_source_read_after_the_order_and_quiet() {
        let stop = StandbyOrder::Stop { delay: 0 };
        let standing = |as_of, last_write| Standing { as_of: Time(as_of), last_write: Time(last_write), fault: None };
        let state = |other: Standing| {
            judge(&[standing(10_500, 0), other], Goal { order: stop, given_at: Time(10_000) }, Time(11_000))
        };
        assert_eq!(state(standing(10_500, 9_000)), StandbyState::Reached(stop));
        assert_eq!(state(standing(10_500, 9_900)), StandbyState::Following);
        assert_eq!(state(standing(9_900, 0)), StandbyState::Following);
        assert_eq!(state(standing(1_000, 0)), StandbyState::Behind);
        let lost = |as_of| Standing { fault: Some("gone".into()), ..standing(as_of, 0) };
        assert_eq!(state(lost(10_500)), StandbyState::Following);
        assert_eq!(state(lost(1_000)), StandbyState::Stalled("gone".into()));
    }
}
