//! Slots that are on their way in or out, in cluster mode. A slot spans every database.

use super::{Event, Keyspace};
use russet_resp::SlotSet;

impl Keyspace {
    /// Keeps these slots, and no others, from expiry sweeps, eviction and listings. Their keys are another node's.
    pub fn hide_slots(&mut self, slots: &SlotSet) {
        for database in &mut self.databases {
            for (slot, part) in (0..).zip(&mut database.parts) {
                part.is_hidden = self.by_slot && slots.contains(slot);
            }
        }
    }

    /// Removes these slots' keys, with no notification.
    pub fn drop_slots(&mut self, slots: &SlotSet) {
        for db in 0..self.databases.len() {
            if self.by_slot {
                self.drop_tables(db, slots);
            } else {
                self.flush_slots(db, slots);
            }
        }
    }

    fn drop_tables(&mut self, db: usize, slots: &SlotSet) {
        let database = &mut self.databases[db];
        let parts: Vec<_> = slots.iter().map(|slot| std::mem::take(&mut database.parts[usize::from(slot)])).collect();
        for entry in parts.iter().flat_map(|part| part.table.iter()) {
            database.count_out(entry);
            self.journal.record(db, entry.key(), Event::SILENT);
            self.dirty += 1;
        }
        self.retire(parts);
    }

    pub fn slot_size(&self, slot: u16) -> usize {
        let parts = self.databases.iter().filter_map(|database| database.parts.get(usize::from(slot)));
        parts.map(|part| part.table.len()).sum()
    }
}
