//! Objects that are damaged, missing or unreadable. Each matters only to the restores that need it.

use super::{History, Source, Target};
use crate::Time;

#[derive(Clone, Debug)]
pub(crate) struct Fault {
    pub object: Faulty,
    /// What the object is dated, which its name or its manifest tells.
    pub time: Time,
    pub message: String,
}

#[derive(Clone, Debug)]
pub(crate) enum Faulty {
    Manifest,
    Snapshot { shard: String, file: String },
    Claim { shard: String },
}

impl History {
    /// What is wrong with the objects that were left out of this history.
    pub fn faults(&self) -> impl Iterator<Item = &str> {
        self.faults.iter().map(|fault| fault.message.as_str())
    }

    /// A fault without which the plan might have been another.
    pub(super) fn fault_in(&self, target: &Target, sources: &[Source]) -> Option<&Fault> {
        self.faults.iter().find(|fault| self.matters(fault, target, sources))
    }

    fn matters(&self, fault: &Fault, target: &Target, sources: &[Source]) -> bool {
        // Any snapshot that leads to a named time gives the same data, but the latest may be in a lost one alone.
        let hides_later_state = |source: &Source| *target == Target::Latest && source.time < fault.time;
        match &fault.object {
            Faulty::Manifest => sources.iter().any(hides_later_state),
            Faulty::Snapshot { shard, .. } => {
                sources.iter().filter(|source| source.snapshot.shard == *shard).any(hides_later_state)
            }
            Faulty::Claim { .. } if matches!(target, Target::Backup(_)) || fault.time > target.time() => false,
            Faulty::Claim { shard } => {
                // A later snapshot says all that the claim did, and so does the first segment of a branch.
                let is_superseded = sources.iter().all(|source| source.snapshot.time > fault.time);
                let only_ranks = self.shards.get(shard).is_some_and(|shard| shard.lacks_claim_from(fault.time));
                !is_superseded && !only_ranks
            }
        }
    }
}
