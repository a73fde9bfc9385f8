//! Following each changed key with and without the skipped writes.

use super::{
    notes::{Basis, Notes},
    rules::{self, Place, Rule},
    shadow::{Conflict, Shadow},
};
use crate::persistence::host::Host;
use russet_commands::{
    Outcome,
    args::{ArgList, Args},
    require,
    table::{Row, Table},
};
use russet_protocol::{LogNote, ReadSet, Side};
use russet_resp::{Limits, RequestParser, SlotSet, key_slot, parse_integer};
use russet_store::{Entry, ExpiryMode, Hash, Keyspace};
use std::ops::Range;

/// A write makes a server evict somewhat more than it adds, as its log grows too.
const EVICTED_PER_BYTE_ADDED: usize = 2;

#[derive(Default)]
pub struct Undo {
    shadow: Shadow,
    /// Keys in conflict get their later values.
    takes_later: bool,
    /// In a log with no notes, a removal may be an eviction.
    may_evict: bool,
    /// The bytes that the skipped writes added, and so may have made the server evict.
    surplus: usize,
    /// Why every write of the present unit is in doubt.
    unit_doubt: Option<&'static str>,
    is_eviction: bool,
    is_noted: bool,
    /// A later flush that removed what the skip had changed.
    flush: Option<Conflict>,
}

fn database_in(arg: &[u8]) -> usize {
    parse_integer(arg).map_or(0, |number| number.unsigned_abs() as usize)
}

fn flushed_databases(keyspace: &Keyspace, row: &Row) -> Range<usize> {
    let selected = keyspace.selected();
    if row.name == "flushdb" { selected..selected + 1 } else { 0..keyspace.database_count() }
}

impl Undo {
    /// With no `side`, the last choice stands.
    pub fn choose(&mut self, side: Option<Side>, may_evict: bool) {
        if let Some(side) = side {
            self.takes_later = side == Side::Later;
        }
        self.may_evict |= may_evict;
    }

    /// Call before the commands of each unit, in the database that the unit starts in.
    pub fn begin_unit(&mut self, table: &Table, unit: &[u8], db: usize, notes: &Notes) {
        const READ: &str = "it was computed from a key that the skip changes";
        self.is_noted = notes.are_complete();
        self.is_eviction = matches!(notes.basis(), Basis::Eviction);
        self.unit_doubt = match notes.basis() {
            Basis::Anything if !self.shadow.is_empty() => Some(READ),
            Basis::Keys(keys) if self.has_changed_any(keys) => Some(READ),
            Basis::Nothing if !self.is_noted && self.is_group_with_changed_key(table, unit, db) => {
                Some("it may be a script's, with a write to a key that the skip changes")
            }
            _ => None,
        };
    }

    fn has_changed_any(&self, keys: &ReadSet) -> bool {
        matches!(keys.note(), LogNote::Reads(keys) if keys.iter().any(|(db, key)| self.shadow.is_changed(db, &key)))
    }

    /// A script's writes are logged as a transaction.
    fn is_group_with_changed_key(&self, table: &Table, mut unit: &[u8], mut db: usize) -> bool {
        let mut parser = RequestParser::default();
        let mut is_group = false;
        while let Ok(Some(length)) = parser.parse(unit, &Limits::LOG) {
            let args: ArgList = parser.arguments(unit).collect();
            match table.resolve(&args) {
                Ok(row) if row.name == "multi" => is_group = true,
                Ok(row) if is_group && row.name == "select" => db = database_in(args[1]),
                Ok(row) if is_group => {
                    if rules::places(row, &args, db).iter().any(|place| self.shadow.is_changed(place.db, place.key)) {
                        return true;
                    }
                }
                _ => return false,
            }
            unit = &unit[length..];
        }
        false
    }

    /// Leaves out a flush, of the keys in `slots`.
    pub fn skip_flush(&mut self, keyspace: &mut Keyspace, row: &Row, slots: Option<&SlotSet>) {
        for db in flushed_databases(keyspace, row) {
            self.lose_database(keyspace, db, slots);
        }
    }

