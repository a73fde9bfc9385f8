//! Which keys a window of time has changed, and which of them can be put back.

use std::{collections::BTreeMap, time::Duration};

use futures::{FutureExt, future::BoxFuture};
use russet_protocol::StoredValue;
use serde::Serialize;

use super::{
    Change, Counts, Detail, Difference, KeyChange, Past,
    capture::{Name, Order, Touched},
    content::Content,
    diff::largest,
    reach::Reach,
};
use crate::{
    By, Error, PrefixRule, Result, Target, Time, Writers,
    catalog::{Depth, Leg},
    find_plan,
    prefixes::ByPrefix,
    printable,
    units::{Author, Logged, Step, Units},
};

/// The writes to revert. The span includes both ends.
#[derive(Clone)]
pub struct Scope {
    pub since: Time,
    pub until: Time,
    /// With none, every key is meant.
    pub patterns: Vec<String>,
    pub writers: Writers,
}

pub struct RevertPlan {
    pub(super) keys: Vec<Reverted>,
}

pub(super) struct Reverted {
    pub name: Name,
    pub before: Option<StoredValue>,
    pub after: Option<StoredValue>,
    pub fate: Fate,
}

#[derive(Clone, PartialEq)]
pub(super) enum Fate {
    /// It is to be put back, as far as is known.
    Due,
    /// It was as before the window with no help.
    Unneeded,
    Done,
    Conflict(String),
}

#[derive(Serialize)]
pub struct RevertConflict {
    pub key: String,
    pub db: u32,
    pub reason: String,
}

/// The counts are of what the revert does: it adds a key that the window removed.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct RevertReport {
    #[serde(flatten)]
    pub counts: Counts,
    /// Keys that are already as they were before.
    pub unneeded: u64,
    pub conflict_count: u64,
    pub prefixes: Vec<Difference>,
    /// The first by name, as are the conflicts.
    pub keys: Vec<KeyChange>,
    pub conflicts: Vec<RevertConflict>,
}

/// What is left of a value at that time.
pub(super) fn content_at(value: Option<&StoredValue>, time: Time) -> Result<Option<Content>> {
    Ok(value.map(Content::of_stored).transpose()?.and_then(|content| content.at(time)))
}

impl Past {
    /// It waits up to `wait` for the archive to reach the end of the window. It is boxed as [`Self::history`] is.
    pub fn plan_revert<'a>(&'a self, scope: &'a Scope, wait: Duration) -> BoxFuture<'a, Result<RevertPlan>> {
        self.read_window(scope, wait).boxed()
    }

    async fn read_window(&self, scope: &Scope, wait: Duration) -> Result<RevertPlan> {
        let Scope { since, until, .. } = *scope;
        find_plan(&self.archive, Some(&self.history), &Target::Time(until), &[], wait).await?;
        let depth = Depth { times: vec![since, until, Time::MAX], ..Depth::between(since, until) };
        let history = self.archive.load_history(&self.history, &depth).await?;
        let window = history.windows().into_iter().rfind(|window| window.from <= until);
        if let Some(start) = window.map(|window| window.from).filter(|start| *start >= since) {
            return Err(Error::Unrestorable(format!(
                "'{}' lacks writes from before {}, so they cannot be reverted\nhelp: give --since {} or later",
                self.history,
                start.next(),
                start.next()
            )));
        }
        let inside = history.legs(since, until, None);
        let onward = history.legs(since, Time::MAX, None);
        let log_bytes = |leg: &Leg| leg.source.bytes() - leg.source.snapshot.rdb_bytes;
        self.expect(inside.iter().map(|leg| leg.source.bytes()).chain(onward.iter().map(log_bytes)).sum());

        let mut touched = BTreeMap::new();
        for leg in &inside {
            self.capture(leg, scope, &mut touched).await?;
        }
        let now = Time::now();
        let mut unchanged = Vec::new();
        for (name, Touched { before, after, .. }) in &touched {
            if content_at(before.as_ref(), now)? == content_at(after.as_ref(), now)? {
                unchanged.push(name.clone());
            }
        }
        unchanged.iter().for_each(|name| _ = touched.remove(name));

        let mut rivals = Rivals { touched: &touched, found: BTreeMap::new() };
        for leg in onward.iter().filter(|_| !touched.is_empty()) {
            self.find_rivals(leg, scope, &mut rivals).await?;
        }
        let mut found = rivals.found;
        let reverted = |(name, Touched { before, after, .. })| {
            let fate = found.remove(&name).map_or(Fate::Due, |(_, reason)| Fate::Conflict(reason));
            Reverted { name, before, after, fate }
        };
        Ok(RevertPlan { keys: touched.into_iter().map(reverted).collect() })
    }

