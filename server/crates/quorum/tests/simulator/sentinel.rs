//! Real Sentinels around a model of the servers that they watch.

use crate::network::Network;
use russet_quorum::sentinel::{
    Action, Address, Group, Hello, Instance, Peer, Policy, Report, Request, Response, Sentinel,
};
use std::collections::BTreeMap;

const NAME: &str = "group";
const POLICY: Policy = Policy { quorum: 2, down_after: 1000, failover_timeout: 5000, parallel_syncs: 1 };

/// Hosts are numbered, the servers first. A message has its recipient's count of starts.
enum Event {
    Tick,
    Request { from: usize, to: (usize, u64), request: Request },
    Response { from: usize, to: (usize, u64), response: Response },
    Hello { to: (usize, u64), hello: Hello },
}

#[derive(Default)]
struct Host {
    is_up: bool,
    starts: u64,
    frozen_until: u64,
    follows: Option<usize>,
    offset: u64,
    sentinel: Option<Sentinel>,
}

struct World {
    network: Network<Event>,
    hosts: Vec<Host>,
    servers: usize,
    /// By epoch.
    leaders: BTreeMap<u64, usize>,
    primaries: BTreeMap<u64, Address>,
}

fn address(host: usize) -> Address {
    Address { host: "host".into(), port: host as u16 }
}

impl World {
    /// A Sentinel keeps only what its config file holds.
    fn start(&mut self, index: usize) {
        let host = &mut self.hosts[index];
        if std::mem::replace(&mut host.is_up, true) {
            return;
        }
        host.starts += 1;
        if index >= self.servers {
            let mut sentinel = Sentinel::new(format!("{index:040}"), self.network.random.u64(..), self.network.now);
            let mut group = Group::new(NAME.into(), address(0), 0);
            if let Some(Sentinel { groups, context }) = host.sentinel.take() {
                let old = &groups[NAME];
                group = Group::new(NAME.into(), old.primary.clone(), 0);
                (sentinel.context.current_epoch, group.config_epoch, group.vote.1) =
                    (context.current_epoch, old.config_epoch, old.vote.1);
                group.instances.extend(old.instances.keys().map(|address| (address.clone(), Instance::default())));
                group
                    .sentinels
                    .extend(old.sentinels.iter().map(|(id, peer)| (id.clone(), Peer::at(peer.address.clone()))));
            }
            group.policy = POLICY;
            sentinel.groups.insert(NAME.into(), group);
            host.sentinel = Some(sentinel);
        }
    }

    fn is_linked(&self, server: usize) -> bool {
        let is_there = |primary: usize| self.hosts[primary].is_up && self.network.connects(server, primary);
        self.hosts[server].is_up && self.hosts[server].follows.is_some_and(is_there)
    }

    fn run_for(&mut self, millis: u64) {
        let end = self.network.now + millis;
        while let Some(event) = self.network.next_before(end) {
            let (Event::Request { to, .. } | Event::Response { to, .. } | Event::Hello { to, .. }) = &event else {
                self.network.after(100, Event::Tick);
                (0..self.hosts.len()).for_each(|index| self.tick(index));
                continue;
            };
            let (to, host) = (*to, &self.hosts[to.0]);
            if !host.is_up || host.starts != to.1 {
                continue;
            }
            match event {
                _ if host.frozen_until > self.network.now => {
                    self.network.after(host.frozen_until - self.network.now, event)
                }
                Event::Request { from, request, .. } => self.answer(from, to.0, request),
                Event::Response { from, response, .. } => {
                    self.step(to.0, |it| it.receive(NAME, &address(from), response))
                }
                Event::Hello { hello, .. } => self.step(to.0, |it| it.receive_hello(hello)),
                Event::Tick => {}
            }
        }
    }

    fn tick(&mut self, index: usize) {
        let host = &self.hosts[index];
        match host.follows {
            _ if !host.is_up || host.frozen_until > self.network.now => {}
            _ if index >= self.servers => self.step(index, Sentinel::tick),
            None => self.hosts[index].offset += 1,
            Some(primary) if self.is_linked(index) => self.hosts[index].offset = self.hosts[primary].offset,
            Some(_) => {}
        }
    }

    fn step(&mut self, index: usize, work: impl FnOnce(&mut Sentinel)) {
        let sentinel = self.hosts[index].sentinel.as_mut().unwrap();
        sentinel.set_time(self.network.now);
        let kept = |it: &Sentinel| (it.context.current_epoch, it.groups[NAME].config_epoch, it.groups[NAME].vote.1);
        let before = kept(sentinel);
        work(sentinel);
        assert!(
            std::mem::take(&mut sentinel.context.is_unsaved) || kept(sentinel) == before,
            "a change was not stored"
        );
        let group = &sentinel.groups[NAME];
        let (voted_in, known) =
            (group.vote.1, self.primaries.entry(group.config_epoch).or_insert(group.primary.clone()));
        assert_eq!(*known, group.primary, "epoch {} has two primaries", group.config_epoch);
        for action in std::mem::take(&mut sentinel.context.actions) {
            match action {
                Action::Send { to, request, .. } => {
                    let to = usize::from(to.port);
                    self.network.send(
                        index,
                        to,
                        Event::Request { from: index, to: (to, self.hosts[to].starts), request },
                    );
                }
                Action::Event { channel: "+elected-leader", .. } => {
                    assert_eq!(self.leaders.insert(voted_in, index), None, "epoch {voted_in} has two leaders");
                }
                Action::Event { .. } => {}
            }
        }
    }

