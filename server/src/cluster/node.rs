//! Joins the membership to the bus and the state file.

use super::{
    Phase,
    bus::{Bus, read_publication},
    leftovers::Leftovers,
    link::{Arrival, Place, Terms},
    moves::{Inbound, Outbound},
    routing::Routes,
    state_file,
};
use crate::{
    engine::{Engine, random_id},
    messaging::Scope,
    net::TlsFiles,
    settings::Settings,
};
use anyhow::ensure;
use russet_quorum::{
    cluster::{Claim, Contact, Local, Membership, PeerAddress, Record, Rules, Stored},
    moves::Moves,
};
use sha2::{Digest, Sha256};
use std::time::Duration;

/// Below this, a peer's ordinary pause between heartbeats would look like silence.
const LEAST_TIMEOUT: u64 = 400;
const TICK_MILLIS: u64 = 100;

pub struct Cluster {
    pub members: Membership,
    pub bus: Bus,
    pub(super) routes: Routes,
    pub(super) moves: Moves,
    pub(super) outbound: Outbound,
    pub(super) inbound: Inbound,
    pub(super) leftovers: Leftovers,
    /// Addresses from CLUSTER MEET that have not answered, each with the time to give up.
    pub(super) meetings: Vec<(Place, u64)>,
    /// Whether there is news that should not wait for the next tick.
    pub(super) is_due: bool,
    tended_at: u64,
    /// Why the state file could not be written. Until it is, the node is silent and takes no writes.
    pub(super) fault: Option<String>,
}

/// A managed node's id follows from its name, so that it survives the loss of its volume.
pub fn derived_id(deployment: &str, name: &str) -> String {
    hex::encode(&Sha256::digest(format!("{deployment}/{name}"))[..20])
}

fn contact(settings: &Settings, seen_as: &str) -> Contact {
    Contact {
        host: if settings.peer_host.is_empty() { seen_as } else { &settings.peer_host }.into(),
        port: settings.port,
        tls_port: settings.tls_port,
        bus_port: Some(settings.announce_bus_port)
            .filter(|port| *port != 0)
            .or(settings.cluster_bus_port())
            .unwrap_or(0),
        announced_ip: settings.announce_ip.clone(),
        announced_hostname: if settings.prefers_hostname { settings.announce_hostname.clone() } else { String::new() },
        announced_port: settings.announce_port,
    }
}

fn rules(settings: &Settings) -> Rules {
    let timeout = settings.node_timeout.max(LEAST_TIMEOUT);
    Rules {
        managed: settings.is_managed(),
        sharded: settings.cluster_enabled,
        timeout,
        validity: if settings.validity_factor == 0 {
            u64::MAX
        } else {
            timeout.saturating_mul(settings.validity_factor)
        },
        may_stand: !settings.no_failover && settings.replica_priority > 0,
    }
}

pub(super) fn place_of(address: &PeerAddress) -> Place {
    (address.host.clone(), address.bus_port)
}

/// A node that knows no other. An unmanaged one is its own shard's primary.
pub(super) fn newcomer(settings: &Settings, id: String) -> Stored {
    let (name, witness) = (settings.node_name.clone(), settings.sentinel_mode);
    let me = if settings.is_managed() {
        Record { id, name, shard: settings.shard_name.clone(), witness, ..Record::default() }
    } else {
        Record { shard: id.clone(), id, claim: Some(Claim::default()), ..Record::default() }
    };
    Stored { me, ..Stored::default() }
}

impl Engine {
    pub fn start_cluster(&mut self) -> anyhow::Result<()> {
        let (settings, managed) = (&self.settings, self.settings.is_managed());
        let Some(port) = settings.cluster_bus_port().filter(|_| settings.has_bus()) else { return Ok(()) };
        let id = if managed { derived_id(&settings.deployment_id, &settings.node_name) } else { random_id() };
        let stored = state_file::read(settings)?.unwrap_or_else(|| newcomer(settings, id.clone()));
        ensure!(
            !managed || (stored.me.id == id && stored.me.shard == settings.shard_name),
            "{} belongs to another node of this deployment",
            settings.state_file
        );
        self.cluster = Some(Cluster {
            members: self.membership(stored),
            bus: Bus::new(&self.background, crate::net::bind_all(settings, port)?),
            routes: Routes::default(),
            moves: Moves::default(),
            outbound: Outbound::default(),
            inbound: Inbound::default(),
            leftovers: Leftovers::default(),
            meetings: Vec::new(),
            is_due: false,
            tended_at: 0,
            fault: None,
        });
        Ok(())
    }

