//! A pass over every key that moves what the [`Compactor`] picks. It changes no value, so snapshots need not know.

use super::Keyspace;
use crate::Compactor;

/// Where a pass has got to. Keys that change tables meanwhile may be missed, and are left to the next pass.
#[derive(Default)]
pub struct CompactionCursor {
    db: usize,
    part: usize,
    bucket: usize,
    /// Keys of the present database whose values take more than one step, each with its own cursor.
    unfinished: Vec<(Vec<u8>, u64)>,
}

impl Keyspace {
    /// Does a short step. Returns false at the end of the pass.
    pub fn compact_some(&mut self, cursor: &mut CompactionCursor, compactor: &mut Compactor) -> bool {
        if let Some((key, within)) = cursor.unfinished.pop() {
            let address = self.address(&key);
            let table = &mut self.databases[cursor.db].parts[address.part].table;
            let place = table.find(address.hash, &key).map(|(place, _)| place);
            let next = place.and_then(|place| table.at_mut(place)).map_or(0, |entry| entry.compact(compactor, within));
            cursor.unfinished.extend((next != 0).then_some((key, next)));
            return true;
        }
        let Some(database) = self.databases.get_mut(cursor.db) else { return false };
        let Some(part) = database.parts.get_mut(cursor.part).filter(|_| database.size.keys > 0) else {
            (cursor.db, cursor.part, cursor.bucket) = (cursor.db + 1, 0, 0);
            return true;
        };
        let exists = part.table.compact_bucket(cursor.bucket, compactor, |entry, compactor| {
            let next = entry.compact(compactor, 0);
            cursor.unfinished.extend((next != 0).then(|| (entry.key().to_vec(), next)));
        });
        (cursor.part, cursor.bucket) = if exists { (cursor.part, cursor.bucket + 1) } else { (cursor.part + 1, 0) };
        true
    }
}
