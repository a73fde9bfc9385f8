//! Sizes the replication backlog from the measured write rate.

use std::{
    collections::{BTreeMap, VecDeque},
    time::{Duration, Instant},
};

use russet_api::Deployment;

use crate::{
    Traffic, World,
    budget::{Budget, MIN_BACKLOG},
};

const WINDOW: Duration = Duration::from_secs(3600);
/// Over less than this, one large write would pass for a rate.
const MIN_INTERVAL: Duration = Duration::from_secs(2);
/// Below this, the log holds little but time marks.
const IDLE_RATE: u64 = 1 << 10;

/// Turns primaries' offsets into [`Traffic`]. Losing it loses nothing but the right to shrink for an hour.
#[derive(Debug, Default)]
pub struct Meter {
    since: Option<Instant>,
    readings: BTreeMap<u16, Reading>,
    /// Each rate that no later one has matched, so the first is the highest.
    peaks: VecDeque<(Instant, u64)>,
}

#[derive(Debug)]
struct Reading {
    replication_id: String,
    offset: u64,
    at: Instant,
}

impl Meter {
    pub fn measure(&mut self, world: &World, now: Instant) -> Traffic {
        for (id, server) in world.servers().filter(|(_, server)| server.is_primary()) {
            let last = self.readings.get(&id.shard).filter(|last| last.replication_id == server.replication_id);
            if let Some(last) = last {
                let elapsed = now.duration_since(last.at);
                if elapsed < MIN_INTERVAL {
                    continue;
                }
                let rate = (server.offset.saturating_sub(last.offset) as f64 / elapsed.as_secs_f64()) as u64;
                self.peaks.retain(|(_, earlier)| *earlier > rate);
                self.peaks.push_back((now, rate));
            }
            let reading = Reading { replication_id: server.replication_id.clone(), offset: server.offset, at: now };
            self.readings.insert(id.shard, reading);
        }
        self.peaks.retain(|(at, _)| now.duration_since(*at) < WINDOW);
        let complete = now.duration_since(*self.since.get_or_insert(now)) >= WINDOW;
        Traffic { peak: self.peaks.front().map_or(0, |(_, rate)| *rate), complete }
    }
}

/// An `auto` size is a power of two. It grows at once, and shrinks only after an hour at a quarter of it or less.
pub(crate) fn size(deployment: &Deployment, budget: &Budget, traffic: Traffic) -> u64 {
    let replication = &deployment.spec.replication;
    replication.backlog.bytes().unwrap_or_else(|| {
        let needed = traffic.peak.saturating_mul(replication.tolerated_seconds().unwrap_or(0));
        let needed = needed.checked_next_power_of_two().unwrap_or(u64::MAX);
        let current = deployment.status.backlog_bytes.unwrap_or(0);
        let size = if traffic.complete && needed <= current / 4 { needed } else { needed.max(current) };
        size.max(MIN_BACKLOG).min(budget.backlog_cap)
    })
}

/// Rounded down to a power of two, so that it seldom changes.
pub(crate) fn seconds_covered(size: u64, traffic: Traffic) -> Option<u64> {
    (traffic.peak >= IDLE_RATE).then(|| (size / traffic.peak).checked_ilog2().map_or(0, |power| 1 << power))
}
