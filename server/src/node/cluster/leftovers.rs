//! Finding the keys of slots that belong to another shard.

use russet_quorum::cluster::Membership;
use russet_resp::{SLOT_COUNT, SlotSet};
use russet_store::Keyspace;

/// About a millisecond's work.
const KEYS_PER_TURN: usize = 10_000;

#[derive(Default)]
pub struct Leftovers {
    /// Whether the slots should be looked through again.
    is_due: bool,
    /// Slots with keys to remove, the next one last.
    found: Vec<u16>,
}

impl Leftovers {
    pub fn is_empty(&self) -> bool {
        self.found.is_empty()
    }

    pub fn look_again(&mut self) {
        self.is_due = true;
    }

    /// Drops what was found, as it may include slots that are now coming in.
    pub fn forget(&mut self) {
        self.found.clear();
        self.look_again();
    }

    /// Looks through the slots if that is due, and hides those that are not this shard's to serve.
    pub fn find(&mut self, keyspace: &mut Keyspace, members: &Membership, imported: Option<&SlotSet>, may_trim: bool) {
        if !self.is_due || (!may_trim && members.me.is_primary()) {
            return;
        }
        let is_foreign = |slot: &u16| {
            let kept = members.me.claim.as_ref();
            kept.is_some_and(|claim| claim.slots.epoch_of(*slot).is_none() && !claim.marks.contains_key(slot))
                && !imported.is_some_and(|slots| slots.contains(*slot))
                && members.owner_of(*slot).is_some()
        };
        let occupied = (0..SLOT_COUNT as u16).rev().filter(|slot| keyspace.slot_size(*slot) > 0);
        self.found = if may_trim { occupied.filter(is_foreign).collect() } else { Vec::new() };
        let hidden: SlotSet = self.found.iter().copied().collect();
        keyspace.hide_slots(&imported.map_or(hidden.clone(), |slots| hidden.union(slots)));
        self.is_due = false;
    }

    /// The slots to empty in this turn, if they have any keys.
    pub fn take_some(&mut self, keyspace: &Keyspace) -> Option<SlotSet> {
        if self.is_empty() {
            return None;
        }
        let mut slots = SlotSet::default();
        let mut keys = 0;
        while keys < KEYS_PER_TURN
            && let Some(slot) = self.found.pop()
        {
            slots.insert(slot);
            keys += keyspace.slot_size(slot);
        }
        (keys > 0).then_some(slots)
    }
}
