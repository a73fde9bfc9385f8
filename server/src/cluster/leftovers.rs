//! Removing the keys of slots that belong to another shard.

use super::{Cluster, Phase};
use crate::engine::Engine;
use russet_quorum::moves::Move;
use russet_resp::{SLOT_COUNT, SlotSet, encode_command};

/// About a millisecond's work.
const KEYS_PER_TURN: usize = 10_000;

#[derive(Default)]
pub struct Leftovers {
    /// Whether the slots should be looked through again.
    pub is_due: bool,
    /// Slots with keys to remove, the next one last.
    doomed: Vec<u16>,
    /// The shard's slots when waiting clients were last checked.
    pub(super) served: SlotSet,
}

impl Leftovers {
    /// Drops what was found, as it may include slots that are now coming in.
    pub fn forget(&mut self) {
        (self.doomed, self.is_due) = (Vec::new(), true);
    }
}

impl Engine {
    pub fn has_leftovers_to_trim(&self) -> bool {
        self.cluster.as_ref().is_some_and(|cluster| !cluster.leftovers.doomed.is_empty()) && self.may_trim()
    }

    /// Only a primary that no other can have replaced knows for sure which slots its shard has.
    fn may_trim(&self) -> bool {
        let is_sure = |Cluster { members, .. }: &Cluster| members.me.is_primary() && members.is_committed(&members.me);
        self.cluster.as_ref().is_some_and(is_sure)
            && self.lifecycle.phase() == Phase::Serving
            && !self.pause.holds_writes()
            && !self.lacks_lease()
    }

    /// Removes some of the keys of slots that another shard owns.
    pub fn trim_leftovers(&mut self) {
        if !self.settings.cluster_enabled {
            return;
        }
        let (may_trim, Some(Cluster { members, leftovers, moves, .. })) = (self.may_trim(), &mut self.cluster) else {
            return;
        };
        if leftovers.is_due && (may_trim || !members.me.is_primary()) {
            let imported = moves.importing().map(Move::slots);
            let kept = members.me.claim.as_ref();
            let is_foreign = |slot: &u16| {
                kept.is_some_and(|claim| claim.slots.epoch_of(*slot).is_none() && !claim.marks.contains_key(slot))
                    && !imported.is_some_and(|slots| slots.contains(*slot))
                    && members.owner_of(*slot).is_some()
            };
            let occupied = (0..SLOT_COUNT as u16).rev().filter(|slot| self.db.slot_size(*slot) > 0);
            leftovers.doomed = if may_trim { occupied.filter(is_foreign).collect() } else { Vec::new() };
            let hidden: SlotSet = leftovers.doomed.iter().copied().collect();
            self.db.hide_slots(&imported.map_or(hidden.clone(), |slots| hidden.union(slots)));
            leftovers.is_due = false;
        }
        let (mut slots, mut keys) = (SlotSet::default(), 0);
        while let Some(slot) = leftovers.doomed.pop_if(|_| may_trim && keys < KEYS_PER_TURN) {
            slots.insert(slot);
            keys += self.db.slot_size(slot);
        }
        if keys > 0 {
            self.trim_slots(&slots);
        }
    }

    /// Removes the keys of these slots, here and on every follower.
    pub(super) fn trim_slots(&mut self, slots: &SlotSet) {
        let ranges = slots.ranges();
        let mut command = vec!["TRIMSLOTS".into(), "RANGES".into(), ranges.len().to_string()];
        command.extend(ranges.iter().flat_map(|range| [range.start().to_string(), range.end().to_string()]));
        let mut bytes = Vec::new();
        encode_command(&mut bytes, &command);
        self.log_in_first_database(&bytes);
        self.db.journal.observed = self.changes_are_observed();
        self.db.drop_slots(slots);
        self.report_changes();
    }

    /// Logs writes that no client's command made.
    pub(super) fn log_in_first_database(&mut self, commands: &[u8]) {
        if self.log.active {
            self.log.mark(self.clock.unix_millis());
            if self.effects.selected.replace(0) != Some(0) {
                self.append_to_log(b"*2\r\n$6\r\nSELECT\r\n$1\r\n0\r\n");
            }
            self.append_to_log(commands);
        }
    }
}
