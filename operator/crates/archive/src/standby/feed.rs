//! Keeps one shard of a standby up with the archive, and knows when an order has been carried out.

use std::time::Duration;

use futures::TryStreamExt;
use russet_protocol::{Holdings, StandbyOrder, StandbyProgress, StandbyState};
use russet_resp::SlotSet;
use tokio::{sync::mpsc, time::Instant};

use super::{
    cursor::Cursor,
    start::{self, Start},
    translate::{Shape, Share},
};
use crate::{
    Archive, Error, Knowledge, Result, Time,
    catalog::Depth,
    format::{Basis, Claim, layout},
    pace::LONGEST_INTERVAL,
    rewriter::Rewriter,
    units::Step,
};

const CHUNK_BYTES: usize = 256 << 10;
/// So that one shard's backlog holds up no other's writes.
const UNITS_PER_TURN: usize = 20_000;
/// Even an idle shard is archived more often than this.
const SILENCE: Duration = LONGEST_INTERVAL.saturating_add(Duration::from_secs(30));
const AUDIT_PAUSE: Duration = Duration::from_secs(10);
const CLOCKS_APART: Duration = Duration::from_secs(20 * 60);

/// An order, with the time past which nothing is applied.
#[derive(Clone, Copy)]
pub struct Goal {
    pub order: StandbyOrder,
    pub given_at: Time,
}

impl Goal {
    pub fn new(order: StandbyOrder) -> Self {
        Self { order, given_at: Time::now() }
    }

    pub fn limit(&self) -> Time {
        match self.order {
            StandbyOrder::Follow { delay: 0 } | StandbyOrder::Stop { delay: 0 } | StandbyOrder::Switch => Time::MAX,
            StandbyOrder::Follow { delay } => Time::now().minus(Duration::from_millis(delay)),
            StandbyOrder::Stop { delay } => self.given_at.minus(Duration::from_millis(delay)),
            StandbyOrder::Until { time } => Time(time),
        }
    }
}

/// Slots that one shard has given away, and that the archive shows no other to have yet.
struct Transit {
    slots: SlotSet,
    /// The epoch in which their taker has them.
    next_epoch: u64,
    time: Time,
}

impl Transit {
    fn may_end_with(&self, note: &Claim) -> bool {
        note.slots_of_epoch(self.next_epoch).is_some_and(|slots| !slots.intersection(&self.slots).is_empty())
    }
}

pub struct Feed {
    archive: Archive,
    history: String,
    knowledge: Knowledge,
    shape: Shape,
    cursors: Vec<Cursor>,
    transits: Vec<Transit>,
    /// Its logs do not say when slots move.
    is_stock_cluster: bool,
    /// The standby has nothing that is later than this.
    newest: Time,
    audited: Instant,
    /// Where the last audit found that the log does not go on.
    gap: Option<Time>,
    log: Rewriter,
}

impl Feed {
    /// For a standby that has the data of `start`.
    pub async fn new(archive: Archive, knowledge: Knowledge, shape: Shape, start: &Start) -> Result<Self> {
        let history = start.plan.deployment.clone();
        let mut cursors = Vec::new();
        for (source, share) in &start.shares {
            cursors.push(Cursor::after(&archive, &history, source, share.clone()).await?);
        }
        let clusters = start.plan.sources.iter().filter_map(|source| source.snapshot.cluster.as_ref());
        Ok(Self {
            archive,
            history,
            knowledge,
            shape,
            cursors,
            transits: Vec::new(),
            is_stock_cluster: clusters.clone().any(|cluster| cluster.holdings.is_none()),
            newest: start.plan.time(),
            audited: Instant::now(),
            gap: None,
            log: Rewriter::default(),
        })
    }

    /// The time up to which the standby has been sent every write.
    pub fn reached(&self) -> Time {
        let times = self.cursors.iter().map(|cursor| cursor.reached);
        times.chain(self.transits.iter().map(|transit| transit.time.previous())).min().unwrap_or_default()
    }

