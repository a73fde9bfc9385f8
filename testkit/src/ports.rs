//! Ports below the range that the kernel gives to outgoing connections. Each process starts at a place of its own.

use socket2::{Domain, Socket, Type};
use std::{
    net::SocketAddr,
    sync::atomic::{AtomicU32, Ordering},
};

/// It does not listen: a process that another thread is starting holds the socket for a moment, and would hold the port.
fn is_free(port: u16) -> bool {
    let socket = Socket::new(Domain::IPV4, Type::STREAM, None).unwrap();
    socket.set_reuse_address(true).unwrap();
    socket.bind(&SocketAddr::from(([127, 0, 0, 1], port)).into()).is_ok()
}

/// A port whose bus port is free too.
pub fn free_port() -> u16 {
    const FIRST: u32 = 12_500;
    const COUNT: u32 = 7500;
    static TAKEN: AtomicU32 = AtomicU32::new(0);
    loop {
        let place = std::process::id() % 75 * 100 + TAKEN.fetch_add(1, Ordering::Relaxed);
        let port = (FIRST + place % COUNT) as u16;
        if is_free(port) && is_free(port + 10_000) {
            return port;
        }
    }
}

/// The first of `length` ports in a row for `russet up`, each with its health, bus and agent ports.
pub fn free_port_run(length: u16) -> u16 {
    const FIRST: u32 = 10_300;
    const COUNT: u32 = 2000;
    static TAKEN: AtomicU32 = AtomicU32::new(0);
    loop {
        let place = std::process::id() % 10 * 200 + TAKEN.fetch_add(length.into(), Ordering::Relaxed);
        let first = (FIRST + place % COUNT) as u16;
        let mut ports = (first..first + length).flat_map(|port| [port, port + 5_000, port + 10_000, port + 20_000]);
        if ports.all(is_free) {
            return first;
        }
    }
}
