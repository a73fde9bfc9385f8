//! Nodes that run the real membership around a model of the server: a log of writes, its replication, and moves.

use crate::{checks::History, network::Network};
use russet_quorum::cluster::{Heartbeat, Local, Membership, Record, Rules, Stored, Urgency};
use russet_resp::SlotSet;
use std::sync::Arc;

const TICK: u64 = 100;
pub const SLOTS: u16 = 12;

pub enum Event {
    Tick(usize),
    /// With the recipient's count of starts, as no connection outlives a process.
    Beat(usize, u64, Box<Heartbeat>),
}

/// A connection that carries slots. It is the source's, and the target knows of it until it breaks.
#[derive(Clone)]
pub struct Transfer {
    target: usize,
    slots: SlotSet,
    offer: Option<(u64, u64)>,
}

pub struct Node {
    pub blank: Record,
    pub members: Option<Membership>,
    pub stored: Option<Stored>,
    /// The writes that it has, each a number.
    pub log: Option<Vec<u64>>,
    linked_to: Option<usize>,
    export: Option<Transfer>,
    import: Option<usize>,
    starts: u64,
    pub frozen_until: u64,
    unix_skew: u64,
}

pub struct World {
    pub network: Network<Event>,
    pub nodes: Vec<Node>,
    pub rules: Rules,
    pub history: History,
    /// Heartbeats, and the size of one in a hundred.
    pub traffic: (u64, u64),
    /// Nodes act on news at their next tick, as busy ones do, rather than after each heartbeat.
    pub batches_news: bool,
}

pub fn index_of(id: &str) -> usize {
    id.parse().unwrap()
}

impl World {
    /// Shards that have each been bootstrapped, and whose nodes all know each other.
    pub fn new(seed: u64, rules: Rules, shards: &[usize], witnesses: usize, slots: u16) -> Self {
        let names = shards.iter().enumerate().flat_map(|(shard, size)| vec![Some(shard); *size]);
        let mut nodes = Vec::new();
        for (index, shard) in names.chain(vec![None; witnesses]).enumerate() {
            let name = shard.map_or(String::new(), |shard| format!("s{shard}"));
            let blank =
                Record { id: format!("{index:040}"), shard: name, witness: shard.is_none(), ..Record::default() };
            let (members, stored, log, linked_to, export, import, starts, frozen_until) = Default::default();
            nodes.push(Node {
                blank,
                members,
                stored,
                log,
                linked_to,
                export,
                import,
                starts,
                frozen_until,
                unix_skew: 1 << 40,
            });
        }
        let mut records: Vec<Record> = nodes.iter().map(|node| node.blank.clone()).collect();
        let electorate = Arc::new((0..shards.len()).map(|shard| format!("s{shard}")).collect());
        for (shard, size) in shards.iter().enumerate() {
            let first: usize = shards[..shard].iter().sum();
            let share = |shard: usize| (shard * usize::from(slots) / shards.len()) as u16;
            let held = (share(shard)..share(shard + 1)).filter(|_| rules.sharded).collect();
            for index in first..first + size {
                let claim = records[index].claim.insert(Default::default());
                (claim.version, claim.epoch, claim.follows) = (1, 1, (index != first).then(|| format!("{first:040}")));
                claim.slots = if index == first { claim.slots.with(&held, 1) } else { Default::default() };
                claim.electorates.extend(Some(Arc::clone(&electorate)).filter(|_| rules.sharded && index == first));
                nodes[index].log = Some(vec![0]);
            }
        }
        let mut world = Self {
            network: Network::new(seed),
            nodes,
            rules,
            history: History::default(),
            traffic: (0, 0),
            batches_news: false,
        };
        for index in 0..records.len() {
            let mut peers = records.clone();
            world.nodes[index].stored = Some(Stored { me: peers.remove(index), peers, votes: Default::default() });
            world.start(index);
            let phase = world.network.random.u64(..TICK);
            world.network.after(phase, Event::Tick(index));
        }
        world
    }

    pub fn start(&mut self, index: usize) {
        let node = &mut self.nodes[index];
        if node.members.is_none() {
            let stored = node.stored.clone().unwrap_or(Stored { me: node.blank.clone(), ..Stored::default() });
            node.members = Some(Membership::new(stored, self.rules, self.network.random.u64(..), self.network.now));
            node.starts += 1;
        }
    }

