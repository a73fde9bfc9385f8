//! What each round of a campaign does. It follows from the seed alone.

use std::time::Duration;

use fastrand::Rng;

use super::target::Target;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Fault {
    KillPrimary,
    FreezePrimary,
    LoseVolume,
    StopNode,
    Partition,
    FillDisk,
    StopOperatorsNode,
    KillOperator,
    KillMinio,
    KillShard,
    KillEveryPod,
}

/// What is under way when the fault strikes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Work {
    Nothing,
    Scaling,
    Upgrade,
    Restore,
}

#[derive(Debug)]
pub struct Round {
    pub target: Target,
    pub fault: Fault,
    pub work: Work,
    /// From the start of the work to the fault.
    pub delay: Duration,
    /// For a fault that lasts. Some end before the node timeout, and most after.
    pub length: Duration,
    /// Picks the shard that is struck, and the moment that is restored.
    pub pick: usize,
}

impl Round {
    /// An upgrade restarts a shard's only replica, and meanwhile the primary's volume has the only copy.
    pub fn is_beyond_the_promise(&self) -> bool {
        self.fault == Fault::LoseVolume && self.work == Work::Upgrade && self.target == Target::Cluster
    }
}

fn faults_for(target: Target) -> Vec<Fault> {
    use Fault::*;
    let of_one_node = [KillPrimary, FreezePrimary, LoseVolume, StopNode, Partition, FillDisk, StopOperatorsNode];
    match target {
        Target::Cluster => [&of_one_node[..], &[KillOperator, KillMinio, KillShard, KillEveryPod]].concat(),
        Target::Sentinel => [&of_one_node[..], &[KillShard]].concat(),
        Target::Standalone => vec![KillPrimary, StopNode, FillDisk],
    }
}

fn works_for(target: Target) -> Vec<Work> {
    use Work::*;
    match target {
        Target::Cluster => vec![Nothing, Nothing, Nothing, Nothing, Scaling, Upgrade, Restore],
        Target::Sentinel => vec![Nothing, Nothing, Nothing, Nothing, Scaling, Upgrade],
        Target::Standalone => vec![Nothing, Nothing, Upgrade],
    }
}

/// Faults and kinds of work are dealt from shuffled decks, so that even a short campaign has variety.
pub fn rounds(seed: u64) -> impl Iterator<Item = Round> {
    use Target::*;
    let mut random = Rng::with_seed(seed);
    let mut faults = Target::ALL.map(|_| Vec::new());
    let mut works = Target::ALL.map(|_| Vec::new());
    let turns = [Cluster, Sentinel, Standalone, Cluster, Sentinel, Cluster, Sentinel, Cluster];
    turns.into_iter().cycle().map(move |target| {
        let fault = deal(&mut random, &mut faults[target as usize], &faults_for(target));
        let work = deal(&mut random, &mut works[target as usize], &works_for(target));
        Round {
            target,
            fault,
            work,
            delay: Duration::from_millis(random.u64(500..if work == Work::Nothing { 1500 } else { 8000 })),
            length: Duration::from_millis(random.u64(500..12_000)),
            pick: random.usize(..1000),
        }
    })
}

fn deal<T: Copy>(random: &mut Rng, deck: &mut Vec<T>, cards: &[T]) -> T {
    if deck.is_empty() {
        deck.extend(cards);
    }
    deck.swap_remove(random.usize(..deck.len()))
}
