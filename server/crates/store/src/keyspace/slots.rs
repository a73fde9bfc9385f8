//! Slots that are on their way in or out, in cluster mode.

use super::{Event, Keyspace};
use russet_resp::SlotSet;

impl Keyspace {
    /// Keeps these slots, and no others, from expiry sweeps, eviction and listings. Their keys are another node's.
    pub fn hide_slots(&mut self, slots: &SlotSet) {
        for (slot, part) in (0..).zip(&mut self.databases[0].parts) {
            part.is_hidden = self.by_slot && slots.contains(slot);
        }
    }

    /// Removes these slots' keys, with no notification.
    pub fn drop_slots(&mut self, slots: &SlotSet) {
        if !self.by_slot {
            return self.flush_slots(0, slots);
        }
        let database = &mut self.databases[0];
        let parts: Vec<_> = slots.iter().map(|slot| std::mem::take(&mut database.parts[usize::from(slot)])).collect();
        for entry in parts.iter().flat_map(|part| part.table.iter()) {
            database.size.subtract(entry);
            self.journal.record(0, entry.key(), Event::SILENT);
            self.dirty += 1;
        }
        self.retire(parts);
    }
}
