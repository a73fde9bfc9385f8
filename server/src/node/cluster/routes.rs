//! What requests need of the membership, in the form that is quickest to check.

use crate::settings::Settings;
use russet_quorum::cluster::Membership;
use russet_resp::{SLOT_COUNT, SlotSet};

/// Elections and changes of owner take milliseconds, so requests wait this long for one before they get an error.
const GRACE_MILLIS: u64 = 2000;

#[derive(Default)]
pub struct Routes {
    /// The slots that this primary serves with no further question, until `lease`.
    pub(super) plain: SlotSet,
    pub(super) open: SlotSet,
    pub(super) is_covered: bool,
    lease: u64,
    /// The lease that holds during a handover, in which writes are paused anyway.
    handover_lease: u64,
    /// A primary that commits its writes has lost its lease, and hears from no majority.
    is_cut_off: bool,
    shard: SlotSet,
    /// The shard's slots when waiting clients were last checked.
    served: SlotSet,
    is_down: bool,
    troubled_since: Option<u64>,
    is_holding: bool,
}

impl Routes {
    /// A server that `is_busy` opens no further slot, as it cannot note that in its log.
    pub(super) fn update(&mut self, members: &Membership, settings: &Settings, now: u64, is_busy: bool) {
        let mut owners = members.ownership.iter().filter(|(_, slots)| !slots.is_empty());
        self.is_covered = members.ownership.values().map(SlotSet::len).sum::<usize>() == SLOT_COUNT;
        self.is_down = settings.cluster_enabled
            && settings.require_full_coverage
            && (!self.is_covered || owners.any(|(id, _)| members.has_failed(id)));
        self.shard = members.leader().and_then(|leader| members.ownership.get(&leader.id)).cloned().unwrap_or_default();
        self.open = if is_busy { members.open_slots().intersection(&self.open) } else { members.open_slots() };
        self.lease = members.lease();
        self.handover_lease = if members.is_committing() { members.read_lease() } else { u64::MAX };
        self.is_cut_off = now >= self.handover_lease && members.is_cut_off();
        self.plain = if self.is_down { SlotSet::default() } else { self.open.clone() };
        for slot in members.me.claim.iter().flat_map(|claim| claim.marks.keys()) {
            self.plain.remove(*slot);
        }
        let is_unsettled = members.me.is_primary() && (now >= self.lease || self.open != self.shard);
        let is_troubled = is_unsettled || (self.is_down && self.is_covered);
        self.troubled_since = is_troubled.then(|| self.troubled_since.unwrap_or(now));
        self.is_holding = false;
    }

    pub(super) fn end_lease(&mut self) {
        self.lease = 0;
        self.handover_lease = 0;
        self.is_cut_off = true;
    }

    #[inline]
    pub fn lease_has_lapsed(&self, now: u64) -> bool {
        now >= self.lease
    }

    pub fn handover_lease_has_lapsed(&self, now: u64) -> bool {
        now >= self.handover_lease
    }

    pub fn is_cut_off(&self) -> bool {
        self.is_cut_off
    }

    /// The slots of this node's shard.
    pub fn shard(&self) -> &SlotSet {
        &self.shard
    }

    pub fn is_down(&self) -> bool {
        self.is_down
    }

    /// Whether requests have waited long enough for the trouble to pass.
    pub(super) fn is_past_grace(&self, now: u64) -> bool {
        self.is_cut_off || self.troubled_since.is_some_and(|since| now >= since + GRACE_MILLIS)
    }

    /// A request waits for the next update.
    pub fn hold_requests(&mut self) {
        self.is_holding = true;
    }

    pub fn holds_requests(&self) -> bool {
        self.is_holding
    }

    /// Whether the shard has lost slots since the last call.
    pub fn take_loss(&mut self) -> bool {
        let before = std::mem::replace(&mut self.served, self.shard.clone());
        !before.difference(&self.shard).is_empty()
    }
}