    pub(super) fn membership(&self, mut stored: Stored) -> Membership {
        stored.me.contact = contact(&self.settings, &stored.me.contact.host);
        stored.me.name.clone_from(&self.settings.node_name);
        let mut members = Membership::new(stored, rules(&self.settings), fastrand::u64(..), self.clock.millis());
        members.set_time(self.clock.millis(), self.clock.unix_millis());
        members
    }

    fn bus_terms(&self, cluster: &Cluster) -> Terms {
        Terms {
            id: cluster.members.me.id.clone(),
            secret: [self.settings.deployment_id.as_bytes(), b"/", &self.acl.system_password].concat(),
            tls: self.settings.tls_cluster.then(|| TlsFiles::for_peers(&self.settings)),
            has_password: !self.acl.system_password.is_empty(),
            patience: Duration::from_millis((cluster.members.rules.timeout / 2).max(1000)),
        }
    }

    /// Only once the data is loaded, or this node would look empty to a primary that is choosing an heir.
    pub(super) fn join_bus(&mut self) -> anyhow::Result<()> {
        let Some(mut cluster) = self.cluster.take() else { return Ok(()) };
        // Its peers' silence counts from now.
        cluster.members = self.membership(cluster.members.stored());
        cluster.bus.start(self.bus_terms(&cluster))?;
        self.cluster = Some(cluster);
        self.tend_cluster();
        let fault = self.cluster.as_ref().and_then(|cluster| cluster.fault.as_ref());
        Ok(fault.into_iter().for_each(|fault| log::warn!("This node cannot join its peers yet: {fault}")))
    }

    /// Takes in what has come over the bus, and tends the membership if that or the time calls for it.
    pub fn poll_cluster(&mut self) {
        while let Some(cluster) = &mut self.cluster
            && let Some(arrival) = cluster.bus.next_arrival()
        {
            cluster.members.set_time(self.clock.millis(), self.clock.unix_millis());
            match arrival {
                Arrival::Linked { id, mut link, near } => {
                    let me = &mut cluster.members.me.contact;
                    if me.host.is_empty() {
                        me.host = near.to_string();
                    }
                    let is_met =
                        cluster.meetings.extract_if(.., |(it, _)| link.dialled.as_ref() == Some(it)).count() > 0;
                    if is_met || self.settings.peers.iter().any(|peer| link.dialled == Some(place_of(peer))) {
                        cluster.members.invite(&id);
                    }
                    link.opened = self.clock.unix_millis();
                    cluster.members.tell(&id);
                    cluster.bus.add(id, link);
                    cluster.is_due = true;
                }
                Arrival::Heartbeat { mut heartbeat, far } => {
                    if heartbeat.sender.contact.host.is_empty() {
                        heartbeat.sender.contact.host = far.to_string();
                    }
                    cluster.is_due |= cluster.members.receive(*heartbeat);
                }
                Arrival::Publication { from, payload } => {
                    let is_member = cluster.members.peers.contains_key(&from);
                    if let Some((channel, message)) = read_publication(&payload).filter(|_| is_member) {
                        self.publish(Scope::Channel, channel, message);
                    }
                }
            }
        }
        let Some(Cluster { members, is_due, tended_at, .. }) = &self.cluster else { return };
        let has_caught_up = members.is_hurried() && members.status.offset != self.log.end();
        let is_overdue = self.clock.millis() >= tended_at + TICK_MILLIS;
        if *is_due || has_caught_up || is_overdue || self.lifecycle.phase() == Phase::Bootstrapping {
            self.tend_cluster();
        }
    }

    /// When the engine must next attend to the cluster.
    pub fn cluster_deadline(&self) -> Option<u64> {
        let cluster = self.cluster.as_ref()?;
        let is_urgent = cluster.is_due || self.move_can_advance() || self.has_leftovers_to_trim();
        Some(if is_urgent { 0 } else { cluster.tended_at + TICK_MILLIS })
    }

