//! Moves slots in rounds, in each of which a shard takes part in at most one move.

use std::collections::{BTreeMap, BTreeSet};

use russet_api::{Balance, RebalanceProgress, counted, format_bytes};
use russet_resp::SlotSet;

use crate::{
    Moving, Step, archiving,
    balance::{self, Holdings, Measure, Transfer},
    budget::Budget,
    members::Situation,
    obstacle::Obstacle,
    reason,
    settings::standby_order,
};

/// A move that is interrupted starts again, and its source holds the keys until it ends, so each is kept small.
const MAX_SLOTS: usize = 1024;
const MAX_BYTES: u64 = 256 << 20;
/// In percent of the mean. The gap between the two keeps ordinary writes from starting one rebalance after another.
const START_TOLERANCE: i64 = 10;
const END_TOLERANCE: i64 = 2;

#[derive(Default)]
pub(crate) struct Rebalance {
    pub steps: Vec<Step>,
    pub progress: Option<RebalanceProgress>,
    /// It is under way.
    pub obstacle: Option<Obstacle>,
    /// It cannot go on.
    pub refusal: Option<Obstacle>,
}

pub(crate) fn rebalance(now: &Situation, budget: &Budget, may_start: bool) -> Rebalance {
    let (deployment, world) = (now.deployment, now.world);
    // A standby's shard is fed the slots that it had when it took its copy.
    let is_fed = standby_order(deployment).is_some()
        || (deployment.topology.shards > 1 && world.servers().any(|(_, server)| server.follows_outside));
    if !deployment.is_cluster() || !deployment.status.formed || is_fed {
        return Rebalance::default();
    }
    let earlier = deployment.status.rebalance;
    let mut steps = cancellations(now);
    let Some(transfers) = remaining(now) else {
        let obstacle = Some(Obstacle::new(reason::REBALANCING, "waiting to learn which shard has which slots"));
        return Rebalance { steps, progress: earlier, obstacle, refusal: None };
    };
    let slots_left = transfers.iter().map(|transfer| transfer.slots.len() as u32).sum();
    if slots_left == 0 && !world.is_moving() {
        return Rebalance::default();
    }
    let slots_moved = earlier.map_or(0, |it| it.slots_moved + it.slots_left.saturating_sub(slots_left));
    let message = format!("moved {slots_moved} of {}", counted((slots_moved + slots_left).into(), "slot"));
    let mut refusal = None;
    if !world.is_moving() {
        refusal = misfit(now, budget, &transfers);
        if may_start && refusal.is_none() {
            steps = round(now, &transfers);
        }
    }
    let obstacle = failure(now, &transfers).or(Some(Obstacle::new(reason::REBALANCING, message)));
    Rebalance { steps, progress: Some(RebalanceProgress { slots_moved, slots_left }), obstacle, refusal }
}

/// Moves into a shard that the spec no longer has.
fn cancellations(now: &Situation) -> Vec<Step> {
    let is_futile = |moving: &Moving| matches!(moving, Moving::To(shard) if *shard >= now.topology.shards);
    now.world.servers().filter(|(_, it)| is_futile(&it.moving)).map(|(node, _)| Step::CancelMove { node }).collect()
}

/// `None` while it is not known. Nodes are asked at different moments, so a slot may seem to have two owners or none.
fn remaining(now: &Situation) -> Option<Vec<Transfer>> {
    let measure = match now.deployment.balance {
        Balance::Slots => Measure::Slots,
        Balance::Memory => {
            let tolerance = if now.deployment.status.rebalance.is_some() { END_TOLERANCE } else { START_TOLERANCE };
            Measure::Bytes { weights: now.world.weights.as_deref()?, tolerance }
        }
    };
    let holdings: Holdings =
        now.shards().filter_map(|shard| Some((shard, now.world.primary(shard)?.1.slots.clone()))).collect();
    now.world.covers_all_slots(now.shards()).then(|| balance::transfers(&holdings, now.topology.shards, measure))
}

/// The bytes in each of a shard's slots. Unless they were weighed, keys are taken to be spread evenly.
fn scale(now: &Situation, shard: u16) -> impl Fn(u16) -> u64 {
    let mean = now.world.primary(shard).map_or(0, |(_, it)| it.memory.data / it.slots.len().max(1) as u64);
    move |slot| now.world.weights.as_ref().and_then(|weights| weights.get(usize::from(slot)).copied()).unwrap_or(mean)
}

/// A shard that takes slots gives none, so it is fullest at the end.
fn misfit(now: &Situation, budget: &Budget, transfers: &[Transfer]) -> Option<Obstacle> {
    if budget.max_memory == 0 || now.deployment.spec.memory.policy.evicts_any_key() {
        return None;
    }
    let mut totals = BTreeMap::new();
    for Transfer { from, to, slots } in transfers {
        let used = now.world.primary(*to).map_or(0, |(_, server)| server.memory.used);
        *totals.entry(*to).or_insert(used) += slots.iter().map(scale(now, *from)).sum::<u64>();
    }
    let (shard, total) = totals.into_iter().filter(|(_, total)| *total > budget.max_memory).max_by_key(|it| it.1)?;
    let (shards, total, most) =
        (counted(now.topology.shards.into(), "shard"), format_bytes(total), format_bytes(budget.max_memory));
    let message = format!("with {shards}, shard {shard} would hold about {total}, and maxmemory is {most}");
    Some(Obstacle::new(reason::DATA_WOULD_NOT_FIT, message))
}

fn failure(now: &Situation, transfers: &[Transfer]) -> Option<Obstacle> {
    transfers.iter().find_map(|transfer| match &now.world.primary(transfer.from)?.1.moving {
        Moving::Failed(cause) => {
            Some(Obstacle::new("MoveFailing", format!("a move from shard {} failed: {cause}", transfer.from)))
        }
        _ => None,
    })
}

/// Slots go only to a shard that has all its replicas and its agents, and that the source has met.
fn round(now: &Situation, transfers: &[Transfer]) -> Vec<Step> {
    let mut busy = BTreeSet::new();
    let start = |Transfer { from, to, slots }: &Transfer| {
        let ((node, source), (taker, _)) = (now.world.primary(*from)?, now.world.primary(*to)?);
        let can_take = now.members_of(*to).all(|id| now.is_well(id)) && source.known.contains(&taker);
        if !can_take || archiving::is_starting(now, *to) || busy.contains(from) || busy.contains(to) {
            return None;
        }
        busy.extend([*from, *to]);
        Some(Step::Move { node, slots: batch(slots, scale(now, *from)), to: *to })
    };
    transfers.iter().filter_map(start).collect()
}

/// From the top, as the next plan too takes a shard's highest slots.
fn batch(slots: &SlotSet, bytes_in: impl Fn(u16) -> u64) -> SlotSet {
    let (all, mut bytes): (Vec<_>, u64) = (slots.iter().collect(), 0);
    let has_room = |slot: &u16| {
        let before = bytes;
        bytes += bytes_in(*slot);
        before < MAX_BYTES
    };
    all.into_iter().rev().take(MAX_SLOTS).take_while(has_room).collect()
}
