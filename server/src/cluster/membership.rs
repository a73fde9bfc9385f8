//! One node's view of its deployment, and the decisions that follow from it. No I/O, and the caller supplies time.

use super::record::{Claim, Heartbeat, Record, Status};
use russet_resp::SlotSet;
use std::{cmp::Reverse, collections::BTreeMap};

const MAX_NODES: usize = 1024;
/// How long a forgotten node stays out, which gives time to tell every other node to forget it too.
const BAN_MILLIS: u64 = 60_000;

#[derive(Clone)]
pub struct Peer {
    pub record: Record,
    pub status: Status,
    /// When it was last heard from, if it has been since this node started.
    pub heard_at: Option<u64>,
}

#[derive(Clone)]
pub struct Membership {
    pub me: Record,
    pub status: Status,
    pub peers: BTreeMap<String, Peer>,
    /// The bus has authenticated a managed node's peers, so it needs no MEET to trust them.
    pub managed: bool,
    /// How long a peer may be silent and still count as up.
    pub timeout: u64,
    /// When this node found that it is a primary without data.
    lost_at: Option<u64>,
    banned_until: BTreeMap<String, u64>,
}

impl Membership {
    pub fn new(me: Record, peers: Vec<Record>, managed: bool, timeout: u64) -> Self {
        let peer = |record: Record| (record.id.clone(), Peer { record, status: Status::default(), heard_at: None });
        Self {
            me,
            status: Status::default(),
            peers: peers.into_iter().map(peer).collect(),
            managed,
            timeout,
            lost_at: None,
            banned_until: BTreeMap::new(),
        }
    }

    /// This node, and then the others.
    pub fn records(&self) -> impl Iterator<Item = &Record> + Clone {
        std::iter::once(&self.me).chain(self.peers.values().map(|peer| &peer.record))
    }

    pub fn record(&self, id: &str) -> Option<&Record> {
        if id == self.me.id { Some(&self.me) } else { self.peers.get(id).map(|peer| &peer.record) }
    }

    pub fn is_up(&self, id: &str, now: u64) -> bool {
        id == self.me.id
            || self.peers.get(id).and_then(|peer| peer.heard_at).is_some_and(|time| now - time <= self.timeout)
    }

    pub fn status_of(&self, id: &str) -> Status {
        self.peers.get(id).map_or(self.status, |peer| peer.status)
    }

    pub fn replicas_of<'a>(&'a self, id: &'a str) -> impl Iterator<Item = &'a Record> + Clone {
        self.records().filter(move |record| record.follows() == Some(id))
    }

    pub fn shard_primary(&self) -> Option<&Record> {
        self.records()
            .filter(|record| record.is_primary() && record.shard == self.me.shard)
            .max_by_key(|record| record.epoch())
    }

    pub fn current_epoch(&self) -> u64 {
        self.records().map(Record::epoch).max().unwrap_or(0)
    }

    /// The slots that each primary owns, by its id.
    pub fn ownership(&self) -> BTreeMap<String, SlotSet> {
        let mut primaries: Vec<_> = self.records().filter(|record| record.is_primary()).collect();
        primaries.sort_by_key(|record| (Reverse(record.epoch()), &record.id));
        let mut taken = SlotSet::default();
        let own = |record: &Record| {
            let slots = record.claim.as_ref()?.slots.difference(&taken);
            taken = taken.union(&slots);
            Some((record.id.clone(), slots))
        };
        primaries.into_iter().filter_map(own).collect()
    }

    /// A heartbeat always has the recipient's own shard, which a node without state needs, and some others at random.
    pub fn heartbeat(&self, recipient: Option<&Record>, meet: bool, random: &mut fastrand::Rng) -> Heartbeat {
        let is_near = |record: &Record| {
            recipient.is_some_and(|it| it.id == record.id || (self.managed && it.shard == record.shard))
        };
        let count = self.peers.len().max(1);
        let others =
            self.records().skip(1).filter(|record| is_near(record) || random.usize(..count) < (count / 10).max(6));
        Heartbeat { sender: self.me.clone(), status: self.status, meet, others: others.cloned().collect() }
    }

