//! What REPLAY END may do to the data: keep only some keys, move expiry times, and drop what has expired.

use russet_commands::{Outcome, glob};
use russet_protocol::ReplayEnd;
use russet_store::{Entry, Event, Field, Hash, Keyspace, Kind};

pub struct Finish<'a> {
    /// Milliseconds to add to every expiry time.
    shift: u64,
    /// With none, every key stays.
    patterns: &'a [&'a [u8]],
    frozen_at: Option<u64>,
}

impl<'a> Finish<'a> {
    pub fn new(end: &'a ReplayEnd) -> Outcome<Self> {
        end.patterns.iter().try_for_each(|pattern| glob::check_cost(pattern))?;
        Ok(Self { shift: end.shift.unwrap_or(0), patterns: &end.patterns, frozen_at: end.frozen_at })
    }

    pub fn keeps(&self, key: &[u8]) -> bool {
        self.patterns.is_empty() || self.patterns.iter().any(|pattern| glob::matches(pattern, key))
    }

    pub fn apply(&self, keyspace: &mut Keyspace) {
        if !self.patterns.is_empty() {
            let is_unwanted = |entry: &Entry| !self.keeps(entry.key());
            for_each_key(keyspace, is_unwanted, |keyspace, key| _ = keyspace.remove(key, Event::DEL));
        }
        if let Some(time) = self.frozen_at {
            let has_expired = |entry: &Entry| entry.next_deadline().is_some_and(|deadline| deadline < time);
            for_each_key(keyspace, has_expired, |keyspace, key| drop_expired(keyspace, key, time));
        }
        if self.shift > 0 {
            for_each_key(
                keyspace,
                |entry| entry.next_deadline().is_some(),
                |keyspace, key| self.postpone(keyspace, key),
            );
        }
    }

    fn postpone(&self, keyspace: &mut Keyspace, key: &[u8]) {
        let later = |time: u64| time.saturating_add(self.shift).min(i64::MAX as u64);
        let limits = keyspace.limits;
        if let Some(time) = keyspace.stored(key).and_then(Entry::expires_at) {
            keyspace.set_expiry(key, Some(later(time)), Event::generic("expire"));
        }
        if let Ok(Some(mut hash)) = keyspace.edit::<Hash>(key) {
            let timed = hash.iter().filter_map(|it| Some((it.expires_at?, it.name.to_vec(), it.value.to_vec())));
            for (time, name, value) in timed.collect::<Vec<_>>() {
                hash.insert(Field { name: &name, value: &value, expires_at: Some(later(time)) }, &limits);
            }
            hash.changed("hexpire");
        }
    }
}

fn drop_expired(keyspace: &mut Keyspace, key: &[u8], time: u64) {
    if keyspace.stored(key).and_then(Entry::expires_at).is_some_and(|expiry| expiry < time) {
        keyspace.remove(key, Event::DEL);
    } else if let Ok(Some(mut hash)) = keyspace.edit::<Hash>(key) {
        hash.remove_expired(time, usize::MAX);
        hash.changed("hdel");
    }
}

/// A key is visited twice only if `change` makes the table shrink.
fn for_each_key(keyspace: &mut Keyspace, picks: impl Fn(&Entry) -> bool, mut change: impl FnMut(&mut Keyspace, &[u8])) {
    let mut cursor = 0;
    let mut keys = Vec::new();
    loop {
        cursor = keyspace.scan(cursor, |entry| keys.extend(picks(entry).then(|| entry.key().to_vec())));
        keys.drain(..).for_each(|key| change(keyspace, &key));
        if cursor == 0 {
            return;
        }
    }
}

/// The keys that have expired by now, and the Bloom filters. Only an export needs the second count.
pub fn count_expired_and_filters(keyspace: &mut Keyspace, counts_filters: bool) -> (usize, usize) {
    let now = keyspace.now;
    let mut expired = 0;
    let mut filters = 0;
    for db in 0..keyspace.database_count() {
        if keyspace.size(db).expiring > 0 || counts_filters {
            keyspace.within(db, |keyspace| {
                for entry in keyspace.entries() {
                    expired += usize::from(entry.expires_at().is_some_and(|time| time < now));
                    filters += usize::from(entry.kind() == Kind::Bloom);
                }
            });
        }
    }
    (expired, filters)
}
