//! The values that keys had just before the chosen writes of a window, and just after it.

use std::collections::{BTreeMap, HashMap, btree_map::Entry};

use russet_protocol::StoredValue;
use russet_resp::key_slot;

use super::{Past, Scope, reach::Reach};
use crate::{
    Error, Result, Time,
    catalog::Leg,
    restore::Probe,
    rewriter::Rewriter,
    units::{Author, Logged, Step, Units},
};

/// A key's name and its database.
pub type Name = (Vec<u8>, u32);

/// The place of a write among all those of its key, whichever shards had it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Order {
    epoch: u64,
    time: Time,
    offset: u64,
}

impl Order {
    /// Of the last unit. `None` if the key is only on its way to this shard.
    pub fn of(units: &Units, key: &[u8]) -> Option<Self> {
        Some(Self { epoch: units.epoch_of(key)?, time: units.time(), offset: units.position().offset })
    }
}

pub struct Touched {
    /// The first chosen write of it.
    pub first: Order,
    pub before: Option<StoredValue>,
    /// The first chosen write on the last shard that had any. `after` is from that shard.
    last_shard: Order,
    pub after: Option<StoredValue>,
}

impl Touched {
    /// Adds what happened to the key while another shard had it.
    fn join(&mut self, other: Self) {
        if other.first < self.first {
            self.first = other.first;
            self.before = other.before;
        }
        if other.last_shard > self.last_shard {
            self.last_shard = other.last_shard;
            self.after = other.after;
        }
    }
}

#[derive(Clone, Copy)]
enum Side {
    Before,
    After,
}

struct Capture {
    probe: Probe,
    rewriter: Rewriter,
    /// For each peek that has no answer yet.
    asked: Vec<(Name, Side)>,
    /// The keys whose last value is still to be seen.
    open: HashMap<Name, Touched>,
}

impl Scope {
    /// Whether the last unit's write is one of those to revert. The server's own never are.
    pub(super) fn chooses(&self, past: &Past, units: &Units, write: &Logged<'_>) -> bool {
        (self.since..=self.until).contains(&units.time())
            && units.author() != Author::Server
            && !write.is("restore-asking")
            && (self.writers.admits_all() || self.writers.admits(&units.author().into(), past.knowledge.matches))
    }

    fn has_key(&self, past: &Past, key: &[u8]) -> bool {
        self.patterns.is_empty() || self.patterns.iter().any(|it| (past.knowledge.matches)(it.as_bytes(), key))
    }
}

impl Past {
    /// Adds to `touched` the keys that the chosen writes of one leg may have changed.
    pub(super) async fn capture(&self, leg: &Leg, scope: &Scope, touched: &mut BTreeMap<Name, Touched>) -> Result<()> {
        let probe = self.restorer(vec![leg.source.clone()]).probe(&leg.source, None, None).await?;
        let mut capture = Capture { probe, rewriter: Rewriter::default(), asked: Vec::new(), open: HashMap::new() };
        let mut units = Units::of_source(&self.archive, &self.history, &leg.source).await?;
        let mut counted = units.position().offset;
        while let Some(step) = units.next(scope.until.min(leg.source.time)).await? {
            self.read_up_to(&mut counted, units.position().offset);
            if step == Step::Writes {
                self.capture_unit(&mut capture, &units, scope).await?;
            } else if let (Step::Slots { .. }, Some(holdings)) = (step, units.holdings()) {
                capture.close(|key| holdings.epoch_of(key_slot(key)).is_none(), touched).await?;
            }
        }
        units.verify().await?;
        capture.close(|_| true, touched).await
    }

    async fn capture_unit(&self, capture: &mut Capture, units: &Units, scope: &Scope) -> Result<()> {
        if units.time() >= scope.since && !scope.writers.admits_all() && units.author() == Author::Unknown {
            return Err(Error::Usage(format!(
                "at {} the log does not say who wrote, as that of a stock server or an older Russet never does\n\
                 help: choose by time and --keys, without --user and --client",
                units.time()
            )));
        }
        for write in units.writes() {
            let words: Vec<&[u8]> = write.words().collect();
            let db = write.db.unwrap_or(0);
            if scope.chooses(self, units, &write) {
                for name in capture.names_in(self.knowledge.reach(db, &words)).await? {
                    if let Some(order) = Order::of(units, &name.0).filter(|_| scope.has_key(self, &name.0)) {
                        capture.open(name, order).await?;
                    }
                }
            }
            capture.rewriter.mark(units.time());
            capture.rewriter.write(db, &words);
            capture.flush_if_full().await?;
        }
        Ok(())
    }
}

impl Capture {
    async fn names_in(&mut self, reach: Reach<'_>) -> Result<Vec<Name>> {
        if let Reach::Keys(keys) = reach {
            return Ok(keys.into_iter().map(|(db, key)| (key.into(), db)).collect());
        }
        self.flush().await?;
        let mut names = Vec::new();
        for (db, key) in self.probe.keys().await?.into_iter().filter(|(db, _)| reach.covers(*db)) {
            if let Reach::Swap(first, second) = reach {
                names.push((key.clone(), if db == first { second } else { first }));
            }
            names.push((key, db));
        }
        Ok(names)
    }

    async fn open(&mut self, name: Name, first: Order) -> Result<()> {
        if self.open.contains_key(&name) {
            return Ok(());
        }
        self.open.insert(name.clone(), Touched { first, before: None, last_shard: first, after: None });
        self.ask(name, Side::Before).await
    }

    /// Sees the last values of some keys, and hands those over.
    async fn close(&mut self, is_meant: impl Fn(&[u8]) -> bool, touched: &mut BTreeMap<Name, Touched>) -> Result<()> {
        for name in self.open.keys().filter(|(key, _)| is_meant(key)).cloned().collect::<Vec<_>>() {
            self.ask(name, Side::After).await?;
        }
        self.flush().await?;
        for (name, here) in self.open.extract_if(|(key, _), _| is_meant(key)) {
            match touched.entry(name) {
                Entry::Vacant(place) => _ = place.insert(here),
                Entry::Occupied(mut elsewhere) => elsewhere.get_mut().join(here),
            }
        }
        Ok(())
    }

    async fn ask(&mut self, name: Name, side: Side) -> Result<()> {
        self.probe.write(&self.rewriter.take());
        self.probe.peek(&name.0, Some(name.1));
        self.asked.push((name, side));
        self.flush_if_full().await
    }

    async fn flush_if_full(&mut self) -> Result<()> {
        if self.probe.is_full(self.rewriter.bytes.len()) { self.flush().await } else { Ok(()) }
    }

    async fn flush(&mut self) -> Result<()> {
        self.probe.write(&self.rewriter.take());
        for ((name, side), mut found) in self.asked.drain(..).zip(self.probe.flush().await?) {
            match (self.open.get_mut(&name), side) {
                (Some(touched), Side::Before) => touched.before = found.pop(),
                (Some(touched), Side::After) => touched.after = found.pop(),
                (None, _) => {}
            }
        }
        Ok(())
    }
}