    /// Sends some of what is due, and says how things then stand.
    pub async fn advance(&mut self, goal: Goal, output: &mpsc::Sender<Vec<u8>>) -> Result<StandbyProgress> {
        let limit = goal.limit();
        if matches!(goal.order, StandbyOrder::Until { .. }) && self.newest > limit {
            return Err(Error::Diverged(format!("it has writes from after {limit}")));
        }
        let state = match self.send_due(limit, output).await? {
            false => StandbyState::Behind,
            true => self.judge(goal, output).await?,
        };
        Ok(StandbyProgress { time: self.reached().0, state })
    }

    async fn judge(&mut self, goal: Goal, output: &mpsc::Sender<Vec<u8>>) -> Result<StandbyState> {
        let limit = goal.limit();
        let may_be_done = match goal.order {
            StandbyOrder::Follow { .. } => false,
            StandbyOrder::Stop { .. } => true,
            StandbyOrder::Until { .. } => self.reached() >= limit,
            StandbyOrder::Switch => self.transits.is_empty() && self.cursors.iter().all(Cursor::has_stopped),
        };
        let is_silent = self.reached().plus(SILENCE) < limit.min(Time::now());
        let is_stuck = !self.transits.is_empty() || self.cursors.iter().any(|cursor| cursor.is_cut_off);
        let is_suspect = is_silent || is_stuck || self.is_stock_cluster;
        if may_be_done || (is_suspect && self.audited.elapsed() >= AUDIT_PAUSE) {
            let start = start::find(&self.archive, &self.history, &self.shape.slots, limit).await?;
            // The archive may have grown meanwhile.
            while !self.send_due(limit, output).await? {}
            self.audited = Instant::now();
            self.audit(&start, limit, may_be_done)?;
            let is_exact = start.plan.time() == limit;
            match goal.order {
                StandbyOrder::Until { .. } if may_be_done && !is_exact => {
                    return Ok(StandbyState::Stalled(format!("the archive has a hole at {limit}")));
                }
                StandbyOrder::Switch if !self.cursors.iter().all(Cursor::has_stopped) => {}
                order if may_be_done => return Ok(StandbyState::Reached(order)),
                _ => {}
            }
        }
        if is_silent {
            return Ok(StandbyState::Stalled(format!("the archive has nothing after {}", self.reached())));
        }
        Ok(StandbyState::Following)
    }

    /// Fails if a restore would give more than the standby can be sent.
    fn audit(&mut self, start: &Start, limit: Time, is_last: bool) -> Result<()> {
        let gap = self.find_gap(start, limit)?;
        // A restore needs no log of a shard that slots have only passed through, so it can be ahead for a moment.
        let is_lasting = std::mem::replace(&mut self.gap, gap) == gap;
        match gap.filter(|_| is_lasting || is_last) {
            Some(time) => Err(Error::Diverged(format!("the archived log does not go on from {time}"))),
            None => Ok(()),
        }
    }

    /// The earliest time of which a restore has writes that the standby has not been sent.
    fn find_gap(&self, start: &Start, limit: Time) -> Result<Option<Time>> {
        let known = self.cursors.iter().map(|cursor| (&cursor.slots, cursor.reached.next(), Some(&cursor.shard)));
        let known = known.chain(self.transits.iter().map(|transit| (&transit.slots, transit.time, None)));
        let mut gaps = Vec::new();
        for (slots, reached, shard) in known {
            for (source, _) in start.shares.iter().filter(|(_, share)| !share.intersection(slots).is_empty()) {
                if self.is_stock_cluster && (start.is_migrating || shard != Some(&source.snapshot.shard)) {
                    return Err(Error::Diverged("the source has moved slots key by key".into()));
                } else if reached < source.time.min(limit) {
                    gaps.push(reached);
                }
            }
        }
        Ok(gaps.into_iter().min())
    }

    /// Returns whether that was all.
    async fn send_due(&mut self, limit: Time, output: &mpsc::Sender<Vec<u8>>) -> Result<bool> {
        let mut is_all = true;
        for index in 0..self.cursors.len() {
            let sent = self.send_from(index, limit, output).await;
            self.flush(output).await?;
            is_all &= sent?;
        }
        self.cursors.retain(|cursor| !cursor.slots.is_empty());
        self.join_cursors();
        Ok(!self.find_takers().await? && is_all)
    }

