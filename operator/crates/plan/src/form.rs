//! Gives each shard its first primary, empty or restored. It happens once in the life of the data.

use russet_api::{Deployment, Finding, RESTORED, RestoreFrom, RestoreProgress};
use russet_protocol::Phase;
use russet_resp::SlotSet;

use crate::{
    NodeId, Outcome, Step, Success, Task, World, balance::even_share, members::Situation, obstacle::Obstacle, reason,
};

#[derive(Default)]
pub(crate) struct Formation {
    pub formed: bool,
    /// Every shard has had its first primary, though it may have lost it since.
    pub has_begun: bool,
    /// The count that it forms with.
    pub shards: Option<u16>,
    pub restore: Option<RestoreProgress>,
    pub steps: Vec<Step>,
    pub obstacle: Option<Obstacle>,
    pub restored: Option<Finding>,
}

pub(crate) fn form(now: &Situation) -> Formation {
    let (deployment, world, status) = (now.deployment, now.world, &now.deployment.status);
    let is_whole =
        if deployment.is_cluster() { world.covers_all_slots(now.shards()) } else { world.primary(0).is_some() };
    let formed = status.formed || is_whole;
    let mut formation =
        Formation { formed, has_begun: formed, restore: status.restore.clone(), ..Formation::default() };
    if formed {
        formation.steps.extend(world.job.as_ref().map(|_| Step::DropJob));
    } else if let Some(unborn) = unborn_shards(now) {
        // The count is stored before any shard gets its share, so that an edit cannot leave the shares at odds.
        formation.shards = Some(now.topology.shards);
        if status.forming_shards.is_some() {
            formation.advance(now, &unborn);
        }
    } else {
        formation.shards = status.forming_shards;
    }
    formation.restored = formation.restore_finding(deployment);
    formation
}

/// The first node and the slots of each shard that has never had a primary. `None` while any node is unheard.
fn unborn_shards(now: &Situation) -> Option<Vec<(NodeId, SlotSet)>> {
    let (world, count) = (now.world, now.topology.shards);
    if !now.members.iter().chain(world.nodes.keys()).all(|id| world.server(*id).is_some()) {
        return None;
    }
    let is_blank = |state| matches!(state, Phase::Fenced | Phase::Replaying | Phase::Replayed);
    let unborn = (0..count).filter(|shard| world.servers_of(*shard).all(|(_, server)| is_blank(server.state)));
    Some(unborn.map(|shard| (NodeId { shard, ordinal: 0 }, even_share(shard, count))).collect())
}

impl Formation {
    fn advance(&mut self, now: &Situation, unborn: &[(NodeId, SlotSet)]) {
        let (deployment, world) = (now.deployment, now.world);
        let requested = deployment.restore_from();
        let begun = unborn.len() < usize::from(now.topology.shards);
        // Once one shard serves a moment, the others must get the same one, whatever the spec says now.
        self.restore.take_if(|restore| !begun && Some(&restore.requested) != requested.as_ref());
        match (self.restore.clone(), requested) {
            _ if unborn.is_empty() => self.has_begun = true,
            (Some(restore), _) => self.load(deployment, world, unborn, restore.pinned),
            (None, Some(_)) if begun => {
                let message = "only some shards have data, from a moment that is not known; \
                               delete this resource and its volumes, and apply it again";
                self.obstacle = Some(Obstacle::new(reason::RESTORE_FAILED, message));
            }
            (None, Some(requested)) => self.pin(world, requested),
            (None, None) => self.start_empty(deployment, world, unborn),
        }
    }

    fn start_empty(&mut self, deployment: &Deployment, world: &World, unborn: &[(NodeId, SlotSet)]) {
        let tainted = unborn.iter().filter(|(first, _)| !is_in(world, *first, Phase::Fenced));
        let why = "its restore was called off";
        self.steps = match world.job {
            Some(_) => vec![Step::DropJob],
            None => tainted.map(|(first, _)| Step::Restart { node: *first, why: why.into() }).collect(),
        };
        if self.steps.is_empty() {
            self.bootstrap(deployment, unborn);
        }
    }

    /// The pin is stored before anything is loaded, as loading starts only from a status that holds it.
    fn pin(&mut self, world: &World, requested: RestoreFrom) {
        self.obstacle = Some(Obstacle::new(reason::RESTORING, format!("reading the archive {}", requested.source)));
        if let Some(Success { time, deployment_id, .. }) = self.run(world, Task::Pin(requested.clone()), &[]) {
            let pinned = requested.pinned(time, deployment_id);
            self.restore = Some(RestoreProgress { pinned, requested, time: None, remarks: None });
        }
    }

    fn load(&mut self, deployment: &Deployment, world: &World, unborn: &[(NodeId, SlotSet)], pinned: RestoreFrom) {
        self.obstacle = Some(Obstacle::new(reason::RESTORING, format!("loading {}", pinned.source)));
        let Some(Success { time, remarks, .. }) = self.run(world, Task::Load(pinned), unborn) else { return };
        self.restore = self.restore.take().map(|restore| RestoreProgress { time: Some(time), remarks, ..restore });
        if unborn.iter().all(|(first, _)| is_in(world, *first, Phase::Replayed)) {
            self.bootstrap(deployment, unborn);
        } else {
            // A node has restarted, and restored data is only in memory.
            self.steps.push(Step::DropJob);
        }
    }

    /// Works toward a job that has done `task`, and gives its result once it has.
    fn run(&mut self, world: &World, task: Task, targets: &[(NodeId, SlotSet)]) -> Option<Success> {
        match &world.job {
            None => self.steps.push(Step::StartJob { task, targets: targets.to_vec() }),
            Some(job) if job.task != task => self.steps.push(Step::DropJob),
            Some(job) => match &job.outcome {
                Outcome::Running => {}
                Outcome::Stalled(cause) => self.obstacle = Some(Obstacle::new("RestoreStalled", cause)),
                Outcome::Failed(cause) => self.obstacle = Some(Obstacle::new(reason::RESTORE_FAILED, cause)),
                Outcome::Succeeded(success) => return Some(success.clone()),
            },
        }
        None
    }

    fn bootstrap(&mut self, deployment: &Deployment, unborn: &[(NodeId, SlotSet)]) {
        for (node, slots) in unborn {
            self.steps.push(Step::Bootstrap { node: *node, slots: deployment.is_cluster().then(|| slots.clone()) });
        }
    }

    fn restore_finding(&self, deployment: &Deployment) -> Option<Finding> {
        if self.restore.is_none() && deployment.spec.restore_from.is_none() {
            return None;
        }
        let (holds, reason, message) = match (self.formed, &self.restore, &self.obstacle) {
            (true, Some(restore), _) => (true, "Restored", format!("restored {}", moment(restore))),
            (true, None, _) => (false, reason::RESTORE_SKIPPED, "the volumes already held data, which was kept".into()),
            (false, _, Some(obstacle)) => (false, obstacle.reason, obstacle.message.clone()),
            (false, _, None) => (false, reason::RESTORING, "waiting for the servers".into()),
        };
        Some(Finding::new(RESTORED, holds, reason, message))
    }
}

fn moment(RestoreProgress { pinned, time, remarks, .. }: &RestoreProgress) -> String {
    let time = time.as_deref().or(pinned.time.as_deref()).unwrap_or("its latest time");
    let remarks = remarks.as_ref().map(|remarks| format!("; {remarks}")).unwrap_or_default();
    format!("{} as of {time}{remarks}", pinned.source)
}

fn is_in(world: &World, id: NodeId, state: Phase) -> bool {
    world.server(id).is_some_and(|server| server.state == state)
}
