//! The server as its users meet it: a process with sockets and files, beside stock Redis.

mod harness;

mod cluster;
mod persistence;
mod replay;
mod replication;
mod scripting;
mod types;
