//! The server as its users meet it: a process with sockets and files, beside stock Redis.

#[macro_use]
extern crate testkit;

mod deployment;
#[cfg(target_os = "linux")]
mod faulty_disk;
mod generator;
#[cfg(target_os = "linux")]
mod wires;

#[cfg(target_os = "linux")]
mod budget;
mod clients;
mod cluster;
#[cfg(target_os = "linux")]
mod committed;
mod configuration;
#[cfg(target_os = "linux")]
mod crashes;
mod differential;
mod dual_stack;
mod failover;
mod fuzz;
mod hold;
mod libraries;
#[cfg(target_os = "linux")]
mod linearizable;
mod logged;
mod memory;
mod mounted;
mod moves;
mod persistence;
mod ports;
#[cfg(target_os = "linux")]
mod proxied;
#[cfg(target_os = "linux")]
mod quick_failover;
mod replay;
mod replication;
mod scripting;
mod sentinel;
mod starting;
mod tls;
mod types;

const RUSSET: &str = env!("CARGO_BIN_EXE_russet-server");

fn main() -> std::process::ExitCode {
    testkit::run_tests()
}
