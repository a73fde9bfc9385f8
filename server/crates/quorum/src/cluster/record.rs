//! What a node says of itself, and every node stores and passes on.

use super::{Holdings, InSync, electorate::Electorate};
use serde::{Deserialize, Serialize};
use std::{collections::BTreeMap, fmt, str::FromStr};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Record {
    pub id: String,
    /// A managed node's name.
    pub name: String,
    /// A managed node's shard name; otherwise the id of the shard's first primary. It changes only with the claim.
    pub shard: String,
    /// It votes and holds no data: a managed Sentinel.
    pub witness: bool,
    pub contact: Contact,
    /// `None` from a node that has no state, and from a witness.
    pub claim: Option<Claim>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Contact {
    /// Where peers reach it.
    pub host: String,
    pub port: u16,
    pub tls_port: u16,
    pub bus_port: u16,
    /// What clients are told instead, where these are not empty or zero.
    pub announced_ip: String,
    pub announced_hostname: String,
    pub announced_port: u16,
}

/// A node's role. Only that node changes it, each time with a higher version.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Claim {
    pub version: u64,
    /// The id of its primary.
    pub follows: Option<String>,
    /// The epoch in which it became primary. For a replica, that of the primary whose data it holds.
    pub epoch: u64,
    /// The rest is the shard's, and passes from each primary to the next.
    pub slots: Holdings,
    pub offer: Option<Offer>,
    /// The last offer that it took from each shard.
    pub accepted: BTreeMap<String, u64>,
    pub marks: BTreeMap<u16, Mark>,
    /// Who votes on this shard in cluster mode: one group, or the old and the new.
    pub electorates: Vec<Electorate>,
    /// Present where writes are acknowledged only once they are committed. The primary is in it too.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub in_sync: Option<InSync>,
}

/// Slots that take no request until another shard has taken them, or is known not to.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Offer {
    /// The version of the claim that first held it.
    pub id: u64,
    pub to: String,
    /// With the epoch that they will have.
    pub slots: Holdings,
}

/// A slot that moves key by key, and the other shard.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Mark {
    Migrating(String),
    Importing(String),
    /// Another shard's slot, of which this one was left with keys.
    Stranded,
}

impl Record {
    pub fn is_primary(&self) -> bool {
        self.claim.as_ref().is_some_and(|claim| claim.follows.is_none())
    }

    pub fn follows(&self) -> Option<&str> {
        self.claim.as_ref()?.follows.as_deref()
    }

    pub fn epoch(&self) -> u64 {
        self.claim.as_ref().map_or(0, |claim| claim.epoch)
    }

    pub fn version(&self) -> Option<u64> {
        self.claim.as_ref().map(|claim| claim.version)
    }

    /// Whether both give the same primaries, owners of slots and voters.
    pub(super) fn has_same_standing(&self, other: &Self) -> bool {
        let has_same_claim = match (&self.claim, &other.claim) {
            (Some(ours), Some(theirs)) => {
                ours.follows == theirs.follows
                    && ours.epoch == theirs.epoch
                    && ours.slots == theirs.slots
                    && ours.electorates == theirs.electorates
            }
            (ours, theirs) => ours.is_none() && theirs.is_none(),
        };
        has_same_claim && self.shard == other.shard && self.witness == other.witness
    }

    pub fn offer(&self) -> Option<&Offer> {
        self.claim.as_ref()?.offer.as_ref()
    }

    pub fn mark(&self, slot: u16) -> Option<&Mark> {
        self.claim.as_ref()?.marks.get(&slot)
    }
}

impl Contact {
    pub fn client_host(&self) -> &str {
        [&self.announced_hostname, &self.announced_ip].into_iter().find(|name| !name.is_empty()).unwrap_or(&self.host)
    }

    pub fn client_port(&self, tls: bool) -> u16 {
        if self.announced_port == 0 { self.port_for(tls) } else { self.announced_port }
    }

    /// The port of that kind, or else the one that it has.
    pub fn port_for(&self, tls: bool) -> u16 {
        if (tls && self.tls_port != 0) || self.port == 0 { self.tls_port } else { self.port }
    }
}

/// `HOST:PORT[@BUSPORT]`.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct PeerAddress {
    pub host: String,
    pub port: u16,
    pub bus_port: u16,
}

impl FromStr for PeerAddress {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let parse = || {
            let (host, ports) = text.rsplit_once(':').filter(|(host, _)| !host.is_empty())?;
            let (port, bus_port) = match ports.split_once('@') {
                Some((port, bus_port)) => (port.parse().ok()?, bus_port.parse().ok()?),
                None => ports.parse::<u16>().ok().and_then(|port| Some((port, port.checked_add(10_000)?)))?,
            };
            Some(Self { host: host.trim_matches(['[', ']']).into(), port, bus_port })
        };
        parse().ok_or("a peer is HOST:PORT, or HOST:PORT@BUSPORT")
    }
}

impl fmt::Display for PeerAddress {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}@{}", self.host, self.port, self.bus_port)
    }
}
