//! A key's value in one form, whatever its encoding and order, for comparing and for showing.

use std::{
    collections::{BTreeMap, HashMap},
    hash::{DefaultHasher, Hash, Hasher},
};

use russet_format::{Bloom, Stream, Value, dump, rdb::Checksum};
use russet_protocol::StoredValue;
use serde::Serialize;

use crate::{Error, Result, Time, abridged};

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Content {
    kind: &'static str,
    /// As its type counts it. A string's is in bytes.
    length: usize,
    pub expires_at: Option<Time>,
    /// A list's and a stream's are in their own order, and the others by name.
    parts: Vec<Part>,
}

/// A field, a member with its score, an item, or an entry. A string is one part with no name.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
struct Part {
    name: Option<Vec<u8>>,
    value: Option<Vec<u8>>,
    expires_at: Option<Time>,
}

/// How much of a value is shown.
#[derive(Clone, Copy)]
pub struct Detail {
    pub parts: usize,
    /// Of each name and value.
    pub bytes: usize,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Shown {
    #[serde(rename = "type")]
    pub kind: &'static str,
    pub length: usize,
    pub expires_at: Option<Time>,
    /// The first of them, each as its name, its value, or both with `=` between.
    pub items: Vec<String>,
    pub more_items: usize,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "camelCase")]
pub enum Change {
    Added,
    Removed,
    Changed,
}

/// A list's item is named by its index.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct FieldChange {
    pub field: String,
    pub change: Change,
    pub before: Option<String>,
    pub after: Option<String>,
}

impl Change {
    /// For two things that differ.
    pub(super) fn between<T>(before: Option<T>, after: Option<T>) -> Self {
        match (before, after) {
            (None, _) => Self::Added,
            (_, None) => Self::Removed,
            _ => Self::Changed,
        }
    }
}

impl Part {
    fn named(name: impl Into<Vec<u8>>, value: impl Into<Vec<u8>>) -> Self {
        Self { name: Some(name.into()), value: Some(value.into()), expires_at: None }
    }

    fn unnamed(value: &[u8]) -> Self {
        Self { name: None, value: Some(value.into()), expires_at: None }
    }

    fn shown_value(&self, kind: &str, detail: Detail) -> Option<String> {
        let value = self.value.as_ref()?;
        // These are text already.
        let is_made_here = matches!(kind, "stream" | "bloom" | "json") && value.len() <= detail.bytes;
        let text = if is_made_here { String::from_utf8_lossy(value).into() } else { abridged(value, detail.bytes) };
        Some(self.expires_at.map_or(text.clone(), |time| format!("{text} (until {time})")))
    }
}

/// When a consumer was last seen is left out, as the log does not have that.
fn parts_of_stream(Stream { entries, metadata }: &Stream<'_>) -> Vec<Part> {
    let whole = |bytes: &[u8]| abridged(bytes, usize::MAX);
    let mut parts = Vec::new();
    for entry in entries {
        let fields: Vec<_> = entry.fields.iter().map(|(name, value)| whole(name) + " " + &whole(value)).collect();
        parts.push(Part::named(entry.id.to_string(), fields.join(" ")));
    }
    parts.push(Part::named("last-id", metadata.last_id.to_string()));
    let mut of_groups = Vec::new();
    for group in &metadata.groups {
        let name = format!("group:{}", whole(&group.name));
        of_groups.push(Part::named(&*name, group.last_delivered_id.to_string()));
        for consumer in &group.consumers {
            of_groups
                .extend(consumer.pending.iter().map(|id| Part::named(format!("{name}:{id}"), whole(&consumer.name))));
        }
    }
    of_groups.sort();
    [parts, of_groups].concat()
}

fn parts_of_filter(Bloom { layers, .. }: &Bloom<'_>) -> Vec<Part> {
    let mut parts = Vec::new();
    for (index, (shape, bits)) in layers.iter().enumerate() {
        let text = format!("{} of {} items, bits {:016x}", shape.items, shape.capacity, Checksum::of(bits));
        parts.push(Part::named(format!("layer:{index}"), text));
    }
    parts
}

