//! Shards of a formed deployment that have no primary, and that the servers cannot give one by themselves.

use russet_api::ACCEPT_LOSS;
use russet_protocol::Phase;
use russet_resp::SlotSet;

use crate::{NodeId, Server, Step, members::Situation, obstacle::Obstacle, reason, report::listed};

#[derive(Default)]
pub(crate) struct Revival {
    pub steps: Vec<Step>,
    pub obstacle: Option<Obstacle>,
}

pub(crate) fn revive(now: &Situation) -> Revival {
    let headless: Vec<_> = now.shards().filter(|shard| now.world.primary(*shard).is_none()).collect();
    if now.deployment.is_cluster() && now.world.covers_all_slots(now.shards()) {
        // The other shards have every slot, so these have nothing to lose.
        let staying = headless.into_iter().filter(|shard| *shard < now.topology.shards && !now.world.is_moving());
        return Revival { steps: staying.filter_map(|shard| start_slotless(now, shard)).collect(), obstacle: None };
    }
    let is_known = |shard: &u16| is_emptied(now, *shard);
    let found = |&shard: &u16| match headless.iter().all(is_known) {
        true => lost(now, shard, &headless),
        false => awaiting(now, shard),
    };
    let mut revivals: Vec<_> = headless.iter().filter_map(found).collect();
    let accepted = revivals.iter().position(|revival| !revival.steps.is_empty());
    revivals.drain(..).nth(accepted.unwrap_or(0)).unwrap_or_default()
}

fn is_emptied(now: &Situation, shard: u16) -> bool {
    now.servers_of(shard).is_some_and(|servers| servers.iter().all(|(_, server)| server.is_empty()))
}

/// Of the nodes that say that they cannot go on, the one with the most data.
fn stuck<'a>(now: &Situation<'a>, shard: u16) -> Option<(NodeId, &'a Server)> {
    let stuck = now.world.servers_of(shard).filter(|(_, it)| it.state == Phase::Lost || !it.awaiting.is_empty());
    stuck.max_by_key(|(id, it)| (!it.is_empty(), it.epoch, it.offset, it.state == Phase::Lost, *id))
}

fn start_slotless(now: &Situation, shard: u16) -> Option<Step> {
    let servers = now.servers_of(shard)?;
    if servers.iter().all(|(_, server)| server.state == Phase::Fenced) {
        return Some(Step::Bootstrap { node: servers.first()?.0, slots: Some(SlotSet::default()) });
    }
    stuck(now, shard).map(|(node, _)| Step::AcceptLoss { node })
}

fn awaiting(now: &Situation, shard: u16) -> Option<Revival> {
    let (node, server) = stuck(now, shard)?;
    let Some(names) = listed(server.awaiting.iter().map(|id| now.name(*id))) else { return left_behind(now, shard) };
    let message = format!("shard {shard} waits for {names}, which may have newer data; to go on without it");
    Some(offer(now, node, server, Step::AcceptLoss { node }, Obstacle::new(reason::AWAITING_DATA, message)))
}

/// The primary has lost its data while it was alone in sync, and a replica has an older copy.
fn left_behind(now: &Situation, shard: u16) -> Option<Revival> {
    let servers = now.servers_of(shard).filter(|_| now.deployment.spec.persistence.enabled)?;
    let (node, server) = *servers.iter().find(|(_, server)| server.state == Phase::Lost)?;
    let copies: Vec<_> = servers.iter().filter(|(_, server)| !server.is_empty()).collect();
    if !copies.iter().all(|(_, server)| server.is_left_out) {
        return None;
    }
    let names = listed(copies.iter().map(|(id, _)| now.name(*id)))?;
    let message = format!(
        "shard {shard} has lost its only copy in sync; bring that volume back, or restore into a new deployment; \
         to go on with the older data of {names}"
    );
    Some(offer(now, node, server, Step::AcceptLoss { node }, Obstacle::new(reason::DATA_LOST, message)))
}

fn lost(now: &Situation, shard: u16, headless: &[u16]) -> Option<Revival> {
    let (node, server, step) = match stuck(now, shard) {
        Some((node, server)) => (node, server, Step::AcceptLoss { node }),
        None => {
            let (node, server) = now.world.servers_of(shard).find(|(_, it)| it.state == Phase::Fenced)?;
            let slots = now.deployment.is_cluster().then(|| unclaimed(now, shard, headless));
            (node, server, Step::Bootstrap { node, slots })
        }
    };
    if !now.deployment.spec.persistence.enabled {
        return Some(Revival { steps: vec![step], obstacle: None });
    }
    let message = format!(
        "every node of shard {shard} has lost its data; bring a volume back, or restore into a new deployment; \
         to start the shard empty"
    );
    Some(offer(now, node, server, step, Obstacle::new(reason::DATA_LOST, message)))
}

/// The slots that no primary owns, and that no other emptied shard was last seen with.
fn unclaimed(now: &Situation, shard: u16, headless: &[u16]) -> SlotSet {
    let others = now.deployment.status.shards.iter();
    let others = others.filter(|it| it.name.parse().is_ok_and(|other| other != shard && headless.contains(&other)));
    let remembered = others.filter_map(|other| other.slots.as_ref()?.parse().ok());
    let owned = now.shards().filter_map(|other| Some(now.world.primary(other)?.1.slots.clone()));
    owned.chain(remembered).fold(SlotSet::all(), |rest, taken| rest.difference(&taken))
}

/// Takes the step if the user has agreed to it, and otherwise says how to.
fn offer(now: &Situation, node: NodeId, server: &Server, step: Step, mut obstacle: Obstacle) -> Revival {
    let consent = format!("{}@{:.8}-{}", now.name(node), server.run_id, server.epoch);
    if now.deployment.annotation(ACCEPT_LOSS) == Some(&consent) {
        return Revival { steps: vec![step], obstacle: None };
    }
    obstacle.message += &format!(", annotate this resource with {ACCEPT_LOSS}={consent}");
    Revival { steps: Vec::new(), obstacle: Some(obstacle) }
}
