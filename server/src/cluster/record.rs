//! What nodes say of themselves. These types are the bus's messages and the state file's content.

use russet_resp::SlotSet;
use serde::{Deserialize, Serialize};
use std::{fmt, str::FromStr};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Record {
    pub id: String,
    /// The name of a managed node's shard.
    pub shard: String,
    pub contact: Contact,
    /// `None` from a node that has no state.
    pub claim: Option<Claim>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Contact {
    /// Where peers reach it.
    pub host: String,
    pub port: u16,
    pub bus_port: u16,
    /// What clients are told instead, where these are not empty or zero.
    pub announced_ip: String,
    pub announced_hostname: String,
    pub announced_port: u16,
}

/// A node's role. Only that node changes it, each time with a higher version.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Claim {
    pub version: u64,
    /// The id of its primary.
    pub follows: Option<String>,
    /// Of two primaries that claim a slot, the one with the higher epoch owns it. A replica has no epoch and no
    /// slots, unless it was the primary and is handing them to the node that it follows.
    pub epoch: u64,
    #[serde(with = "slots_as_text")]
    pub slots: SlotSet,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Status {
    pub has_data: bool,
    pub offset: u64,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Heartbeat {
    pub sender: Record,
    pub status: Status,
    /// It asks to be let in, after CLUSTER MEET.
    pub meet: bool,
    pub others: Vec<Record>,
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
}

impl Contact {
    pub fn client_host(&self) -> &str {
        [&self.announced_hostname, &self.announced_ip].into_iter().find(|name| !name.is_empty()).unwrap_or(&self.host)
    }

    pub fn client_port(&self) -> u16 {
        if self.announced_port == 0 { self.port } else { self.announced_port }
    }

    pub fn address(&self) -> PeerAddress {
        PeerAddress { host: self.host.clone(), port: self.port, bus_port: self.bus_port }
    }
}

mod slots_as_text {
    use russet_resp::SlotSet;
    use serde::{Deserialize, Deserializer, Serializer, de::Error};

    pub fn serialize<S: Serializer>(slots: &SlotSet, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(slots)
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(deserializer: D) -> Result<SlotSet, D::Error> {
        String::deserialize(deserializer)?.parse().map_err(D::Error::custom)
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
