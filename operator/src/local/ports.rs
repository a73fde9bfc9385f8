//! Which ports local nodes listen on.

use std::{
    collections::BTreeMap,
    net::{IpAddr, TcpListener},
};

use anyhow::{Context, ensure};
use russet_client::Address;
use russet_plan::NodeId;

use crate::nodes::bus_port;

const HEALTH_OFFSET: u16 = 5_000;
const AGENT_OFFSET: u16 = 20_000;
/// Each mirror's agent is this far below the one before it.
const MIRROR_STEP: u16 = 1_000;

#[derive(Clone)]
pub struct Ports {
    pub host: IpAddr,
    first: u16,
    /// Each node that has ever run, by name, with its distance from the first port. So no node's port ever changes.
    pub places: BTreeMap<String, u16>,
}

impl Ports {
    pub fn new(host: IpAddr, first: u16, places: BTreeMap<String, u16>) -> Self {
        Self { host, first, places }
    }

    /// Every shard's first node comes before any second, and Sentinels come last.
    pub fn assign(&mut self, nodes: impl Iterator<Item = NodeId>) {
        let mut nodes: Vec<_> = nodes.collect();
        nodes.sort_by_key(|id| (id.is_sentinel(), id.ordinal, id.shard));
        for id in nodes {
            let next = self.places.len() as u16;
            self.places.entry(id.to_string()).or_insert(next);
        }
    }

    fn at(&self, id: NodeId, offset: u16) -> Address {
        let place = self.places.get(&id.to_string()).copied().unwrap_or_default();
        Address::new(self.host.to_string(), self.first.saturating_add(place).saturating_add(offset))
    }

    pub fn server(&self, id: NodeId) -> Address {
        self.at(id, 0)
    }

    /// Just below the first health port.
    pub fn proxy(&self) -> Address {
        Address::new(self.host.to_string(), self.first.saturating_add(HEALTH_OFFSET - 1))
    }

    pub fn health(&self, id: NodeId) -> Address {
        self.at(id, HEALTH_OFFSET)
    }

    pub fn agent(&self, id: NodeId, target: usize) -> Address {
        self.at(id, AGENT_OFFSET - MIRROR_STEP * target as u16)
    }

    pub fn check_free(&self, id: NodeId) -> anyhow::Result<()> {
        let port = self.server(id).port;
        let limit = u16::MAX - AGENT_OFFSET;
        ensure!(port < limit, "every node's port must be below {limit}; lower --port");
        for port in [port, bus_port(port), self.health(id).port] {
            let bound = TcpListener::bind((self.host, port));
            bound.with_context(|| format!("cannot use port {port} of {}; choose another --port", self.host))?;
        }
        Ok(())
    }
}