    /// Returns whether any record changed.
    pub fn receive(&mut self, Heartbeat { sender, status, meet, others }: Heartbeat, now: u64) -> bool {
        if sender.id == self.me.id || !(self.managed || meet || self.peers.contains_key(&sender.id)) {
            return false;
        }
        let id = sender.id.clone();
        self.banned_until.retain(|_, until| now < *until);
        let changed =
            others.into_iter().fold(self.learn(sender, true), |changed, record| self.learn(record, false) | changed);
        if let Some(peer) = self.peers.get_mut(&id) {
            (peer.status, peer.heard_at) = (status, Some(now));
        }
        changed
    }

    pub fn forget(&mut self, id: &str, now: u64) {
        self.peers.remove(id);
        self.banned_until.insert(id.into(), now + BAN_MILLIS);
    }

    pub fn lift_ban(&mut self, id: &str) {
        self.banned_until.remove(id);
    }

    /// A claim is replaced only by a newer one, so peers remember the role of a node that has lost its own state.
    fn learn(&mut self, record: Record, first_hand: bool) -> bool {
        let (is_me, has_room) =
            (record.id == self.me.id, self.peers.len() < MAX_NODES && !self.banned_until.contains_key(&record.id));
        let known = match self.peers.get_mut(&record.id) {
            _ if is_me => &mut self.me,
            Some(peer) => &mut peer.record,
            None if has_room => {
                return self
                    .peers
                    .insert(record.id.clone(), Peer { record, status: Status::default(), heard_at: None })
                    .is_none();
            }
            None => return false,
        };
        let is_newer = record.version() > known.version();
        let has_moved = !is_me && (first_hand || is_newer) && record.contact != known.contact;
        if is_newer {
            known.claim = record.claim;
        }
        if has_moved {
            known.contact = record.contact;
        }
        is_newer || has_moved
    }

    /// Changes this node's role. A version is at least the time, so that it rises even past a loss of state.
    pub fn claim(&mut self, follows: Option<String>, epoch: u64, slots: SlotSet, unix_millis: u64) {
        let version = self.me.version().map_or(0, |version| version.saturating_add(1)).max(unix_millis);
        self.me.claim = Some(Claim { version, follows, epoch, slots });
    }

    /// Changes this node's role where its view calls for that, and returns whether it did.
    pub fn settle(&mut self, now: u64, unix_millis: u64) -> bool {
        let is_lost = self.me.is_primary() && !self.status.has_data;
        self.lost_at = is_lost.then(|| self.lost_at.unwrap_or(now));
        let follow = |primary: &Record| (Some(primary.id.clone()), 0, SlotSet::default());
        let next = match &self.me.claim {
            None => self.shard_primary().filter(|_| self.managed).map(follow),
            Some(Claim { follows: None, epoch, slots, .. }) => {
                self.heir(now).map(|heir| (Some(heir.into()), *epoch, slots.clone()))
            }
            Some(Claim { follows: Some(id), epoch, .. }) => {
                self.record(id).and_then(|it| it.claim.as_ref()).and_then(|leader| match &leader.follows {
                    // A stale hand-over has an epoch below that of the node which has since taken it.
                    Some(heir) if *heir == self.me.id => (self.status.has_data && leader.epoch > *epoch)
                        .then(|| (None, self.current_epoch().saturating_add(1), leader.slots.clone())),
                    Some(heir) => self.record(heir).filter(|heir| heir.is_primary()).map(follow),
                    None => None,
                })
            }
        };
        next.map(|(follows, epoch, slots)| self.claim(follows, epoch, slots, unix_millis)).is_some()
    }

