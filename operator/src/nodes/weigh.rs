//! Estimates the bytes in each slot, from its count of keys and the sizes of a few.

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use futures::future::try_join_all;
use russet_api::Balance;
use russet_plan::{NodeId, World};
use russet_resp::{Frame, SLOT_COUNT, SlotSet};

use super::Nodes;

const SAMPLED_KEYS: &str = "8";
/// Slots asked about in one round trip, so that clients' commands get their turns in between.
const BATCH: usize = 128;
const SHELF_LIFE: Duration = Duration::from_secs(3600);
const MIN_CHANGE: u64 = 1 << 20;

/// A slot weighs the same wherever it moves, so it is weighed again only once the amount of data has changed.
#[derive(Default)]
pub struct Scales(Option<Weighing>);

struct Weighing {
    at: Instant,
    total: u64,
    weights: Arc<[u64]>,
}

impl Scales {
    pub async fn weigh(&mut self, nodes: &Nodes<'_>, world: &World) -> Option<Arc<[u64]>> {
        if nodes.deployment.balance != Balance::Memory {
            self.0 = None;
            return None;
        }
        let primaries: Vec<_> = world.servers().filter(|(_, server)| server.is_primary()).collect();
        let total: u64 = primaries.iter().map(|(_, server)| server.memory.data).sum();
        let is_fresh = |last: &Weighing| {
            let is_in_use = nodes.deployment.status.rebalance.is_some();
            last.at.elapsed() < SHELF_LIFE && (is_in_use || last.total.abs_diff(total) < (total / 20).max(MIN_CHANGE))
        };
        let is_still = world.covers_all_slots(primaries.iter().map(|(id, _)| id.shard)) && !world.is_moving();
        if is_still && !self.0.as_ref().is_some_and(is_fresh) {
            match try_join_all(primaries.iter().map(|(id, server)| nodes.weigh(*id, &server.slots))).await {
                Ok(shards) => {
                    let mut weights = vec![0; SLOT_COUNT];
                    shards.into_iter().flatten().for_each(|(slot, bytes)| weights[usize::from(slot)] = bytes);
                    self.0 = Some(Weighing { at: Instant::now(), total, weights: weights.into() });
                }
                Err(error) => tracing::warn!("cannot weigh the slots of {}: {error:#}", nodes.deployment.name()),
            }
        }
        self.0.as_ref().map(|last| last.weights.clone())
    }
}

impl Nodes<'_> {
    async fn weigh(&self, id: NodeId, slots: &SlotSet) -> anyhow::Result<Vec<(u16, u64)>> {
        let mut connection = self.open(id).await?.connection;
        let slots: Vec<_> = slots.iter().collect();
        let mut weights = Vec::new();
        for batch in slots.chunks(BATCH) {
            let numbers: Vec<_> = batch.iter().map(u16::to_string).collect();
            let mut questions = Vec::new();
            for slot in &numbers {
                questions.push(vec!["CLUSTER", "COUNTKEYSINSLOT", slot]);
                questions.push(vec!["CLUSTER", "GETKEYSINSLOT", slot, SAMPLED_KEYS]);
            }
            let answers = connection.pipeline(questions).await?;
            let keys = answers.iter().filter_map(Frame::as_items).flatten().filter_map(Frame::as_bytes);
            let questions: Vec<_> = keys.map(|key| [&b"MEMORY"[..], b"USAGE", key]).collect();
            let mut sizes = connection.pipeline(questions).await?.into_iter();
            for (slot, answer) in batch.iter().zip(answers.chunks(2)) {
                let sampled = answer[1].as_items().map_or(0, <[_]>::len);
                let bytes: u64 = sizes.by_ref().take(sampled).map(|size| amount(&size)).sum();
                weights.push((*slot, (bytes / sampled.max(1) as u64).saturating_mul(amount(&answer[0]))));
            }
        }
        Ok(weights)
    }
}

/// A key that has gone meanwhile weighs nothing.
fn amount(reply: &Frame) -> u64 {
    if let Frame::Integer(number) = reply { number.unsigned_abs() } else { 0 }
}
