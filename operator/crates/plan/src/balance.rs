//! Which slots should change owner.

use std::{cmp::Reverse, collections::BTreeMap};

use russet_resp::{SLOT_COUNT, SlotSet};

/// Added to each slot's bytes, so that shards with little data still get even shares of the slots.
const EMPTY_SLOT: i64 = 256;

/// Each shard's slots.
pub type Holdings = BTreeMap<u16, SlotSet>;

#[derive(Clone, Debug, PartialEq)]
pub struct Transfer {
    pub from: u16,
    pub to: u16,
    pub slots: SlotSet,
}

#[derive(Clone, Copy)]
pub enum Measure<'a> {
    Slots,
    /// Nothing moves while every shard is within `tolerance` percent of the mean.
    Bytes {
        weights: &'a [u64],
        tolerance: i64,
    },
}

impl Measure<'_> {
    fn of(self, slot: u16) -> i64 {
        match self {
            Self::Slots => 1,
            Self::Bytes { weights, .. } => EMPTY_SLOT + weights.get(usize::from(slot)).map_or(0, |bytes| *bytes as i64),
        }
    }
}

/// The same split as `redis-cli --cluster create` makes.
pub(crate) fn even_share(shard: u16, count: u16) -> SlotSet {
    let bound = |shard: u16| ((2 * usize::from(shard) * SLOT_COUNT / usize::from(count)).div_ceil(2)) as u16;
    (bound(shard)..bound(shard + 1)).collect()
}

/// The moves that leave even shares on the shards below `shards`, and nothing on the others.
///
/// A slot only ever goes from a shard that is over its share to one that is under it, so by slot count no plan moves
/// fewer. Planning again after some of the moves asks for no more than the rest.
pub fn transfers(holdings: &Holdings, shards: u16, measure: Measure) -> Vec<Transfer> {
    let load = |shard: u16| holdings.get(&shard).map_or(0, |slots| slots.iter().map(|slot| measure.of(slot)).sum());
    let loads: Vec<i64> = (0..shards).map(load).collect();
    let to_drain: i64 = holdings.range(shards..).map(|(shard, _)| load(*shard)).sum();
    let mut room = room(&loads, loads.iter().sum::<i64>() + to_drain);
    if let Measure::Bytes { tolerance, .. } = measure
        && to_drain == 0
        && room.iter().zip(&loads).all(|(room, load)| room.abs() * 100 <= (room + load) * tolerance)
    {
        return Vec::new();
    }
    let (mut moves, mut taker) = (BTreeMap::<_, SlotSet>::new(), 0);
    // Shards that go come first, as they have no choice.
    for (&from, slots) in holdings.iter().rev() {
        let giver = usize::from(from);
        for slot in slots.iter().collect::<Vec<_>>().into_iter().rev() {
            let weight = measure.of(slot);
            if from < shards && weight > -room[giver] {
                continue;
            }
            // Staying with one taker for as long as it has room keeps ranges whole.
            if room[taker] < weight {
                taker = (0..room.len()).max_by_key(|&shard| (room[shard], Reverse(shard))).unwrap_or(0);
            }
            if from < shards && room[taker] < weight {
                continue;
            }
            room[taker] -= weight;
            room.get_mut(giver).into_iter().for_each(|room| *room += weight);
            moves.entry((from, taker as u16)).or_default().insert(slot);
        }
    }
    moves.into_iter().map(|((from, to), slots)| Transfer { from, to, slots }).collect()
}

/// How far each shard is under its share. What does not divide stays with those that have the most.
fn room(loads: &[i64], total: i64) -> Vec<i64> {
    let count = loads.len().max(1) as i64;
    let mut room: Vec<_> = loads.iter().map(|load| total / count - load).collect();
    let mut fullest: Vec<_> = (0..loads.len()).collect();
    fullest.sort_by_key(|&shard| Reverse(loads[shard]));
    fullest.into_iter().take((total % count) as usize).for_each(|shard| room[shard] += 1);
    room
}