    /// For a primary without data: its fullest replica, once all have answered or have had time to.
    fn heir(&self, now: u64) -> Option<&str> {
        let replicas = self.replicas_of(&self.me.id);
        let has_waited =
            now - self.lost_at? > self.timeout || replicas.clone().all(|replica| self.is_up(&replica.id, now));
        let candidates = replicas
            .filter(|replica| has_waited && self.is_up(&replica.id, now) && self.status_of(&replica.id).has_data);
        candidates.max_by_key(|replica| self.status_of(&replica.id).offset).map(|replica| replica.id.as_str())
    }

    /// Whether this is a primary without data, and no replica can have any.
    pub fn is_beyond_recovery(&self, now: u64) -> bool {
        let is_empty = |replica: &Record| self.is_up(&replica.id, now) && !self.status_of(&replica.id).has_data;
        self.lost_at.is_some() && self.replicas_of(&self.me.id).all(is_empty)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn fenced(name: &str) -> Membership {
        Membership::new(
            Record { id: name.into(), shard: name[..1].into(), ..Record::default() },
            Vec::new(),
            true,
            1000,
        )
    }

    /// Delivers heartbeats between random pairs, some of them late. A node with a role gets data from its primary.
    fn run(nodes: &mut [Membership], random: &mut fastrand::Rng, now: &mut u64, late: &mut Vec<(usize, Heartbeat)>) {
        for _ in 0..600 {
            *now += 1;
            let (from, to) = (random.usize(..nodes.len()), random.usize(..nodes.len()));
            late.push((to, nodes[from].heartbeat(Some(&nodes[to].me), false, random)));
            if late.len() > 5 {
                let (to, heartbeat) = late.swap_remove(random.usize(..late.len()));
                nodes[to].receive(heartbeat, *now);
                nodes[to].settle(*now, *now);
            }
            let source = nodes.iter().find(|it| Some(&*it.me.id) == nodes[to].me.follows() && it.me.is_primary());
            nodes[to].status.has_data |= source.is_some_and(|primary| primary.status.has_data);
            let serving =
                nodes.iter().filter(|node| node.me.shard == "a" && node.me.is_primary() && node.status.has_data);
            assert!(serving.count() <= 1, "two primaries serve one shard");
        }
    }

    #[test]
    fn a_primary_that_loses_its_state_hands_over_to_its_fullest_replica() {
        for seed in 0..50 {
            let (mut random, mut now, mut late) = (fastrand::Rng::with_seed(seed), 0, Vec::new());
            let mut nodes = ["a0", "a1", "a2", "b0"].map(fenced);
            for (index, slots) in [(0, "0-99"), (3, "100-16383")] {
                nodes[index].claim(None, 1, slots.parse().unwrap(), 0);
                nodes[index].status.has_data = true;
            }
            run(&mut nodes, &mut random, &mut now, &mut late);
            for (lost, heir) in [(0, 2), (2, 0), (0, 1)] {
                (0..3).for_each(|index| nodes[index].status.offset = u64::from(index == heir));
                run(&mut nodes, &mut random, &mut now, &mut late);
                nodes[lost] = fenced(&nodes[lost].me.id.clone());
                run(&mut nodes, &mut random, &mut now, &mut late);
                let id = nodes[heir].me.id.clone();
                for node in &nodes {
                    let owners: Vec<_> =
                        node.ownership().into_iter().map(|(id, slots)| format!("{id} {slots}")).collect();
                    assert_eq!(owners, [format!("{id} 0-99"), "b0 100-16383".into()], "seed {seed}");
                    assert!(node.status.has_data && node.replicas_of(&id).count() == 2, "seed {seed}");
                }
            }
        }
    }

    #[test]
    fn an_unmanaged_node_ignores_strangers_unless_they_meet_it() {
        let (mut node, mut random) = (Membership { managed: false, ..fenced("a0") }, fastrand::Rng::with_seed(0));
        assert!(!node.receive(fenced("b0").heartbeat(None, false, &mut random), 0));
        assert!(node.receive(fenced("b0").heartbeat(None, true, &mut random), 0));
    }
}
