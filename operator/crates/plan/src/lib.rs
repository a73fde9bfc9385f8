//! Decides a deployment's next steps from its spec and what was observed.
//!
//! Nothing here does I/O, reads a clock or knows which runtime asks. No step relies on an earlier one having been
//! taken, so a runtime may be killed anywhere.

mod backlog;
mod form;
mod memory;
mod report;
mod settings;
mod shape;
mod step;
mod update;
mod world;

pub use backlog::{Meter, Traffic};
use russet_api::{Deployment, DeploymentStatus, Finding, Invalid, READY};
use russet_client::Address;
pub use settings::Settings;
pub use step::Step;
pub use world::*;

#[derive(Clone, Debug)]
pub struct Plan {
    /// The nodes that should exist.
    pub members: Vec<NodeId>,
    /// What a node that starts now should read.
    pub settings: Settings,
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
}

/// Refuses a spec whose sizes do not add up, as `plan` would.
pub fn check(deployment: &Deployment) -> Result<(), Invalid> {
    memory::Budget::new(&deployment.spec).map(drop)
}

/// `deployment.status` must hold the deployment's identity.
pub fn plan(deployment: &Deployment, world: &World, address: &dyn Fn(NodeId) -> Address) -> Result<Plan, Invalid> {
    let budget = memory::Budget::new(&deployment.spec)?;
    let backlog = backlog::size(deployment, &budget, world.traffic);
    let members = shape::members(deployment, world);
    let peers: Vec<_> = members.iter().copied().map(address).collect();
    let settings = Settings::wanted(deployment, &budget, backlog, &peers);

    let overfull = memory::overfull(deployment, world, &budget);
    let formation = form::form(deployment, world);
    let mut steps = Vec::new();
    if overfull.is_none() {
        steps.extend(update::steps(deployment, world, &members, &settings));
    }
    // What was observed of a node says nothing of the process that replaces it.
    if !steps.iter().any(|step| matches!(step, Step::Restart { .. })) {
        steps.extend(formation.steps.iter().cloned());
        steps.extend(shape::forget_strangers(world, &peers));
    }

    let status = DeploymentStatus {
        formed: formation.formed,
        restore: formation.restore.clone(),
        backlog_bytes: Some(backlog),
        backlog_seconds: backlog::seconds_covered(backlog, world.traffic),
        ..report::status(deployment, world, &members)
    };
    let held = overfull.is_some();
    let obstacle = overfull.or(formation.obstacle).or_else(|| report::unsettled(deployment, world, &members, &steps));
    let mut findings = vec![report::ready(obstacle), report::available(deployment, world)];
    findings.push(memory::pressure(deployment, world));
    findings.extend(report::archiving(deployment, world));
    findings.extend(formation.restored);
    Ok(Plan { members, settings, held, steps, status, findings })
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

/// Reasons that waiting will not clear.
pub mod reason {
    pub const DATA_LOST: &str = "DataLost";
    pub const NODE_FAILING: &str = "NodeFailing";
    pub const RESTORE_FAILED: &str = "RestoreFailed";
    pub const RESTORE_SKIPPED: &str = "RestoreSkipped";
}