    async fn find_rivals(&self, leg: &Leg, scope: &Scope, rivals: &mut Rivals<'_>) -> Result<()> {
        let mut units = Units::of_source(&self.archive, &self.history, &leg.source).await?;
        let mut counted = units.position().offset;
        while let Some(step) = units.next(leg.source.time).await? {
            self.read_up_to(&mut counted, units.position().offset);
            if step != Step::Writes || units.time() < leg.from || units.author() == Author::Server {
                continue;
            }
            for write in units.writes().filter(|write| !scope.chooses(self, &units, write)) {
                let words: Vec<&[u8]> = write.words().collect();
                match self.knowledge.reach(write.db.unwrap_or(0), &words) {
                    Reach::Keys(keys) => {
                        keys.iter().for_each(|(db, key)| rivals.note(&(key.to_vec(), *db), &units, &write))
                    }
                    whole => {
                        let names = rivals.touched.keys().filter(|(_, db)| whole.covers(*db));
                        names.for_each(|name| rivals.note(name, &units, &write));
                    }
                }
            }
        }
        units.verify().await
    }
}

/// Writes that are to stay, and that came after a chosen one of the same key.
struct Rivals<'a> {
    touched: &'a BTreeMap<Name, Touched>,
    /// The first for each key, and what it was.
    found: BTreeMap<Name, (Order, String)>,
}

impl Rivals<'_> {
    fn note(&mut self, name: &Name, units: &Units, write: &Logged<'_>) {
        let Some((touched, order)) = self.touched.get(name).zip(Order::of(units, &name.0)) else { return };
        // A stock cluster logs a key's move as a write on each shard, and neither says what it undoes.
        let is_move = write.is("restore-asking");
        // A stock server's log has an expiry as any other removal.
        let expiry = touched.after.as_ref().and_then(|after| after.expires_at);
        let is_expiry = (write.is("del") || write.is("unlink")) && expiry.is_some_and(|it| it <= units.time().0);
        let is_first = self.found.get(name).is_none_or(|(first, _)| order < *first);
        if (order > touched.first || is_move) && !is_expiry && is_first {
            let command = printable(write.words().next().unwrap_or_default()).to_uppercase();
            let reason = format!("{command} by {} at {}", By::from(units.author()), units.time());
            self.found.insert(name.clone(), (order, reason));
        }
    }
}

impl RevertPlan {
    /// How many keys are still to be put back.
    pub fn due(&self) -> usize {
        self.keys.iter().filter(|key| key.fate == Fate::Due).count()
    }

    /// It lists `limit` keys and prefixes, and `conflict_limit` conflicts.
    pub fn report(
        &self,
        rule: PrefixRule,
        limit: usize,
        conflict_limit: usize,
        detail: Detail,
    ) -> Result<RevertReport> {
        let now = Time::now();
        let mut prefixes = ByPrefix::<Counts>::new(rule);
        let (counts, keys, conflicts) = Default::default();
        let mut report = RevertReport { counts, unneeded: 0, conflict_count: 0, prefixes: Vec::new(), keys, conflicts };
        for Reverted { name: (key, db), before, after, fate } in &self.keys {
            match fate {
                Fate::Unneeded => report.unneeded += 1,
                Fate::Conflict(reason) => {
                    report.conflict_count += 1;
                    if report.conflicts.len() < conflict_limit {
                        report.conflicts.push(RevertConflict { key: printable(key), db: *db, reason: reason.clone() });
                    }
                }
                Fate::Due | Fate::Done => {
                    let (bad, good) = (content_at(after.as_ref(), now)?, content_at(before.as_ref(), now)?);
                    let change = Change::between(bad.as_ref(), good.as_ref());
                    report.counts.add(change);
                    prefixes.of(key).add(change);
                    if report.keys.len() < limit {
                        report.keys.push(KeyChange::new(key, *db, bad.as_ref(), good.as_ref(), detail));
                    }
                }
            }
        }
        Ok(RevertReport { prefixes: largest(prefixes, limit), ..report })
    }
}
