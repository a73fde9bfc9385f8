//! What must hold at every step of a cluster's run, and at its end.

use crate::cluster::{Node, SLOTS, World, index_of};
use russet_quorum::cluster::Membership;
use russet_resp::SlotSet;
use std::collections::BTreeMap;

#[derive(Default)]
pub struct History {
    pub has_lost_a_disk: bool,
    /// By shard and epoch.
    primaries: BTreeMap<(String, u64), usize>,
    /// By slot and epoch.
    owners: BTreeMap<(u16, u64), String>,
}

impl History {
    pub fn changes(&self) -> (usize, usize) {
        (
            self.primaries.keys().filter(|(_, epoch)| *epoch > 1).count(),
            self.owners.keys().filter(|(_, epoch)| *epoch > 1).count(),
        )
    }

    /// A primary that has lost its disk has lost its vote for itself, so another may win that epoch again.
    pub fn forget_terms_of(&mut self, node: usize) {
        self.primaries.retain(|_, primary| *primary != node);
    }

    /// After each step of one node.
    pub fn observe(&mut self, nodes: &[Node], index: usize, now: u64) {
        let Some(members) = nodes[index].members.as_ref().filter(|members| members.me.is_primary()) else { return };
        let (me, fail) = (&members.me, |what: String| panic!("at {now}: {what}\n{}", describe(nodes)));
        let others =
            || nodes.iter().filter_map(|node| Some((node, node.members.as_ref()?))).filter(|(_, it)| it.me.id != me.id);
        match self.primaries.insert((me.shard.clone(), me.epoch()), index) {
            Some(other) if other != index => fail(format!("nodes {other} and {index} were primaries in one epoch")),
            Some(_) => {}
            None => {
                let gave_way =
                    |it: &Membership| it.status.yields_to.as_ref() == Some(&me.id) && members.is_up(&it.me.id);
                for (old, _) in others().filter(|(_, it)| gave_way(it) && !it.is_recovering()) {
                    if !nodes[index].log.as_ref().unwrap().starts_with(old.log.as_ref().unwrap()) {
                        fail(format!("the handover to node {index} lost writes"));
                    }
                }
            }
        }
        if now >= members.lease() || nodes.len() > 100 {
            return;
        }
        let open = members.open_slots();
        for (slot, epoch) in
            me.claim.iter().flat_map(|claim| claim.slots.iter()).filter(|(slot, _)| open.contains(*slot))
        {
            if self.owners.insert((slot, epoch), me.shard.clone()).is_some_and(|other| other != me.shard) {
                fail(format!("slot {slot} had two owners in epoch {epoch}"));
            }
        }
        for (_, other) in others().filter(|(_, other)| now < other.lease()) {
            let overlaps =
                if members.rules.sharded { !other.open_slots().intersection(&open).is_empty() } else { true };
            if overlaps {
                fail(format!("nodes {index} and {} take the same writes", index_of(&other.me.id)));
            }
        }
    }
}

pub fn has_converged(world: &World) -> Result<(), String> {
    let views: Vec<&Membership> = world.nodes.iter().filter_map(|node| node.members.as_ref()).collect();
    let mut open = SlotSet::default();
    for view in &views {
        let (me, name) = (&view.me, index_of(&view.me.id));
        let is_settled = match (me.witness, me.is_primary()) {
            (true, _) => true,
            (_, true) => world.network.now < view.lease() && me.offer().is_none() && view.is_committed(me),
            (_, false) => view.status.linked,
        };
        if !is_settled || view.ownership != views[0].ownership || view.peers.len() + 1 != views.len() {
            return Err(format!("node {name} has not settled"));
        }
        open = open.union(&view.open_slots());
    }
    let wanted = if world.rules.sharded { usize::from(SLOTS) } else { 0 };
    if open.len() == wanted { Ok(()) } else { Err(format!("only slots {open} are served")) }
}

pub fn describe(nodes: &[Node]) -> String {
    let line = |(index, node): (usize, &Node)| {
        let view =
            node.members.as_ref().map(|it| (it.lease(), it.voters().map(index_of).collect::<Vec<_>>(), &it.status));
        let stored = node.stored.as_ref().map(|it| (&it.me.claim, &it.votes));
        format!("{index} {} {stored:?}\n    {view:?}\n", node.blank.shard).replace(&"0".repeat(38), "")
    };
    nodes.iter().enumerate().map(line).collect()
}
