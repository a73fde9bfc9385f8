//! Decides a deployment's next steps from its spec and what was observed.
//!
//! Nothing here does I/O, reads a clock or knows which runtime asks. No step relies on an earlier one having been
//! taken, so a runtime may be killed anywhere.

mod backlog;
pub mod balance;
mod conditions;
mod form;
mod majority;
mod members;
mod memory;
mod node_id;
mod preview;
mod proven;
mod rebalance;
mod report;
mod revive;
mod roles;
mod settings;
mod step;
mod update;
mod volume;
mod world;

use std::collections::BTreeSet;

pub use backlog::{Meter, Traffic};
use members::Situation;
pub use node_id::{NodeId, SENTINELS, group_name};
pub use preview::{Action, Change, preview};
use russet_api::{Deployment, DeploymentStatus, Finding, Invalid, PAUSED, READY};
use russet_client::Address;
pub use settings::{Settings, Wanted};
pub use step::Step;
pub use volume::{volume_shortfall, volume_size};
pub use world::*;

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
    /// To be taken in order, up to the first that fails.
    pub steps: Vec<Step>,
    /// Its conditions are still the earlier ones; `findings` replace them.
    pub status: DeploymentStatus,
    pub findings: Vec<Finding>,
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

/// Refuses a spec whose sizes do not add up. `earlier` is the one in force.
pub fn check(deployment: &Deployment, earlier: Option<&Deployment>) -> Result<(), Invalid> {
    memory::Budget::new(&deployment.spec)?;
    volume::check(&deployment.spec, earlier.map(|earlier| &earlier.spec))
}

/// `deployment.status` must hold the deployment's identity.
pub fn plan(deployment: &Deployment, world: &World, address: &dyn Fn(NodeId) -> Address) -> Result<Plan, Invalid> {
    let budget = memory::Budget::new(&deployment.spec)?;
    let backlog = backlog::size(deployment, &budget, world.traffic);
    let now = &Situation::new(deployment, world);
    let peers: Vec<_> = now.members.iter().copied().map(address).collect();
    let wanted = Wanted::new(deployment, &budget, backlog, &peers);
    let settings = proven::starting_settings(now, &wanted);

    let overfull = memory::overfull(deployment, world, &budget);
    let update = if overfull.is_none() { update::update(now, &wanted, &settings) } else { update::Update::default() };
    let formation = form::form(now);
    let revival = if formation.has_begun { revive::revive(now) } else { revive::Revival::default() };
    // Restarts come before moves, as they may bring the memory that the moves need.
    let rebalance = rebalance::rebalance(now, &budget, update.outdated.is_none());

    let mut steps = Some(roles::handovers(now)).filter(|steps| !steps.is_empty()).unwrap_or(update.steps);
    if !steps.iter().any(Step::is_disruptive) {
        steps.extend([formation.steps, revival.steps, rebalance.steps, now.forget_strangers()].concat());
    }
    // These go first, so that no step that fails holds them up.
    let (takeovers, taken_over) = majority::takeovers(now);
    steps.splice(..0, takeovers);

    let status = DeploymentStatus {
        formed: formation.formed,
        forming_shards: formation.shards,
        following: follows_outside(deployment),
        taken_over,
        restore: formation.restore,
        rebalance: rebalance.progress,
        backlog_bytes: Some(backlog),
        backlog_seconds: backlog::seconds_covered(backlog, world.traffic),
        ..report::status(now)
    };
    let held = overfull.is_some();
    let outdated = update.outdated.map(|id| Obstacle::new(reason::UPDATING, format!("{} must restart", now.name(id))));
    let obstacle = (revival.obstacle.or_else(|| majority::obstacle(now)).or(overfull).or(formation.obstacle))
        .or_else(|| report::underway(deployment, &steps))
        .or_else(|| report::unwell(now))
        .or(outdated.or(rebalance.refusal).or(rebalance.obstacle))
        .or_else(|| report::loose_ends(now, &steps));
    let findings =
        [report::ready(obstacle)].into_iter().chain(conditions::all(now)).chain(formation.restored).collect();
    let behind = world.servers().filter(|(id, it)| !it.is_in_sync() && now.members_of(id.shard).count() > 1);
    let fragile = behind.map(|(id, _)| id.shard).collect();
    Ok(Plan { members: now.members.clone(), settings, fragile, held, steps, status, findings })
}

/// Following replaces the data, so only a deployment that has done so from its start may.
fn follows_outside(deployment: &Deployment) -> bool {
    deployment.spec.replica_of.is_some() && (deployment.status.following || !deployment.status.formed)
}

/// Why a deployment is not Ready.
#[derive(Clone, Debug)]
struct Obstacle {
    reason: &'static str,
    message: String,
}

impl Obstacle {
    fn new(reason: &'static str, message: impl Into<String>) -> Self {
        Self { reason, message: message.into() }
    }
}

/// Reasons that more than one place gives or looks for.
pub mod reason {
    pub const AWAITING_DATA: &str = "AwaitingData";
    pub const DATA_LOST: &str = "DataLost";
    pub const DATA_WOULD_NOT_FIT: &str = "DataWouldNotFit";
    pub const FORMING: &str = "Forming";
    pub const NODE_FAILING: &str = "NodeFailing";
    pub const NO_MAJORITY: &str = "NoMajority";
    pub const REBALANCING: &str = "Rebalancing";
    pub const RESTORE_FAILED: &str = "RestoreFailed";
    pub const RESTORE_SKIPPED: &str = "RestoreSkipped";
    pub const RESTORING: &str = "Restoring";
    pub const STEP_FAILED: &str = "StepFailed";
    pub const UPDATING: &str = "Updating";
    pub const VOLUME_FAILING: &str = "VolumeFailing";
    pub const WAITING: &str = "Waiting";
    pub const WAITING_FOR_NODES: &str = "WaitingForNodes";
}
