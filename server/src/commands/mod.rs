//! The commands on data and connections. Those of other subsystems live with them, and are listed here.

mod bitmaps;
mod bloom;
mod client;
mod config;
mod connection;
mod databases;
mod debug;
mod expiry;
mod geo;
mod hash_expiry;
mod hashes;
mod hyperloglog;
mod info;
mod introspection;
mod keys;
mod lcs;
mod lists;
mod memory;
mod multi_pop;
mod pubsub;
mod sampling;
mod scan;
mod sets;
mod sort;
mod sorted_sets;
mod stream;
mod strings;
mod transactions;
mod transfer;

use crate::{acl, cluster, observe, persistence, replication, scripting, sentinel, table::Command};

pub use databases::is_async;

/// Each family's rows, with its group in COMMAND DOCS.
pub const FAMILIES: &[(&str, &[Command])] = &[
    ("bf", bloom::COMMANDS),
    ("bitmap", bitmaps::COMMANDS),
    ("cluster", cluster::commands::COMMANDS),
    ("cluster", cluster::managed::COMMANDS),
    ("cluster", cluster::moves::commands::COMMANDS),
    ("cluster", cluster::slots::COMMANDS),
    ("cluster", cluster::topology::COMMANDS),
    ("connection", client::COMMANDS),
    ("connection", connection::COMMANDS),
    ("generic", expiry::COMMANDS),
    ("generic", keys::COMMANDS),
    ("generic", sort::COMMANDS),
    ("generic", transfer::COMMANDS),
    ("geo", geo::COMMANDS),
    ("hash", hash_expiry::COMMANDS),
    ("hash", hashes::COMMANDS),
    ("hyperloglog", hyperloglog::COMMANDS),
    ("list", lists::COMMANDS),
    ("pubsub", pubsub::COMMANDS),
    ("scripting", scripting::eval::COMMANDS),
    ("scripting", scripting::functions::COMMANDS),
    ("sentinel", sentinel::commands::COMMANDS),
    ("server", acl::commands::COMMANDS),
    ("server", config::COMMANDS),
    ("server", databases::COMMANDS),
    ("server", debug::COMMANDS),
    ("server", info::COMMANDS),
    ("server", introspection::COMMANDS),
    ("server", memory::COMMANDS),
    ("server", observe::latency::COMMANDS),
    ("server", observe::monitor::COMMANDS),
    ("server", observe::slow_log::COMMANDS),
    ("server", persistence::commands::COMMANDS),
    ("server", persistence::replay::COMMANDS),
    ("server", replication::commands::COMMANDS),
    ("server", replication::durability::COMMANDS),
    ("server", replication::failover::COMMANDS),
    ("set", sets::COMMANDS),
    ("sorted-set", sorted_sets::COMMANDS),
    ("sorted-set", sorted_sets::combine::COMMANDS),
    ("sorted-set", sorted_sets::ranges::COMMANDS),
    ("stream", stream::COMMANDS),
    ("string", lcs::COMMANDS),
    ("string", strings::COMMANDS),
    ("transactions", transactions::COMMANDS),
];