    pub fn crash(&mut self, index: usize) {
        let node = &mut self.nodes[index];
        (node.members, node.linked_to, node.export, node.import, node.frozen_until) = (None, None, None, None, 0);
    }

    pub fn run_for(&mut self, millis: u64) {
        let end = self.network.now + millis;
        while let Some(event) = self.network.next_before(end) {
            let now = self.network.now;
            match event {
                Event::Tick(index) => {
                    self.network.after(TICK, Event::Tick(index));
                    if self.is_awake(index) {
                        self.replicate(index);
                        self.carry_slots(index);
                        self.settle(index);
                        self.write(index);
                    }
                }
                Event::Beat(to, starts, _) if self.nodes[to].starts != starts => {}
                Event::Beat(to, ..) if self.nodes[to].frozen_until > now => {
                    self.network.after(self.nodes[to].frozen_until - now, event)
                }
                Event::Beat(to, _, heartbeat) => {
                    if self.members(to).is_some_and(|members| members.receive(*heartbeat)) && !self.batches_news {
                        self.settle(to);
                    }
                }
            }
        }
    }

    fn is_awake(&self, index: usize) -> bool {
        self.nodes[index].members.is_some() && self.nodes[index].frozen_until <= self.network.now
    }

    pub fn members(&mut self, index: usize) -> Option<&mut Membership> {
        let (node, now) = (&mut self.nodes[index], self.network.now);
        let members = node.members.as_mut()?;
        members.set_time(now, node.unix_skew + now);
        Some(members)
    }

    /// As the server's `tend_cluster`.
    pub fn settle(&mut self, index: usize) {
        let node = &self.nodes[index];
        let local = Local {
            has_data: node.log.is_some(),
            offset: node.log.as_ref().map_or(0, |log| log.len() as u64),
            linked_to: node.linked_to.map(|primary| self.nodes[primary].blank.id.clone()),
            importing: node.import.map(|source| self.nodes[source].blank.shard.clone()),
        };
        let listed: Vec<String> = self
            .nodes
            .iter()
            .filter(|_| node.members.as_ref().is_some_and(|it| it.peers.len() + 1 < self.nodes.len()))
            .map(|it| it.blank.id.clone())
            .collect();
        let Some(members) = self.members(index) else { return };
        listed.iter().for_each(|id| members.invite(id));
        members.settle(Some(local));
        let stored = std::mem::take(&mut members.is_unsaved).then(|| members.stored());
        let outgoing = members.outgoing();
        if stored.is_some() {
            self.nodes[index].stored = stored;
        }
        self.history.observe(&self.nodes, index, self.network.now);
        for (id, heartbeat) in outgoing {
            self.traffic.0 += 1;
            if self.traffic.0.is_multiple_of(100) && self.nodes.len() > 100 {
                self.traffic.1 += serde_json::to_vec(&heartbeat).unwrap().len() as u64;
            }
            let to = index_of(&id);
            self.network.send(index, to, Event::Beat(to, self.nodes[to].starts, Box::new(heartbeat)));
        }
    }

    fn is_serving_primary(&self, index: usize) -> bool {
        let node = &self.nodes[index];
        node.log.is_some() && node.members.as_ref().is_some_and(|it| it.me.is_primary() && !it.is_recovering())
    }

    fn write(&mut self, index: usize) {
        let node = &mut self.nodes[index];
        if node.members.as_ref().is_some_and(|members| self.network.now < members.lease()) {
            node.log.as_mut().unwrap().push(self.network.random.u64(..));
            self.settle(index);
        }
    }

    /// A replica gets some of its primary's new writes, or a copy of all if their logs have parted.
    fn replicate(&mut self, index: usize) {
        let primary = self.nodes[index].members.as_ref().and_then(|members| members.me.follows()).map(index_of);
        let primary =
            primary.filter(|primary| self.is_serving_primary(*primary) && self.network.connects(index, *primary));
        self.nodes[index].linked_to = primary;
        let Some(theirs) = primary.filter(|it| self.is_awake(*it)).and_then(|it| self.nodes[it].log.clone()) else {
            return;
        };
        let common =
            self.nodes[index].log.as_ref().filter(|log| theirs.starts_with(log)).map_or(theirs.len(), Vec::len);
        let length = (common + self.network.random.usize(..6)).min(theirs.len());
        self.nodes[index].log = Some(theirs[..length].to_vec());
    }

