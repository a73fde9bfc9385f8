//! What each round of a campaign does. It follows from the seed alone.

use std::time::Duration;

use fastrand::Rng;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Fault {
    KillPrimary,
    KillShard,
    KillEveryPod,
    KillOperator,
    KillMinio,
    LoseVolume,
    StopNode,
    Partition,
    FillDisk,
}

impl Fault {
    const ALL: [Self; 9] = [
        Self::KillPrimary,
        Self::KillShard,
        Self::KillEveryPod,
        Self::KillOperator,
        Self::KillMinio,
        Self::LoseVolume,
        Self::StopNode,
        Self::Partition,
        Self::FillDisk,
    ];

    /// Whether it may cost writes that no replica had.
    pub fn strikes_a_server(self) -> bool {
        !matches!(self, Self::KillOperator | Self::KillMinio)
    }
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
    pub fault: Fault,
    pub work: Work,
    /// From the start of the work to the fault.
    pub delay: Duration,
    /// For a fault that lasts. Some end before the node timeout, and some after.
    pub length: Duration,
    /// Picks the shard that is struck, and the moment that is restored.
    pub pick: usize,
}

/// Faults and kinds of work are dealt from shuffled decks, so that even a short campaign has variety.
pub fn rounds(seed: u64) -> impl Iterator<Item = Round> {
    use Work::*;
    let (mut random, mut faults, mut works) = (Rng::with_seed(seed), Vec::new(), Vec::new());
    std::iter::repeat_with(move || {
        let fault = deal(&mut random, &mut faults, &Fault::ALL);
        let work = deal(&mut random, &mut works, &[Nothing, Nothing, Nothing, Nothing, Scaling, Upgrade, Restore]);
        let delay = Duration::from_millis(random.u64(500..if work == Nothing { 1500 } else { 8000 }));
        Round {
            fault,
            work,
            delay,
            length: Duration::from_millis(random.u64(2000..24_000)),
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
