//! The phase, its transitions, and the orders that each phase takes.

use super::{
    event::{ClaimFacts, PhaseAction, PhaseEvent},
    refusal::PhaseRefusal,
};
use crate::cluster::{Membership, Record};
use russet_protocol::Phase;
use russet_resp::SlotSet;

#[derive(Clone, Debug)]
pub struct Lifecycle {
    phase: Phase,
    /// While it bootstraps, the slots to claim once its first files are written.
    bootstrap_slots: Option<SlotSet>,
}

/// A server serves until [`PhaseEvent::Loaded`] says otherwise. A Sentinel never loads.
impl Default for Lifecycle {
    fn default() -> Self {
        Self { phase: Phase::Serving, bootstrap_slots: None }
    }
}

impl Lifecycle {
    #[inline]
    pub fn phase(&self) -> Phase {
        self.phase
    }

    pub fn bootstrap_slots(&self) -> Option<&SlotSet> {
        self.bootstrap_slots.as_ref()
    }

    /// Whether its data is a whole copy of its shard's, at some place in the log.
    pub fn has_data(&self) -> bool {
        matches!(self.phase, Phase::Serving | Phase::Recovering)
    }

    /// While a node builds its shard's first data it only votes.
    pub fn can_change_role(&self) -> bool {
        !matches!(self.phase, Phase::Replaying | Phase::Replayed | Phase::Bootstrapping)
    }

    /// The one place where the phase changes.
    pub fn on(&mut self, event: PhaseEvent) -> Vec<PhaseAction> {
        let step = match event {
            PhaseEvent::Loaded { me, is_managed, has_data } => after_loading(me, has_data || !is_managed),
            PhaseEvent::ClaimStored { members, facts } => after_claim(self.phase, members, facts),
            PhaseEvent::SyncBegan => Step::to(Phase::Syncing),
            PhaseEvent::SyncFinished => Step::to(Phase::Serving),
            PhaseEvent::ReplayBegan => Step::to(Phase::Replaying),
            PhaseEvent::ReplayFinished { is_replay_only: true } => Step::to(Phase::Serving),
            PhaseEvent::ReplayFinished { is_replay_only: false } => Step::to(Phase::Replayed),
            PhaseEvent::ReplayAbandoned => Step::to(Phase::Fenced),
            PhaseEvent::BootstrapOrdered(slots) if self.may_bootstrap() => Step::bootstrap(slots),
            PhaseEvent::LossAccepted if self.phase == Phase::Lost => Step::bootstrap(SlotSet::default()),
            PhaseEvent::FilesWritten if self.phase == Phase::Bootstrapping => {
                let slots = self.bootstrap_slots.take().unwrap_or_default();
                Step::to(Phase::Serving).and(PhaseAction::ClaimShard(slots))
            }
            PhaseEvent::BootstrapOrdered(_) | PhaseEvent::LossAccepted | PhaseEvent::FilesWritten => {
                Step::to(self.phase)
            }
        };
        if step.phase != self.phase {
            self.bootstrap_slots = step.bootstrap_slots;
        }
        self.phase = step.phase;
        step.actions
    }

    fn may_bootstrap(&self) -> bool {
        matches!(self.phase, Phase::Fenced | Phase::Replayed | Phase::Syncing)
    }

    /// An order that is under way or done passes, and its event then changes nothing.
    pub fn check_bootstrap(&self, members: &Membership, slots: &SlotSet) -> Result<(), PhaseRefusal> {
        let me = &members.me;
        let is_done = self.phase == Phase::Serving && members.ownership.get(&me.id) == Some(slots);
        if is_done || self.bootstrap_slots() == Some(slots) {
            return Ok(());
        }
        if !self.may_bootstrap() {
            return Err(PhaseRefusal::CannotBootstrap(self.phase));
        }
        let has_history = |node: &Record| node.is_primary() || (node.epoch() > 0 && node.id != me.id);
        if members.shard(&me.shard).any(has_history) {
            return Err(PhaseRefusal::ShardHasPrimary(me.shard.clone()));
        }
        if members.ownership.values().any(|owned| !owned.intersection(slots).is_empty()) {
            return Err(PhaseRefusal::SlotsAreOwned);
        }
        Ok(())
    }

