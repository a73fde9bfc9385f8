//! A place in the log of one of the source's shards, from which some of the standby's slots get their writes.

use std::{collections::BTreeSet, time::Duration};

use futures::{TryStreamExt, future::try_join_all};
use russet_resp::SlotSet;

use super::route::{self, Next, Route};
use crate::{
    Archive, Error, Result, Source, Time,
    catalog::Depth,
    format::{Claim, Position, ReplicationId, Segment, layout},
    records::Records,
    units::{Author, Step, Units},
};

/// The clock of a new primary may be behind that of the last.
const LISTED_BEFORE: Duration = Duration::from_secs(60);
/// A server that refuses writes says so once a second.
const READ_ONLY_LAPSE: Duration = Duration::from_millis(1500);

pub struct Cursor {
    pub shard: String,
    pub slots: SlotSet,
    pub units: Units,
    /// It has given every write up to this time.
    pub reached: Time,
    /// The last listing had more log, which does not go on from here.
    pub is_cut_off: bool,
    archive: Archive,
    history: String,
    route: Route,
    /// The branches that the route has been worked out with.
    judged: BTreeSet<ReplicationId>,
    /// Where the last write ends. A fork after that drops only notes.
    settled: u64,
    is_reading: bool,
    read_only_at: Option<Time>,
}

impl Cursor {
    fn new(archive: &Archive, history: &str, shard: &str, slots: SlotSet, units: Units, reached: Time) -> Self {
        let Position { id, offset } = units.end();
        Self {
            shard: shard.into(),
            slots,
            units,
            reached,
            is_cut_off: false,
            archive: archive.clone(),
            history: history.into(),
            route: vec![(id, u64::MAX)],
            judged: [id].into(),
            settled: offset,
            is_reading: false,
            read_only_at: None,
        }
    }

    /// Where the replay of a source ends.
    pub async fn after(archive: &Archive, history: &str, source: &Source, slots: SlotSet) -> Result<Self> {
        let mut units = Units::of_source(archive, history, source).await?;
        let mut settled = units.end().offset;
        let mut read_only_at = None;
        while let Some(step) = units.next(source.time).await? {
            note(&units, &step, &mut settled, &mut read_only_at);
        }
        let is_whole = !units.is_exhausted() || source.log.is_empty();
        let reached = if is_whole { source.time } else { source.time.previous() };
        Ok(Self { settled, read_only_at, ..Self::new(archive, history, &source.snapshot.shard, slots, units, reached) })
    }

    /// At the note with which a shard took slots over. What it imported before, the standby has from their giver.
    pub fn at_note(archive: &Archive, history: &str, shard: &str, claim: &Claim, slots: SlotSet) -> Option<Self> {
        let records = Records::new(archive, layout::log(history, shard), Vec::new());
        let mut units = Units::new(shard, records, Some(0), claim.cluster.as_ref()?.holdings.clone());
        units.place_at(Position { id: claim.id, offset: claim.offset? }, claim.since);
        Some(Self::new(archive, history, shard, slots, units, claim.since.previous()))
    }

    /// Whether the last that is known of its server is that it refused writes.
    pub fn has_stopped(&self) -> bool {
        self.read_only_at.is_some_and(|time| time.plus(READ_ONLY_LAPSE) >= self.reached)
    }

    /// `None` once the archive has nothing more up to `limit`.
    pub async fn next(&mut self, limit: Time) -> Result<Option<Step>> {
        loop {
            if self.is_reading {
                // After a failure, reading starts again at the same place.
                self.is_reading = false;
                let step = self.units.next(limit).await?;
                self.is_reading = !self.units.is_exhausted();
                self.reached = self.reached.max(self.units.time().previous());
                if let Some(step) = step {
                    note(&self.units, &step, &mut self.settled, &mut self.read_only_at);
                    return Ok(Some(step));
                } else if self.is_reading {
                    self.reached = self.reached.max(limit);
                    return Ok(None);
                }
            }
            if !self.fetch(limit).await? {
                return Ok(None);
            }
        }
    }

    /// Returns whether there is more to read.
    async fn fetch(&mut self, limit: Time) -> Result<bool> {
        let folder = layout::log(&self.history, &self.shard);
        let since = self.reached.minus(LISTED_BEFORE);
        let names = self.archive.store.list(&folder, &layout::time_prefix(since), None).try_concat().await?;
        let listed: Vec<Segment> = names.iter().filter_map(|name| Segment::parse(name)).collect();
        if listed.iter().any(|segment| !self.judged.contains(&segment.id)) {
            self.find_route(since).await?;
            self.judged = listed.iter().map(|segment| segment.id).chain(self.route.iter().map(|(id, _)| *id)).collect();
        }
        self.is_cut_off = false;
        match route::next(&listed, &self.route, self.units.end(), limit) {
            Next::Later => self.reached = self.reached.max(limit),
            Next::End(last) => {
                self.reached = self.reached.max(last.map_or(self.reached, Time::previous).min(limit));
                self.is_cut_off =
                    listed.iter().any(|segment| (self.reached.plus(READ_ONLY_LAPSE)..=limit).contains(&segment.first));
            }
            Next::Read(pieces) => {
                // What the standby has applied cannot be taken back.
                let names: Vec<_> = pieces.iter().map(|(segment, _)| folder.clone() + &segment.file_name()).collect();
                try_join_all(names.iter().map(|name| self.archive.verify_object(name))).await?;
                self.units.go_on(Records::new(&self.archive, folder, pieces));
                self.is_reading = true;
            }
        }
        Ok(self.is_reading)
    }

    async fn find_route(&mut self, since: Time) -> Result<()> {
        let shard = self.archive.load_log(&self.history, &self.shard, &[], Some(since), &Depth::default()).await?;
        let position = self.units.end();
        self.route = shard.route_from(position.id);
        let fork = self.route.iter().map(|(_, end)| *end).min().unwrap_or(u64::MAX);
        if fork < self.settled {
            return Err(Error::Diverged(format!("a failover of shard {} has dropped writes that it had", self.shard)));
        } else if fork < position.offset {
            self.units.place_at(Position { offset: fork, ..position }, self.units.time());
        }
        Ok(())
    }
}

fn note(units: &Units, step: &Step, settled: &mut u64, read_only_at: &mut Option<Time>) {
    if *step == Step::ReadOnly {
        *read_only_at = Some(units.time());
        return;
    }
    *settled = units.end().offset;
    if *step == Step::Writes && units.author() != Author::Server {
        *read_only_at = None;
    }
}