    fn lose_database(&mut self, keyspace: &mut Keyspace, db: usize, slots: Option<&SlotSet>) {
        if keyspace.size(db).keys == 0 && !self.shadow.has_changes_in(db) {
            return;
        }
        self.shadow.drop_real_values(db);
        keyspace.within(db, |keyspace| {
            let keys = keyspace.entries().map(Entry::key);
            for key in keys.filter(|key| slots.is_none_or(|slots| slots.contains(key_slot(key)))) {
                self.shadow.set_real(db, key, None);
            }
        });
    }

    /// Leaves out any other write.
    pub fn skip(&mut self, host: &mut dyn Host, row: &'static Row, args: &Args) -> Outcome {
        if row.name == "swapdb" {
            let pair = [database_in(args[1]), database_in(args[2])];
            let contents = pair.map(|db| self.shadow.real_entries(&mut host.core().db, db));
            pair.into_iter().for_each(|db| self.lose_database(&mut host.core().db, db, None));
            for (db, entries) in pair.into_iter().rev().zip(contents) {
                for entry in entries {
                    let key = entry.key().to_vec();
                    self.shadow.set_real(db, &key, Some(entry));
                }
            }
            return Ok(());
        }
        let places = rules::places(row, args, host.core().db.selected());
        if places.is_empty() {
            return Ok(());
        }
        let before = self.real_size(&mut host.core().db, &places);
        self.shadow.run_as_it_was(host, row, args, &places)?;
        self.surplus += self.real_size(&mut host.core().db, &places).saturating_sub(before) * EVICTED_PER_BYTE_ADDED;
        places.into_iter().for_each(|place| self.shadow.forget_if_equal(&mut host.core().db, place));
        Ok(())
    }

    fn real_size(&self, keyspace: &mut Keyspace, places: &[Place]) -> usize {
        places.iter().map(|place| self.with_real(keyspace, *place, Entry::memory).unwrap_or(0)).sum()
    }

    fn with_real<R>(&self, keyspace: &mut Keyspace, place: Place, read: impl FnOnce(&Entry) -> R) -> Option<R> {
        if self.shadow.is_changed(place.db, place.key) {
            return self.shadow.real(place).map(read);
        }
        keyspace.within(place.db, |keyspace| keyspace.stored(place.key).map(read))
    }

    /// Call before a flush that is not skipped. A restore in place begins with one, and then writes back data that
    /// has the mistake in it, so going on would undo nothing.
    pub fn before_flush(&mut self, keyspace: &Keyspace, row: &Row) -> Outcome {
        for db in flushed_databases(keyspace, row) {
            require!(
                self.takes_later || !self.shadow.has_changes_in(db),
                "ERR a later {}, such as a restore in place begins with, removes all that the skip would change. \
                 Restore to a time before it, with --keys to bring back only some; or skip it too",
                row.name.to_uppercase()
            );
            if self.shadow.has_changes_in(db) {
                let reason =
                    "it removed all that the skip had changed, so the result is as if nothing were skipped".into();
                self.flush.get_or_insert(Conflict { db, key: b"*".into(), command: row.name, reason });
            }
            self.shadow.forget_database(db);
        }
        Ok(())
    }

    /// Applies a write that is not skipped. Returns false if the skip has no bearing on it, and it is still to be run.
    pub fn apply(&mut self, host: &mut dyn Host, row: &'static Row, args: &Args) -> Outcome<bool> {
        if row.name == "swapdb" {
            self.shadow.swap(database_in(args[1]), database_in(args[2]));
        }
        let places = rules::places(row, args, host.core().db.selected());
        if let [place] = places[..]
            && self.apply_removal(host, row, args, place)?
        {
            return Ok(true);
        }
        let changed: Vec<bool> = places.iter().map(|place| self.shadow.is_changed(place.db, place.key)).collect();
        let reads_anything = rules::reads_unnamed_keys(row.name, args) && !self.shadow.is_empty();
        if places.is_empty() || !(changed.contains(&true) || self.unit_doubt.is_some() || reads_anything) {
            return Ok(false);
        }
        let rule = match rules::rule_for(row.name, args, self.is_noted) {
            _ if reads_anything => {
                Rule::Doubt("it read keys by a pattern, which may take in one that the skip changes")
            }
            Rule::Rerun if places.iter().any(|place| self.shadow.is_in_conflict(*place)) => {
                Rule::Doubt("it used a key whose true value is unknown")
            }
            rule => rule,
        };
        match self.unit_doubt.map_or(rule, Rule::Doubt) {
            Rule::Overwrite => {
                places.into_iter().for_each(|place| _ = self.shadow.forget(place));
                return Ok(false);
            }
            Rule::Rerun => self.rerun(host, row, args, &places)?,
            Rule::Doubt(reason) => {
                self.shadow.run_as_it_was(host, row, args, &places)?;
                let are_apart = rules::treats_keys_apart(row.name) && self.unit_doubt.is_none();
                for (place, was_changed) in places.into_iter().zip(changed).filter(|(place, _)| place.is_written) {
                    let is_gone_anyway = row.name != "mset" && !exists(&mut host.core().db, place);
                    if are_apart && (!was_changed || is_gone_anyway) {
                        self.shadow.adopt(&mut host.core().db, place);
                    } else {
                        self.shadow.add_conflict(place, row.name, reason);
                    }
                }
            }
        }
        Ok(true)
    }

