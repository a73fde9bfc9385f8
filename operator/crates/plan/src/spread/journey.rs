//! Takes one pod through its move: a stand-in joins, a primary hands over, the pod is deleted and comes back in sync.

use k8s_openapi::jiff::SignedDuration;
use russet_api::{PodMove, SpreadRepair};

use super::{layout::Layout, safety::can_do_without};
use crate::{NodeId, Server, Steering, Step, demands::Demands, members::Situation, roles};

/// For a stand-in to get a machine and a volume.
const TIME_TO_PLACE: SignedDuration = SignedDuration::from_mins(5);
/// For all that comes before the pod is deleted.
const TIME_TO_PREPARE: SignedDuration = SignedDuration::from_hours(1);

/// What else the planner has to do.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum OtherWork {
    None,
    /// Some node is not well yet. A move waits for it.
    Healing,
    /// A rollout or a rebalance. A move gives way to it.
    Change,
}

#[allow(clippy::large_enum_variant, reason = "a pass makes one")]
pub(super) enum Turn {
    Wait,
    Take(Step),
    /// It has helped, or was called off.
    End,
    Fail(String),
}

pub(super) struct Journey<'a> {
    now: &'a Situation<'a>,
    record: &'a PodMove,
    pod: NodeId,
}

impl<'a> Journey<'a> {
    /// `None` once an edit of the counts has overtaken the move.
    pub fn new(now: &'a Situation<'a>, record: &'a PodMove) -> Option<Self> {
        let pod: NodeId = record.pod.parse().ok()?;
        let is_intact = pod.is_in(now.topology) && record.stand_in.is_some() == now.stand_in.is_some();
        (is_intact && now.topology.replicas > 0).then_some(Self { now, record, pod })
    }

    /// A stand-in goes beside the pod that it stands in for, and so leaves the room on the other machine free.
    pub fn steering(&self) -> Option<Steering> {
        let PodMove { from, to, .. } = self.record;
        let zone_of = |machine: &String| self.now.world.machines.as_ref()?.get(machine)?.zone.clone();
        let toward = |machine: &String, fallback: &String| Steering {
            shard: self.pod.shard,
            machine: machine.clone(),
            zone: zone_of(machine).filter(|zone| Some(zone) != zone_of(fallback).as_ref()),
            fallback: fallback.clone(),
        };
        if self.is_stand_in_unplaced() {
            return Some(toward(from, to));
        }
        let has_arrived = self.has_left() && self.machine(self.pod).is_some();
        (!has_arrived).then(|| toward(to, from))
    }

    pub fn turn(&self, layout: Option<&Layout>, demands: &Demands, other_work: OtherWork) -> Turn {
        let turn = if self.has_left() { self.judge(layout) } else { self.prepare(layout, demands, other_work) };
        match turn {
            Turn::End | Turn::Fail(_) if self.is_stand_in_needed() => Turn::Wait,
            turn => turn,
        }
    }

    fn prepare(&self, layout: Option<&Layout>, demands: &Demands, other_work: OtherWork) -> Turn {
        let Self { now, record, pod } = *self;
        // The operator was stopped between the claim and the pod. A claim's deletion cannot be taken back.
        if now.world.claims.get(&pod).is_some_and(|claim| claim.is_doomed) {
            let is_safe = now.members.iter().all(|id| now.is_well(*id)) && !now.world.is_moving();
            return if is_safe && can_do_without(now, pod, true) { self.leave() } else { Turn::Wait };
        }
        if other_work == OtherWork::Change || !self.is_allowed() {
            return Turn::End;
        }
        let age = now.world.time.duration_since(record.since.0);
        if age > TIME_TO_PLACE && self.is_stand_in_unplaced() {
            return Turn::Fail("no node had room for its stand-in".into());
        }
        if age > TIME_TO_PREPARE {
            return Turn::Fail("it could not be deleted safely within an hour".into());
        }
        match layout.filter(|_| other_work == OtherWork::None) {
            None => Turn::Wait,
            Some(layout) if !self.is_worthwhile(layout, demands) => Turn::Fail("the nodes changed meanwhile".into()),
            Some(_) if !can_do_without(now, pod, record.drops_copy) => {
                Turn::Fail("the shard's other copies were too close together".into())
            }
            Some(_) => self.leave(),
        }
    }

    fn leave(&self) -> Turn {
        let Self { now, record, pod: node } = *self;
        if now.world.server(node).is_some_and(Server::is_primary) {
            let why = format!("it is to move to the node {}", record.to);
            return roles::heir(now, node).map_or(Turn::Wait, |to| Turn::Take(Step::HandOver { node, to, why }));
        }
        let drops_claim = record.drops_copy && now.deployment.spec.persistence.enabled;
        Turn::Take(Step::Reschedule { node, to: record.to.clone(), drops_claim })
    }

    /// The move has helped, wherever the pod has landed, if going back would do harm.
    fn judge(&self, layout: Option<&Layout>) -> Turn {
        let (Some(layout), Some(landed)) = (layout, self.machine(self.pod)) else { return Turn::Wait };
        if !self.now.is_well(self.pod) {
            return Turn::Wait;
        }
        let origin = self.now.world.machines.as_ref().and_then(|machines| machines.get(&self.record.from));
        let is_no_better = origin.and_then(|origin| layout.effect(self.pod, origin)).is_some_and(|back| !back.harms());
        if is_no_better || landed == self.record.from {
            return Turn::Fail(format!("the scheduler put it on {landed}"));
        }
        Turn::End
    }

    fn is_allowed(&self) -> bool {
        match self.now.deployment.spec.spread_repair.unwrap_or_default() {
            SpreadRepair::ReplaceVolumes => true,
            SpreadRepair::KeepVolumes => !self.record.drops_copy,
            SpreadRepair::Never => false,
        }
    }

    fn is_worthwhile(&self, layout: &Layout, demands: &Demands) -> bool {
        let open = |name: &String| self.now.world.machines.as_ref()?.get(name).filter(|it| demands.are_met_by(it));
        let effect = open(&self.record.to).and_then(|to| layout.effect(self.pod, to));
        open(&self.record.from).is_some() && effect.is_some_and(|effect| effect.helps())
    }

    /// Once the pod has left, a stand-in that does not answer may still have the only other copy.
    fn is_stand_in_needed(&self) -> bool {
        let Some(stand_in) = self.now.stand_in else { return false };
        let are_others_well = self.now.members_of(stand_in.shard).all(|id| id == stand_in || self.now.is_well(id));
        !are_others_well && (self.has_left() || self.now.is_well(stand_in))
    }

    fn is_stand_in_unplaced(&self) -> bool {
        self.now.stand_in.is_some_and(|id| self.machine(id).is_none())
    }

    fn has_left(&self) -> bool {
        self.now.world.instance(self.pod).is_none_or(|pod| pod.uid.as_ref() != Some(&self.record.uid))
    }

    fn machine(&self, id: NodeId) -> Option<&'a str> {
        self.now.world.instance(id)?.machine.as_deref()
    }
}
