//! Looking at the server and adjusting it: INFO, CONFIG, CLIENT, DEBUG and the health port.
//! It has no state of the server's, and reads the parts through their public methods.

mod client;
mod config;
mod connection;
mod debug;
mod health;
mod hot_keys;
mod info;
mod introspection;
mod latency;
mod memory;
mod metrics;
mod migrate;
mod reconfigure;
mod server;

pub use health::Health;

use crate::node::{Handler, HostHandler};
use russet_commands::table::Family;

pub const FAMILIES: &[Family<Handler>] = &[
    ("connection", client::COMMANDS),
    ("connection", connection::COMMANDS),
    ("generic", migrate::COMMANDS),
    ("server", config::COMMANDS),
    ("server", hot_keys::COMMANDS),
    ("server", info::COMMANDS),
    ("server", introspection::COMMANDS),
    ("server", latency::COMMANDS),
    ("server", memory::COMMANDS),
    ("server", server::COMMANDS),
];

pub const HOST_FAMILIES: &[Family<HostHandler>] = &[("server", debug::COMMANDS)];
