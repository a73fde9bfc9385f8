//! What commands did to keys. The server reads it after each command, for WATCH, blocked clients, client-side
//! caches, notifications and the write log, so that no command has to remember those.

use crate::EventClass;
use std::ops::Range;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Event {
    pub class: EventClass,
    pub name: &'static str,
}

impl Event {
    pub const DEL: Self = Self::generic("del");
    pub const SILENT: Self = Self { class: EventClass::Silent, name: "" };
    pub(super) const NEW: Self = Self { class: EventClass::New, name: "new" };
    pub(super) const MISS: Self = Self { class: EventClass::Miss, name: "keymiss" };
    pub(super) const EXPIRED: Self = Self { class: EventClass::Expired, name: "expired" };
    pub(super) const EVICTED: Self = Self { class: EventClass::Evicted, name: "evicted" };

    pub const fn generic(name: &'static str) -> Self {
        Self { class: EventClass::Generic, name }
    }

    pub const fn string(name: &'static str) -> Self {
        Self { class: EventClass::String, name }
    }
}

#[derive(Clone, Copy, Debug)]
pub struct Change<'a> {
    pub db: usize,
    pub key: &'a [u8],
    pub event: Event,
    /// The hash fields that it concerns.
    pub fields: &'a [Vec<u8>],
}

/// A removal that the keyspace decided on, and that replicas must be told of.
#[derive(Debug, PartialEq, Eq)]
pub struct Expired {
    pub db: usize,
    pub key: Vec<u8>,
    /// The hash fields that went; empty when the key did.
    pub fields: Vec<Vec<u8>>,
}

struct Recorded {
    db: usize,
    key: Range<usize>,
    event: Event,
    fields: Vec<Vec<u8>>,
}

#[derive(Default)]
pub struct Journal {
    /// Changes are kept only while something observes them.
    pub observed: bool,
    /// The same for the names of fields.
    pub names_fields: bool,
    keys: Vec<u8>,
    changes: Vec<Recorded>,
    pub expired: Vec<Expired>,
}

impl Journal {
    #[inline]
    pub fn record(&mut self, db: usize, key: &[u8], event: Event) {
        if self.observed {
            let place = self.keys.len()..self.keys.len() + key.len();
            self.changes.push(Recorded { db, key: place, event, fields: Vec::new() });
            self.keys.extend_from_slice(key);
        }
    }

    /// Says which fields the last change concerns.
    #[inline]
    pub(super) fn name_fields(&mut self, names: impl IntoIterator<Item = impl AsRef<[u8]>>) {
        if self.names_fields
            && let Some(last) = self.changes.last_mut()
        {
            last.fields.extend(names.into_iter().map(|name| name.as_ref().to_vec()));
        }
    }

    #[inline]
    pub fn has_changes(&self) -> bool {
        !self.changes.is_empty()
    }

    pub fn changes(&self) -> impl Iterator<Item = Change<'_>> {
        self.changes.iter().map(|it| Change {
            db: it.db,
            key: &self.keys[it.key.clone()],
            event: it.event,
            fields: &it.fields,
        })
    }

    pub fn clear_changes(&mut self) {
        self.keys.clear();
        self.keys.shrink_to(1 << 16);
        self.changes.clear();
        self.changes.shrink_to(1 << 10);
    }
}
