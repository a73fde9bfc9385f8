//! Joins the membership's decisions to the bus, the state file and the engine's role.

use super::{
    PeerAddress, Phase,
    bus::{Arrival, Bus},
    membership::Membership,
    record::{Contact, Record, Status},
    state_file,
};
use crate::{
    engine::{Engine, random_id},
    messaging::Scope,
    replication::Target,
    settings::Settings,
};
use anyhow::ensure;
use russet_resp::{Frame, SLOT_COUNT, SlotSet, encode_command, parse_integer};
use sha2::{Digest, Sha256};
use std::collections::{BTreeMap, HashMap};

pub struct Cluster {
    pub members: Membership,
    bus: Bus,
    /// Derived from the members: each primary's slots, those of this node's shard, and whether all have an owner.
    pub(super) ownership: BTreeMap<String, SlotSet>,
    pub(super) shard_slots: SlotSet,
    pub(super) is_covered: bool,
    /// Addresses from CLUSTER MEET that have not answered, each with the time to give up.
    pub(super) meetings: Vec<(PeerAddress, u64)>,
    /// The slots to claim once the first files are written.
    pub(super) bootstrap: Option<SlotSet>,
    /// Whether the members have changed since the state file was written. Peers hear of a change only after that.
    is_unsaved: bool,
    /// The number of this node's last publication, and of each peer's. Two addresses can lead to one peer.
    published: u64,
    received: HashMap<String, i64>,
}

/// A managed node's id follows from its name, so that it survives the loss of its volume.
pub fn derived_id(deployment: &str, name: &str) -> String {
    hex::encode(&Sha256::digest(format!("{deployment}/{name}"))[..20])
}

fn contact(settings: &Settings, seen_as: &str) -> Contact {
    Contact {
        host: if settings.peer_host.is_empty() { seen_as } else { &settings.peer_host }.into(),
        port: settings.port,
        bus_port: settings.cluster_bus_port().unwrap_or(0),
        announced_ip: settings.announce_ip.clone(),
        announced_hostname: settings.announce_hostname.clone(),
        announced_port: settings.announce_port,
    }
}

impl Engine {
    pub fn start_cluster(&mut self) -> anyhow::Result<()> {
        let (settings, managed) = (&self.settings, self.settings.is_managed());
        let Some(port) = settings.cluster_bus_port().filter(|_| settings.has_bus()) else { return Ok(()) };
        let id = if managed { derived_id(&settings.deployment_id, &settings.node_name) } else { random_id() };
        let fresh = Record { id: id.clone(), shard: settings.shard_name.clone(), ..Record::default() };
        let (mut me, peers) = state_file::read(settings)?.map_or((fresh, Vec::new()), |state| (state.me, state.peers));
        ensure!(
            !managed || (me.id == id && me.shard == settings.shard_name),
            "{} belongs to another node of this deployment",
            settings.state_file
        );
        me.contact = contact(settings, &me.contact.host);
        let mut members = Membership::new(me, peers, managed, settings.node_timeout);
        if !managed && members.me.claim.is_none() {
            members.claim(None, 0, SlotSet::default(), self.db.now);
        }
        let (listeners, wake) = (crate::net::bind_all(settings, port)?, self.background.wake.clone());
        let bus = Bus::new(&self.background.runtime, wake, listeners, members.clone());
        let (ownership, shard_slots, meetings, received) = Default::default();
        let published = self.clock.unix_micros();
        let mut cluster = Cluster {
            members,
            bus,
            ownership,
            shard_slots,
            is_covered: false,
            meetings,
            bootstrap: None,
            is_unsaved: true,
            published,
            received,
        };
        cluster.derive();
        self.cluster = Some(cluster);
        Ok(())
    }

    /// Takes up the role in the settings or the state file, once the data is loaded.
    pub fn take_role_at_start(&mut self, has_data: bool) -> anyhow::Result<()> {
        let me = self.cluster.as_ref().map(|cluster| &cluster.members.me);
        let (has_role, follows) = (me.is_none_or(|me| me.claim.is_some()), me.is_some_and(|me| me.follows().is_some()));
        self.phase = match (has_role, has_data || !self.settings.is_managed()) {
            (true, true) => Phase::Serving,
            (false, true) => Phase::Replayed,
            (_, false) => Phase::Fenced,
        };
        let target = self.settings.replica_of.clone().map(|(host, port)| Target { host, port, node: None });
        if self.phase == Phase::Serving {
            self.resume_persistence(follows || target.is_some())?;
        }
        self.follow(target);
        self.log.active |= self.settings.is_managed();
        self.tend_cluster();
        // Only now, or a node that is still loading would look empty to a primary that is choosing an heir.
        self.cluster.iter_mut().try_for_each(|cluster| cluster.bus.listen())?;
        self.refresh_modes();
        Ok(())
    }

