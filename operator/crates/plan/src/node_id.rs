//! A node's place. It says nothing of its role.

use std::{fmt, ops::RangeInclusive, str::FromStr};

use russet_api::{Deployment, Topology};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct NodeId {
    /// [`SENTINELS`] for a Sentinel.
    pub shard: u16,
    pub ordinal: u16,
}

/// Sentinels are kept up as one more group of nodes, as if they were a shard.
pub const SENTINELS: u16 = u16::MAX;
const SENTINEL: &str = "sentinel";

pub fn group_name(shard: u16) -> String {
    if shard == SENTINELS { SENTINEL.into() } else { shard.to_string() }
}

impl NodeId {
    pub fn all(Topology { shards, replicas, sentinels }: Topology) -> impl Iterator<Item = Self> {
        let servers = (0..shards).flat_map(move |shard| (0..=replicas).map(move |ordinal| Self { shard, ordinal }));
        servers.chain((0..sentinels).map(|ordinal| Self { shard: SENTINELS, ordinal }))
    }

    /// Every id that the shard can have, to find its nodes in a sorted collection.
    pub(crate) fn in_shard(shard: u16) -> RangeInclusive<Self> {
        Self { shard, ordinal: 0 }..=Self { shard, ordinal: u16::MAX }
    }

    pub fn is_sentinel(self) -> bool {
        self.shard == SENTINELS
    }

    /// A cluster's Sentinel only votes, and has no clients.
    pub fn is_witness(self, deployment: &Deployment) -> bool {
        self.is_sentinel() && deployment.is_cluster()
    }

    pub fn is_in(self, topology: Topology) -> bool {
        match self.shard {
            SENTINELS => self.ordinal < topology.sentinels,
            shard => shard < topology.shards && self.ordinal <= topology.replicas,
        }
    }

    /// Its pod's name.
    pub fn name(self, deployment: &Deployment) -> String {
        format!("{}-{self}", deployment.name())
    }
}

impl fmt::Display for NodeId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}-{}", group_name(self.shard), self.ordinal)
    }
}

/// Reads the end of a node's, a pod's or a claim's name.
impl FromStr for NodeId {
    type Err = std::num::ParseIntError;

    fn from_str(name: &str) -> Result<Self, Self::Err> {
        let mut parts = name.rsplit('-');
        let ordinal = parts.next().unwrap_or_default().parse()?;
        let shard = match parts.next().unwrap_or_default() {
            SENTINEL => SENTINELS,
            number => number.parse()?,
        };
        Ok(Self { shard, ordinal })
    }
}
