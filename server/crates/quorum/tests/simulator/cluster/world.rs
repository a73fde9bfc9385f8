//! The nodes, their bus and their clients.

use super::{
    checks::History,
    commits::Promises,
    log::{Change, Log, Write},
    meter::Meter,
    moves::Stream,
    node::{Node, Process, id_of, index_of},
    tally::Tally,
};
use crate::network::Network;
use russet_protocol::council;
use russet_quorum::{
    cluster::{Claim, Heartbeat, Holdings, Local, Membership, Record, Rules, Stored},
    lifecycle::PhaseEvent,
};
use russet_resp::SlotSet;
use std::{collections::BTreeMap, sync::Arc};

const TICK: u64 = 100;

pub enum Event {
    Tick(usize),
    /// With the recipient's count of starts.
    Beat(usize, u64, Box<Heartbeat>),
    /// A turn between ticks, as a move's traffic causes. With the node's count of starts.
    MoveTurn(usize, u64),
    /// A fault for this node.
    Strike(usize),
}

pub struct World {
    pub network: Network<Event>,
    pub nodes: Vec<Node>,
    pub rules: Rules,
    pub shard_count: usize,
    pub slot_count: u16,
    /// Whether a node's data outlives its process.
    pub is_persistent: bool,
    /// Every connection that a move has made.
    pub streams: Vec<Stream>,
    /// The longest time between a move's turns.
    pub move_pace: u64,
    /// Whether faults are also aimed at the moments in which slots change hands.
    pub aims_faults: bool,
    /// Nodes act on news at their next tick, as busy ones do, rather than after each heartbeat.
    pub batches_news: bool,
    pub history: History,
    pub promises: Promises,
    pub tally: Tally,
    /// What some nodes have sent, by their indexes.
    pub meters: BTreeMap<usize, Meter>,
}

impl World {
    /// Nodes with empty disks, none of which has started. `shards` has the size of each.
    pub fn blank(seed: u64, rules: Rules, shards: &[usize], witnesses: usize, slot_count: u16) -> Self {
        let names = shards.iter().enumerate().flat_map(|(shard, size)| vec![format!("s{shard}"); *size]);
        let node = |(index, shard): (usize, String)| {
            Node::new(Record { id: id_of(index), witness: shard.is_empty(), shard, ..Record::default() })
        };
        let mut world = Self {
            network: Network::new(seed),
            nodes: names.chain(vec![String::new(); witnesses]).enumerate().map(node).collect(),
            rules,
            shard_count: shards.len(),
            slot_count,
            is_persistent: true,
            streams: Vec::new(),
            move_pace: 4,
            aims_faults: false,
            batches_news: false,
            history: History::default(),
            promises: Promises::default(),
            tally: Tally::default(),
            meters: BTreeMap::new(),
        };
        for index in 0..world.nodes.len() {
            let delay = world.network.random.u64(..TICK);
            world.network.after(delay, Event::Tick(index));
        }
        world
    }

    /// Gives each disk the state of a deployment that has formed, and starts every node.
    pub fn start_formed(&mut self) {
        let mut owners: Vec<String> = (0..self.shard_count).map(|shard| format!("s{shard}")).collect();
        owners.sort();
        let mut records: Vec<Record> = self.nodes.iter().map(|node| node.blank.clone()).collect();
        for shard in 0..self.shard_count {
            let members = self.nodes_of(shard);
            let log = Log::fresh(self.network.random.u64(..));
            for &index in &members {
                let mut claim = Claim { version: 1, epoch: 1, ..Claim::default() };
                if index != members[0] {
                    claim.follows = Some(id_of(members[0]));
                } else if self.rules.sharded {
                    claim.slots = Holdings::default().with(&self.first_slots(shard), 1);
                    let electorate = council(&records[index].shard, &owners, self.rules.council_reach);
                    claim.electorates.push(Arc::new(electorate.cloned().collect()));
                }
                records[index].claim = Some(claim);
                self.nodes[index].log = log.clone();
                self.nodes[index].has_copy_since = Some(0);
            }
        }
        for index in 0..records.len() {
            let mut peers = records.clone();
            self.nodes[index].stored =
                Some(Stored { me: peers.remove(index), peers, is_informed: true, ..Stored::default() });
        }
        self.start_all();
    }

    pub fn nodes_of(&self, shard: usize) -> Vec<usize> {
        let name = format!("s{shard}");
        (0..self.nodes.len()).filter(|index| self.nodes[*index].blank.shard == name).collect()
    }

    pub fn first_slots(&self, shard: usize) -> SlotSet {
        if !self.rules.sharded {
            return SlotSet::default();
        }
        let start_of = |shard: usize| (shard * usize::from(self.slot_count) / self.shard_count) as u16;
        (start_of(shard)..start_of(shard + 1)).collect()
    }

    pub fn start(&mut self, index: usize) {
        let node = &mut self.nodes[index];
        if node.process.is_some() {
            return;
        }
        let stored = node.stored.clone().unwrap_or(Stored { me: node.blank.clone(), ..Stored::default() });
        // A witness is a Sentinel, even in a cluster.
        let rules = Rules { sharded: self.rules.sharded && !node.blank.witness, ..self.rules };
        let members = Membership::new(stored, rules, self.network.random.u64(..), self.network.now);
        let me = members.me.clone();
        let has_data = node.has_copy_since.is_some();
        node.process = Some(Process::new(members, self.network.now));
        node.starts += 1;
        if !me.witness {
            self.change_phase(index, PhaseEvent::Loaded { me: Some(&me), is_managed: true, has_data });
        }
    }

