mod agent;
mod archive;
mod relay;
mod server;
mod store;
mod workload;

use std::{
    net::TcpListener,
    sync::atomic::{AtomicU16, Ordering},
};

pub use agent::{agent_status, http_get};
pub use archive::Archive;
pub use relay::{Fault, Relay};
pub use server::{Contents, Server, contents};
pub use store::{KEY, MINIO, SEAWEEDFS, SECRET, Store, minio};
pub use workload::Workload;

pub(crate) use crate::common::{Process, RUSSET, eventually, require};

pub const REDIS: &str = "redis-server";
pub const VALKEY: &str = "valkey-server";

pub fn number_from_env(name: &str, default: u64) -> u64 {
    std::env::var(name).map_or(default, |number| number.parse().unwrap())
}

/// A port, with its cluster bus port, below the range that the kernel gives to outgoing connections.
pub fn free_port() -> u16 {
    static TAKEN: AtomicU16 = AtomicU16::new(0);
    loop {
        let port = 12_000 + (std::process::id() % 80) as u16 * 100 + TAKEN.fetch_add(1, Ordering::Relaxed);
        if [port, port + 10_000].iter().all(|port| TcpListener::bind(("127.0.0.1", *port)).is_ok()) {
            return port;
        }
    }
}
