//! A Sentinel that watches servers from outside, by Redis's own protocol, so that stock servers and stock Sentinels
//! can take part. Times are milliseconds on a clock that never jumps.

mod failover;
mod group;
mod message;
mod repair;

pub use group::{Group, Health, Instance, Peer, Policy};
pub use message::{Action, Address, Hello, Report, Request, Response};

use std::collections::BTreeMap;

/// A longer gap between ticks means that this process stood still, not that others were silent.
const STALL_MILLIS: u64 = 2000;

pub struct Sentinel {
    pub groups: BTreeMap<String, Group>,
    pub context: Context,
}

/// What all groups share.
pub struct Context {
    pub id: String,
    pub current_epoch: u64,
    pub now: u64,
    /// Whether the state must be stored before any action is taken or any answer is given.
    pub is_unsaved: bool,
    pub actions: Vec<Action>,
    random: fastrand::Rng,
}

impl Context {
    fn note_epoch(&mut self, epoch: u64) {
        if epoch > self.current_epoch {
            (self.current_epoch, self.is_unsaved) = (epoch, true);
            self.announce("+new-epoch", epoch.to_string());
        }
    }

    pub fn announce(&mut self, channel: &'static str, text: String) {
        self.actions.push(Action::Event { channel, text });
    }
}

impl Sentinel {
    pub fn new(id: String, seed: u64, now: u64) -> Self {
        let random = fastrand::Rng::with_seed(seed);
        let context = Context { id, current_epoch: 0, now, is_unsaved: true, actions: Vec::new(), random };
        Self { groups: BTreeMap::new(), context }
    }

    /// Call this before anything else that happens at a new time.
    pub fn set_time(&mut self, now: u64) {
        if now.saturating_sub(self.context.now) > STALL_MILLIS {
            self.groups.values_mut().for_each(Group::forgive_silence);
        }
        self.context.now = now;
    }

    pub fn tick(&mut self) {
        for group in self.groups.values_mut() {
            group.judge(&mut self.context);
            group.advance_failover(&mut self.context);
            group.repair(&mut self.context);
            group.probe(&mut self.context);
        }
    }

    pub fn receive(&mut self, group: &str, from: &Address, response: Response) {
        if let Some(group) = self.groups.get_mut(group) {
            group.receive(&mut self.context, from, response);
            group.advance_failover(&mut self.context);
        }
    }

    pub fn receive_hello(&mut self, hello: Hello) {
        if let Some(group) = self.groups.get_mut(&hello.group).filter(|_| hello.id != self.context.id) {
            group.receive_hello(&mut self.context, hello);
        }
    }

    /// Answers another Sentinel's [`Request::Opinion`].
    pub fn give_opinion(&mut self, primary: &Address, epoch: u64, candidate: Option<&str>) -> Response {
        let Some(group) = self.groups.values_mut().find(|group| group.primary == *primary) else {
            return Response::Opinion { is_down: false, vote: None };
        };
        let vote = candidate.and_then(|candidate| group.vote(&mut self.context, epoch, candidate));
        Response::Opinion { is_down: group.is_down(primary), vote }
    }
}
