//! What must hold at every step of a cluster's run, and at its end.

use super::{
    moves::Stream,
    node::{Node, id_of, index_of},
    world::World,
};
use russet_quorum::{
    cluster::{Membership, Record},
    lifecycle::Phase,
};
use russet_resp::SlotSet;
use std::collections::BTreeMap;

#[derive(Default)]
pub struct History {
    /// The node that has lost its disk.
    lost_disk: Option<usize>,
    /// By shard and epoch.
    primaries: BTreeMap<(String, u64), usize>,
    /// By slot and epoch.
    owners: BTreeMap<(u16, u64), String>,
    /// Slots that a target has accepted, and has not opened yet.
    acceptances: Vec<Acceptance>,
}

struct Acceptance {
    target: usize,
    starts: u64,
    /// The target's epoch as a primary.
    term: u64,
    /// The slots' new epoch.
    epoch: u64,
    stream: usize,
}

#[track_caller]
pub fn fail(nodes: &[Node], now: u64, what: &str) -> ! {
    panic!("at {now}: {what}\n{}", describe(nodes))
}

impl History {
    pub fn elections(&self) -> usize {
        self.primaries.keys().filter(|(_, epoch)| *epoch > 1).count()
    }

    pub fn slot_flips(&self) -> usize {
        self.owners.keys().filter(|(_, epoch)| *epoch > 1).count()
    }

    /// Returns whether this is the run's first.
    pub fn allow_lost_disk(&mut self, node: usize) -> bool {
        if self.lost_disk.is_some() {
            return false;
        }
        self.lost_disk = Some(node);
        // A primary that has lost its disk has lost its vote for itself, so another may win that epoch again.
        self.primaries.retain(|_, primary| *primary != node);
        true
    }

    pub fn note_acceptance(&mut self, nodes: &[Node], target: usize, epoch: u64, stream: usize) {
        let term = nodes[target].members().map_or(0, |members| members.me.epoch());
        self.acceptances.push(Acceptance { target, starts: nodes[target].starts, term, epoch, stream });
    }

    /// After each step of one node.
    pub fn observe(&mut self, nodes: &[Node], streams: &[Stream], index: usize, now: u64) {
        let Some(members) = nodes[index].members() else { return };
        if members.status.has_data && nodes[index].has_copy_since.is_none() {
            fail(nodes, now, &format!("node {index} says that it has data, and has none"));
        }
        if !members.me.is_primary() {
            return;
        }
        match self.primaries.insert((members.me.shard.clone(), members.me.epoch()), index) {
            None => check_handover(nodes, members, now),
            Some(other) if other == index => {}
            Some(other) => fail(nodes, now, &format!("nodes {other} and {index} were primaries in one epoch")),
        }
        // These take too long in a large cluster.
        if now < members.lease() && nodes.len() <= 100 {
            let open = members.open_slots();
            self.check_owners(nodes, members, &open, now);
            self.check_opened_slots(nodes, streams, members, &open, now);
        }
    }

    fn check_owners(&mut self, nodes: &[Node], members: &Membership, open: &SlotSet, now: u64) {
        let me = &members.me;
        let held = me.claim.iter().flat_map(|claim| claim.slots.iter());
        for (slot, epoch) in held.filter(|(slot, _)| open.contains(*slot)) {
            if *self.owners.entry((slot, epoch)).or_insert_with(|| me.shard.clone()) != me.shard {
                fail(nodes, now, &format!("slot {slot} had two owners in epoch {epoch}"));
            }
        }
        let others = nodes.iter().filter_map(Node::members).filter(|other| other.me.id != me.id);
        for other in others.filter(|other| now < other.lease()) {
            if !members.rules.sharded || !other.open_slots().intersection(open).is_empty() {
                let [one, other] = [me, &other.me].map(|record| index_of(&record.id));
                fail(nodes, now, &format!("nodes {one} and {other} take the same writes"));
            }
        }
    }

    /// A target opens slots only with every write that their source took.
    fn check_opened_slots(
        &mut self,
        nodes: &[Node],
        streams: &[Stream],
        members: &Membership,
        open: &SlotSet,
        now: u64,
    ) {
        let index = index_of(&members.me.id);
        let node = &nodes[index];
        let is_opened = |it: &mut Acceptance| {
            let has_epoch = |slot| members.me.claim.iter().any(|claim| claim.slots.epoch_of(slot) == Some(it.epoch));
            let is_same_office = it.target == index && it.starts == node.starts && it.term == members.me.epoch();
            is_same_office && streams[it.stream].slots.iter().all(|slot| open.contains(slot) && has_epoch(slot))
        };
        for acceptance in self.acceptances.extract_if(.., is_opened) {
            let Stream { source, slots, owed, .. } = &streams[acceptance.stream];
            let lost = owed.difference(&node.log.contents(slots, node.log.end())).count();
            if lost > 0 {
                let what = format!("node {index} opened slots {slots} without {lost} writes that node {source} took");
                fail(nodes, now, &what);
            }
        }
    }
}

fn check_handover(nodes: &[Node], heir: &Membership, now: u64) {
    let index = index_of(&heir.me.id);
    for old in nodes {
        let Some(members) = old.members() else { continue };
        let gave_way = members.status.yields_to.as_ref() == Some(&heir.me.id) && heir.is_up(&members.me.id);
        if gave_way && !members.is_recovering() && !nodes[index].log.own_writes().starts_with(&old.log.own_writes()) {
            fail(nodes, now, &format!("the handover to node {index} lost writes"));
        }
    }
}

