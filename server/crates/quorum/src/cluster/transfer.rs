//! Changing a slot's shard.
//!
//! The source offers slots that the target has copied, and closes them. Once that claim is committed the target may
//! accept, and it opens them once its own is. Either shard can fail over at any point: the offer and the acceptance
//! pass to the next primary, and the source's one keeps the slots closed until the target's has told it which it was.

use super::{Holdings, Mark, Membership, Offer, Record};
use russet_resp::SlotSet;

impl Membership {
    fn next_slot_epoch(&self, slots: &SlotSet) -> u64 {
        let held = self.records().filter_map(|record| record.claim.as_ref()).flat_map(|claim| claim.slots.iter());
        held.filter(|(slot, _)| slots.contains(*slot)).map(|(_, epoch)| epoch).max().unwrap_or(0).saturating_add(1)
    }

    /// Claims slots with no offer, as ADDSLOTS and SETSLOT do.
    pub fn take_slots(&mut self, slots: &SlotSet) {
        let epoch = self.next_slot_epoch(slots);
        self.change_claim(|claim| {
            claim.slots = claim.slots.with(slots, epoch);
            claim.marks.retain(|slot, _| !slots.contains(*slot));
            claim.epoch = claim.epoch.max(1);
        });
    }

    pub fn drop_slots(&mut self, slots: &SlotSet) {
        self.change_claim(|claim| {
            claim.slots = claim.slots.without(slots);
            claim.marks.retain(|slot, mark| !slots.contains(*slot) || matches!(mark, Mark::Importing(_)));
        });
    }

    pub fn offer(&mut self, slots: &SlotSet, to: &str) {
        let slots = Holdings::default().with(slots, self.next_slot_epoch(slots));
        self.change_claim(|claim| claim.offer = Some(Offer { id: 0, to: to.into(), slots }));
        if let Some(claim) = &mut self.me.claim {
            claim.offer.iter_mut().for_each(|offer| offer.id = claim.version);
        }
    }

    /// Takes the slots of a committed offer.
    pub fn accept(&mut self, from: &str, id: u64, slots: &SlotSet, epoch: u64) {
        self.change_claim(|claim| {
            claim.slots = claim.slots.with(slots, epoch);
            claim.accepted.insert(from.into(), id);
            claim.marks.retain(|slot, _| !slots.contains(*slot));
            claim.epoch = claim.epoch.max(1);
        });
    }

    /// Takes back an offer that the target can no longer accept.
    pub fn withdraw(&mut self) {
        let Some(Offer { slots, .. }) = self.me.offer().cloned() else { return };
        // One that was never committed was never sent. Its slots reopen at once, so they must keep their epochs.
        if self.offered().difference(&self.committed_slots).is_empty() {
            return self.change_claim(|claim| claim.offer = None);
        }
        // Past the offer's epoch, which a deposed primary of the target may still claim.
        let epoch = slots.iter().next().map_or(0, |(_, epoch)| epoch.saturating_add(1));
        self.change_claim(|claim| (claim.offer, claim.slots) = (None, claim.slots.with(&slots.slots(), epoch)));
    }

    pub(super) fn resolve_transfers(&mut self) {
        let Some(claim) = self.me.claim.as_ref().filter(|_| self.me.is_primary() && self.status.has_data) else {
            return;
        };
        let offered = self.offered();
        let Some(owned) = self.ownership.get(&self.me.id) else { return };
        let lost = claim.slots.iter().map(|(slot, _)| slot).filter(|it| !owned.contains(*it) && !offered.contains(*it));
        let lost: SlotSet =
            lost.filter(|it| self.owner_of(*it).is_some_and(|owner| self.is_committed(owner))).collect();
        if !lost.is_empty() {
            self.drop_slots(&lost);
        }
        let Some(offer) = self.me.offer() else { return };
        match self.leader_of(&offer.to).map(|target| self.verdict(offer, target)) {
            Some(Some(true)) => {
                self.change_claim(|claim| (claim.offer, claim.slots) = (None, claim.slots.without(&offered)));
            }
            Some(Some(false)) => self.withdraw(),
            None if self.shard(&offer.to).next().is_none() => self.change_claim(|claim| claim.offer = None),
            _ => {}
        }
    }

    /// Whether the target has accepted, once that can no longer change.
    fn verdict(&self, offer: &Offer, target: &Record) -> Option<bool> {
        let peer = self.peers.get(&target.id).filter(|peer| peer.status.has_data && self.is_committed(target))?;
        if target.claim.as_ref()?.accepted.get(&self.me.shard) == Some(&offer.id) {
            return Some(true);
        }
        // Its import began before the offer did, and one that has ended never accepts.
        let has_seen_offer = peer.answer?.stance.version == self.me.version();
        (has_seen_offer && peer.status.importing.as_ref() != Some(&self.me.shard)).then_some(false)
    }
}