    pub fn check_accept_loss(&self, members: &Membership) -> Result<(), PhaseRefusal> {
        let is_lost = self.phase == Phase::Lost;
        let is_waiting = is_lost || !members.awaited().is_empty();
        if members.me.witness || !is_waiting {
            return Err(PhaseRefusal::NotWaiting(self.phase));
        }
        if is_lost && !members.remembers_own_claim() {
            return Err(PhaseRefusal::SlotsAreUnknown);
        }
        if !is_lost && !members.status.has_data {
            return Err(PhaseRefusal::ReplicaIsEmpty);
        }
        Ok(())
    }

    pub fn check_takeover(&self, members: &Membership) -> Result<(), PhaseRefusal> {
        if members.me.witness {
            return Err(PhaseRefusal::WitnessCannotTakeOver);
        }
        if !members.status.has_data {
            return Err(PhaseRefusal::NothingToServe(self.phase));
        }
        Ok(())
    }

    /// `is_busy` is for a node in the middle of a load or a script.
    pub fn check_replay(&self, is_replay_only: bool, is_busy: bool) -> Result<(), PhaseRefusal> {
        let is_fenced = matches!(self.phase, Phase::Fenced | Phase::Replaying | Phase::Replayed);
        if (is_fenced || is_replay_only) && !is_busy {
            return Ok(());
        }
        Err(PhaseRefusal::CannotReplay(self.phase))
    }
}

/// The next phase, and what the server must do on entering it.
struct Step {
    phase: Phase,
    bootstrap_slots: Option<SlotSet>,
    actions: Vec<PhaseAction>,
}

impl Step {
    fn to(phase: Phase) -> Self {
        Self { phase, bootstrap_slots: None, actions: Vec::new() }
    }

    fn bootstrap(slots: SlotSet) -> Self {
        let actions = vec![PhaseAction::Lead, PhaseAction::WriteFirstFiles];
        Self { phase: Phase::Bootstrapping, bootstrap_slots: Some(slots), actions }
    }

    fn and(mut self, action: PhaseAction) -> Self {
        self.actions.push(action);
        self
    }
}

/// An unmanaged node trusts its data even if there is none, as Redis does.
fn after_loading(me: Option<&Record>, trusts_data: bool) -> Step {
    if !trusts_data {
        return Step::to(Phase::Fenced);
    }
    match me {
        Some(me) if me.claim.is_none() => Step::to(Phase::Replayed),
        Some(me) if me.is_primary() => Step::to(Phase::Recovering),
        _ => Step::to(Phase::Serving),
    }
}

fn after_claim(phase: Phase, members: &Membership, facts: ClaimFacts) -> Step {
    if members.me.claim.is_none() {
        return Step::to(phase);
    }
    let link = link_for(members, facts);
    let leads = link == Some(PhaseAction::Lead);
    let mut step = match phase {
        Phase::Bootstrapping => return Step::to(phase),
        Phase::Replaying | Phase::Replayed => return Step::to(Phase::Fenced).and(PhaseAction::DropRestoredData),
        Phase::Serving | Phase::Recovering if members.is_recovering() => return Step::to(Phase::Recovering),
        Phase::Recovering if leads => Step::to(Phase::Serving).and(PhaseAction::ForkLog),
        Phase::Recovering | Phase::Serving => Step::to(Phase::Serving),
        Phase::Fenced | Phase::Syncing | Phase::Lost if !leads => Step::to(Phase::Syncing),
        Phase::Fenced | Phase::Syncing | Phase::Lost if has_nothing_to_lose(members, facts) => {
            return Step::bootstrap(SlotSet::default());
        }
        Phase::Lost => Step::to(Phase::Lost),
        Phase::Fenced | Phase::Syncing => Step::to(Phase::Lost).and(PhaseAction::ReportLoss),
    };
    if matches!(link, Some(PhaseAction::FollowPeer(_))) && !facts.is_following {
        step.actions.push(PhaseAction::RedirectClients);
    }
    step.actions.extend(link);
    step
}

/// Whom the claim says to follow. `None` for a replica that has no record of its primary yet.
fn link_for(members: &Membership, facts: ClaimFacts) -> Option<PhaseAction> {
    match members.me.follows() {
        Some(id) => members.record(id).map(|primary| PhaseAction::FollowPeer(primary.id.clone())),
        None if facts.has_outside_primary => Some(PhaseAction::FollowOutsidePrimary),
        None => Some(PhaseAction::Lead),
    }
}

/// Whether a primary without data may start empty with no word from a user.
fn has_nothing_to_lose(members: &Membership, facts: ClaimFacts) -> bool {
    let has_no_slots = members.rules.sharded && members.me.claim.iter().all(|claim| claim.slots.is_empty());
    (!facts.is_persistent || has_no_slots) && members.is_beyond_recovery()
}