    /// Deals with a removal that the server made by itself because of a skipped write, and says whether it was one.
    fn apply_removal(&mut self, host: &mut dyn Host, row: &'static Row, args: &Args, place: Place) -> Outcome<bool> {
        if !matches!(row.name, "del" | "unlink" | "hdel") {
            return Ok(false);
        }
        let is_changed = self.shadow.is_changed(place.db, place.key);
        let now = host.core().db.now;
        let has_expired =
            self.with_real(&mut host.core().db, place, |entry| is_expiry(entry, row, args, now)).unwrap_or(false);
        let may_be_eviction = self.is_eviction || (self.may_evict && !self.is_noted && row.name != "hdel");
        let is_for_surplus = !is_changed && !has_expired && may_be_eviction && self.surplus > 0;
        if !(is_for_surplus || (is_changed && (has_expired || self.is_eviction))) {
            return Ok(false);
        }
        if is_for_surplus {
            self.surplus = self.surplus.saturating_sub(self.real_size(&mut host.core().db, &[place]));
        }
        self.shadow.run_as_it_was(host, row, args, &[place])?;
        if is_for_surplus && !self.is_eviction {
            self.shadow.add_conflict(place, row.name, "it may be an eviction that the skipped write caused");
        }
        self.shadow.forget_if_equal(&mut host.core().db, place);
        Ok(true)
    }

    fn rerun(&mut self, host: &mut dyn Host, row: &'static Row, args: &Args, places: &[Place]) -> Outcome {
        self.shadow.run_as_it_was(host, row, args, places)?;
        // The log has no removal for a key that expires only without the skipped write.
        host.core().db.expiry = ExpiryMode::Remove;
        let changes = host.core().db.dirty;
        let outcome = host.call(row, args);
        host.core().db.expiry = ExpiryMode::Ignore;
        let reason = match outcome {
            Err(fault) => Some(fault.to_string()),
            Ok(()) if host.core().db.dirty == changes && rules::is_conditional(row.name, args) => {
                Some("it took effect only because of the skipped write".into())
            }
            Ok(()) => None,
        };
        for &place in places.iter().filter(|place| place.is_written) {
            match &reason {
                Some(reason) => self.shadow.add_conflict(place, row.name, reason),
                None => self.shadow.forget_if_equal(&mut host.core().db, place),
            }
        }
        Ok(())
    }

    pub fn finish(self, keyspace: &mut Keyspace) -> Vec<Conflict> {
        keyspace.expiry = ExpiryMode::Ignore;
        self.flush.into_iter().chain(self.shadow.into_conflicts(keyspace, self.takes_later)).collect()
    }
}

fn exists(keyspace: &mut Keyspace, place: Place) -> bool {
    keyspace.within(place.db, |keyspace| keyspace.stored(place.key).is_some())
}

/// Whether all that a DEL or an HDEL removes was due to expire.
fn is_expiry(entry: &Entry, row: &Row, args: &Args, now: u64) -> bool {
    let is_due = |time: Option<u64>| time.is_some_and(|time| time <= now);
    if row.name != "hdel" {
        return is_due(entry.expires_at());
    }
    let Some(hash) = entry.value().get::<Hash>() else { return false };
    args[2..].iter().all(|name| hash.field(name).is_some_and(|field| is_due(field.expires_at)))
}
