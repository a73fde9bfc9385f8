//! One primary with its replicas and the other Sentinels that watch it: finding them, and telling who is down.

use super::{Action, Address, Context, Hello, Report, Request, Response, failover::Failover};
use std::collections::BTreeMap;

const PING_MILLIS: u64 = 250;
pub(super) const BEAT_MILLIS: u64 = 1000;
/// How long another Sentinel's opinion counts.
const OPINION_MILLIS: u64 = 3000;
/// Of servers, and of Sentinels.
const MAX_MEMBERS: usize = 256;

#[derive(Clone, Copy, Debug)]
pub struct Policy {
    pub quorum: usize,
    pub down_after: u64,
    pub failover_timeout: u64,
    pub parallel_syncs: usize,
}

#[derive(Clone, Default)]
pub struct Health {
    pub is_down: bool,
    pub last_pong: Option<u64>,
    /// The time of the first PING since the last answer.
    pub(super) waiting_since: Option<u64>,
    pub(super) next_ping: u64,
    pub(super) next_beat: u64,
}

#[derive(Clone, Default)]
pub struct Instance {
    pub health: Health,
    pub report: Option<Report>,
    pub reported_at: u64,
    /// Since when it has been up and reported its present role, under the present configuration.
    pub role_since: u64,
    /// When it was last told whom to follow.
    pub(super) told_at: Option<u64>,
}

#[derive(Clone, Default)]
pub struct Peer {
    pub address: Address,
    pub health: Health,
    pub last_hello: Option<u64>,
    /// When it last said that the primary is down.
    pub(super) agreed_at: Option<u64>,
    pub vote: Option<(String, u64)>,
}

pub struct Group {
    pub name: String,
    pub policy: Policy,
    pub primary: Address,
    pub config_epoch: u64,
    /// This Sentinel's last vote. A restart keeps only its epoch.
    pub vote: (Option<String>, u64),
    /// The primary and its replicas.
    pub instances: BTreeMap<Address, Instance>,
    pub sentinels: BTreeMap<String, Peer>,
    /// Whether a quorum holds the primary to be down.
    pub is_agreed_down: bool,
    pub(super) down_since: Option<u64>,
    pub(super) failover: Option<Failover>,
    /// It starts no failover before this.
    pub(super) rests_until: u64,
}

impl Peer {
    pub fn at(address: Address) -> Self {
        Self { address, ..Self::default() }
    }
}

impl Health {
    /// Returns the event, if the verdict has changed.
    fn judge(&mut self, is_wrong: bool, now: u64, down_after: u64) -> Option<&'static str> {
        let is_down = is_wrong || self.waiting_since.is_some_and(|since| now.saturating_sub(since) > down_after);
        (std::mem::replace(&mut self.is_down, is_down) != is_down).then_some(if is_down { "+sdown" } else { "-sdown" })
    }

    /// Whether a PING is due, and whether the slower beat is.
    fn take_due(&mut self, now: u64) -> (bool, bool) {
        let (pings, beats) = (now >= self.next_ping, now >= self.next_beat);
        if pings {
            self.next_ping = now + PING_MILLIS;
            self.waiting_since.get_or_insert(now);
        }
        if beats {
            self.next_beat = now + BEAT_MILLIS;
        }
        (pings, beats)
    }
}

impl Group {
    pub fn new(name: String, primary: Address, quorum: usize) -> Self {
        Self {
            name,
            policy: Policy { quorum, down_after: 30_000, failover_timeout: 180_000, parallel_syncs: 1 },
            instances: [(primary.clone(), Instance::default())].into(),
            primary,
            config_epoch: 0,
            vote: (None, 0),
            sentinels: BTreeMap::new(),
            is_agreed_down: false,
            down_since: None,
            failover: None,
            rests_until: 0,
        }
    }

    /// Forgets all that it has found.
    pub fn reset(&mut self) {
        let fresh = Self::new(self.name.clone(), self.primary.clone(), 0);
        *self = Self { policy: self.policy, config_epoch: self.config_epoch, vote: self.vote.clone(), ..fresh };
    }