    /// As the server's `advance_export` and `advance_import`, with the copying left out.
    fn carry_slots(&mut self, index: usize) {
        if let Some(source) = self.nodes[index].import {
            let transfer = self.nodes[source].export.clone().filter(|transfer| transfer.target == index);
            let is_cut = !self.network.connects(index, source) && self.network.random.u8(..10) == 0;
            match transfer.filter(|_| self.is_serving_primary(index) && !is_cut) {
                None => self.nodes[index].import = None,
                Some(Transfer { slots, offer: Some((id, epoch)), .. }) if self.network.connects(index, source) => {
                    let shard = self.nodes[source].blank.shard.clone();
                    self.nodes[index].import = None;
                    self.members(index).unwrap().accept(&shard, id, &slots, epoch);
                }
                Some(_) => {}
            }
        }
        let Some(mut transfer) = self.nodes[index].export.take() else { return };
        let is_live = self.is_serving_primary(index) && self.nodes[transfer.target].import == Some(index);
        let (shard, gives_up) = (self.nodes[transfer.target].blank.shard.clone(), self.network.random.u8(..20) == 0);
        let members = self.members(index).unwrap();
        match members.me.offer().cloned() {
            _ if (gives_up || !is_live) && transfer.offer.is_none() => return members.withdraw(),
            _ if gives_up || !is_live => return,
            None if transfer.offer.is_none() => members.offer(&transfer.slots, &shard),
            Some(offer) if members.is_committed(&members.me) => {
                transfer.offer = Some((offer.id, offer.slots.iter().next().unwrap().1))
            }
            _ => {}
        }
        self.nodes[index].export = Some(transfer);
    }

    fn start_move(&mut self, source: usize, target: usize) {
        let is_free = |index: usize| {
            let node = &self.nodes[index];
            let is_settled =
                |it: &Membership| it.me.offer().is_none() && it.is_settled() && self.network.now < it.lease();
            self.is_awake(index)
                && node.export.is_none()
                && node.import.is_none()
                && node.members.as_ref().is_some_and(is_settled)
        };
        if source == target || !is_free(source) || !is_free(target) || !self.network.connects(source, target) {
            return;
        }
        let [from, to] = [source, target].map(|index| self.nodes[index].members.as_ref().unwrap());
        let takes_all = self.network.random.u8(..4) == 0;
        let slots: SlotSet = from.open_slots().iter().filter(|_| takes_all || self.network.random.bool()).collect();
        let leads = |view: &Membership, node: &Record| view.leader_of(&node.shard).is_some_and(|it| it.id == node.id);
        let is_new = to.me.claim.as_ref().unwrap().slots.slots().intersection(&slots).is_empty();
        if !slots.is_empty() && is_new && leads(from, &to.me) && leads(to, &from.me) {
            (self.nodes[source].export, self.nodes[target].import) =
                (Some(Transfer { target, slots, offer: None }), Some(source));
            self.settle(target);
        }
    }

    fn strike(&mut self) {
        let (count, now) = (self.nodes.len(), self.network.now);
        let (index, random) = (self.network.random.usize(..count), self.network.random.u64(..));
        match self.network.random.u8(..20) {
            0..=3 => self.network.disturb(count),
            4 | 5 => self.crash(index),
            6 => {
                // A power cut takes the end of the log.
                self.crash(index);
                self.nodes[index]
                    .log
                    .iter_mut()
                    .for_each(|log| log.truncate(log.len().saturating_sub(random as usize % 9).max(1)));
                self.start(index);
            }
            7 if !std::mem::replace(&mut self.history.has_lost_a_disk, true) => {
                self.crash(index);
                (self.nodes[index].stored, self.nodes[index].log) = (None, None);
                self.history.forget_terms_of(index);
            }
            8 => self.nodes[index].frozen_until = now + random % (3 * self.rules.timeout),
            9 => self.nodes[index].unix_skew = random % (1 << 41),
            10..=12 => (0..count).filter(|node| random >> node & 3 != 0).for_each(|node| self.start(node)),
            13 | 14 if self.is_awake(index) => _ = self.members(index).unwrap().hand_over(None),
            15 if self.is_awake(index) => self.members(index).unwrap().order_failover(Urgency::Planned),
            _ if self.rules.sharded => {
                (0..count).for_each(|step| self.start_move(index, (random as usize % count + step) % count))
            }
            _ => {}
        }
    }

