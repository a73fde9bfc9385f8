//! What a node says of itself to its peers, from its settings.

use super::link::Place;
use crate::{core::Core, settings::Settings};
use russet_protocol::COUNCIL_REACH;
use russet_quorum::cluster::{Claim, Contact, Membership, PeerAddress, Record, Rules, Stored};
use sha2::{Digest, Sha256};

/// Below this, a peer's ordinary pause between heartbeats would look like silence.
const LEAST_TIMEOUT: u64 = 400;
/// A node beats to each close peer four times in a timeout, so one with very many needs a longer one.
const LEAST_TIMEOUT_PER_PEER: u64 = 20;

/// A managed node's id follows from its name, so that it survives the loss of its volume.
pub fn derived_id(deployment: &str, name: &str) -> String {
    hex::encode(&Sha256::digest(format!("{deployment}/{name}"))[..20])
}

pub fn contact(settings: &Settings, seen_as: &str) -> Contact {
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

pub fn rules(settings: &Settings, close_peers: usize) -> Rules {
    let for_its_size = if settings.is_managed() { LEAST_TIMEOUT_PER_PEER * close_peers as u64 } else { 0 };
    let timeout = settings.node_timeout.max(LEAST_TIMEOUT).max(for_its_size);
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
        synchronous: settings.commits_writes(),
        min_copies: settings.min_copies,
        keeps_log: settings.append_only,
        council_reach: COUNCIL_REACH,
    }
}

pub fn place_of(address: &PeerAddress) -> Place {
    (address.host.clone(), address.bus_port)
}

/// A node that knows no other. An unmanaged one is its own shard's primary.
pub fn newcomer(settings: &Settings, id: String) -> Stored {
    let name = settings.node_name.clone();
    let witness = settings.sentinel_mode;
    let me = if settings.is_managed() {
        Record { id, name, shard: settings.shard_name.clone(), witness, ..Record::default() }
    } else {
        Record { shard: id.clone(), id, claim: Some(Claim::default()), ..Record::default() }
    };
    // Only a managed node comes back under its old id after the loss of its disk.
    Stored { me, is_informed: !settings.is_managed(), ..Stored::default() }
}

/// Its peers' silence counts from now.
pub fn membership(core: &Core, mut stored: Stored) -> Membership {
    stored.me.contact = contact(&core.settings, &stored.me.contact.host);
    stored.me.name.clone_from(&core.settings.node_name);
    let rules = rules(&core.settings, stored.peers.len());
    let mut members = Membership::new(stored, rules, fastrand::u64(..), core.clock.millis());
    members.set_time(core.clock.millis(), core.clock.unix_millis());
    members
}
