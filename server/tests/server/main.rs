//! The server as its users meet it: a process with sockets and files, beside stock Redis.

#[cfg(target_os = "linux")]
mod faulty_disk;
mod generator;
mod harness;

mod clients;
mod cluster;
#[cfg(target_os = "linux")]
mod crashes;
mod differential;
mod fuzz;
mod memory;
mod mounted;
mod persistence;
mod replay;
mod replication;
mod scripting;
mod tls;
mod types;