    async fn send_from(&mut self, index: usize, limit: Time, output: &mpsc::Sender<Vec<u8>>) -> Result<bool> {
        for _ in 0..UNITS_PER_TURN {
            let cursor = &mut self.cursors[index];
            match cursor.next(limit).await? {
                None => return Ok(true),
                Some(Step::Writes) => {
                    let share = Share { slots: &cursor.slots, whole: &self.shape };
                    if share.forward(&self.knowledge, cursor.units.writes(), &mut self.log)? {
                        self.newest = self.newest.max(cursor.units.time());
                    }
                }
                Some(Step::Slots { before }) => self.transits.extend(release(cursor, &before.unwrap_or_default())),
                Some(Step::ReadOnly) => {}
            }
            if self.cursors[index].slots.is_empty() {
                return Ok(true);
            } else if self.log.bytes.len() >= CHUNK_BYTES {
                self.flush(output).await?;
            }
        }
        Ok(false)
    }

    async fn flush(&mut self, output: &mpsc::Sender<Vec<u8>>) -> Result<()> {
        if self.log.bytes.is_empty() {
            return Ok(());
        }
        output.send(self.log.take()).await.map_err(|_| Error::Interrupted)
    }

    /// Two that have come to the same place need only one listing.
    fn join_cursors(&mut self) {
        self.cursors.sort_by_key(|cursor| (cursor.shard.clone(), cursor.units.end().offset));
        self.cursors.dedup_by(|next, kept| {
            let is_same = next.shard == kept.shard && next.units.end() == kept.units.end();
            if is_same {
                kept.slots = kept.slots.union(&next.slots);
            }
            is_same
        });
    }

    /// Returns whether it has found any.
    async fn find_takers(&mut self) -> Result<bool> {
        let Some(earliest) = self.transits.iter().map(|transit| transit.time).min() else { return Ok(false) };
        let count = self.cursors.len();
        for name in self.archive.folders(&layout::shards(&self.history)).await? {
            let mut notes = self.notes_since(&name, earliest.minus(CLOCKS_APART)).await?;
            notes.retain(|note| self.transits.iter().any(|transit| transit.may_end_with(note)));
            let Some(since) = notes.first().map(|note| note.since.previous()) else { continue };
            let history = self.archive.load_history(&self.history, &Depth::between(since, since)).await?;
            let Some(shard) = history.shards.get(&name) else { continue };
            for note in &notes {
                for transit in &mut self.transits {
                    let taken = shard.gained_by(note, transit.next_epoch).intersection(&transit.slots);
                    if !taken.is_empty() {
                        transit.slots = transit.slots.difference(&taken);
                        self.cursors.extend(Cursor::at_note(&self.archive, &self.history, &name, note, taken));
                    }
                }
            }
        }
        self.transits.retain(|transit| !transit.slots.is_empty());
        Ok(self.cursors.len() > count)
    }

    /// The claims that stand for notes of slots, oldest first.
    async fn notes_since(&self, shard: &str, time: Time) -> Result<Vec<Claim>> {
        let folder = layout::claims(&self.history, shard);
        let names = self.archive.store.list(&folder, &layout::time_prefix(time), None).try_concat().await?;
        let mut claims: Vec<Claim> = Vec::new();
        for name in names.iter().filter(|name| layout::time_in(name, layout::JSON_SUFFIX).is_some()) {
            claims.push(self.archive.read_json(&format!("{folder}{name}")).await?);
        }
        claims.retain(|claim| claim.basis == Basis::Note && claim.offset.is_some());
        claims.sort_by_key(|claim| claim.offset);
        Ok(claims)
    }
}

/// Takes from a cursor the slots that its shard has just given away.
fn release(cursor: &mut Cursor, before: &Holdings) -> Option<Transit> {
    let gone = before.slots().difference(&cursor.units.holdings()?.slots());
    let slots = cursor.slots.intersection(&gone);
    cursor.slots = cursor.slots.difference(&gone);
    let next_epoch = before.highest_epoch_of(&gone).saturating_add(1);
    (!slots.is_empty()).then(|| Transit { slots, next_epoch, time: cursor.units.time() })
}
