//! Which ports local nodes listen on.

use std::net::TcpListener;

use anyhow::{Context, ensure};
use russet_api::Topology;
use russet_client::Address;
use russet_plan::NodeId;

pub const HOST: &str = "127.0.0.1";
const BUS_OFFSET: u16 = 10_000;
const AGENT_OFFSET: u16 = 20_000;

#[derive(Clone, Copy)]
pub struct Ports {
    first: u16,
    shards: u16,
}

impl Ports {
    pub fn new(first: u16, topology: Topology) -> Self {
        Self { first, shards: topology.shards }
    }

    /// Every shard's first node comes before any second, so that adding a replica moves no one.
    pub fn server(self, id: NodeId) -> Address {
        Address::new(HOST, self.first.saturating_add(id.ordinal * self.shards + id.shard))
    }

    pub fn agent(self, id: NodeId) -> Address {
        Address::new(HOST, self.server(id).port.saturating_add(AGENT_OFFSET))
    }

    pub fn check_free(self, id: NodeId) -> anyhow::Result<()> {
        let port = self.server(id).port;
        ensure!(
            port < u16::MAX - AGENT_OFFSET,
            "every node's port must be below {}; lower --port",
            u16::MAX - AGENT_OFFSET
        );
        for port in [port, port + BUS_OFFSET] {
            TcpListener::bind((HOST, port))
                .with_context(|| format!("cannot use port {port}; choose another --port"))?;
        }
        Ok(())
    }
}
