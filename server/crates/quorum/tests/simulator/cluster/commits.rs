//! Acknowledging writes once they are committed, and checking that none of those is lost.

use super::{
    checks::fail,
    log::Write,
    node::{Node, id_of, index_of},
    world::World,
};
use russet_quorum::cluster::{Acknowledgement, OwnLog, Record};
use russet_resp::SlotSet;
use std::collections::{BTreeMap, BTreeSet};

/// The writes that clients were told are safe.
#[derive(Default)]
pub struct Promises {
    writes: Vec<Write>,
    /// Those whose slots moved away and were destroyed there, while their replies still waited at the source.
    void: BTreeSet<u64>,
    /// For each primary, its count of starts, its epoch and its open slots when its log was last searched for them.
    checked: BTreeMap<usize, (u64, u64, SlotSet)>,
}

impl Node {
    /// The slots in which it would answer a read now.
    fn readable_slots(&self, now: u64, slot_count: u16) -> SlotSet {
        match self.members().filter(|members| self.acts_as_primary() && now < members.read_lease()) {
            Some(members) if members.rules.sharded => members.open_slots(),
            Some(_) => (0..slot_count).collect(),
            None => SlotSet::default(),
        }
    }

    fn has(&self, write: &Write, end: usize) -> bool {
        self.log.contents(&[write.slot].into_iter().collect(), end).contains(&write.number)
    }
}

impl World {
    /// A replica tells its primary how much it has, or that it needs a snapshot.
    pub fn acknowledge(&mut self, replica: usize, primary: usize) {
        let run = self.process(replica).members.run();
        let offset = self.process(replica).loading.is_none().then(|| self.nodes[replica].log.end() as u64);
        let end = self.nodes[primary].log.end() as u64;
        let acknowledgement = Acknowledgement { id: &id_of(replica), run, offset };
        if self.process(primary).members.note_acknowledgement(acknowledgement, end) {
            self.settle(primary);
        }
        self.commit(primary);
    }

    pub fn commit(&mut self, index: usize) {
        if !self.nodes[index].acts_as_primary() {
            return;
        }
        if self.process(index).members.needs_fsync() && self.network.random.bool() {
            self.nodes[index].log.fsync();
        }
        let log = &self.nodes[index].log;
        let synced = if self.is_persistent { log.synced() } else { log.end() };
        let own = OwnLog { end: log.end() as u64, synced: synced as u64 };
        let process = self.process(index);
        if process.members.lacks_copies() {
            process.held.clear();
        }
        let committed = process.members.advance_commit(own);
        let released: Vec<_> = process.held.extract_if(.., |(end, _)| *end <= committed).collect();
        for (_, write) in released {
            if self.promises.void.contains(&write.number) {
                continue;
            }
            self.check_promise(index, write);
            self.promises.writes.push(write);
            self.tally.count("acknowledged writes");
        }
    }

    fn check_promise(&self, primary: usize, write: Write) {
        let now = self.network.now;
        let is_synced = !self.is_persistent || self.nodes[primary].has(&write, self.nodes[primary].log.synced());
        let copies = self.nodes.iter().filter(|node| node.ever_had.contains(&write.number)).count();
        if copies < self.rules.min_copies || (copies < 2 && !is_synced) {
            fail(&self.nodes, now, &format!("node {primary} acknowledged a write that one fault would lose"));
        }
        for (index, node) in self.nodes.iter().enumerate() {
            if node.readable_slots(now, self.slot_count).contains(write.slot) && !node.has(&write, node.log.end()) {
                fail(&self.nodes, now, &format!("a read on node {index} misses a write of node {primary}"));
            }
        }
    }

    /// A primary serves slots only with every write that was acknowledged in them.
    pub fn check_promises_are_kept(&mut self, index: usize) {
        let node = &self.nodes[index];
        let slots = node.readable_slots(self.network.now, self.slot_count);
        let Some(members) = node.members().filter(|_| !slots.is_empty() && !self.promises.writes.is_empty()) else {
            return;
        };
        let office = (node.starts, members.me.epoch(), slots.clone());
        if self.promises.checked.insert(index, office.clone()) == Some(office) {
            return;
        }
        let held = node.log.contents(&slots, node.log.end());
        let lost = self.promises.writes.iter().filter(|it| slots.contains(it.slot) && !held.contains(&it.number));
        if let lost @ 1.. = lost.count() {
            fail(&self.nodes, self.network.now, &format!("node {index} serves without {lost} acknowledged writes"));
        }
    }

    /// After a fault that destroys data. The promise is void for a write of which that took the last copy in sync,
    /// as when a primary that is alone loses its disk, or one power cut follows another.
    pub fn forgive_last_copies(&mut self) {
        let stored = self.nodes.iter().flat_map(|node| &node.stored);
        let mut primaries: Vec<&Record> = stored.flat_map(|it| it.peers.iter().chain([&it.me])).collect();
        primaries.retain(|record| record.is_primary());
        primaries.sort_by_key(|record| (record.epoch(), record.version()));
        let newest: BTreeMap<_, _> = primaries.into_iter().map(|record| (&record.shard, record)).collect();
        let copies_of = |slot: u16| {
            let owner = newest.values().max_by_key(|it| it.claim.as_ref().and_then(|claim| claim.slots.epoch_of(slot)));
            let members =
                owner.into_iter().flat_map(|it| it.in_sync().into_iter().flat_map(|set| set.keys()).chain([&it.id]));
            let logs = members.map(|id| &self.nodes[index_of(id)].log);
            logs.flat_map(|log| log.contents(&[slot].into_iter().collect(), log.end())).collect()
        };
        let kept: Vec<BTreeSet<u64>> = (0..self.slot_count).map(copies_of).collect();
        let before = self.promises.writes.len();
        let is_kept = |write: &Write| kept[usize::from(write.slot)].contains(&write.number);
        self.promises.writes.retain(is_kept);
        let held = self.nodes.iter().flat_map(|node| &node.process).flat_map(|process| &process.held);
        self.promises.void.extend(held.filter(|(_, write)| !is_kept(write)).map(|(_, write)| write.number));
        self.tally
            .add("acknowledged writes whose last copy in sync was destroyed", before - self.promises.writes.len());
    }
}
