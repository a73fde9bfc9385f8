//! Gives each shard its first primary, empty or restored. It happens once in the life of the data.

use russet_api::{Deployment, Finding, RESTORED, RestoreFrom, RestoreProgress};
use russet_client::NodeState;
use russet_resp::{SLOT_COUNT, SlotSet};

use crate::{NodeId, Obstacle, Outcome, Step, Task, World, reason, report::listed};

#[derive(Default)]
pub(crate) struct Formation {
    pub formed: bool,
    pub restore: Option<RestoreProgress>,
    pub steps: Vec<Step>,
    pub obstacle: Option<Obstacle>,
    pub restored: Option<Finding>,
}

pub(crate) fn form(deployment: &Deployment, world: &World) -> Formation {
    let mut shards = 0..deployment.topology.shards;
    let formed = deployment.status.formed || shards.all(|shard| world.primary(shard).is_some());
    let mut formation = Formation { formed, restore: deployment.status.restore.clone(), ..Formation::default() };
    if formed {
        formation.steps.extend(world.job.as_ref().map(|_| Step::DropJob));
        formation.obstacle = lost_data(deployment, world);
    } else if let Some(unborn) = unborn_shards(deployment, world) {
        formation.advance(deployment, world, &unborn);
    }
    formation.restored = formation.restore_finding(deployment);
    formation
}

/// The first node and the slots of each shard that has never had a primary. `None` while any node is unheard.
fn unborn_shards(deployment: &Deployment, world: &World) -> Option<Vec<(NodeId, SlotSet)>> {
    let mut everyone = NodeId::all(deployment.topology).chain(world.nodes.keys().copied());
    if !everyone.all(|id| world.server(id).is_some()) {
        return None;
    }
    let known = world.servers().flat_map(|(_, server)| server.known_nodes());
    let owned = known.fold(SlotSet::default(), |owned, node| owned.union(&node.slots));
    let count = deployment.topology.shards;
    let shards = (0..count).map(|shard| (NodeId { shard, ordinal: 0 }, even_share(shard, count)));
    let unborn = shards.filter(|(first, slots)| {
        let is_blank = |state| matches!(state, NodeState::Fenced | NodeState::Replaying | NodeState::Replayed);
        world.servers_of(first.shard).all(|(_, it)| is_blank(it.state)) && owned.intersection(slots).is_empty()
    });
    Some(unborn.collect())
}

/// The same split as `redis-cli --cluster create` makes.
fn even_share(shard: u16, count: u16) -> SlotSet {
    let bound = |shard: u16| ((2 * usize::from(shard) * SLOT_COUNT / usize::from(count)).div_ceil(2)) as u16;
    (bound(shard)..bound(shard + 1)).collect()
}

impl Formation {
    fn advance(&mut self, deployment: &Deployment, world: &World, unborn: &[(NodeId, SlotSet)]) {
        let requested = deployment.restore_from();
        let begun = unborn.len() < usize::from(deployment.topology.shards);
        // Once one shard serves a moment, the others must get the same one, whatever the spec says now.
        self.restore.take_if(|restore| !begun && Some(&restore.requested) != requested.as_ref());
        match (self.restore.clone(), requested) {
            _ if unborn.is_empty() => self.obstacle = lost_data(deployment, world),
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
        let tainted = unborn.iter().filter(|(first, _)| !is_in(world, *first, NodeState::Fenced));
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
        self.obstacle = Some(Obstacle::new("Restoring", format!("reading the archive {}", requested.source)));
        if let Some((time, deployment_id)) = self.run(world, Task::Pin(requested.clone()), &[]) {
            self.restore =
                Some(RestoreProgress { pinned: requested.pinned(time, deployment_id), requested, time: None });
        }
    }

    fn load(&mut self, deployment: &Deployment, world: &World, unborn: &[(NodeId, SlotSet)], pinned: RestoreFrom) {
        self.obstacle = Some(Obstacle::new("Restoring", format!("loading {}", pinned.source)));
        let Some((time, _)) = self.run(world, Task::Load(pinned), unborn) else { return };
        self.restore = self.restore.take().map(|restore| RestoreProgress { time: Some(time), ..restore });
        if unborn.iter().all(|(first, _)| is_in(world, *first, NodeState::Replayed)) {
            self.bootstrap(deployment, unborn);
        } else {
            // A node has restarted, and restored data is only in memory.
            self.steps.push(Step::DropJob);
        }
    }

    /// Works toward a job that has done `task`, and gives its time and history once it has.
    fn run(&mut self, world: &World, task: Task, targets: &[(NodeId, SlotSet)]) -> Option<(String, Option<String>)> {
        match &world.job {
            None => self.steps.push(Step::StartJob { task, targets: targets.to_vec() }),
            Some(job) if job.task != task => self.steps.push(Step::DropJob),
            Some(job) => match &job.outcome {
                Outcome::Running => {}
                Outcome::Stalled(cause) => self.obstacle = Some(Obstacle::new("RestoreStalled", cause)),
                Outcome::Failed(cause) => self.obstacle = Some(Obstacle::new(reason::RESTORE_FAILED, cause)),
                Outcome::Succeeded { time, deployment_id } => return Some((time.clone(), deployment_id.clone())),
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
            (false, _, None) => (false, "Restoring", "waiting for the servers".into()),
        };
        Some(Finding::new(RESTORED, holds, reason, message))
    }
}

fn moment(RestoreProgress { pinned, time, .. }: &RestoreProgress) -> String {
    format!("{} as of {}", pinned.source, time.as_deref().or(pinned.time.as_deref()).unwrap_or("its latest time"))
}

fn is_in(world: &World, id: NodeId, state: NodeState) -> bool {
    world.server(id).is_some_and(|server| server.state == state)
}

/// Shards that have had data, and of which no node has any now. While one has, the servers hand the shard to it.
fn lost_data(deployment: &Deployment, world: &World) -> Option<Obstacle> {
    let is_lost = |shard: &u16| {
        let nodes = NodeId::all(deployment.topology).chain(world.nodes.keys().copied()).filter(|id| id.shard == *shard);
        let states: Vec<_> = nodes.map(|id| world.server(id).map(|server| server.state)).collect();
        let is_empty = |state: &_| matches!(state, Some(NodeState::Fenced | NodeState::Lost | NodeState::Syncing));
        states.iter().all(is_empty) && (deployment.status.formed || states.contains(&Some(NodeState::Lost)))
    };
    let shards = listed((0..deployment.topology.shards).filter(is_lost).map(|shard| shard.to_string()))?;
    let message = format!(
        "every node of shard {shards} has lost its data, and the shard is not started empty; \
         bring a volume back, or restore into a new deployment"
    );
    Some(Obstacle::new(reason::DATA_LOST, message))
}
