//! What Russet's tests share. Everything here panics on a fault, which fails the test that met it.
//!
//! A test program that needs peers sets `harness = false`, and has this in its `main.rs`:
//!
//! ```ignore
//! #[macro_use]
//! extern crate testkit;
//!
//! fn main() -> std::process::ExitCode {
//!     testkit::run_tests()
//! }
//! ```
//!
//! Its `#[test]` is then this crate's, under which a test that lacks a peer is reported as ignored.

mod client;
mod contents;
mod environment;
mod http;
mod minio;
mod missing;
mod peers;
mod ports;
mod preload;
mod process;
mod replies;
mod runner;
mod server;
mod wait;

pub use client::Client;
pub use environment::{built_program, number_from_env};
pub use http::{http_exchange, http_get};
pub use minio::{KMS_KEY, S3_KEY, S3_SECRET, minio};
pub use missing::note_missing;
pub use peers::{
    IPV6, MINIO, NODE_REDIS, REDIS, REDIS_6, REDIS_7, REDIS_CLI, REDIS_PY, RQ, SEAWEEDFS, VALKEY, has, node,
};
pub use ports::{free_port, free_port_run};
pub use preload::build_preload;
pub use process::Process;
pub use replies::{respelt, show, show_sorted, strings};
pub use runner::{Test, run_tests, split_command_line};
pub use russet_testkit_macros::test;
pub use rustix::process::Signal;
pub use server::Server;
pub use wait::{Patience, eventually};

#[doc(hidden)]
pub use inventory;
pub use libtest_mimic;