/// Each scalar and each empty container, named by its path.
fn parts_of_document(value: &russet_json::Value, path: &str, parts: &mut Vec<Part>) {
    if value.child_count().unwrap_or(0) == 0 {
        parts.push(Part::named(path, value.to_text()));
    }
    for (index, (name, child)) in value.children().enumerate() {
        let is_plain = |name: &str| !name.is_empty() && name.chars().all(|it| it.is_alphanumeric() || it == '_');
        let step = match name {
            Some(name) if is_plain(name) => format!(".{name}"),
            Some(name) => format!("[{name:?}]"),
            None => format!("[{index}]"),
        };
        parts_of_document(child, &format!("{path}{step}"), parts);
    }
}

impl Content {
    pub fn of(value: &Value<'_>, expires_at: Option<u64>) -> Self {
        let sorted = |mut parts: Vec<Part>| {
            parts.sort_unstable();
            parts
        };
        let member = |member: &[u8]| Part { name: Some(member.into()), value: None, expires_at: None };
        let (kind, length, parts) = match value {
            Value::String(text) => ("string", text.len(), vec![Part::unnamed(text)]),
            Value::List(items) => ("list", items.len(), items.iter().map(|item| Part::unnamed(item)).collect()),
            Value::Set(members) => ("set", members.len(), sorted(members.iter().map(|it| member(it)).collect())),
            Value::SortedSet(members) => {
                // Adding zero makes one form of 0 and -0, which an encoding may not tell apart.
                let parts = members.iter().map(|(member, score)| Part::named(&**member, (score + 0.0).to_string()));
                ("zset", members.len(), sorted(parts.collect()))
            }
            Value::Hash(fields) => {
                let parts = fields
                    .iter()
                    .map(|it| Part { expires_at: it.expires_at.map(Time), ..Part::named(&*it.field, &*it.value) });
                ("hash", fields.len(), sorted(parts.collect()))
            }
            Value::Stream(stream) => ("stream", stream.entries.len(), parts_of_stream(stream)),
            Value::Bloom(filter) => {
                let items = filter.layers.iter().fold(0, |sum: usize, (it, _)| sum.saturating_add(it.items as usize));
                ("bloom", items, parts_of_filter(filter))
            }
            Value::Array(array) => {
                let items = array.items.iter().map(|(index, item)| Part::named(index.to_string(), &**item));
                let cursor = array.cursor.map(|cursor| Part::named("cursor", cursor.to_string()));
                ("array", array.items.len(), items.chain(cursor).collect())
            }
            Value::Json(root) => {
                let mut parts = Vec::new();
                parts_of_document(root, "$", &mut parts);
                ("json", parts.len(), sorted(parts))
            }
        };
        Self { kind, length, expires_at: expires_at.map(Time), parts }
    }

    pub fn of_stored(stored: &StoredValue) -> Result<Self> {
        let value = dump::decode(&stored.payload);
        let value = value.map_err(|fault| Error::Restore(format!("a value cannot be read: {fault}")))?;
        Ok(Self::of(&value, stored.expires_at))
    }

    /// What is left of it at that time.
    pub fn at(mut self, time: Time) -> Option<Self> {
        let is_live = |expiry: Option<Time>| expiry.is_none_or(|expiry| expiry >= time);
        if self.kind == "hash" {
            self.parts.retain(|part| is_live(part.expires_at));
            self.length = self.parts.len();
        }
        (is_live(self.expires_at) && !self.parts.is_empty()).then_some(self)
    }

    pub fn digest(&self) -> u64 {
        let mut hasher = DefaultHasher::new();
        self.hash(&mut hasher);
        hasher.finish()
    }

    pub fn show(&self, detail: Detail) -> Shown {
        let item = |part: &Part| {
            let name = part.name.as_ref().map(|name| abridged(name, detail.bytes));
            name.into_iter().chain(part.shown_value(self.kind, detail)).collect::<Vec<_>>().join("=")
        };
        Shown {
            kind: self.kind,
            length: self.length,
            expires_at: self.expires_at,
            items: self.parts.iter().take(detail.parts).map(item).collect(),
            more_items: self.parts.len().saturating_sub(detail.parts),
        }
    }