    pub fn start_all(&mut self) {
        for index in 0..self.nodes.len() {
            self.start(index);
        }
    }

    pub fn crash(&mut self, index: usize) {
        let node = &mut self.nodes[index];
        let Some(process) = node.process.take() else { return };
        node.frozen_until = 0;
        if !self.is_persistent {
            node.drop_data();
        }
        if let Some(stream) = process.outbound {
            self.streams[stream].close_at_source();
        }
        if let Some(stream) = process.inbound {
            self.streams[stream].close_at_target();
        }
        if !self.is_persistent {
            self.forgive_last_copies();
        }
    }

    pub fn run_for(&mut self, millis: u64) {
        let end = self.network.now + millis;
        while let Some(event) = self.network.next_before(end) {
            let now = self.network.now;
            match event {
                Event::Tick(index) => {
                    self.network.after(TICK, Event::Tick(index));
                    if self.is_awake(index) {
                        self.tick(index);
                    }
                }
                Event::Strike(index) => self.strike_during_move(index),
                Event::Beat(to, starts, _) | Event::MoveTurn(to, starts)
                    if self.nodes[to].starts != starts || self.nodes[to].process.is_none() => {}
                Event::Beat(to, ..) | Event::MoveTurn(to, _) if self.nodes[to].frozen_until > now => {
                    self.network.after(self.nodes[to].frozen_until - now, event);
                }
                Event::Beat(to, _, heartbeat) => {
                    if self.process(to).members.receive(*heartbeat) && !self.batches_news {
                        self.settle(to);
                    }
                }
                Event::MoveTurn(index, _) => self.take_move_turn(index),
            }
        }
    }

    fn tick(&mut self, index: usize) {
        self.replicate(index);
        self.finish_first_files(index);
        self.settle(index);
        if self.write(index) {
            self.settle(index);
        }
        if self.network.random.u8(..5) == 0 {
            self.nodes[index].log.fsync();
        }
        self.commit(index);
    }

    pub fn is_awake(&self, index: usize) -> bool {
        self.nodes[index].process.is_some() && self.nodes[index].frozen_until <= self.network.now
    }

    /// The process of a node that runs, with its clock set.
    pub fn process(&mut self, index: usize) -> &mut Process {
        let now = self.network.now;
        let node = &mut self.nodes[index];
        let process = node.process.as_mut().expect("the node is down");
        process.members.set_time(now, node.unix_skew + now);
        process
    }

    /// Lets the membership decide, stores what changed, and only then tells the peers and acts on it.
    pub fn settle(&mut self, index: usize) {
        let local = self.local_state(index);
        let count = self.nodes.len();
        let members = &mut self.process(index).members;
        if members.peers.len() + 1 < count {
            (0..count).for_each(|peer| members.invite(&id_of(peer)));
        }
        members.settle(local);
        let outgoing = members.outgoing();
        if std::mem::take(&mut members.is_unsaved) {
            self.nodes[index].stored = Some(members.stored());
        }
        self.history.observe(&self.nodes, &self.streams, index, self.network.now);
        for (id, heartbeat) in outgoing {
            self.send(index, index_of(&id), heartbeat);
        }
        if self.process(index).loading.is_none() && self.act_on_claim(index) {
            self.settle(index);
        }
        self.check_promises_are_kept(index);
    }

    fn local_state(&self, index: usize) -> Option<Local> {
        let node = &self.nodes[index];
        let process = node.process.as_ref()?;
        if process.loading.is_some() || !process.lifecycle.can_change_role() {
            return None;
        }
        Some(Local {
            has_data: process.lifecycle.has_data() && !node.blank.witness,
            offset: node.log.end() as u64,
            linked_to: node.linked_to().map(id_of),
            importing: process.moves.importing().map(|import| import.peer_shard().into()),
            ..Local::default()
        })
    }

    fn send(&mut self, from: usize, to: usize, heartbeat: Heartbeat) {
        if let Some(meter) = self.meters.get_mut(&from) {
            meter.count(to, &heartbeat);
        }
        self.network.send(from, to, Event::Beat(to, self.nodes[to].starts, Box::new(heartbeat)));
    }

    /// A client tries to write to some slot. Returns whether the node took the write.
    pub fn write(&mut self, index: usize) -> bool {
        let now = self.network.now;
        let write = Write { slot: self.network.random.u16(..self.slot_count), number: self.network.random.u64(..) };
        if !self.nodes[index].acts_as_primary() {
            return false;
        }
        let members = &self.process(index).members;
        if now >= members.lease() || (members.rules.sharded && !members.open_slots().contains(write.slot)) {
            return false;
        }
        if members.lacks_copies() {
            return false;
        }
        self.nodes[index].log.append(Change::Own(write));
        self.nodes[index].ever_had.insert(write.number);
        if self.rules.synchronous {
            let end = self.nodes[index].log.end() as u64;
            self.process(index).held.push((end, write));
        }
        for stream in &mut self.streams {
            stream.note_write(index, write);
        }
        true
    }
}