    pub fn replicas(&self) -> impl Iterator<Item = (&Address, &Instance)> {
        self.instances.iter().filter(|(address, _)| **address != self.primary)
    }

    pub fn is_down(&self, server: &Address) -> bool {
        self.instances.get(server).is_some_and(|instance| instance.health.is_down)
    }

    pub(super) fn primary_report(&self) -> Option<&Report> {
        self.instances.get(&self.primary)?.report.as_ref()
    }

    /// A server, as events name it.
    pub fn subject(&self, server: &Address) -> String {
        let group = format!("{} {}", self.name, self.primary.words());
        if *server == self.primary {
            format!("master {group}")
        } else {
            format!("slave {server} {} @ {group}", server.words())
        }
    }

    fn peer_subject(&self, id: &str, address: &Address) -> String {
        format!("sentinel {id} {} @ {} {}", address.words(), self.name, self.primary.words())
    }

    pub(super) fn send(&self, cx: &mut Context, to: &Address, request: Request) {
        cx.actions.push(Action::Send { group: self.name.clone(), to: to.clone(), request });
    }

    pub(super) fn healths(&mut self) -> impl Iterator<Item = (&Address, &mut Health)> {
        let peers = self.sentinels.values_mut().map(|peer| (&peer.address, &mut peer.health));
        self.instances.iter_mut().map(|(address, instance)| (address, &mut instance.health)).chain(peers)
    }

    pub(super) fn forgive_silence(&mut self) {
        self.healths().for_each(|(_, health)| health.waiting_since = None);
        self.instances.values_mut().for_each(|instance| instance.report = None);
    }

    pub(super) fn judge(&mut self, cx: &mut Context) {
        let (now, down_after, mut events) = (cx.now, self.policy.down_after, Vec::new());
        for (address, instance) in &mut self.instances {
            let has_stepped_down = *address == self.primary
                && instance.report.as_ref().is_some_and(|report| report.follows.is_some())
                && now - instance.role_since > down_after + 2 * BEAT_MILLIS;
            events
                .extend(instance.health.judge(has_stepped_down, now, down_after).map(|it| (it, None, address.clone())));
        }
        for (id, peer) in &mut self.sentinels {
            events.extend(
                peer.health.judge(false, now, down_after).map(|it| (it, Some(id.clone()), peer.address.clone())),
            );
        }
        for (channel, id, address) in events {
            cx.announce(channel, id.map_or_else(|| self.subject(&address), |id| self.peer_subject(&id, &address)));
        }
        self.down_since = self.is_down(&self.primary).then(|| self.down_since.unwrap_or(now));
        let agrees = |peer: &&Peer| peer.agreed_at.is_some_and(|time| now - time <= OPINION_MILLIS);
        let count = 1 + self.sentinels.values().filter(agrees).count();
        let (subject, quorum) = (self.subject(&self.primary), self.policy.quorum);
        match (self.is_agreed_down, self.down_since.is_some() && count >= quorum) {
            (false, true) => {
                cx.announce("+odown", format!("{subject} #quorum {count}/{quorum}"));
                // So that they do not all stand at once.
                self.rests_until = self.rests_until.max(now + cx.random.u64(..PING_MILLIS));
            }
            (true, false) => cx.announce("-odown", subject),
            _ => return,
        }
        self.is_agreed_down = !self.is_agreed_down;
    }

    pub(super) fn probe(&mut self, cx: &mut Context) {
        let (now, is_urgent) = (cx.now, self.down_since.is_some() || self.failover.is_some());
        let due: Vec<_> = self.healths().map(|(address, health)| (address.clone(), health.take_due(now))).collect();
        for (index, (address, (pings, beats))) in due.into_iter().enumerate() {
            let is_server = index < self.instances.len();
            if pings {
                self.send(cx, &address, Request::Ping);
            }
            if is_server && (beats || (is_urgent && pings)) {
                self.send(cx, &address, Request::Info);
            } else if !is_server && self.down_since.is_some() && pings {
                self.send(cx, &address, self.question(cx));
            }
            if beats {
                self.send(cx, &address, self.hello(cx));
            }
        }
    }

