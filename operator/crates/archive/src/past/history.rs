//! One key's values over time.

use std::collections::{BTreeMap, BTreeSet};

use futures::{FutureExt, future::BoxFuture};
use russet_resp::{SlotSet, key_slot};
use serde::Serialize;

use super::{
    Detail, FieldChange, Past, Shown,
    content::Content,
    excerpt::{Breadth, Excerpt, Stop, Wanted},
};
use crate::{
    By, Error, Result, Time,
    catalog::{Depth, Leg},
    printable,
    writes::holes_between,
};

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct KeyHistory {
    pub key: String,
    /// Oldest first.
    pub events: Vec<Event>,
    /// Earlier writes of the key that the limit leaves out.
    pub omitted: u64,
    /// Times of which writes may be missing, with both ends excluded.
    pub holes: Vec<(Time, Time)>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "camelCase")]
pub enum Cause {
    /// No change: the value from which the list goes on, at its start or after a hole.
    Start,
    Write,
    Expired,
    Evicted,
    /// Its slot came to this shard.
    Moved,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Event {
    pub time: Time,
    pub shard: String,
    pub db: u32,
    pub cause: Cause,
    pub position: Option<String>,
    pub command: Option<String>,
    #[serde(flatten)]
    pub by: By,
    /// What the key holds from then on.
    pub value: Option<Shown>,
    pub changes: Vec<FieldChange>,
    pub more_changes: usize,
    #[serde(skip)]
    digest: Option<u64>,
}

/// The key in each database that has it.
type State = BTreeMap<u32, Content>;

impl Past {
    /// The last `limit` changes in a span, which includes both ends. It is boxed so that its loop over the log is
    /// compiled here, with this crate's optimisation.
    pub fn history<'a>(
        &'a self,
        key: &'a [u8],
        (since, until): (Time, Time),
        limit: usize,
        detail: Detail,
    ) -> BoxFuture<'a, Result<KeyHistory>> {
        self.read_history(Wanted { key, limit, detail }, since, until).boxed()
    }

    async fn read_history(&self, wanted: Wanted<'_>, since: Time, until: Time) -> Result<KeyHistory> {
        let history = self.archive.load_history(&self.history, &Depth::between(since, until)).await?;
        let legs = history.legs(since, until, Some(key_slot(wanted.key)));
        if legs.is_empty() {
            let help = "`russet backup list` shows the times that it has";
            return Err(Error::Unrestorable(format!("'{}' has no log of that time\nhelp: {help}", self.history)));
        }
        self.expect(legs.iter().map(|leg| leg.source.bytes()).sum());
        let mut events = Vec::new();
        let mut omitted = 0;
        for leg in &legs {
            let excerpt = self.excerpt(leg, &wanted).await?;
            omitted += excerpt.dropped;
            events.extend(self.events_of(leg, excerpt, &wanted).await?);
        }
        let mut events = merge(events);
        let changes = events.iter().enumerate().rev().filter(|(_, event)| event.cause != Cause::Start);
        if let Some((last_left_out, _)) = changes.clone().nth(wanted.limit) {
            omitted += (changes.count() - wanted.limit) as u64;
            events.drain(..=last_left_out);
        }
        let holes = holes_between(&history.windows(), since, until, Time::now());
        Ok(KeyHistory { key: printable(wanted.key), events, omitted, holes })
    }

    async fn events_of(&self, leg: &Leg, excerpt: Excerpt, wanted: &Wanted<'_>) -> Result<Vec<Event>> {
        let Excerpt { breadth, log, mut stops, dropped } = excerpt;
        let Some(first) = stops.front_mut() else { return Ok(Vec::new()) };
        if dropped > 0 {
            *first = Stop { cause: Cause::Start, position: None, command: None, by: By::default(), ..*first };
        }
        let slot: SlotSet = [key_slot(wanted.key)].into_iter().collect();
        let slots = (breadth == Breadth::Slot).then_some(&slot);
        let only = (breadth == Breadth::Key).then_some(wanted.key);
        let mut probe = self.restorer(vec![leg.source.clone()]).probe(&leg.source, slots, only).await?;
        let mut reader = log.reader().await?;
        let mut written = 0;
        let mut state = State::new();
        let mut events = Vec::new();
        for stop in stops {
            while written < stop.offset && reader.fill().await? {
                let bytes = reader.next(stop.offset - written);
                written += bytes.len() as u64;
                probe.write(bytes);
                if probe.is_full(0) {
                    probe.flush().await?;
                }
            }
            probe.peek(wanted.key, None);
            let found = probe.flush().await?.concat();
            let next: State = found.iter().map(|it| Ok((it.db, Content::of_stored(it)?))).collect::<Result<_>>()?;
            events.extend(events_between(&state, &next, &stop, &leg.source.snapshot.shard, wanted.detail));
            state = next;
        }
        // The server removes a key only some time after it has expired.
        let last_time = events.last().map_or(Time(0), |event: &Event| event.time);
        for (db, content) in state {
            if let Some(time) = content.expires_at.filter(|time| *time < leg.source.time) {
                let (position, command, by) = Default::default();
                let stop = Stop { offset: 0, time: time.max(last_time), cause: Cause::Expired, position, command, by };
                let before = State::from([(db, content)]);
                events.extend(events_between(&before, &State::new(), &stop, &leg.source.snapshot.shard, wanted.detail));
            }
        }
        Ok(events)
    }
}

