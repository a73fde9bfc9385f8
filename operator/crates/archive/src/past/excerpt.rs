//! The part of a shard's log that one key's values follow from.

use std::collections::VecDeque;

use russet_resp::key_slot;

use super::{Cause, Detail, Past};
use crate::{
    By, Result, Time, WritePosition, abridged,
    catalog::Leg,
    rewriter::Rewriter,
    scratch::{Scratch, ScratchWriter},
    units::{Logged, Step, Units},
};

const SPILL_BYTES: usize = 64 << 10;
/// They change keys that they do not name.
const KEYLESS: [&str; 4] = ["flushall", "flushdb", "swapdb", "trimslots"];
/// They treat each of their keys by itself.
const KEY_BY_KEY: [&str; 3] = ["del", "unlink", "mset"];

/// Which writes are kept.
#[derive(Clone, Copy, PartialEq)]
pub enum Breadth {
    /// Those that name the key. That is enough until one of them names another key too.
    Key,
    /// Those of its slot, in a cluster.
    Slot,
    All,
}

/// A place in the excerpt at which the key is looked at.
pub struct Stop {
    /// The count of bytes before it.
    pub offset: u64,
    pub time: Time,
    pub cause: Cause,
    pub position: Option<WritePosition>,
    pub command: Option<String>,
    pub by: By,
}

pub struct Excerpt {
    pub breadth: Breadth,
    pub log: Scratch,
    /// The first gives the value that the others go on from.
    pub stops: VecDeque<Stop>,
    /// How many stops came before those.
    pub dropped: u64,
}

pub struct Wanted<'a> {
    pub key: &'a [u8],
    /// How many of the latest changes.
    pub limit: usize,
    pub detail: Detail,
}

struct Collector<'a> {
    wanted: &'a Wanted<'a>,
    rewriter: Rewriter,
    log: ScratchWriter,
    spilled: u64,
    stops: VecDeque<Stop>,
    dropped: u64,
}

impl Past {
    pub(super) async fn excerpt(&self, leg: &Leg, wanted: &Wanted<'_>) -> Result<Excerpt> {
        let mut breadth = Breadth::Key;
        loop {
            if let Some(excerpt) = self.try_excerpt(leg, wanted, breadth).await? {
                return Ok(excerpt);
            }
            breadth = if leg.source.snapshot.cluster.is_some() { Breadth::Slot } else { Breadth::All };
            self.expect(leg.source.bytes());
        }
    }

    /// `None` if the key rests on others, which this breadth leaves out.
    async fn try_excerpt(&self, leg: &Leg, wanted: &Wanted<'_>, breadth: Breadth) -> Result<Option<Excerpt>> {
        let mut units = Units::of_source(&self.archive, &self.history, &leg.source).await?;
        let log = ScratchWriter::new(&self.archive.keys)?;
        let (rewriter, stops) = Default::default();
        let mut collector = Collector { wanted, rewriter, log, spilled: 0, stops, dropped: 0 };
        let mut counted = units.position().offset;
        let mut was_held = units.epoch_of(wanted.key).is_some();
        let mut has_begun = false;
        while let Some(step) = units.next(leg.source.time).await? {
            self.read_up_to(&mut counted, units.position().offset);
            if !has_begun && units.time() >= leg.from {
                has_begun = true;
                collector.begin(leg, was_held);
            }
            if step != Step::Writes {
                let is_held = units.epoch_of(wanted.key).is_some();
                if has_begun && is_held && !was_held {
                    collector.stop(units.time(), Cause::Moved);
                }
                was_held = is_held;
                continue;
            }
            for write in units.writes() {
                let names_key = write.words().skip(1).any(|word| word == wanted.key);
                let is_keyless = !names_key && KEYLESS.iter().any(|name| write.is(name));
                if !names_key && !is_keyless && breadth == Breadth::Key {
                    continue;
                }
                let words: Vec<&[u8]> = write.words().collect();
                let keys = (self.knowledge.keys_of)(&words);
                // Every argument of a command that Russet does not know may be a key, and its replay says so.
                let is_about_key = is_keyless || (names_key && (keys.is_empty() || keys.contains(&wanted.key)));
                let is_kept = match breadth {
                    Breadth::Key if is_about_key && rests_on_others(&write, &keys) => return Ok(None),
                    Breadth::Key => is_about_key,
                    Breadth::Slot => keys.first().is_none_or(|key| key_slot(key) == key_slot(wanted.key)),
                    Breadth::All => true,
                };
                if is_kept {
                    collector.write(units.time(), write.db.unwrap_or(0), &words)?;
                }
                if is_about_key && has_begun && was_held {
                    collector.stop_after_write(&units, &words);
                }
            }
        }
        units.verify().await?;
        if !has_begun {
            collector.begin(leg, was_held);
        }
        collector.finish(breadth).map(Some)
    }
}

/// A script that Redis 6 logged as it was sent may read anything.
fn rests_on_others(write: &Logged<'_>, keys: &[&[u8]]) -> bool {
    write.is("eval") || write.is("evalsha") || (keys.len() > 1 && !KEY_BY_KEY.iter().any(|name| write.is(name)))
}

impl Collector<'_> {
    fn write(&mut self, time: Time, db: u32, words: &[&[u8]]) -> Result<()> {
        self.rewriter.mark(time);
        self.rewriter.write(db, words);
        if self.rewriter.bytes.len() >= SPILL_BYTES { self.spill() } else { Ok(()) }
    }

    fn spill(&mut self) -> Result<()> {
        self.spilled += self.rewriter.bytes.len() as u64;
        self.log.write(&self.rewriter.take())
    }

    fn begin(&mut self, leg: &Leg, is_held: bool) {
        if is_held {
            self.stop(leg.from.min(leg.source.time), Cause::Start);
        }
    }

    fn stop(&mut self, time: Time, cause: Cause) {
        self.push(Stop { offset: 0, time, cause, position: None, command: None, by: By::default() });
    }

    fn stop_after_write(&mut self, units: &Units, words: &[&[u8]]) {
        let Detail { parts, bytes } = self.wanted.detail;
        let arguments = words.iter().skip(1).take(parts).map(|word| abridged(word, bytes));
        let mut shown: Vec<String> = [abridged(words[0], bytes).to_uppercase()].into_iter().chain(arguments).collect();
        shown.extend((words.len() > shown.len()).then(|| format!("...({} more)", words.len() - shown.len())));
        self.push(Stop {
            offset: 0,
            time: units.time(),
            cause: if units.is_eviction() { Cause::Evicted } else { Cause::Write },
            position: Some(WritePosition::new(units.time(), units.position())),
            command: Some(shown.join(" ")),
            by: units.author().into(),
        });
    }

    fn push(&mut self, stop: Stop) {
        self.stops.push_back(Stop { offset: self.spilled + self.rewriter.bytes.len() as u64, ..stop });
        if self.stops.len() - 1 > self.wanted.limit {
            self.stops.pop_front();
            self.dropped += 1;
        }
    }

    fn finish(mut self, breadth: Breadth) -> Result<Excerpt> {
        self.spill()?;
        Ok(Excerpt { breadth, log: self.log.finish()?, stops: self.stops, dropped: self.dropped })
    }
}
