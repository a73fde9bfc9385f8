//! What differs between two moments.

use std::{cmp::Reverse, collections::HashMap};

use russet_format::rdb::{Decoder, Item};
use serde::Serialize;

use super::{Change, Detail, FieldChange, Past, Shown, content::Content};
use crate::{Error, Plan, PrefixRule, Result, Source, Time, prefixes::ByPrefix, printable};

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize)]
pub struct Counts {
    pub added: u64,
    pub removed: u64,
    pub changed: u64,
}

#[derive(Serialize)]
pub struct Difference {
    /// Empty for the keys that have none.
    pub prefix: String,
    #[serde(flatten)]
    pub counts: Counts,
}

/// The values and the fields are there only for keys that were asked for.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct KeyChange {
    pub key: String,
    pub db: u32,
    pub change: Change,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub before: Option<Shown>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub after: Option<Shown>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub fields: Vec<FieldChange>,
    pub more_fields: usize,
}

#[derive(Serialize)]
pub struct Differences {
    pub from: Time,
    pub to: Time,
    #[serde(flatten)]
    pub counts: Counts,
    /// Those with the most keys.
    pub prefixes: Vec<Difference>,
    /// The first by name.
    pub keys: Vec<KeyChange>,
}

struct Kept {
    digest: u64,
    /// Only for a key that was asked for.
    content: Option<Box<Content>>,
}

type Keys = HashMap<(Box<[u8]>, u32), Kept>;

impl Counts {
    pub(super) fn add(&mut self, change: Change) {
        match change {
            Change::Added => self.added += 1,
            Change::Removed => self.removed += 1,
            Change::Changed => self.changed += 1,
        }
    }

    pub fn total(&self) -> u64 {
        self.added + self.removed + self.changed
    }
}

/// The first `limit` of them, by their counts of keys.
pub(super) fn largest(prefixes: ByPrefix<Counts>, limit: usize) -> Vec<Difference> {
    let mut all: Vec<_> = prefixes.named().map(|(prefix, counts)| Difference { prefix, counts }).collect();
    all.sort_by_key(|difference| Reverse(difference.counts.total()));
    all.truncate(limit);
    all
}

impl KeyChange {
    pub(super) fn new(key: &[u8], db: u32, before: Option<&Content>, after: Option<&Content>, detail: Detail) -> Self {
        let (fields, more_fields) = before.zip(after).map(|(old, new)| old.changes_to(new, detail)).unwrap_or_default();
        let show = |content: Option<&Content>| content.map(|content| content.show(detail));
        let change = Change::between(before, after);
        Self { key: printable(key), db, change, before: show(before), after: show(after), fields, more_fields }
    }
}

impl Past {
    /// With `patterns`, only the keys that match are compared, and down to their fields. It lists `limit` keys and
    /// as many prefixes.
    pub async fn diff(
        &self,
        [from, to]: [&Plan; 2],
        patterns: &[String],
        rule: PrefixRule,
        limit: usize,
        detail: Detail,
    ) -> Result<Differences> {
        self.expect(from.sources.iter().chain(&to.sources).map(Source::bytes).sum());
        let before = self.keys_at(from, patterns).await?;
        let after = self.keys_at(to, patterns).await?;
        let digest = |keys: &Keys, name| keys.get(name).map(|kept| kept.digest);
        let names = before.keys().chain(after.keys().filter(|name| !before.contains_key(name)));
        let mut differing: Vec<_> = names.filter(|name| digest(&before, *name) != digest(&after, *name)).collect();
        differing.sort_unstable();

        let mut counts = Counts::default();
        let mut prefixes = ByPrefix::<Counts>::new(rule);
        let mut keys = Vec::new();
        for name @ (key, db) in differing {
            let (old, new) = (before.get(name), after.get(name));
            let change = Change::between(old, new);
            counts.add(change);
            prefixes.of(key).add(change);
            if keys.len() < limit {
                let [old, new] = [old, new].map(|kept| kept.and_then(|kept| kept.content.as_deref()));
                keys.push(KeyChange { change, ..KeyChange::new(key, *db, old, new, detail) });
            }
        }
        Ok(Differences { from: from.time(), to: to.time(), counts, prefixes: largest(prefixes, limit), keys })
    }

    async fn keys_at(&self, plan: &Plan, patterns: &[String]) -> Result<Keys> {
        let mut restorer = self.restorer(plan.sources.clone());
        restorer.patterns = patterns.into();
        let mut keys = Keys::new();
        for source in &plan.sources {
            let mut replayed = restorer.replay_in_child(source, true).await?;
            let mut link = replayed.snapshot().await?;
            let mut transfer = link.transfer().await?;
            let mut decoder = Decoder::new();
            while let Some(bytes) = transfer.next().await? {
                decoder.feed(bytes);
                while let Some(item) = decoder.next_item().map_err(|error| Error::Restore(error.to_string()))? {
                    if let Item::Key { db, key, expires_at, value, .. } = item
                        && let Some(content) = Content::of(&value, expires_at).at(plan.time())
                    {
                        let digest = content.digest();
                        let content = (!patterns.is_empty()).then(|| content.into());
                        keys.insert((key.into(), db), Kept { digest, content });
                    }
                }
            }
        }
        Ok(keys)
    }
}