    pub(super) fn hello(&self, cx: &Context) -> Request {
        Request::Hello(Hello {
            sender: Address::default(),
            id: cx.id.clone(),
            current_epoch: cx.current_epoch,
            group: self.name.clone(),
            primary: self.primary.clone(),
            config_epoch: self.config_epoch,
        })
    }

    pub(super) fn receive(&mut self, cx: &mut Context, from: &Address, response: Response) {
        let now = cx.now;
        match response {
            Response::Pong => {
                for (_, health) in self.healths().filter(|(address, _)| *address == from) {
                    (health.waiting_since, health.last_pong) = (None, Some(now));
                }
            }
            Response::Info(report) => self.receive_report(cx, from, report),
            Response::Opinion { is_down, vote } => {
                if let Some(peer) = self.sentinels.values_mut().find(|peer| peer.address == *from) {
                    (peer.agreed_at, peer.vote) = (is_down.then_some(now), vote.or(peer.vote.take()));
                }
                self.judge(cx);
            }
            Response::HandOverRefused => self.abandon_handover(cx),
        }
    }

    fn receive_report(&mut self, cx: &mut Context, from: &Address, report: Report) {
        let (subject, Some(instance)) = (self.subject(from), self.instances.get_mut(from)) else { return };
        let old = instance.report.as_ref();
        if old.is_some_and(|old| old.run_id != report.run_id) {
            cx.announce("+reboot", subject);
        }
        if old.is_none_or(|old| old.follows != report.follows) || cx.now - instance.reported_at > 3 * BEAT_MILLIS {
            instance.role_since = cx.now;
        }
        let found =
            if *from == self.primary && report.follows.is_none() { report.replicas.clone() } else { Vec::new() };
        (instance.report, instance.reported_at) = (Some(report), cx.now);
        for address in found {
            if self.instances.len() < MAX_MEMBERS && !self.instances.contains_key(&address) {
                cx.announce("+slave", self.subject(&address));
                self.instances.insert(address, Instance::default());
                cx.is_unsaved = true;
            }
        }
    }

    pub(super) fn receive_hello(&mut self, cx: &mut Context, hello: Hello) {
        let Hello { sender, id, current_epoch, primary, config_epoch, .. } = hello;
        if self.sentinels.get(&id).is_none_or(|peer| peer.address != sender) && self.sentinels.len() < MAX_MEMBERS {
            // One that comes back with a new id at its old address takes its own place.
            self.sentinels.retain(|_, peer| peer.address != sender);
            cx.announce("+sentinel", self.peer_subject(&id, &sender));
            self.sentinels.insert(id.clone(), Peer::at(sender.clone()));
            cx.is_unsaved = true;
        }
        self.sentinels.get_mut(&id).into_iter().for_each(|peer| peer.last_hello = Some(cx.now));
        cx.note_epoch(current_epoch);
        if config_epoch > self.config_epoch {
            cx.announce("+config-update-from", self.peer_subject(&id, &sender));
            self.switch_primary(cx, primary, config_epoch);
        }
    }

    pub(super) fn switch_primary(&mut self, cx: &mut Context, primary: Address, epoch: u64) {
        (self.config_epoch, cx.is_unsaved, self.failover) = (epoch, true, None);
        if primary == self.primary {
            return;
        }
        cx.announce("+switch-master", format!("{} {} {}", self.name, self.primary.words(), primary.words()));
        self.instances.entry(primary.clone()).or_default();
        (self.primary, self.is_agreed_down, self.down_since, self.rests_until) = (primary, false, None, 0);
        self.instances.values_mut().for_each(|instance| (instance.role_since, instance.told_at) = (cx.now, None));
        self.sentinels.values_mut().for_each(|peer| peer.agreed_at = None);
        self.healths().for_each(|(_, health)| health.next_beat = 0);
    }
}