/// One for each database in which the key has changed.
fn events_between(before: &State, after: &State, stop: &Stop, shard: &str, detail: Detail) -> Vec<Event> {
    let mut events = Vec::new();
    // A start at which there is no key must end whatever came before a hole.
    let is_bare_start = stop.cause == Cause::Start && after.is_empty();
    let dbs: BTreeSet<u32> = before.keys().chain(after.keys()).copied().chain(is_bare_start.then_some(0)).collect();
    for db in dbs {
        let (old, new) = (before.get(&db), after.get(&db));
        if old == new && matches!(stop.cause, Cause::Write | Cause::Evicted) {
            continue;
        }
        // A stock server's log has an expiry as any other removal, and may date it in its very millisecond.
        let is_expiry = stop.cause == Cause::Write
            && old.is_some_and(|old| old.clone().at(stop.time.next()).as_ref() == new)
            && stop
                .command
                .as_ref()
                .is_some_and(|it| ["DEL ", "UNLINK ", "HDEL "].iter().any(|name| it.starts_with(name)));
        let compared = old.zip(new).filter(|_| stop.cause == Cause::Write);
        let (changes, more_changes) = compared.map(|(old, new)| old.changes_to(new, detail)).unwrap_or_default();
        events.push(Event {
            time: stop.time,
            shard: shard.into(),
            db,
            cause: if is_expiry { Cause::Expired } else { stop.cause },
            position: stop.position.map(|position| position.to_string()),
            command: stop.command.clone(),
            by: if is_expiry { By { is_known: true, ..By::default() } } else { stop.by.clone() },
            value: new.map(|content| content.show(detail)),
            changes,
            more_changes,
            digest: new.map(Content::digest),
        });
    }
    events
}

/// Puts the events of all legs in order, and drops those that say nothing new.
fn merge(mut events: Vec<Event>) -> Vec<Event> {
    events.sort_by_key(|event| event.time);
    // For each database: the shard that has the key, and its digest.
    let mut known = BTreeMap::<u32, (String, u64)>::new();
    events.retain(|event| {
        let last = known.get(&event.db);
        let is_news = match event.digest {
            Some(digest) => event.cause != Cause::Start || last.is_none_or(|(_, last)| *last != digest),
            // A shard drops its copy of a key that has moved on.
            None => last.is_some_and(|(shard, _)| *shard == event.shard),
        };
        match event.digest {
            Some(digest) => _ = known.insert(event.db, (event.shard.clone(), digest)),
            None if is_news => _ = known.remove(&event.db),
            None => {}
        }
        is_news
    });
    events
}
