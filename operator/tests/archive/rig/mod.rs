mod agent;
mod archive;
mod clock;
mod relay;
mod server;
mod store;
mod workload;
mod writer;

use std::sync::atomic::{AtomicU32, Ordering};

pub use agent::{agent_status, http_get};
pub use archive::Archive;
pub use clock::{Clock, MONTH};
pub use relay::{Fault, Relay};
pub use server::{Contents, Server, contents};
pub use store::{KEY, MINIO, SEAWEEDFS, SECRET, Store, minio};
pub use workload::Workload;
pub use writer::{busy_keys, while_writing};

pub(crate) use crate::common::{Process, RUSSET, eventually, require};

pub const REDIS: &str = "redis-server";
pub const REDIS_6: &str = "redis6-server";
pub const REDIS_7: &str = "redis7-server";
pub const VALKEY: &str = "valkey-server";

pub fn number_from_env(name: &str, default: u64) -> u64 {
    std::env::var(name).map_or(default, |number| number.parse().unwrap())
}

/// A port, with its cluster bus port, below the range that the kernel gives to outgoing connections.
pub fn free_port() -> u16 {
    const PORTS: u32 = 8000;
    static TAKEN: AtomicU32 = AtomicU32::new(0);
    loop {
        let port = 12_000 + ((std::process::id() % 80 * 100 + TAKEN.fetch_add(1, Ordering::Relaxed)) % PORTS) as u16;
        if [port, port + 10_000].iter().all(|port| can_bind(*port)) {
            return port;
        }
    }
}

/// It does not listen: a process that another thread is starting holds the socket for a moment, and would hold the port.
fn can_bind(port: u16) -> bool {
    let socket = tokio::net::TcpSocket::new_v4().unwrap();
    socket.set_reuseaddr(true).unwrap();
    socket.bind(([127, 0, 0, 1], port).into()).is_ok()
}
