//! What the planner gives a runtime.

use std::collections::BTreeSet;

use russet_api::{DeploymentStatus, Finding, PAUSED, READY};

use crate::{NodeId, Step, Wanted};

#[derive(Clone, Debug)]
pub struct Plan {
    /// The nodes that should exist. A runtime records them before it takes a step.
    pub members: BTreeSet<NodeId>,
    /// What a node that starts now should read.
    pub settings: Wanted,
    /// Shards with a replica that looks ready and is behind, so that their primaries must not be evicted.
    pub fragile: BTreeSet<u16>,
    /// The spec would harm the data, so nodes must go on starting as they did before.
    pub held: bool,
    pub steering: Option<Steering>,
    /// To be taken in order, up to the first that fails.
    pub steps: Vec<Step>,
    /// Its conditions are still the earlier ones; `findings` replace them.
    pub status: DeploymentStatus,
    pub findings: Vec<Finding>,
}

/// Where a shard's next pod should go, while one of its pods moves.
#[derive(Clone, Debug, PartialEq)]
pub struct Steering {
    pub shard: u16,
    pub machine: String,
    /// That machine's, if the fallback is in another. In a large cluster the scheduler looks at only some machines.
    pub zone: Option<String>,
    /// The machine for when the first has no room.
    pub fallback: String,
}

impl Plan {
    pub fn is_ready(&self) -> bool {
        self.findings.iter().any(|finding| finding.kind == READY && finding.holds)
    }

    /// Adds what the runtime found, in place of any finding of the same kind.
    pub fn note(&mut self, finding: Finding) {
        match self.findings.iter_mut().find(|known| known.kind == finding.kind) {
            Some(known) => *known = finding,
            None => self.findings.push(finding),
        }
    }

    /// Leaves every primary and every slot where it is, for a restore that is writing to them.
    pub fn keep_still(&mut self) {
        self.steps.retain(|step| !step.is_disruptive() && !matches!(step, Step::Move { .. }));
    }

    /// For a runtime that takes none of the steps, as the deployment is paused.
    pub fn note_paused(&mut self) {
        self.note(Finding::new(READY, false, "Paused", format!("the annotation {PAUSED} is set")));
    }
}