    /// What the operator does for a shard whose only copy is gone.
    fn restart_lost_shards(&mut self) {
        for index in 0..self.nodes.len() {
            if !self.is_awake(index) {
                continue;
            }
            self.settle(index);
            if self.members(index).is_some_and(|members| members.is_beyond_recovery()) {
                let shard = &self.nodes[index].blank.shard;
                assert!(
                    self.nodes.iter().all(|node| node.blank.shard != *shard || node.log.is_none()),
                    "a copy was given up\n{}",
                    crate::checks::describe(&self.nodes)
                );
                self.members(index).unwrap().bootstrap(&SlotSet::default());
                self.nodes[index].log = Some(vec![1]);
            }
        }
    }
}

fn run(seed: u64) -> History {
    let mut random = fastrand::Rng::with_seed(seed);
    let sharded = !seed.is_multiple_of(4);
    let shards: Vec<usize> = (0..if sharded { random.usize(2..=4) } else { 1 }).map(|_| random.usize(1..=3)).collect();
    let witnesses = if sharded { 0 } else { random.usize(1..=3) };
    let rules = Rules { managed: true, sharded, timeout: 2000, validity: 20_000, may_stand: true };
    let mut world = World::new(seed, rules, &shards, witnesses, SLOTS);
    world.run_for(500);
    for _ in 0..40 {
        world.strike();
        world.run_for(if random.bool() { random.u64(..200) } else { random.u64(..2000) });
    }
    world.network.heal();
    (0..world.nodes.len()).for_each(|index| world.start(index));
    let deadline = world.network.now + 30_000;
    while let Err(fault) = crate::checks::has_converged(&world) {
        assert!(world.network.now < deadline, "{fault}\n{}", crate::checks::describe(&world.nodes));
        world.run_for(500);
        world.restart_lost_shards();
    }
    world.history
}

#[test]
fn no_slot_ever_has_two_owners_and_the_nodes_converge() {
    let totals = std::cell::Cell::new((0, 0));
    crate::for_each_seed(200, |seed| {
        let (elections, flips) = run(seed).changes();
        totals.set((totals.get().0 + elections, totals.get().1 + flips));
    });
    println!("{} elections, and {} changes of a slot's epoch", totals.get().0, totals.get().1);
}

/// A primary accepts slots and loses its disk. The one node that stored the acceptance is down when it starts again.
#[test]
fn a_voter_that_lost_its_disk_elects_no_primary_that_lacks_slots() {
    let rules = Rules { managed: true, sharded: true, timeout: 2000, validity: 20_000, may_stand: true };
    let (mut world, [source, target, replica]) = (World::new(1, rules, &[1, 2], 0, SLOTS), [0, 1, 2]);
    world.run_for(1000);
    world.nodes[replica].frozen_until = u64::MAX / 2;
    let has_accepted = (0..100).any(|_| {
        world.start_move(source, target);
        world.run_for(400);
        world.nodes[target].members.as_ref().unwrap().open_slots().len() != 6
    });
    assert!(has_accepted);
    // Heartbeats that wait for a frozen node go with its process.
    let thawed = world.nodes[replica].members.take();
    world.nodes[replica].starts += 1;
    [source, target, replica].into_iter().for_each(|index| world.crash(index));
    (world.nodes[target].stored, world.nodes[target].log) = (None, None);
    world.nodes[replica].members = thawed;
    world.start(target);
    world.run_for(5000);
    world.start(source);
    world.run_for(10_000);
    assert_eq!(crate::checks::has_converged(&world), Ok(()));
}