    /// The first of the parts that differ, and how many more do. A string has none, nor has a key that changed type.
    pub fn changes_to(&self, after: &Self, detail: Detail) -> (Vec<FieldChange>, usize) {
        let pairs = match self.kind {
            kind if kind != after.kind || kind == "string" => Vec::new(),
            "list" => differing_items(&self.parts, &after.parts),
            _ => differing_by_name(&self.parts, &after.parts, detail),
        };
        let more = pairs.len().saturating_sub(detail.parts);
        let shown = |part: Option<&Part>| part?.shown_value(self.kind, detail);
        let change = |(field, before, after): Pair<'_>| FieldChange {
            field,
            change: Change::between(before, after),
            before: shown(before),
            after: shown(after),
        };
        (pairs.into_iter().take(detail.parts).map(change).collect(), more)
    }
}

/// A part's name, and the part before and after.
type Pair<'a> = (String, Option<&'a Part>, Option<&'a Part>);

fn differing_by_name<'a>(before: &'a [Part], after: &'a [Part], detail: Detail) -> Vec<Pair<'a>> {
    let mut pairs = BTreeMap::<&[u8], (Option<&Part>, Option<&Part>)>::new();
    for part in before {
        pairs.entry(part.name.as_deref().unwrap_or_default()).or_default().0 = Some(part);
    }
    for part in after {
        pairs.entry(part.name.as_deref().unwrap_or_default()).or_default().1 = Some(part);
    }
    let differing = pairs.into_iter().filter(|(_, (before, after))| before != after);
    differing.map(|(name, (before, after))| (abridged(name, detail.bytes), before, after)).collect()
}

/// One push moves every index, so items are matched by value.
fn differing_items<'a>(before: &'a [Part], after: &'a [Part]) -> Vec<Pair<'a>> {
    let only_in = |parts: &'a [Part], others: &'a [Part]| {
        let mut left = HashMap::<&Part, usize>::new();
        others.iter().for_each(|part| *left.entry(part).or_default() += 1);
        parts.iter().enumerate().filter(move |(_, part)| {
            let count = left.entry(*part).or_default();
            std::mem::replace(count, count.saturating_sub(1)) == 0
        })
    };
    let removed = only_in(before, after).map(|(index, part)| (index.to_string(), Some(part), None));
    removed.chain(only_in(after, before).map(|(index, part)| (index.to_string(), None, Some(part)))).collect()
}

#[cfg(test)]
mod tests {
    use russet_format::HashField;

    use super::*;

    const ALL: Detail = Detail { parts: 99, bytes: 99 };

    fn words(text: &str) -> Vec<russet_format::Bytes<'_>> {
        text.split(' ').map(|word| word.as_bytes().into()).collect()
    }

    #[test]
    fn order_counts_in_a_list_and_not_in_a_set() {
        let set = |text| Content::of(&Value::Set(words(text)), None);
        let list = |text| Content::of(&Value::List(words(text)), None);
        assert_eq!(set("a b"), set("b a"));
        assert_ne!(list("a b"), list("b a"));
        let (changes, _) = list("a b b c").changes_to(&list("b c d"), ALL);
        let changes: Vec<_> = changes.iter().map(|it| (&*it.field, it.change)).collect();
        assert_eq!(changes, [("0", Change::Removed), ("2", Change::Removed), ("2", Change::Added)]);
    }

    #[test]
    fn what_has_expired_is_not_there() {
        let field = |name: &'static [u8], expires_at| HashField { field: name.into(), value: name.into(), expires_at };
        let hash = Content::of(&Value::Hash(vec![field(b"b", Some(20)), field(b"a", Some(10))]), Some(30));
        let items_at = |time| hash.clone().at(Time(time)).map(|left| left.show(ALL).length);
        assert_eq!([10, 11, 20, 21].map(items_at), [Some(2), Some(1), Some(1), None]);
        assert_eq!(Content::of(&Value::String(b"".into()), Some(5)).at(Time(6)), None);
        assert!(Content::of(&Value::String(b"".into()), Some(5)).at(Time(5)).is_some());
    }
}