/// A replica that goes on with its primary's log has no write that the primary lacks.
pub fn check_logs_agree(world: &World, replica: usize, primary: usize) {
    if !world.nodes[primary].log.starts_with(&world.nodes[replica].log) {
        let what = format!("node {replica} goes on with the log of node {primary}, though their writes differ");
        fail(&world.nodes, world.network.now, &what);
    }
}

/// A node starts empty unasked only if its shard kept nothing that a user could miss.
pub fn check_unordered_start(world: &World, index: usize) {
    let claim = world.nodes[index].members().and_then(|members| members.me.claim.as_ref());
    let has_keys = !world.rules.sharded || claim.is_some_and(|claim| !claim.slots.is_empty());
    if world.is_persistent && has_keys {
        fail(&world.nodes, world.network.now, &format!("node {index} starts empty, and no user has accepted the loss"));
    }
}

/// A copy that was still being loaded when this node started may be missed. Any older one must be found.
pub fn check_no_copy_is_given_up(world: &World, index: usize) {
    let node = &world.nodes[index];
    let started_at = node.process.as_ref().map(|process| process.started_at);
    let has_older_copy = |other: &Node| other.has_copy_since.is_some() && other.has_copy_since < started_at;
    if world.nodes.iter().any(|other| other.blank.shard == node.blank.shard && has_older_copy(other)) {
        fail(&world.nodes, world.network.now, &format!("node {index} starts empty, though its shard has a copy"));
    }
}

/// An offer is sent only once half of the voters have stored it, so that every later primary of the source knows it.
pub fn check_offer_is_stored(world: &World, source: usize) {
    let Some(members) = world.nodes[source].members() else { return };
    let has_stored = |voter: &&Record| {
        let index = index_of(&voter.id);
        let mut records = world.nodes[index].stored.iter().flat_map(|stored| stored.peers.iter().chain([&stored.me]));
        let has_offer = records.any(|record| record.id == members.me.id && record.offer() == members.me.offer());
        has_offer || world.history.lost_disk == Some(index)
    };
    for electorate in members.me.claim.iter().flat_map(|claim| &claim.electorates) {
        let voters = members.records().filter(|record| electorate.contains(&record.shard));
        if 2 * voters.clone().filter(has_stored).count() < voters.count() {
            fail(&world.nodes, world.network.now, &format!("node {source} sends an offer that too few have stored"));
        }
    }
}

/// Slots are accepted only once their keys would outlive a power cut, or a failover to any replica within reach.
pub fn check_import_is_safe(world: &World, target: usize, slots: &SlotSet) {
    let node = &world.nodes[target];
    let imported = node.log.contents(slots, node.log.end());
    if !imported.is_subset(&node.log.contents(slots, node.log.synced())) {
        fail(&world.nodes, world.network.now, &format!("node {target} accepts slots that are not on its disk"));
    }
    let on_bus = world.peers_on_bus(target);
    let replicas =
        (0..world.nodes.len()).filter(|peer| *peer != target && world.nodes[*peer].blank.shard == node.blank.shard);
    let has_data = |peer: usize| node.members().is_some_and(|members| members.status_of(&id_of(peer)).has_data);
    let successors = replicas.clone().filter(|peer| on_bus.contains(peer) && has_data(*peer));
    let logs = replicas.map(|peer| &world.nodes[peer].log);
    let copies = logs.filter(|log| imported.is_subset(&log.contents(slots, log.end())));
    if copies.count() < successors.count() {
        fail(&world.nodes, world.network.now, &format!("node {target} accepts slots that a replica lacks"));
    }
}

pub fn has_converged(world: &World) -> Result<(), String> {
    let first = world.nodes[0].members().ok_or("node 0 is down")?;
    let mut open = SlotSet::default();
    for (index, node) in world.nodes.iter().enumerate() {
        let process = node.process.as_ref().ok_or(format!("node {index} is down"))?;
        let view = &process.members;
        let has_role = if view.me.is_primary() {
            world.network.now < view.lease() && view.is_committed(&view.me) && node.acts_as_primary()
        } else {
            let is_in_sync = view.leader().is_some_and(|leader| view.is_in_sync(leader, &view.me.id));
            view.me.witness || (view.status.linked && is_in_sync == world.rules.synchronous)
        };
        let agrees = view.ownership == first.ownership && view.peers.len() + 1 == world.nodes.len();
        if !has_role || !agrees || process.moves.is_busy(view) || node.phase() != Some(Phase::Serving) {
            return Err(format!("node {index} has not settled"));
        }
        open = open.union(&view.open_slots());
    }
    let wanted = if world.rules.sharded { usize::from(world.slot_count) } else { 0 };
    if open.len() == wanted { Ok(()) } else { Err(format!("only slots {open} are served")) }
}

pub fn describe(nodes: &[Node]) -> String {
    let line = |(index, node): (usize, &Node)| {
        let view = node.members().map(|it| (it.lease(), it.voters().map(index_of).collect::<Vec<_>>(), &it.status));
        let stored = node.stored.as_ref().map(|it| (&it.me.claim, &it.votes));
        let phase = node.phase().map_or("down", Phase::name);
        format!("{index} {} {phase} {stored:?}\n    {view:?}\n", node.blank.shard).replace(&"0".repeat(38), "")
    };
    nodes.iter().enumerate().map(line).collect()
}