    /// Lets the membership decide, stores what changed, and only then tells the peers and acts on it.
    /// In the middle of a load or a script, the node only votes and keeps its lease.
    pub fn tend_cluster(&mut self) {
        let Some(cluster) = self.cluster.as_ref().filter(|cluster| cluster.bus.is_started()) else { return };
        cluster.bus.set_terms(self.bus_terms(cluster));
        if !self.reentered {
            self.note_written_files();
        }
        let (local, settings, Some(cluster)) = (self.local_state(), &self.settings, &mut self.cluster) else { return };
        let (now, members) = (self.clock.millis(), &mut cluster.members);
        let contact = contact(settings, &members.me.contact.host);
        members.is_unsaved |= contact != members.me.contact;
        (members.me.contact, members.rules, cluster.is_due) = (contact, rules(settings), false);
        cluster.tended_at = now;
        members.set_time(now, self.clock.unix_millis());
        members.keeps_office = self.pause.is_held();
        members.settle(local);
        let has_changed = members.is_unsaved;
        if has_changed && !cluster.store(settings) {
            return cluster.routes.lease = 0;
        }
        cluster.members.outgoing().into_iter().for_each(|(id, heartbeat)| cluster.bus.beat(&id, &heartbeat));
        cluster.dial(settings, now);
        if has_changed {
            cluster.leftovers.forget();
        }
        self.pause.for_handover = cluster.members.status.yields_to.is_some();
        cluster.routes.update(&cluster.members, settings, now);
        if self.reentered {
            return;
        }
        let before = (self.lifecycle.phase(), self.replication.upstream.is_some());
        self.act_on_claim();
        let has_acted = before != (self.lifecycle.phase(), self.replication.upstream.is_some());
        self.cluster.iter_mut().for_each(|cluster| cluster.is_due = has_acted);
        self.note_holdings();
        self.clients.release_postponed();
    }

    fn local_state(&self) -> Option<Local> {
        if self.reentered || !self.lifecycle.can_change_role() {
            return None;
        }
        let link = self.replication.upstream.as_ref().filter(|upstream| upstream.is_up());
        Some(Local {
            has_data: self.lifecycle.has_data() && !self.settings.sentinel_mode,
            offset: self.log.end(),
            linked_to: link.and_then(|upstream| upstream.target.node.clone()),
            importing: self.cluster.as_ref()?.moves.importing().map(|import| import.peer_shard().into()),
        })
    }

    /// Changes the membership at a command's request.
    pub(super) fn change_members<R>(&mut self, change: impl FnOnce(&mut Membership) -> R) -> Option<R> {
        let members = &mut self.cluster.as_mut()?.members;
        members.set_time(self.clock.millis(), self.clock.unix_millis());
        members.keeps_office = self.pause.is_held();
        let result = change(members);
        self.commit_effects();
        self.tend_cluster();
        Some(result)
    }

    /// Passes a PUBLISH on to every other node.
    pub fn publish_to_cluster(&mut self, channel: &[u8], message: &[u8]) {
        if let Some(Cluster { bus, members, .. }) = &mut self.cluster {
            bus.publish(members.peers.keys(), channel, message);
        }
    }
}

impl Cluster {
    /// Returns whether the state is on disk.
    fn store(&mut self, settings: &Settings) -> bool {
        let fault = state_file::write(settings, self.members.stored()).err();
        let fault = fault.map(|error| format!("cannot write {}: {error}", settings.state_file));
        if let (None, Some(fault)) = (&self.fault, &fault) {
            log::warn!("This node is silent and takes no writes: {fault}");
        }
        (self.members.is_unsaved, self.fault) = (fault.is_some(), fault);
        self.fault.is_none()
    }

    fn dial(&mut self, settings: &Settings, now: u64) {
        self.meetings.retain(|(_, deadline)| now < *deadline);
        let place = |record: &Record| (record.contact.host.clone(), record.contact.bus_port);
        let is_known = |listed: &Place| self.members.records().any(|record| place(record) == *listed);
        let absent = self.members.records().skip(1).filter(|record| !self.bus.is_connected(&record.id)).map(place);
        let listed = settings.peers.iter().map(place_of).filter(|listed| !is_known(listed));
        let wanted = absent.chain(listed).chain(self.meetings.iter().map(|(place, _)| place.clone())).collect();
        self.bus.dial(wanted, now);
    }

    /// Has the membership look at this node's state in this turn.
    pub fn hurry(&mut self) {
        self.is_due = true;
    }

    pub fn named(&self, name: &str) -> Option<&Record> {
        self.members.records().find(|record| record.name == name)
    }
}
