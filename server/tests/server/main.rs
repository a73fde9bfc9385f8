//! The server as its users meet it: a process with sockets and files, beside stock Redis.

mod generator;
mod harness;

mod clients;
mod cluster;
mod differential;
mod fuzz;
mod persistence;
mod replay;
mod replication;
mod scripting;
mod tls;
mod types;