    fn answer(&mut self, from: usize, index: usize, request: Request) {
        let mut response = None;
        match request {
            Request::Ping => response = Some(Response::Pong),
            Request::Info => {
                let host = &self.hosts[index];
                let replicas =
                    (0..self.servers).filter(|it| self.hosts[*it].follows == Some(index) && self.is_linked(*it));
                response = Some(Response::Info(Report {
                    run_id: format!("{index}-{}", host.starts),
                    follows: host.follows.map(address),
                    is_linked: self.is_linked(index),
                    link_down_millis: 0,
                    priority: 100,
                    offset: host.offset,
                    replicas: replicas.map(address).collect(),
                }));
            }
            Request::Hello(hello) => {
                let hello = Hello { sender: address(from), ..hello };
                for to in if index < self.servers { self.servers..self.hosts.len() } else { index..index + 1 } {
                    self.network.send(
                        index,
                        to,
                        Event::Hello { to: (to, self.hosts[to].starts), hello: hello.clone() },
                    );
                }
            }
            Request::Opinion { primary, epoch, candidate } => {
                self.step(index, |it| response = Some(it.give_opinion(&primary, epoch, candidate.as_deref())));
            }
            Request::Follow(primary) => self.hosts[index].follows = primary.map(|primary| primary.port.into()),
            Request::HandOver(heir) => {
                let heir = usize::from(heir.port);
                if self.hosts[index].follows.is_none()
                    && self.hosts[heir].follows == Some(index)
                    && self.is_linked(heir)
                {
                    (self.hosts[index].follows, self.hosts[heir].follows) = (Some(heir), None);
                } else {
                    response = Some(Response::HandOverRefused);
                }
            }
        }
        if let Some(response) = response {
            self.network.send(
                index,
                from,
                Event::Response { from: index, to: (from, self.hosts[from].starts), response },
            );
        }
    }

    fn has_converged(&self) -> bool {
        let groups: Vec<_> = self.hosts.iter().filter_map(|host| Some(&host.sentinel.as_ref()?.groups[NAME])).collect();
        let primary = usize::from(groups[0].primary.port);
        let is_complete =
            |group: &Group| group.instances.len() == self.servers && group.sentinels.len() + 1 == groups.len();
        groups.iter().all(|group| group.primary == groups[0].primary && is_complete(group) && !group.is_failing_over())
            && (0..self.servers).all(|server| self.hosts[server].follows == Some(primary).filter(|_| server != primary))
    }

    fn converge(&mut self) {
        let deadline = self.network.now + 60_000;
        while !self.has_converged() {
            let roles: Vec<_> = self.hosts[..self.servers].iter().map(|host| host.follows).collect();
            assert!(
                self.network.now < deadline,
                "the servers follow {roles:?}, and the epochs had {:?}",
                self.primaries
            );
            self.run_for(500);
        }
    }
}

fn run(seed: u64) -> usize {
    let mut random = fastrand::Rng::with_seed(seed);
    let (servers, sentinels) = (random.usize(2..=4), random.usize(3..=5));
    let hosts = (0..servers + sentinels)
        .map(|index| Host { follows: (1..servers).contains(&index).then_some(0), ..Host::default() });
    let (leaders, primaries) = Default::default();
    let mut world = World { network: Network::new(seed), hosts: hosts.collect(), servers, leaders, primaries };
    let count = world.hosts.len();
    (0..count).for_each(|index| world.start(index));
    world.network.after(0, Event::Tick);
    world.converge();
    for _ in 0..30 {
        let index = random.usize(..count);
        match random.u8(..10) {
            0..=2 => world.network.disturb(count),
            3 => world.hosts[index].is_up = false,
            4 | 5 => world.hosts[index % servers].is_up = false,
            // To a clock that never jumps, a machine that was suspended is the one way for time to leap.
            6 => world.hosts[index].frozen_until = world.network.now + random.u64(..6000),
            _ => (0..count).filter(|_| random.u8(..4) > 0).for_each(|index| world.start(index)),
        }
        world.run_for(random.u64(..3000));
    }
    world.network.heal();
    (0..count).for_each(|index| world.start(index));
    world.run_for(6000);
    world.converge();
    let (before, sentinel) = (world.primaries.len(), servers + random.usize(..sentinels));
    world.run_for(2000);
    world.step(sentinel, |it| assert!(it.groups.get_mut(NAME).unwrap().order_failover(&mut it.context)));
    world.converge();
    assert_eq!(world.primaries.len(), before + 1, "the ordered failover did not happen");
    world.leaders.len()
}

#[test]
fn no_epoch_has_two_leaders_and_the_sentinels_converge() {
    let leaders = std::cell::Cell::new(0);
    crate::for_each_seed(200, |seed| leaders.set(leaders.get() + run(seed)));
    println!("{} leaders were elected", leaders.get());
}