    /// The slots of this node's shard and the epoch of its claim to them, in cluster mode.
    pub fn shard_slots(&self) -> Option<(&SlotSet, u64)> {
        let cluster = self.cluster.as_ref().filter(|_| self.settings.cluster_enabled)?;
        Some((cluster.bootstrap.as_ref().unwrap_or(&cluster.shard_slots), cluster.leader().epoch()))
    }

    pub fn poll_cluster(&mut self) {
        let (now, mut changed) = (self.clock.millis(), false);
        while let Some(cluster) = &mut self.cluster
            && let Ok(arrival) = cluster.bus.arrivals.try_recv()
        {
            match arrival {
                Arrival::Heartbeat { mut heartbeat, far, near, dialled } => {
                    for (contact, seen_as) in
                        [(&mut heartbeat.sender.contact, far), (&mut cluster.members.me.contact, near)]
                    {
                        if contact.host.is_empty() {
                            contact.host = seen_as.to_canonical().to_string();
                        }
                    }
                    heartbeat.meet |=
                        cluster.meetings.extract_if(.., |(address, _)| Some(&*address) == dialled.as_ref()).count() > 0;
                    // A node that is listed in `peers` is wanted, even if it was once forgotten.
                    if dialled.is_some_and(|address| self.settings.peers.contains(&address)) {
                        heartbeat.meet = true;
                        cluster.members.lift_ban(&heartbeat.sender.id);
                    }
                    changed |= cluster.members.receive(*heartbeat, now);
                }
                Arrival::Publication { from, payload } => self.receive_publication(from, &payload),
            }
        }
        if changed || self.phase == Phase::Bootstrapping {
            self.cluster.iter_mut().for_each(|cluster| cluster.is_unsaved |= changed);
            self.tend_cluster();
        }
    }

    /// Lets the membership decide, stores what changed, and only then acts on it and tells the peers.
    pub fn tend_cluster(&mut self) {
        self.finish_bootstrap();
        let (now, settings, Some(cluster)) = (self.clock.millis(), &self.settings, &mut self.cluster) else { return };
        cluster.bus.set_secret([settings.deployment_id.as_bytes(), b"/", &self.acl.system_password].concat());
        let status = Status { has_data: self.phase == Phase::Serving, offset: self.log.end() };
        let (contact, members) = (contact(settings, &cluster.members.me.contact.host), &mut cluster.members);
        let is_news = status.has_data != members.status.has_data;
        cluster.is_unsaved |= contact != members.me.contact;
        (members.status, members.me.contact, members.timeout) = (status, contact, settings.node_timeout);
        if !matches!(self.phase, Phase::Replaying | Phase::Replayed | Phase::Bootstrapping) {
            cluster.is_unsaved |= members.settle(now, self.db.now);
        }
        let has_changed = cluster.is_unsaved;
        if has_changed {
            if let Err(error) = state_file::write(settings, members) {
                return log::warn!("Cannot write {}: {error}", settings.state_file);
            }
            cluster.is_unsaved = false;
            cluster.derive();
        }
        cluster.bus.show(&cluster.members, has_changed || is_news);
        cluster.meetings.retain(|(_, deadline)| now < *deadline);
        let known = cluster.members.records().skip(1).map(|record| (record.contact.address(), false));
        let listed = settings
            .peers
            .iter()
            .filter(|peer| **peer != cluster.members.me.contact.address())
            .map(|peer| (peer.clone(), !settings.is_managed()));
        cluster
            .bus
            .dial(known.chain(listed).chain(cluster.meetings.iter().map(|(address, _)| (address.clone(), true))));
        self.act_on_claim();
    }

