//! Showing a replay's data on the way. Nothing counts as expired.

use crate::core::Core;
use russet_commands::values;
use russet_protocol::{KeyPage, StoredValue};
use russet_store::Keyspace;

const PAGE_KEYS: usize = 1000;

fn databases_in_use(keyspace: &Keyspace, range: std::ops::Range<usize>) -> impl Iterator<Item = usize> {
    (range.start..range.end.min(keyspace.database_count())).filter(|db| keyspace.size(*db).keys > 0)
}

pub fn reply_with_key(core: &mut Core, key: &[u8], only: Option<u32>) {
    let range = only.map_or(0..usize::MAX, |db| db as usize..db as usize + 1);
    let mut found = Vec::new();
    for db in databases_in_use(&core.db, range).collect::<Vec<_>>() {
        found.extend(core.db.within(db, |keyspace| {
            let entry = keyspace.stored(key)?;
            Some(StoredValue { db: db as u32, expires_at: entry.expires_at(), payload: values::dump(entry.value()) })
        }));
    }
    core.reply.array(found.len());
    found.iter().for_each(|value| value.write(&mut core.reply));
}

pub fn reply_with_keys(core: &mut Core, first: u32, mut cursor: u64) {
    let Some(db) = databases_in_use(&core.db, first as usize..usize::MAX).next() else { return core.reply.null() };
    let mut keys = Vec::new();
    core.db.within(db, |keyspace| {
        loop {
            cursor = keyspace.scan(cursor, |entry| keys.push(entry.key().to_vec()));
            if cursor == 0 || keys.len() >= PAGE_KEYS {
                break;
            }
        }
    });
    KeyPage { db: db as u32, cursor, keys }.write(&mut core.reply);
}