    fn act_on_claim(&mut self) {
        let Some(members) = self.cluster.as_ref().map(|cluster| &cluster.members).filter(|it| it.me.claim.is_some())
        else {
            return;
        };
        let target =
            |it: &Record| Target { host: it.contact.host.clone(), port: it.contact.port, node: Some(it.id.clone()) };
        let (is_primary, target) =
            (members.me.is_primary(), members.me.follows().and_then(|id| members.record(id)).map(target));
        let keeps_nothing = !self.settings.append_only && self.settings.save_rules.is_empty();
        let starts_empty = keeps_nothing && members.is_beyond_recovery(self.clock.millis());
        if matches!(self.phase, Phase::Replaying | Phase::Replayed) {
            log::warn!("Dropping the restored data, because this node's peers already know it in a role");
            self.abandon_replay();
        }
        match self.phase {
            Phase::Serving | Phase::Bootstrapping => {}
            _ if !is_primary => self.phase = Phase::Syncing,
            _ if starts_empty => self.phase = Phase::Serving,
            Phase::Lost => {}
            _ => {
                log::warn!("This node is its shard's primary and has no data, so it does not serve");
                self.phase = Phase::Lost;
            }
        }
        if is_primary || target.is_some() {
            self.follow(target);
        }
        self.refresh_modes();
    }

    /// Starts to make this node, with the data that it has, its shard's primary.
    pub(super) fn begin_bootstrap(&mut self, slots: SlotSet) {
        self.cluster.iter_mut().for_each(|cluster| cluster.bootstrap = Some(slots.clone()));
        self.log.restart_at(crate::replication::Position::fresh(0));
        self.phase = Phase::Bootstrapping;
        self.persistence.rewrite.wanted = self.settings.append_only;
        self.persistence.save.wanted = !self.settings.append_only && !self.settings.save_rules.is_empty();
        self.activate_log();
    }

    fn finish_bootstrap(&mut self) {
        let is_stored = [&self.persistence.save, &self.persistence.rewrite]
            .iter()
            .all(|job| !job.wanted && job.running_since.is_none() && job.error.is_none());
        let Some(cluster) = self.cluster.as_mut().filter(|_| is_stored && self.phase == Phase::Bootstrapping) else {
            return;
        };
        let (mut members, slots) = (cluster.members.clone(), cluster.bootstrap.clone().unwrap_or_default());
        members.claim(None, members.current_epoch().saturating_add(1), slots, self.db.now);
        // It must not take a write until a restart would find it a primary.
        if state_file::write(&self.settings, &members).is_ok() {
            log::info!("Now the first primary of shard {}", self.settings.shard_name);
            (cluster.members, cluster.bootstrap, cluster.is_unsaved, self.phase) =
                (members, None, true, Phase::Serving);
        }
    }

    /// Changes this node's claim at a command's request.
    pub(super) fn change_claim(&mut self, follows: Option<String>, epoch: u64, slots: SlotSet) {
        if let Some(cluster) = &mut self.cluster {
            cluster.members.claim(follows, epoch, slots, self.db.now);
            cluster.is_unsaved = true;
        }
        self.tend_cluster();
    }

    pub(super) fn forget_peer(&mut self, id: &str) {
        if let Some(cluster) = &mut self.cluster {
            cluster.members.forget(id, self.clock.millis());
            cluster.is_unsaved = true;
        }
        self.tend_cluster();
    }

    /// Passes a PUBLISH on to every other node.
    pub fn publish_to_cluster(&mut self, channel: &[u8], message: &[u8]) {
        if let Some(cluster) = &mut self.cluster {
            cluster.published += 1;
            let mut payload = Vec::new();
            encode_command(&mut payload, &[cluster.published.to_string().as_bytes(), channel, message]);
            cluster.bus.publish(&payload);
        }
    }

    fn receive_publication(&mut self, from: String, payload: &[u8]) {
        let Some(cluster) = self.cluster.as_mut().filter(|cluster| cluster.members.peers.contains_key(&from)) else {
            return;
        };
        let Ok(Some((Frame::Array(parts), _))) = Frame::parse(payload) else { return };
        let [number, channel, message] = parts.iter().filter_map(Frame::as_bytes).collect::<Vec<_>>()[..] else {
            return;
        };
        let (number, last) = (parse_integer(number).unwrap_or(0), cluster.received.entry(from).or_default());
        if number > *last {
            *last = number;
            self.publish(Scope::Channel, channel, message);
        }
    }
}

impl Cluster {
    /// This node if it is a primary, or else the node that it follows.
    pub(super) fn leader(&self) -> &Record {
        self.members.me.follows().and_then(|id| self.members.record(id)).unwrap_or(&self.members.me)
    }

    fn derive(&mut self) {
        self.ownership = self.members.ownership();
        self.shard_slots = self.ownership.get(&self.leader().id).cloned().unwrap_or_default();
        self.is_covered = self.ownership.values().map(SlotSet::len).sum::<usize>() == SLOT_COUNT;
    }
}
